//! Random functions with loops, branches, calls and more live values than registers.

use hlox_kernel::{BinaryOp, Builder, Condition, Function, FunctionId, Kind, Op, Terminator, Type, Value};
use hlox_native::Isa;

use crate::generator::{Case, Generator, cases};
use crate::run::{check, isas};

const SEEDS: u64 = 300;

pub struct Program {
    generator: Generator,
    cases: Vec<Case>,
    /// The most values that one edge passes.
    pressure: usize,
    may_call: bool,
}

impl Program {
    pub fn random(seed: u64, isa: Isa, all: &[Case], may_call: bool) -> (Function, Vec<u8>) {
        let mut generator = Generator::new(seed, isa);
        let rng = &mut generator.rng;
        // Few types, so that values meet each other often.
        let lanes = all[rng.usize(..all.len())].1.lanes;
        let kind = all[rng.usize(..all.len())].1.kind;
        let mixed = rng.bool();
        let fits = |(_, ty, _): &&Case| {
            [1, lanes].contains(&ty.lanes) && (mixed || [kind, Kind::Bool].contains(&ty.kind))
        };
        let cases = all.iter().filter(fits).cloned().collect();
        let pressure = rng.choice([2, 6, 50]).unwrap();
        let mut program = Program { generator, cases, pressure, may_call };
        program.region(if may_call { 3 } else { 1 });
        program.observe_some();
        program.generator.finish()
    }

    fn observe_some(&mut self) {
        for value in self.sample() {
            self.generator.observe(value);
        }
    }

    fn sample(&mut self) -> Vec<Value> {
        let Generator { pool, rng, .. } = &mut self.generator;
        rng.choose_multiple(pool.iter().copied(), self.pressure)
    }

    /// Values of the same types as `models`.
    fn like(&mut self, models: &[Value]) -> Vec<Value> {
        models.iter().map(|&model| self.generator.operand(self.generator.builder.ty(model))).collect()
    }

    fn region(&mut self, depth: u32) {
        for _ in 0..self.generator.rng.u8(1..30) {
            match self.generator.rng.u8(..40) {
                0 | 1 if depth > 0 => self.repeat(depth - 1),
                2 | 3 if depth > 0 => self.choose(depth - 1),
                4 if self.may_call => self.call(),
                _ => {
                    let case = &self.cases[self.generator.rng.usize(..self.cases.len())];
                    let Some(value) = self.generator.instance(case) else { continue };
                    self.generator.pool.push(value);
                    if self.generator.rng.u8(..4) == 0 {
                        self.generator.observe(value);
                    }
                }
            }
        }
    }

    /// Runs a region whose values are gone after it, and gives values like `models` from its end.
    fn nested(&mut self, depth: u32, models: &[Value]) -> Vec<Value> {
        let outer = self.generator.pool.len();
        self.region(depth);
        let results = self.like(models);
        self.generator.pool.truncate(outer);
        results
    }

    /// A loop of three rounds that tests at its top or at its bottom.
    fn repeat(&mut self, depth: u32) {
        let mut initial = self.sample();
        let tests_first = self.generator.rng.bool();
        let builder = &mut self.generator.builder;
        initial.push(builder.int(Kind::I64, 0));
        let (exit, results) = builder.block_like(&initial);
        let (header, carried) = builder.block_like(&initial);
        builder.jump(header, &initial);
        builder.switch_to(header);
        let (&round, state) = carried.split_last().unwrap();
        let step = builder.binary_int(BinaryOp::Add, round, 1);
        let limit = builder.int(Kind::I64, 3);
        let again = builder.compare(Condition::Lt, step, limit);
        if tests_first {
            let (body, _) = builder.block(&[]);
            builder.branch(again, (body, &[]), (exit, &carried));
            builder.switch_to(body);
        }
        self.generator.pool.extend(&carried);
        let mut next = self.nested(depth, state);
        next.push(step);
        let builder = &mut self.generator.builder;
        match tests_first {
            true => builder.jump(header, &next),
            false => builder.branch(again, (header, &next), (exit, &next)),
        }
        builder.switch_to(exit);
        self.generator.pool.extend(results.into_iter().chain([again]));
    }

