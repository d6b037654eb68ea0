//! Writes text with the GPT-2 that `export.py` exported from JAX.
//!
//! `gpt2 FOLDER PROMPT` continues the prompt. `gpt2 FOLDER` compares every logit of a greedy
//! continuation with JAX's.

mod tokenizer;

use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;
use std::time::Instant;
use std::{env, fs};

use hlox::{Compiler, Executable, Inputs, Template, Tensor, TensorFile, TensorView};
use tokenizer::Tokenizer;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const NEW_TOKENS: usize = 120;
const END_OF_TEXT: i32 = 50256;
const TEMPERATURE: f32 = 0.8;
/// A token is drawn from this many of the likeliest.
const CHOICES: usize = 40;
const TOLERANCE: f32 = 1e-3;

/// The model in the middle of a text.
struct Model {
    /// Reads the whole prompt at once.
    prefill: Executable,
    /// Reads one more token.
    decode: Executable,
    weights: Inputs<'static>,
    /// The logits, then the cache, which each call updates in place.
    outputs: Vec<Tensor>,
    tokens_read: usize,
}

impl Model {
    fn load(folder: &Path, prompt_length: usize) -> Result<Self> {
        let step = Template::parse(fs::read(folder.join("step.exported"))?, "step.exported")?;
        let compile = |length| Compiler::new().compile(&step.for_sizes(&[("length", length)])?);
        let (prefill, decode) = (compile(prompt_length)?, compile(1)?);
        let mut weights = step.inputs();
        weights.load(folder.join("model.safetensors"))?;
        Ok(Self { outputs: decode.new_outputs()?, prefill, decode, weights, tokens_read: 0 })
    }

    /// How many more tokens the cache can take.
    fn room(&self) -> usize {
        self.outputs[1].ty().dims[1] - self.tokens_read
    }

    /// Reads the tokens that are new in `text`, and gives the logits of the next.
    fn read(&mut self, text: &[i32]) -> Result<&[f32]> {
        let (start, tokens) = (self.tokens_read as i32, &text[self.tokens_read..]);
        let mut inputs = self.weights.clone();
        inputs.set("tokens", TensorView::new(&[tokens.len()], tokens)?)?;
        inputs.set("start", TensorView::scalar(&start))?;
        let program = if start == 0 { &self.prefill } else { &self.decode };
        program.call(&inputs, &mut self.outputs)?;
        self.tokens_read = text.len();
        Ok(self.outputs[0].elements()?)
    }
}

/// Draws one of the `choices` likeliest tokens.
fn sample(logits: &[f32], choices: usize) -> i32 {
    let mut ranked: Vec<_> = logits.iter().copied().zip(0..).collect();
    ranked.select_nth_unstable_by(choices - 1, |a, b| b.0.total_cmp(&a.0));
    // The largest after adding Gumbel noise is a draw from the softmax.
    let noisy = |&(logit, token): &(f32, i32)| (logit / TEMPERATURE - (-fastrand::f32().ln()).ln(), token);
    ranked[..choices].iter().map(noisy).max_by(|a, b| a.0.total_cmp(&b.0)).map_or(END_OF_TEXT, |best| best.1)
}

fn generate(folder: &Path, tokenizer: &Tokenizer, prompt: &str) -> Result<()> {
    let mut text = if prompt.is_empty() { vec![END_OF_TEXT] } else { tokenizer.encode(prompt) };
    let start = Instant::now();
    let mut model = Model::load(folder, text.len())?;
    let (loading, start, first) = (start.elapsed(), Instant::now(), text.len());
    print!("{prompt}");
    while model.room() > 0 && text.len() < first + NEW_TOKENS {
        let mut logits = model.read(&text)?.to_vec();
        // A model this small goes round in circles, so no three tokens may come twice.
        for earlier in text.windows(3).filter(|earlier| text.ends_with(&earlier[..2])) {
            logits[earlier[2] as usize] = f32::NEG_INFINITY;
        }
        let token = sample(&logits, CHOICES);
        text.push(token);
        if token == END_OF_TEXT {
            break;
        }
        io::stdout().write_all(tokenizer.decode(token))?;
        io::stdout().flush()?;
    }
    println!();
    let rate = (text.len() - first) as f64 / start.elapsed().as_secs_f64();
    eprintln!("\ncompiled and loaded in {loading:.0?}; {rate:.0} tokens a second");
    Ok(())
}

fn compare_with_jax(folder: &Path, tokenizer: &Tokenizer) -> Result<()> {
    let reference = TensorFile::open(folder.join("reference.npz"))?;
    let (tokens, logits) = (reference.read("tokens")?, reference.read("logits")?);
    let mut text = tokenizer.encode(str::from_utf8(reference.read("prompt")?.bytes())?);
    let mut model = Model::load(folder, text.len())?;
    let (steps, mut worst) = (logits.ty().dims[0], 0f32);
    for expected in logits.array::<f32>()?.rows() {
        let got = model.read(&text)?;
        let differences = got.iter().zip(expected).map(|(got, expected)| (got - expected).abs());
        worst = differences.chain([worst]).max_by(f32::total_cmp).unwrap_or(worst);
        text.push(sample(got, 1));
    }
    if text != tokens.elements::<i32>()? || worst.is_nan() || worst > TOLERANCE {
        return Err(format!(
            "this is not what JAX gave: the logits differ by {worst}, and the tokens are {text:?}"
        )
        .into());
    }
    println!("{steps} greedy tokens are JAX's, and no logit differs by more than {worst:.1e}");
    Ok(())
}

fn run() -> Result<()> {
    let mut arguments = env::args().skip(1);
    let folder = arguments.next().ok_or("usage: gpt2 FOLDER [PROMPT]")?;
    let folder = Path::new(&folder);
    let vocabulary = folder.join("tokenizer.json");
    let vocabulary = fs::read(&vocabulary).map_err(|error| format!("{}: {error}", vocabulary.display()))?;
    let tokenizer = Tokenizer::new(&vocabulary).ok_or("tokenizer.json is not GPT-2's")?;
    match arguments.next() {
        Some(prompt) => generate(folder, &tokenizer, &prompt),
        None => compare_with_jax(folder, &tokenizer),
    }
}

fn main() -> ExitCode {
    run().inspect_err(|error| eprintln!("error: {error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
