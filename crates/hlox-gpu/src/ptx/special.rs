//! Every instruction that is not arithmetic: memory, and what threads do together.

use hlox_kernel::{Access, BinaryOp, Cast, GpuOp, Inst, MatrixElement, Op, Partner, Type, Value};

use super::operands::{Class, Operand, Space};
use super::{Printer, bits, braced, emit, signed, unsigned};

impl Printer<'_> {
    pub(super) fn instruction(&mut self, value: Value) {
        let inst = self.function.inst(value).expect("blocks hold instructions");
        match inst.op {
            Op::Cast(Cast::Bits) | Op::Gpu(GpuOp::Pack) => {
                self.operands.alias(value, inst.args.iter().flat_map(|&arg| self.lanes(arg)).collect());
            }
            Op::Extract(lane) => {
                self.operands.alias(value, self.lanes(inst.args[0])[lane.into()..][..1].into());
            }
            Op::Load { access, offset } => {
                let ((space, address), to) =
                    (self.address(inst, offset), self.operands.define(self.function, value));
                emit!(self, "ld.{space}.{} {}, {address}", accessed(access, inst.ty), braced(&to));
            }
            Op::Store { access, offset } => {
                let ((space, address), from) = (self.address(inst, offset), self.registers(inst.args[1]));
                emit!(self, "st.{space}.{} {address}, {}", accessed(access, inst.ty), braced(&from));
            }
            Op::LocalAddress(local) => self.symbol(value, &local.to_string(), Space::Local),
            Op::Gpu(op) => self.gpu(value, op, inst),
            _ => self.arithmetic(value, inst),
        }
    }

    fn address(&mut self, inst: &Inst, offset: i32) -> (Space, String) {
        let base = self.register(inst.args[0]);
        (
            self.operands.space(inst.args[0]),
            if offset == 0 { format!("[{base}]") } else { format!("[{base}+{offset}]") },
        )
    }

    fn symbol(&mut self, value: Value, name: &str, space: Space) {
        let to = self.operands.define(self.function, value)[0];
        self.operands.set_space(value, space);
        emit!(self, "mov.u64 {to}, {name}");
    }

    fn gpu(&mut self, value: Value, op: GpuOp, inst: &Inst) {
        match op {
            GpuOp::Shared => return self.symbol(value, "shared_memory", Space::Shared),
            GpuOp::Barrier => return emit!(self, "bar.sync 0"),
            GpuOp::WarpBarrier => return emit!(self, "bar.warp.sync -1"),
            GpuOp::Atomic(op) => return self.atomic(op, inst),
            _ => {}
        }
        let to = braced(&self.operands.define(self.function, value));
        match op {
            GpuOp::ThreadNumber => emit!(self, "mov.u32 {to}, %tid.x"),
            GpuOp::BlockNumber => emit!(self, "mov.u32 {to}, %ctaid.x"),
            GpuOp::InstanceNumber => emit!(self, "mov.u32 {to}, %ctaid.y"),
            GpuOp::Argument => {
                let generic = self.argument(inst.args[0]);
                emit!(self, "cvta.to.global.u64 {to}, {generic}");
            }
            GpuOp::Poll => {
                let (address, exists) = (self.register(inst.args[0]), self.operands.fresh(Class::Predicate));
                emit!(self, "mov.u32 {to}, 0");
                emit!(self, "setp.ne.u64 {exists}, {address}, 0");
                emit!(self, "@{exists} ld.volatile.global.u32 {to}, [{address}]");
            }
            GpuOp::RoundToBf16 => {
                let (x, half, word) = (
                    self.register(inst.args[0]),
                    self.operands.fresh(Class::Half),
                    self.operands.fresh(Class::Word),
                );
                emit!(self, "cvt.rn.bf16.f32 {half}, {x}");
                emit!(self, "cvt.u32.u16 {word}, {half}");
                emit!(self, "shl.b32 {to}, {word}, 16");
            }
            GpuOp::Exchange(partner) => {
                let (own, lane) = (self.register(inst.args[0]), self.operand(inst.args[1]));
                let (mode, bound) = match partner {
                    Partner::Lane => ("idx", 31),
                    Partner::Xor => ("bfly", 31),
                    Partner::Below => ("up", 0),
                };
                emit!(self, "shfl.sync.{mode}.b32 {to}, {own}, {lane}, {bound}, -1");
            }
            GpuOp::LoadMatrices { transposed } => {
                let ((_, address), turn) = (self.address(inst, 0), if transposed { ".trans" } else { "" });
                emit!(self, "ldmatrix.sync.aligned.m8n8.x4{turn}.shared.b16 {to}, {address}");
            }
            GpuOp::MultiplyMatrices(element) => {
                let [a, b, c] = [0, 1, 2].map(|number| braced(&self.registers(inst.args[number])));
                let (depth, ty) = match element {
                    MatrixElement::Tf32 => (8, "tf32"),
                    MatrixElement::Bf16 => (16, "bf16"),
                    MatrixElement::F16 => (16, "f16"),
                };
                emit!(self, "mma.sync.aligned.m16n8k{depth}.row.col.f32.{ty}.{ty}.f32 {to}, {a}, {b}, {c}");
            }
            _ => unreachable!("{op:?} is done"),
        }
    }

    fn argument(&mut self, position: Value) -> Operand {
        let (name, address) = (&self.kernel.name, self.operands.fresh(Class::Double));
        match self.operand(position) {
            Operand::Constant(_, position) => {
                emit!(self, "ld.param.b64 {address}, [{name}_arguments+{}]", 8 * position)
            }
            position => {
                let [table, offset, entry] = [(); 3].map(|()| self.operands.fresh(Class::Double));
                emit!(self, "mov.u64 {table}, {name}_arguments");
                emit!(self, "mul.wide.u32 {offset}, {position}, 8");
                emit!(self, "add.s64 {entry}, {table}, {offset}");
                emit!(self, "ld.param.b64 {address}, [{entry}]");
            }
        }
        address
    }

    fn atomic(&mut self, op: BinaryOp, inst: &Inst) {
        let kind = inst.ty.kind;
        let (name, ty) = match op {
            BinaryOp::Add => ("add", unsigned(kind)),
            BinaryOp::Min => ("min", signed(kind)),
            BinaryOp::Max => ("max", signed(kind)),
            BinaryOp::MinUnsigned => ("min", unsigned(kind)),
            BinaryOp::MaxUnsigned => ("max", unsigned(kind)),
            BinaryOp::And => ("and", bits(kind)),
            BinaryOp::Or => ("or", bits(kind)),
            BinaryOp::Xor => ("xor", bits(kind)),
            _ => unreachable!("{op:?} is not atomic"),
        };
        let ((space, address), value) = (self.address(inst, 0), self.register(inst.args[1]));
        emit!(self, "red.{space}.{name}.{ty} {address}, {value}");
    }
}

fn accessed(access: Access, ty: Type) -> String {
    let scalar = match access {
        Access::Full => bits(ty.kind),
        Access::I8 => "s8",
        Access::U8 => "u8",
        Access::I16 => "s16",
        Access::U16 => "u16",
    };
    if ty.is_vector() { format!("v{}.{scalar}", ty.lanes) } else { scalar.into() }
}
