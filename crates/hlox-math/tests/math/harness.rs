//! Builds a loop around one op, and runs it.

use hlox_ir::{ElementType, Literal, Op};
use hlox_kernel::{Builder, Condition, Function, FunctionId, Interpreter, Kind, Terminator, Type, Value};
use hlox_math::Element;
use hlox_native::Isa;

#[derive(Clone, Copy, Debug)]
pub enum Engine {
    Interpreter,
    Native(Isa),
}

/// How the loop holds an operand.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    /// One element in each lane.
    Varying,
    /// The first element, as a scalar that is loaded.
    Uniform,
    Constant,
}

#[derive(Clone, Copy, Debug)]
pub struct Setup {
    pub engine: Engine,
    /// The size of a vector, or 0 for scalars.
    pub vector_bytes: usize,
    pub parts: usize,
}

impl Setup {
    /// Every instruction set that this processor has, at full width.
    pub fn native() -> Vec<Self> {
        (Isa::ALL.into_iter().filter(|isa| isa.is_available()))
            .map(|isa| Self { engine: Engine::Native(isa), vector_bytes: isa.vector_bytes(), parts: 1 })
            .collect()
    }
}

/// A multiple of every loop's step.
const PADDING: usize = 32;

/// A loop that applies an op to arrays. Each part of a complex array is an array of its own.
pub struct Kernel {
    function: Function,
    engine: Engine,
    result: ElementType,
}

impl Kernel {
    pub fn new(op: &Op, operands: &[(ElementType, Form, u128)], result: ElementType, setup: Setup) -> Self {
        let ty = operands[operands.len() - 1].0;
        let lanes = (setup.vector_bytes * 8 / hlox_math::widest_kind(op, ty).bits() as usize).max(1) as u8;
        let (mut b, parameters) = Builder::new(2);
        let (table, count) = (parameters[0], parameters[1]);
        let arrays: Vec<_> =
            (0..2 * operands.len() + 2).map(|i| b.load(Type::ADDRESS, table, 8 * i as i32)).collect();
        let (body, index) = b.block(&[Type::ADDRESS]);
        let (index, zero) = (index[0], b.int(Kind::I64, 0));
        b.jump(body, &[zero]);
        b.switch_to(body);

        let varying = Window { index, lanes, parts: setup.parts };
        let read = |(&(ty, form, bits), arrays): (&(ElementType, Form, u128), &[Value])| match form {
            Form::Varying => varying.load(&mut b, ty, arrays),
            Form::Uniform => Window { index: zero, lanes: 1, parts: 1 }.load(&mut b, ty, arrays),
            Form::Constant => hlox_math::constant(&mut b, ty, bits),
        };
        let elements: Vec<_> = operands.iter().zip(arrays.chunks(2)).map(read).collect();
        let element = hlox_math::apply(&mut b, op, ty, &elements);
        varying.store(&mut b, result, &arrays[2 * operands.len()..], element);

        let next = b.binary_int(hlox_kernel::BinaryOp::Add, index, i64::from(lanes) * setup.parts as i64);
        let (again, (exit, _)) = (b.compare(Condition::Lt, next, count), b.block(&[]));
        b.branch(again, (body, &[next]), (exit, &[]));
        b.switch_to(exit);
        b.terminate(Terminator::Return(zero));
        let mut function = b.finish();
        hlox_kernel::verify(&function).unwrap_or_else(|error| panic!("{op:?} on {ty}: {error}"));
        if let Engine::Native(_) = setup.engine {
            hlox_kernel::optimize(&mut function);
        }
        Self { function, engine: setup.engine, result }
    }

    pub fn listing(&self, isa: Isa) -> String {
        hlox_native::disassemble(&hlox_native::compile(&self.function, isa).unwrap())
    }

    /// The bits of each element of the result.
    pub fn run(&self, operands: &[Literal]) -> Vec<u128> {
        let count = operands[0].ty().count();
        let (width, padded) = (self.result.real().bytes(), count.next_multiple_of(PADDING));
        let mut arrays: Vec<_> = operands.iter().flat_map(|operand| split(operand, padded)).collect();
        arrays.extend([vec![0; padded * width], vec![0; padded * width]]);
        match self.engine {
            Engine::Interpreter => self.interpret(&mut arrays, count),
            Engine::Native(isa) => self.execute(isa, &mut arrays, count),
        }
        let part = |array: &[u8], i: usize| {
            array[i * width..][..width].iter().rev().fold(0, |bits, &byte| bits << 8 | u128::from(byte))
        };
        let (re, im) = (&arrays[arrays.len() - 2], &arrays[arrays.len() - 1]);
        (0..count).map(|i| part(re, i) | part(im, i) << (8 * width)).collect()
    }

