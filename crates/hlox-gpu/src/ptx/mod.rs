//! Kernels as PTX. The driver's assembler allocates registers and schedules, so each value simply
//! gets a register of its own.

mod arithmetic;
mod operands;
mod special;

use std::fmt::{Arguments, Write};

use hlox_kernel::{Block, ControlFlow, Edge, Function, Kind, Terminator};

use self::operands::{Class, Operand, Operands};
use crate::Kernel;

/// The capabilities that version 7.8 of PTX knows. A later GPU runs code for any of them.
const CAPABILITIES: [u32; 5] = [80, 86, 87, 89, 90];

/// One module that holds `kernels`, for a GPU of this compute capability: 80 or more.
pub fn ptx<'k>(kernels: impl IntoIterator<Item = &'k Kernel>, capability: u32) -> String {
    let target = CAPABILITIES.into_iter().rfind(|&known| known <= capability).unwrap_or(CAPABILITIES[0]);
    let header = format!(
        ".version 7.8\n.target sm_{target}\n.address_size 64\n\n.extern .shared .align 128 .b8 shared_memory[];\n"
    );
    kernels.into_iter().fold(header, |text, kernel| text + &Printer::entry(kernel))
}

struct Printer<'k> {
    kernel: &'k Kernel,
    function: &'k Function,
    operands: Operands,
    body: String,
}

macro_rules! emit {
    ($printer:expr, $($text:tt)*) => { $printer.line(format_args!($($text)*)) };
}
use emit;

impl<'k> Printer<'k> {
    fn entry(kernel: &'k Kernel) -> String {
        let Kernel { name, function, threads, arguments, .. } = kernel;
        let occupancy = if kernel.has_few_blocks { ".minnctapersm 1\n" } else { "" };
        let mut printer = Self { kernel, function, operands: Operands::new(function), body: String::new() };
        let flow = ControlFlow::new(function);
        for &parameter in flow.order().iter().flat_map(|&block| &function.blocks[block].parameters) {
            printer.operands.define(function, parameter);
        }
        for (position, &block) in flow.order().iter().enumerate() {
            printer.block(block, flow.order().get(position + 1).copied());
        }
        let slots = function.locals.iter().filter(|(_, bytes)| **bytes > 0);
        let slots: String =
            slots.map(|(local, bytes)| format!("\t.local .align 16 .b8 {local}[{bytes}];\n")).collect();
        format!(
            "\n.visible .entry {name}(.param .align 8 .b8 {name}_arguments[{}])\n.maxntid {threads}, 1, 1\n{occupancy}{{\n{}{slots}{}}}\n",
            8 * arguments,
            printer.operands.declarations(),
            printer.body
        )
    }

    fn line(&mut self, instruction: Arguments) {
        writeln!(self.body, "\t{instruction};").expect("a string takes any text");
    }

    fn block(&mut self, block: Block, next: Option<Block>) {
        let data = &self.function.blocks[block];
        self.body += &format!("${block}:\n");
        data.insts.iter().for_each(|&value| self.instruction(value));
        match &data.terminator {
            Terminator::Jump(edge) => self.follow(edge, next),
            Terminator::Branch(condition, [if_true, if_false]) => {
                let condition = self.register(*condition);
                // The edge with nothing to pass is the one to branch along, and the other falls through.
                let is_turned =
                    if_false.args.is_empty() && (!if_true.args.is_empty() || next == Some(if_true.target));
                let (not, taken, other) =
                    if is_turned { ("!", if_false, if_true) } else { ("", if_true, if_false) };
                if taken.args.is_empty() {
                    emit!(self, "@{not}{condition} bra ${}", taken.target);
                } else {
                    emit!(self, "@!{condition} bra ${block}_else");
                    self.follow(taken, None);
                    self.body += &format!("${block}_else:\n");
                }
                self.follow(other, next);
            }
            Terminator::Return(_) | Terminator::None => emit!(self, "ret"),
        }
    }

    fn follow(&mut self, edge: &Edge, next: Option<Block>) {
        let mut moves = Vec::new();
        for (&parameter, &arg) in self.function.blocks[edge.target].parameters.iter().zip(&edge.args) {
            self.operands.inherit_space(parameter, &[arg]);
            let pairs = self.lanes(parameter).into_iter().zip(self.lanes(arg));
            moves.extend(pairs.filter(|(to, from)| to != from));
        }
        // All parameters change at once, so a source that is one of them is first set aside.
        let targets: rustc_hash::FxHashSet<_> = moves.iter().map(|&(to, _)| to).collect();
        for (_, from) in moves.iter_mut().filter(|(_, from)| targets.contains(from)) {
            *from = self.copy_of(*from);
        }
        moves.into_iter().for_each(|(to, from)| self.assign(to, from));
        if next != Some(edge.target) {
            emit!(self, "bra ${}", edge.target);
        }
    }
}

/// How PTX names a kind when it is read as bits, as a signed number and as an unsigned one.
fn bits(kind: Kind) -> &'static str {
    Class::of(kind).name()
}

fn signed(kind: Kind) -> &'static str {
    match kind {
        Kind::Bool => "pred",
        Kind::I32 => "s32",
        Kind::I64 => "s64",
        Kind::F32 => "f32",
        Kind::F64 => "f64",
    }
}

fn unsigned(kind: Kind) -> &'static str {
    if kind.bits() == 32 { "u32" } else { "u64" }
}

fn braced(operands: &[Operand]) -> String {
    let names: Vec<_> = operands.iter().map(Operand::to_string).collect();
    if let [only] = &names[..] { only.clone() } else { format!("{{{}}}", names.join(", ")) }
}
