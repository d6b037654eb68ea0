//! Federated programs on vectors of `i32`, whose arithmetic is exact: written by hand, or at random.

use fastrand::Rng;
use hlox_federated::{Fold, Intrinsic};
use hlox_ir::{
    BinaryOp, Builder, Direction, ElementType, Literal, Location, Op, Region, Scalar, TensorType, Value,
    Values,
};

/// The length of every vector.
pub const WIDTH: usize = 2;

/// Writes a federated function. Each op is located at the line of the test that adds it.
pub struct Writer {
    pub builder: Builder,
    pub clients: usize,
}

pub fn vector() -> TensorType {
    TensorType::new(ElementType::I32, &[WIDTH])
}

/// A function of `arity` vectors.
pub fn on_vectors(arity: usize, body: impl FnOnce(&mut Writer, &[Value]) -> Vec<Value>) -> Region {
    Writer::function(0, vec![vector(); arity], body)
}

/// A function of a server vector and a vector on each of `clients`.
pub fn program(clients: usize, body: impl FnOnce(&mut Writer, Value, Value) -> Vec<Value>) -> Region {
    Writer::function(clients, vec![vector(), vector().with_dims(&[clients, WIDTH])], |f, x| {
        body(f, x[0], x[1])
    })
}

/// Arguments for a [`program`]. A client's row does not depend on how many there are.
pub fn arguments(clients: usize) -> [Literal; 2] {
    let data: Vec<_> = (0..(clients * WIDTH) as i32).map(|index| index * index % 23 - 9).collect();
    [Literal::from_slice(&[WIDTH], &[3, -2]), Literal::from_slice(&[clients, WIDTH], &data)]
}

impl Writer {
    pub fn function(
        clients: usize,
        parameters: Vec<TensorType>,
        body: impl FnOnce(&mut Self, &[Value]) -> Vec<Value>,
    ) -> Region {
        let mut writer = Self { builder: Builder::new(parameters), clients };
        let arguments: Vec<_> = writer.builder.parameters().collect();
        let results = body(&mut writer, &arguments);
        writer.builder.finish(&results)
    }

    #[track_caller]
    fn locate(&mut self) -> &mut Builder {
        let caller = std::panic::Location::caller();
        self.builder.location = Location::new(caller.file().into(), caller.line(), caller.column());
        &mut self.builder
    }

    #[track_caller]
    pub fn add(&mut self, op: Op, operands: &[Value]) -> Values {
        self.locate().add(op, operands).unwrap()
    }

    #[track_caller]
    pub fn emit(&mut self, intrinsic: Intrinsic, operands: &[Value]) -> Values {
        intrinsic.emit(self.locate(), operands).unwrap()
    }

    pub fn constant(&mut self, dims: &[usize], value: i32) -> Value {
        self.add(Op::Constant(Literal::splat(vector().with_dims(dims), Scalar::Integer(value.into()))), &[])
            [0]
    }

    #[track_caller]
    pub fn binary(&mut self, op: BinaryOp, x: Value, y: Value) -> Value {
        self.add(Op::Binary(op), &[x, y])[0]
    }

    #[track_caller]
    pub fn broadcast(&mut self, x: Value) -> Value {
        self.emit(Intrinsic::Broadcast { clients: self.clients }, &[x])[0]
    }

    /// `x op y` on each client, where the first `shared` of the two are on the server.
    #[track_caller]
    pub fn map(&mut self, op: BinaryOp, shared: usize, x: Value, y: Value) -> Value {
        let function = on_vectors(2, |f, pair| vec![f.binary(op, pair[0], pair[1])]);
        self.emit(Intrinsic::Map { clients: self.clients, shared, function }, &[x, y])[0]
    }

    #[track_caller]
    pub fn sum(&mut self, x: Value) -> Value {
        self.emit(Intrinsic::Sum { noise: None }, &[x])[0]
    }

    /// The number of clients in each element of a vector.
    #[track_caller]
    pub fn count(&mut self) -> Value {
        let count = self.emit(Intrinsic::NumClients { clients: self.clients }, &[]);
        self.add(Op::Broadcast { dims: vector().dims, axes: Default::default() }, &count)[0]
    }

    /// `scale - x` of the last client for whom that is not 0, plus `scale`. The order of merges matters.
    #[track_caller]
    pub fn last(&mut self, scale: Value, x: Value) -> Value {
        let later = |f: &mut Self, earlier, later| {
            let zero = f.constant(&[WIDTH], 0);
            let is_set =
                f.add(Op::Compare { direction: Direction::Ne, total_order: false }, &[later, zero])[0];
            f.add(Op::Select, &[is_set, later, earlier]).to_vec()
        };
        let accumulate = on_vectors(3, |f, x| {
            let term = f.binary(BinaryOp::Subtract, x[0], x[2]);
            later(f, x[1], term)
        });
        let merge = on_vectors(3, |f, x| later(f, x[1], x[2]));
        let report = on_vectors(2, |f, x| vec![f.binary(BinaryOp::Add, x[0], x[1])]);
        let zero = self.constant(&[WIDTH], 0);
        self.emit(
            Intrinsic::Aggregate(Fold { shared: 1, state: 1, accumulate, merge, report }),
            &[scale, zero, x],
        )[0]
    }

