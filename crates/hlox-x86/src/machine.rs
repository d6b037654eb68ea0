//! Machine instructions on virtual registers.
//!
//! An instruction is an iced-x86 *template* that names register 0 of the right width in every place,
//! and a list of allocator operands, each with the [`Field`] to which its register's number is added.

use std::ops::{Deref, DerefMut, Range};

use hlox_codegen::{MachineInst, Role, Symbol};
use hlox_kernel::FunctionId;
use iced_x86::{Code, Instruction, OpKind, Register};
use regalloc2::{Operand, PReg, VReg};

use crate::opcodes::{Flag, Size};

/// A virtual register, seen at the width of the physical register `first`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Reg {
    pub vreg: VReg,
    pub first: Register,
}

impl Reg {
    pub fn view(self, first: Register) -> Reg {
        Reg { first, ..self }
    }

    pub fn sized(self, size: Size) -> Reg {
        self.view(size.first())
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Base {
    Reg(Reg),
    /// The stack pointer, above which the locals lie.
    Frame,
    Symbol(Symbol),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Address {
    pub base: Base,
    /// With its scale.
    pub index: Option<(Reg, u8)>,
    pub displacement: i32,
    /// Whether one element is read into every lane.
    pub broadcast: bool,
}

impl Address {
    pub fn new(base: Base, displacement: i32) -> Self {
        Self { base, index: None, displacement, broadcast: false }
    }
}

#[derive(Clone, Copy)]
pub enum Arg {
    Def(Reg),
    /// A result that shares its register with no input.
    EarlyDef(Reg),
    Use(Reg),
    /// An input that shares its register with no result.
    LateUse(Reg),
    /// A result, and the input that it overwrites.
    Update(Reg, Reg),
    /// An input that must be in a certain register.
    Fixed(Reg, PReg),
    /// A result that is named as all of so many operands, as in `xor eax, eax`.
    Cleared(Reg, u8),
    /// A physical register that the allocator does not have.
    Pinned(Register),
    Memory(Address),
    Immediate(OpKind, i64),
    /// Lanes outside the mask are left as they are.
    Mask(Reg),
    /// Lanes outside the mask become zero.
    ZeroMask(Reg),
    /// A mask register that the instruction destroys.
    ScratchMask(Reg),
    /// An operand that the encoding does not name.
    Implicit(Operand),
}

impl Arg {
    pub const fn byte(value: u8) -> Arg {
        Arg::Immediate(OpKind::Immediate8, value as i64)
    }

    pub fn needs_evex(&self) -> bool {
        match *self {
            Arg::Mask(_) | Arg::ZeroMask(_) => true,
            Arg::Memory(address) => address.broadcast,
            Arg::Pinned(register) => (register as u32 - Register::XMM0 as u32) % 32 >= 16,
            _ => false,
        }
    }
}

/// Where a template names a register.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Field {
    Operand(u8),
    /// That many operands, from the first on.
    Operands(u8),
    Base,
    Index,
    Mask,
    Implicit,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Action {
    /// Just the template.
    Plain,
    /// Defines the parameters, with no code.
    Enter,
    /// A gather or scatter. Its scratch mask is first set from the implicit operand, or else to all
    /// lanes, and a gather's result is cleared.
    Indexed,
    Call(FunctionId),
    CallIndirect,
    Jump,
    /// To the first successor if the flag holds.
    Branch(Flag),
    Return,
    Trap,
}

pub struct Inst {
    pub action: Action,
    pub template: Instruction,
    /// A shorter encoding that serves if no register is above 15, or `INVALID`.
    pub short: Code,
    /// What a RIP-relative operand points to.
    pub symbol: Option<Symbol>,
    operands: Range<u32>,
}

impl MachineInst for Inst {
    fn role(&self) -> Role {
        match self.action {
            Action::Plain | Action::Enter | Action::Indexed => Role::Plain,
            Action::Call(_) | Action::CallIndirect => Role::Call,
            Action::Jump | Action::Branch(_) => Role::Branch,
            Action::Return | Action::Trap => Role::Exit,
        }
    }

    fn operands(&self) -> Range<usize> {
        self.operands.start as usize..self.operands.end as usize
    }
}

#[derive(Default)]
pub struct Program {
    common: hlox_codegen::Program<Inst>,
    /// One for each operand.
    pub fields: Vec<Field>,
    /// The widest vector register in use. Moves and spills have no type, so they all have this size.
    pub widest: Size,
}

impl Deref for Program {
    type Target = hlox_codegen::Program<Inst>;

    fn deref(&self) -> &Self::Target {
        &self.common
    }
}

impl DerefMut for Program {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.common
    }
}

impl Program {
    /// Adds an instruction, whose explicit operands are in Intel's order.
    pub fn push(&mut self, action: Action, code: Code, short: Code, args: &[Arg]) {
        let start = self.operands.len() as u32;
        let mut template = Instruction::new();
        template.set_code(code);
        let mut inst = Inst { action, template, short, symbol: None, operands: start..start };
        let mut place = 0;
        for &arg in args {
            place += u8::from(self.bind(&mut inst, place, arg));
        }
        inst.operands.end = self.operands.len() as u32;
        self.insts.push(inst);
    }

    /// Returns whether `arg` fills the explicit operand `place`.
    fn bind(&mut self, inst: &mut Inst, place: u8, arg: Arg) -> bool {
        let template = &mut inst.template;
        let (reg, operand) = match arg {
            Arg::Def(reg) => (reg, Operand::reg_def(reg.vreg)),
            Arg::EarlyDef(reg) => (reg, Operand::reg_def_at_start(reg.vreg)),
            Arg::Use(reg) => (reg, Operand::reg_use(reg.vreg)),
            Arg::LateUse(reg) => (reg, Operand::reg_use_at_end(reg.vreg)),
            Arg::Update(result, input) => {
                let index = self.operands.len() - inst.operands.start as usize;
                self.operand(Operand::reg_use(input.vreg), Field::Implicit);
                (result, Operand::reg_reuse_def(result.vreg, index))
            }
            Arg::Fixed(reg, place) => (reg, Operand::reg_fixed_use(reg.vreg, place)),
            Arg::Cleared(reg, count) => {
                (0..count).for_each(|place| template.set_op_register(place.into(), reg.first));
                self.operand(Operand::reg_def(reg.vreg), Field::Operands(count));
                return true;
            }
            Arg::Pinned(register) => {
                template.set_op_register(place.into(), register);
                return true;
            }
            Arg::Memory(address) => {
                template.set_op_kind(place.into(), OpKind::Memory);
                self.bind_address(inst, address);
                return true;
            }
            Arg::Immediate(kind, value) => {
                template.set_op_kind(place.into(), kind);
                template.set_immediate_i64(place.into(), value);
                return true;
            }
            Arg::Mask(mask) | Arg::ZeroMask(mask) => {
                template.set_zeroing_masking(matches!(arg, Arg::ZeroMask(_)));
                self.operand(Operand::reg_use(mask.vreg), Field::Mask);
                return false;
            }
            Arg::ScratchMask(mask) => {
                self.operand(Operand::reg_def_at_start(mask.vreg), Field::Mask);
                return false;
            }
            Arg::Implicit(operand) => {
                self.operand(operand, Field::Implicit);
                return false;
            }
        };
        template.set_op_register(place.into(), reg.first);
        self.operand(operand, Field::Operand(place));
        true
    }

    fn bind_address(&mut self, inst: &mut Inst, address: Address) {
        let template = &mut inst.template;
        template.set_is_broadcast(address.broadcast);
        template.set_memory_displacement64(i64::from(address.displacement) as u64);
        // A size of 1 lets the encoder pick the shortest that fits.
        template.set_memory_displ_size((address.displacement != 0).into());
        match address.base {
            Base::Reg(reg) => self.operand(Operand::reg_use(reg.vreg), Field::Base),
            Base::Frame => template.set_memory_base(Register::RSP),
            Base::Symbol(symbol) => {
                template.set_memory_base(Register::RIP);
                inst.symbol = Some(symbol);
            }
        }
        if let Some((index, scale)) = address.index {
            template.set_memory_index(index.first);
            template.set_memory_index_scale(scale.into());
            self.operand(Operand::reg_use(index.vreg), Field::Index);
        }
    }

    fn operand(&mut self, operand: Operand, field: Field) {
        self.operands.push(operand);
        self.fields.push(field);
    }
}
