//! What one thread can ask of the GPU, as additions to the kernel IR's builder.

use hlox_kernel::{BinaryOp, Builder, Cast, Condition, GpuOp, Kind, Partner, Type, Value};

pub(crate) const NUMBER: Type = Type::scalar(Kind::I32);

pub(crate) trait Thread {
    fn thread_number(&mut self) -> Value;
    fn block_number(&mut self) -> Value;
    /// That one of the launch's addresses.
    fn argument(&mut self, position: usize) -> Value;
    /// The address that lies `offset` bytes into the block's shared memory.
    fn shared(&mut self, offset: usize) -> Value;
    fn barrier(&mut self);
    /// A scalar of any kind, or a bundle of them, as another thread of the warp holds it.
    fn exchange(&mut self, partner: Partner, value: Value, lane: Value) -> Value;
    /// `base + index * scale`, for an address and an index of either width.
    fn advanced(&mut self, base: Value, index: Value, scale: usize) -> Value;
    /// A comparison of an integer with a constant.
    fn test(&mut self, condition: Condition, value: Value, constant: usize) -> Value;
    /// The quotient and remainder of a number that is not negative.
    fn divide(&mut self, value: Value, divisor: usize) -> [Value; 2];
    /// `value * scale + addend`.
    fn scaled(&mut self, value: Value, scale: usize, addend: Value) -> Value;
}

impl Thread for Builder {
    fn thread_number(&mut self) -> Value {
        self.gpu(GpuOp::ThreadNumber, &[], NUMBER)
    }

    fn block_number(&mut self) -> Value {
        self.gpu(GpuOp::BlockNumber, &[], NUMBER)
    }

    fn argument(&mut self, position: usize) -> Value {
        crate::arguments::fetch(self, position)
    }

    fn shared(&mut self, offset: usize) -> Value {
        let base = self.gpu(GpuOp::Shared, &[], Type::ADDRESS);
        hlox_lower::control::offset(self, base, offset as i64)
    }

    fn barrier(&mut self) {
        self.gpu(GpuOp::Barrier, &[], NUMBER);
    }

    fn exchange(&mut self, partner: Partner, value: Value, lane: Value) -> Value {
        let ty = self.ty(value);
        match ty.kind {
            Kind::I32 | Kind::F32 => {
                self.each_part(hlox_kernel::Op::Gpu(GpuOp::Exchange(partner)), &[value, lane], ty)
            }
            Kind::Bool => {
                let [zero, one] = [0, 1].map(|bits| self.int(Kind::I32, bits));
                let word = self.select(value, one, zero);
                let word = self.exchange(partner, word, lane);
                self.compare(Condition::Ne, word, zero)
            }
            Kind::I64 | Kind::F64 => {
                let bits = self.cast(Cast::Bits, value, Kind::I64);
                let [low, high] = [0, 32].map(|shift| {
                    let half = self.binary_int(BinaryOp::ShiftRightUnsigned, bits, shift);
                    let half = self.cast(Cast::Signed, half, Kind::I32);
                    let half = self.exchange(partner, half, lane);
                    let half = self.cast(Cast::ZeroExtend, half, Kind::I64);
                    self.binary_int(BinaryOp::ShiftLeft, half, shift)
                });
                let bits = self.binary(BinaryOp::Or, low, high);
                self.cast(Cast::Bits, bits, ty.kind)
            }
        }
    }

    fn advanced(&mut self, base: Value, index: Value, scale: usize) -> Value {
        let index = self.cast(Cast::Signed, index, Kind::I64);
        self.scaled(index, scale, base)
    }

    fn test(&mut self, condition: Condition, value: Value, constant: usize) -> Value {
        let constant = self.int(self.ty(value).kind, constant as i64);
        self.compare(condition, value, constant)
    }

    fn divide(&mut self, value: Value, divisor: usize) -> [Value; 2] {
        [BinaryOp::DivideUnsigned, BinaryOp::RemainderUnsigned]
            .map(|op| self.binary_int(op, value, divisor as i64))
    }

    fn scaled(&mut self, value: Value, scale: usize, addend: Value) -> Value {
        hlox_lower::control::advance(self, addend, value, scale as i64)
    }
}