    /// A diamond or a triangle, whose join an unreachable block also leads to.
    fn choose(&mut self, depth: u32) {
        let models = self.sample();
        let lanes = self.generator.rng.choice([1, 4]).unwrap();
        let mut condition = self.generator.operand(Type { kind: Kind::Bool, lanes });
        if lanes > 1 {
            condition = self.generator.builder.any_lane(condition);
        }
        let has_else = self.generator.rng.bool();
        let builder = &mut self.generator.builder;
        let (join, results) = builder.block_like(&models);
        let [no, yes] = [(); 2].map(|()| builder.block(&[]).0);
        builder.branch(condition, (yes, &[]), if has_else { (no, &[]) } else { (join, &models) });
        for arm in [yes, no] {
            self.generator.builder.switch_to(arm);
            let passed = self.nested(depth, &models);
            self.generator.builder.jump(join, &passed);
        }
        self.generator.builder.switch_to(join);
        self.generator.pool.extend(results);
    }

    fn call(&mut self) {
        let generator = &mut self.generator;
        let callee = FunctionId::from_u32(generator.rng.u32(1..3));
        let mut args = vec![generator.base];
        args.extend((0..5).map(|_| generator.operand(Type::ADDRESS)));
        let mut op = Op::Call(callee);
        if generator.rng.bool() {
            args.insert(0, generator.builder.inst(Op::FunctionAddress(callee), &[], Type::ADDRESS));
            op = Op::CallIndirect;
        }
        let result = generator.builder.inst(op, &args, Type::ADDRESS);
        generator.pool.push(result);
    }
}

/// Hashes its last five arguments in order, by way of a stack slot.
fn mixer() -> Function {
    let (mut builder, parameters) = Builder::new(6);
    let slot = builder.local(40);
    for (&parameter, index) in parameters[1..].iter().zip(0..) {
        builder.store(parameter, slot, 8 * index);
    }
    let mut hash = builder.int(Kind::I64, 1);
    for index in 0..5 {
        let (scaled, word) =
            (builder.binary_int(BinaryOp::Multiply, hash, 31), builder.load(Type::ADDRESS, slot, 8 * index));
        hash = builder.add(scaled, word);
    }
    builder.terminate(Terminator::Return(hash));
    builder.finish()
}

#[test]
fn random_programs_match_the_interpreter() {
    for isa in isas() {
        let all = cases(isa);
        for seed in 0..SEEDS {
            let (main, mut memory) = Program::random(seed, isa, &all, true);
            let (callee, its_memory) = Program::random(!seed, isa, &all, false);
            memory.resize(memory.len().max(its_memory.len()), 0);
            let mut functions = [main, callee, mixer()];
            check(&functions, isa, &mut memory.clone(), &format!("seed {seed}"));
            hlox_kernel::optimize(&mut functions[0]);
            check(&functions, isa, &mut memory, &format!("seed {seed}, optimised"));
        }
    }
}

/// Two blocks that branch to each other, and can both be entered from outside.
#[test]
fn irreducible_loops_work() {
    let (mut builder, parameters) = Builder::new(1);
    let start = builder.load(Type::ADDRESS, parameters[0], 0);
    let [exit, first, second] = [(); 3].map(|()| builder.block(&[Type::ADDRESS]));
    let limit = builder.int(Kind::I64, 100);
    let small = builder.compare(Condition::Lt, start, limit);
    builder.branch(small, (first.0, &[start]), (second.0, &[limit]));
    for ((block, carried), other, step) in [(&first, second.0, 7), (&second, first.0, -3)] {
        builder.switch_to(*block);
        let next = builder.binary_int(BinaryOp::Add, carried[0], step);
        let again = builder.compare(Condition::Lt, next, limit);
        builder.branch(again, (other, &[next]), (exit.0, &[next]));
    }
    builder.switch_to(exit.0);
    builder.terminate(Terminator::Return(exit.1[0]));
    let functions = [builder.finish()];
    for (isa, start) in isas().flat_map(|isa| [(isa, 5u64), (isa, 500)]) {
        check(&functions, isa, &mut start.to_le_bytes(), "irreducible");
    }
}
