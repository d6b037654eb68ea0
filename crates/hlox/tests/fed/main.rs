//! Federated plans, against the interpreter on the unsplit programs.

mod dropouts;
mod engines;
mod saved;

use std::collections::VecDeque;

use hlox::fed::{Clients, Error, Interface, Loaded, Plan, Remote, Report, Run};
use hlox::ir::{self, Literal, Region};
use hlox::{Compiler, Module, Tensor};
use hlox_testing::federated::{WIDTH, arguments};

fn module(main: Region) -> Module {
    ir::Module { name: "program".into(), main, donations: Vec::new() }.into()
}

/// Compiles a program, given as a function of the number of clients, from cohorts of 3 and 4.
fn compile(program: impl Fn(usize) -> Region) -> Plan {
    let (first, other) = (module(program(3)), module(program(4)));
    Plan::compile(&Compiler::new(), &first, Some(&other), &Interface::of(&first, &["1"]).unwrap()).unwrap()
}

fn data(position: usize) -> Vec<i32> {
    arguments(position + 1)[1].to_vec().unwrap().split_off(position * WIDTH)
}

/// The clients at `positions` of [`arguments`], of whom those for which `drops` holds drop out.
fn clients(positions: Vec<usize>, drops: impl Fn(usize) -> bool + Sync) -> impl Clients {
    Loaded::new(positions.len(), move |index| {
        let tensor = Tensor::from_elements(&[WIDTH], &data(positions[index]))?;
        Ok((!drops(positions[index])).then(|| vec![tensor]))
    })
}

fn cohort(size: usize) -> impl Clients {
    clients((0..size).collect(), |_| false)
}

/// The unsplit program's results on the clients at `positions`.
fn unsplit(program: impl Fn(usize) -> Region, positions: &[usize]) -> Vec<Vec<i32>> {
    let rows: Vec<_> = positions.iter().flat_map(|&position| data(position)).collect();
    let inputs = [arguments(0)[0].clone(), Literal::from_slice(&[positions.len(), WIDTH], &rows)];
    let results = hlox_interp::run(&program(positions.len()), &inputs, &|_, _| None).unwrap();
    results.iter().map(|result| result.to_vec().unwrap()).collect()
}

/// The server's results, and then the survivors' own, stacked.
fn run(plan: &Plan, clients: &dyn Clients, settings: Run) -> Result<(Vec<Vec<i32>>, Report), Error> {
    let mut own = std::collections::BTreeMap::new();
    let mut keep = |position, results: &[Tensor]| {
        own.insert(position, results[0].elements::<i32>()?.to_vec());
        Ok(())
    };
    let Run { workers, block_size, min_clients, drop, remote, .. } = settings;
    let remote = remote.map(|remote| remote as &mut dyn Remote);
    let settings =
        Run { workers, block_size, min_clients, drop, remote, on_client: Some(&mut keep), ..Run::default() };
    let (results, report) = plan.run(&[Tensor::from_literal(&arguments(0)[0])?], clients, settings)?;
    let mut results: Vec<_> = results.iter().map(|result| result.elements().unwrap().to_vec()).collect();
    own.retain(|position, _| !report.dropped.contains(position));
    results.extend((!own.is_empty()).then(|| own.into_values().flatten().collect()));
    Ok((results, report))
}

/// Runs each block twice, as if its first worker had died, in a plan that it reads from the driver's bytes.
struct Retrying<F> {
    plan: Plan,
    block: F,
    job: Vec<u8>,
    submitted: VecDeque<Vec<usize>>,
}

impl<F> Retrying<F> {
    fn new(plan: &Plan, block: F) -> Self {
        let plan = Plan::from_bytes(&Compiler::new(), plan.bytes().to_vec(), "plan").unwrap();
        Self { plan, block, job: Vec::new(), submitted: VecDeque::new() }
    }
}

impl<C: Clients, F: Fn(Vec<usize>) -> C> Remote for Retrying<F> {
    fn window(&self) -> usize {
        3
    }

    fn begin(&mut self, job: &[u8]) -> Result<(), Error> {
        assert!(self.submitted.is_empty());
        self.job = job.to_vec();
        Ok(())
    }

    fn submit(&mut self, positions: &[usize]) -> Result<(), Error> {
        assert!(self.submitted.len() < self.window());
        self.submitted.push_back(positions.to_vec());
        Ok(())
    }

    fn collect(&mut self) -> Result<Vec<u8>, Error> {
        let positions = self.submitted.pop_front().unwrap();
        let attempt = || self.plan.run_block(&self.job, &positions, &(self.block)(positions.clone()));
        attempt().and_then(|_lost| attempt())
    }
}
