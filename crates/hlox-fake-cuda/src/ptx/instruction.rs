//! Reads one instruction.

use hlox_simulator::{Collective, Fragments, Operation, Register, Shuffle, Space, Special, Transfer};

use super::tokens::number;
use super::types::{Class, Type};
use super::{Body, Parsed, Symbol, arithmetic, convert};

const UNKNOWN: &str = "the instruction is not simulated";
const ALL_LANES: u64 = u32::MAX as u64;

/// An instruction's operands, with vectors taken apart.
#[derive(Default)]
struct Operands {
    registers: Vec<Register>,
    /// How many of the registers belong to the first operand.
    first: usize,
    /// The width of the first register.
    first_bits: u32,
    /// What is added to the address.
    offset: i64,
}

impl<'a> Body<'a, '_> {
    pub(super) fn statement(&mut self, mut first: &'a str) -> Parsed {
        let (origin, start, mut guard) = (self.tokens.previous, self.code.instructions.len(), None);
        if first == "@" {
            let truth = !self.tokens.eat("!");
            guard = Some((self.value(1)?.0, truth));
            first = self.tokens.next()?;
        }
        self.instruction(&first.split('.').collect::<Vec<_>>())?;
        for instruction in &mut self.code.instructions[start..] {
            (instruction.guard, instruction.origin) = (guard, origin);
            // A guarded move is a choice, whose condition may be undefined without harm.
            if let (Operation::Move, Some((condition, true))) = (&instruction.operation, guard) {
                instruction.args = [condition, instruction.args[0], instruction.results[0]][..].into();
                (instruction.operation, instruction.guard) = (Operation::Select, None);
            }
        }
        self.tokens.expect(";")
    }

    fn push(&mut self, operation: Operation, results: &[Register], args: &[Register]) {
        self.code.push(operation, results, args, 0);
    }

    fn constant(&mut self, bits: u64) -> Register {
        *self.constants.entry(bits).or_insert_with(|| self.code.constant(bits))
    }

    fn integer(&mut self) -> Parsed<u64> {
        if self.tokens.eat("-") {
            number(self.tokens.next()?).map(u64::wrapping_neg)
        } else {
            number(self.tokens.next()?)
        }
    }

    /// A register and its width. An immediate is cut to `bits`.
    fn value(&mut self, bits: u32) -> Parsed<(Register, u32)> {
        if self.tokens.peek().starts_with(|c: char| c == '-' || c.is_ascii_digit()) {
            let immediate = self.integer()?;
            return Ok((self.constant(immediate & u64::MAX >> (64 - bits)), bits));
        }
        let name = self.tokens.next()?;
        let special = name.split_once('.').and_then(|(name, axis)| match (name, "xyz".find(axis)?) {
            ("%tid", axis) => Some(Special::Thread(axis)),
            ("%ctaid", axis) => Some(Special::Block(axis)),
            _ => None,
        });
        if let Some(special) = special {
            let register = self.code.register();
            self.push(Operation::Special(special), &[register], &[]);
            return Ok((register, 32));
        }
        Ok(match self.symbol(name)? {
            Symbol::Register(register, bits) => (register, bits),
            Symbol::Address(offset) => (self.constant(offset as u64), 64),
        })
    }

    fn operands(&mut self, bits: u32) -> Parsed<Operands> {
        let mut operands = Operands::default();
        loop {
            let closing = [("{", "}"), ("(", ")"), ("[", "]")]
                .into_iter()
                .find(|(opening, _)| self.tokens.eat(opening));
            let (register, width) = self.value(if closing == Some(("[", "]")) { 64 } else { bits })?;
            operands.registers.push(register);
            if let Some((_, closing)) = closing {
                while self.tokens.eat(",") {
                    operands.registers.push(self.value(bits)?.0);
                }
                if self.tokens.eat("+") {
                    operands.offset = self.integer()? as i64;
                }
                self.tokens.expect(closing)?;
            }
            if operands.first == 0 {
                (operands.first, operands.first_bits) = (operands.registers.len(), width);
            }
            if !self.tokens.eat(",") {
                return Ok(operands);
            }
        }
    }

    /// Adds an operation whose results are the first operand.
    fn assign(&mut self, operands: &Operands, operation: Operation) {
        let (results, args) = operands.registers.split_at(operands.first);
        self.push(operation, results, args);
    }

    fn instruction(&mut self, words: &[&str]) -> Parsed {
        match *words {
            ["ret"] => self.push(Operation::Exit, &[], &[]),
            ["bra"] => {
                self.jumps.push((self.code.instructions.len(), self.tokens.next()?));
                self.push(Operation::Jump(0), &[], &[]);
            }
            ["call", "uni"] => {
                self.tokens.expect("cudaGraphSetConditional")?;
                self.tokens.expect(",")?;
                let operands = self.operands(64)?;
                self.push(Operation::Signal, &[], &operands.registers);
            }
            ["bar" | "shfl" | "mma" | "ldmatrix", ..] => self.collective(words)?,
            [name, ref modifiers @ .., ty] => {
                let ty = Type::of(ty)?;
                let operands = self.operands(ty.bits)?;
                match name {
                    "ld" | "st" | "red" => self.access(name, modifiers, ty, &operands)?,
                    _ => self.compute(name, modifiers, ty, operands)?,
                }
            }
            _ => return Err(UNKNOWN.to_owned()),
        }
        Ok(())
    }

    fn compute(&mut self, name: &str, modifiers: &[&str], ty: Type, mut operands: Operands) -> Parsed {
        let operation = match (name, modifiers, &operands.registers[..]) {
            ("mov", [], [_, _]) | ("cvta", ["to", "global"], _) => Operation::Move,
            ("selp", [], [_, _, _, _]) => {
                operands.registers[1..].rotate_right(1);
                Operation::Select
            }
            ("cvt", [rounding @ .., to], _) => Operation::Lanewise(
                convert::function(rounding, Type::of(to)?, ty, operands.first_bits).ok_or(UNKNOWN)?,
            ),
            _ => Operation::Lanewise(arithmetic::function(name, modifiers, ty).ok_or(UNKNOWN)?),
        };
        self.assign(&operands, operation);
        Ok(())
    }

    fn access(&mut self, name: &str, modifiers: &[&str], ty: Type, operands: &Operands) -> Parsed {
        let (space, rest) = space_of(modifiers);
        let transfer = Transfer::new(space, operands.offset, ty.bytes());
        match (name, rest) {
            // The argument of a call is kept in a register.
            ("st", []) if space == Space::Parameter => self.assign(operands, Operation::Move),
            ("ld", [] | ["v2" | "v4"]) => {
                let signed_bits = (ty.class == Class::Signed).then_some(operands.first_bits);
                self.assign(operands, Operation::Load(Transfer { signed_bits, ..transfer }));
            }
            ("ld", ["volatile", "global"]) if ty.bits == 32 => self.assign(operands, Operation::Poll),
            ("st", [] | ["v2" | "v4"]) => self.push(Operation::Store(transfer), &[], &operands.registers),
            ("red", &[name]) if !ty.is_float() => {
                let function = arithmetic::function(name, &[], ty).ok_or(UNKNOWN)?;
                self.push(Operation::Atomic(transfer, function), &[], &operands.registers);
            }
            _ => return Err(UNKNOWN.to_owned()),
        }
        Ok(())
    }

    fn collective(&mut self, words: &[&str]) -> Parsed {
        let mut operands = self.operands(32)?;
        // Takes the last operands, which must be these immediates.
        let mut take = |immediates: &[u64]| {
            let is_last = |bits: &u64| self.constants.get(bits) == operands.registers.pop().as_ref();
            immediates
                .iter()
                .rev()
                .all(is_last)
                .then_some(())
                .ok_or("only whole warps and blocks are simulated")
        };
        let collective = match *words {
            ["bar", "sync"] => return Ok(take(&[0]).map(|()| self.push(Operation::Barrier, &[], &[]))?),
            ["bar", "warp", "sync"] => {
                return Ok(
                    take(&[ALL_LANES]).map(|()| self.push(Operation::Warp(Collective::Barrier), &[], &[]))?
                );
            }
            ["shfl", "sync", "up", "b32"] => {
                take(&[0, ALL_LANES]).map(|()| Collective::Shuffle(Shuffle::Up))?
            }
            ["shfl", "sync", "bfly", "b32"] => {
                take(&[31, ALL_LANES]).map(|()| Collective::Shuffle(Shuffle::Butterfly))?
            }
            ["shfl", "sync", "idx", "b32"] => {
                take(&[31, ALL_LANES]).map(|()| Collective::Shuffle(Shuffle::Index))?
            }
            ["mma", "sync", "aligned", shape, "row", "col", "f32", a, b, "f32"] if a == b => {
                Collective::MultiplyMatrices(match (shape, a) {
                    ("m16n8k16", "f16") => Fragments::F16,
                    ("m16n8k16", "bf16") => Fragments::Bf16,
                    ("m16n8k8", "tf32") => Fragments::Tf32,
                    _ => return Err(UNKNOWN.to_owned()),
                })
            }
            ["ldmatrix", "sync", "aligned", "m8n8", _, ref modifiers @ .., "b16"] => {
                let (is_transposed, space) =
                    modifiers.strip_prefix(&["trans"]).map_or((false, modifiers), |rest| (true, rest));
                Collective::LoadMatrices {
                    transfer: Transfer::new(space_of(space).0, operands.offset, 2),
                    is_transposed,
                }
            }
            _ => return Err(UNKNOWN.to_owned()),
        };
        self.assign(&operands, Operation::Warp(collective));
        Ok(())
    }
}

/// The state space that `modifiers` begin with, and the others.
fn space_of<'m>(modifiers: &'m [&'m str]) -> (Space, &'m [&'m str]) {
    match modifiers {
        ["global", rest @ ..] => (Space::Global, rest),
        ["shared", rest @ ..] => (Space::Shared, rest),
        ["local", rest @ ..] => (Space::Local, rest),
        ["param", rest @ ..] => (Space::Parameter, rest),
        _ => (Space::Generic, modifiers),
    }
}