    fn interpret(&self, arrays: &mut [Vec<u8>], count: usize) {
        let mut interpreter = Interpreter::new(std::slice::from_ref(&self.function));
        let addresses: Vec<_> = arrays.iter().map(|array| interpreter.allocate(array.clone())).collect();
        let table = interpreter.allocate(addresses.iter().flat_map(|a| a.to_le_bytes()).collect::<Vec<_>>());
        interpreter.call(FunctionId::from_u32(0), &[table, count as u64]).unwrap();
        for (array, address) in arrays.iter_mut().zip(addresses) {
            array.copy_from_slice(interpreter.buffer(address));
        }
    }

    #[allow(unsafe_code)]
    fn execute(&self, isa: Isa, arrays: &mut [Vec<u8>], count: usize) {
        let image = hlox_native::link(&[hlox_native::compile(&self.function, isa).unwrap()]).unwrap();
        let table: Vec<_> = arrays.iter_mut().map(|array| array.as_mut_ptr()).collect();
        // SAFETY: `new` built a function of this signature, the image outlives the call, and the
        // arrays are padded to a whole number of the loop's steps.
        unsafe {
            let entry: extern "C" fn(*const *mut u8, usize) -> usize =
                std::mem::transmute(image.address(FunctionId::from_u32(0)));
            entry(table.as_ptr(), count);
        }
    }
}

/// The real and the imaginary parts, each padded to `count` elements.
fn split(literal: &Literal, count: usize) -> [Vec<u8>; 2] {
    let (ty, bytes) = (literal.ty().element, literal.bytes());
    let width = ty.real().bytes();
    let part = |first| bytes.chunks(width).skip(first).step_by(2).flatten().copied().collect();
    let parts = if ty.is_complex() { [part(0), part(1)] } else { [bytes.to_vec(), Vec::new()] };
    parts.map(|mut part| {
        part.resize(count * width, 0);
        part
    })
}

/// The elements of one step of the loop.
#[derive(Clone, Copy)]
struct Window {
    index: Value,
    lanes: u8,
    parts: usize,
}

impl Window {
    fn addresses(
        self,
        b: &mut Builder,
        ty: ElementType,
        array: Value,
    ) -> impl Iterator<Item = (Value, i32)> + use<> {
        let skipped = b.binary_int(hlox_kernel::BinaryOp::Multiply, self.index, ty.bytes() as i64);
        let address = b.add(array, skipped);
        (0..self.parts).map(move |part| (address, (part * usize::from(self.lanes) * ty.bytes()) as i32))
    }

    fn load(self, b: &mut Builder, ty: ElementType, arrays: &[Value]) -> Element {
        let (kind, access) = hlox_math::storage(ty);
        let mut load = |array| {
            let part = Type { kind, lanes: self.lanes };
            let parts: Vec<_> = self
                .addresses(b, ty.real(), array)
                .map(|(address, offset)| b.inst(hlox_kernel::Op::Load { access, offset }, &[address], part))
                .collect();
            let stored = b.bundle(&parts);
            hlox_math::decode(b, ty.real(), stored)
        };
        if ty.is_complex() {
            Element::Complex(load(arrays[0]), load(arrays[1]))
        } else {
            Element::Real(load(arrays[0]))
        }
    }

    fn store(self, b: &mut Builder, ty: ElementType, arrays: &[Value], element: Element) {
        let values = match element {
            Element::Real(value) => vec![value],
            Element::Complex(re, im) => vec![re, im],
        };
        let (_, access) = hlox_math::storage(ty);
        for (value, &array) in values.into_iter().zip(arrays) {
            let stored = hlox_math::encode(b, ty.real(), value);
            let stored = b.splat(stored, self.lanes);
            let parts = b.parts(stored);
            for ((address, offset), &part) in self.addresses(b, ty.real(), array).zip(parts.iter().cycle()) {
                b.inst(hlox_kernel::Op::Store { access, offset }, &[address, part], b.ty(part));
            }
        }
    }
}
