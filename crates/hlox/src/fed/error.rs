//! Why a federated program could not be compiled or run.

/// Why a federated program could not be compiled or run.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message says what its fields are")]
pub enum Error {
    /// The program cannot be split.
    #[error(transparent)]
    Program(#[from] hlox_federated::Error),
    /// A phase failed, or a file or argument is wrong.
    #[error(transparent)]
    Core(#[from] crate::Error),
    /// A saved plan cannot be read.
    #[error("{place}: {source}")]
    Plan { place: String, source: hlox_store::Error },
    /// The arguments do not fit the plan or each other.
    #[error("{0}")]
    Arguments(String),
    /// One client's data is wrong, or its work failed.
    #[error("client {name}: {source}")]
    Client { name: String, source: Box<dyn std::error::Error + Send + Sync> },
    /// Too many clients dropped out.
    #[error("only {left} of {given} clients took part, but min_clients is {least}")]
    TooFewClients { left: usize, given: usize, least: usize },
    /// The plan is for one size of cohort, and the run has another.
    #[error(
        "the plan runs on exactly {expected} clients, but was given {given}{}. To take any number, use \
         fed.num_clients() or fed.mean in place of a size, and derive each client's values from its own data",
        if *dropped > 0 { format!(", of whom {dropped} dropped out") } else { String::new() }
    )]
    Cohort { expected: usize, given: usize, dropped: usize },
    /// A dropout calls for a restart, which would break the privacy guarantee.
    #[error(
        "client {name} dropped out after a noised value was broadcast, or could reach a callback. The run \
         does not restart, since the same noise on two cohorts reveals their difference; run again with a new key"
    )]
    NoiseWasSent { name: String },
    /// One of the caller's own functions stopped the run.
    #[error("{0}")]
    Stopped(Box<dyn std::error::Error + Send + Sync>),
}

impl Error {
    pub(super) fn client(name: String, source: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Self::Client { name, source: source.into() }
    }
}