    fn types(&self, values: &[Value]) -> Vec<TensorType> {
        values.iter().map(|&value| self.builder.ty(value).clone()).collect()
    }

    #[track_caller]
    pub fn call(
        &mut self,
        operands: &[Value],
        body: impl FnOnce(&mut Self, &[Value]) -> Vec<Value>,
    ) -> Values {
        self.add(Op::Call(Self::function(self.clients, self.types(operands), body)), operands)
    }

    /// Replaces the first of `carries` `rounds` times. As in JAX's loops, the others are carried along.
    #[track_caller]
    pub fn repeat(
        &mut self,
        rounds: i32,
        carries: &[Value],
        body: impl FnOnce(&mut Self, &[Value]) -> Value,
    ) -> Value {
        let operands = [&[self.constant(&[], 0)], carries].concat();
        let condition = Self::function(self.clients, self.types(&operands), |f, x| {
            let end = f.constant(&[], rounds);
            f.add(Op::Compare { direction: Direction::Lt, total_order: false }, &[x[0], end]).to_vec()
        });
        let body = Self::function(self.clients, self.types(&operands), |f, x| {
            let one = f.constant(&[], 1);
            [&[f.binary(BinaryOp::Add, x[0], one), body(f, &x[1..])], &x[2..]].concat()
        });
        self.add(Op::While { condition, body }, &operands)[1]
    }

    /// `body` if the first operand starts with an odd number, and otherwise that operand.
    #[track_caller]
    pub fn if_odd(&mut self, operands: &[Value], body: impl FnOnce(&mut Self, &[Value]) -> Value) -> Value {
        let [start, one] = [0, 1].map(|value| self.constant(&[], value));
        let head = self.add(Op::DynamicSlice { sizes: [1][..].into() }, &[operands[0], start]);
        let head = self.add(Op::Reshape { dims: Default::default() }, &head)[0];
        let index = self.binary(BinaryOp::And, head, one);
        let even = Self::function(self.clients, self.types(operands), |_, x| vec![x[0]]);
        let odd = Self::function(self.clients, self.types(operands), |f, x| vec![body(f, x)]);
        self.add(Op::Case(vec![even, odd]), &[&[index], operands].concat())[0]
    }
}

/// A [`program`] that depends only on the seed and on how deeply loops and branches may nest. Its results
/// are two server vectors, and for some seeds then a client one.
pub fn random_program(seed: u64, clients: usize, depth: usize) -> Region {
    let mut rng = Rng::with_seed(seed);
    program(clients, |f, w, x| {
        let (server, client) = random_steps(f, &mut rng, vec![w], vec![x], depth);
        let mut results = vec![server[server.len() - 1], server[rng.usize(..server.len())]];
        results.extend(client.last().filter(|_| rng.bool()));
        results
    })
}

/// Adds to the values on the server and on the clients.
fn random_steps(
    f: &mut Writer,
    rng: &mut Rng,
    mut server: Vec<Value>,
    mut client: Vec<Value>,
    depth: usize,
) -> (Vec<Value>, Vec<Value>) {
    for _ in 0..rng.usize(2..14) {
        let mut recent = |values: &[Value]| values[rng.usize(..values.len()).max(rng.usize(..values.len()))];
        let (s, t, c, d) = (recent(&server), recent(&server), recent(&client), recent(&client));
        let op = [BinaryOp::Add, BinaryOp::Subtract, BinaryOp::Multiply, BinaryOp::Xor][rng.usize(..4)];
        let kind = rng.usize(..if depth > 0 { 14 } else { 12 });
        let nested = |f: &mut Writer, x: &[Value], rng: &mut Rng, depth| {
            let (server, client) = random_steps(f, rng, x[..2].to_vec(), x[2..].to_vec(), depth);
            let total = f.sum(client[client.len() - 1]);
            f.binary(op, total, server[server.len() - 1])
        };
        match kind {
            0 => client.push(f.broadcast(s)),
            1 => client.push(f.map(op, 0, c, d)),
            2 => client.push(f.map(op, 1, s, c)),
            3 => client.push(f.binary(op, c, d)),
            4 => {
                let dims = [f.clients, WIDTH][..].into();
                let repeated = f.add(Op::Broadcast { dims, axes: [1][..].into() }, &[s])[0];
                client.push(f.binary(op, repeated, c));
            }
            5 | 6 => server.push(f.sum(c)),
            7 => server.push(f.last(s, c)),
            8 => server.push(f.count()),
            9 => server.push(f.constant(&[WIDTH], rng.i32(-3..9))),
            10 => server.push(f.binary(op, s, t)),
            11 => server.extend(f.call(&[s, c], |f, x| vec![f.sum(x[1]), f.binary(op, x[0], x[0])])),
            12 => server.push(f.repeat(rng.i32(0..4), &[s, t, c, d], |f, x| nested(f, x, rng, depth - 1))),
            _ => server.push(f.if_odd(&[s, t, c, d], |f, x| nested(f, x, rng, depth - 1))),
        }
    }
    (server, client)
}
