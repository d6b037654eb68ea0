"""Programs of any size, each long or wide in another way."""

import random
from typing import NamedTuple

SCALAR, INDEX, FLAG = "tensor<f32>", "tensor<i32>", "tensor<i1>"
ROW, SQUARE, LARGE = "tensor<64xf32>", "tensor<16x16xf32>", "tensor<256x1024xf32>"
SHAPES = {}


class Value(NamedTuple):
    name: str
    ty: str


def names(values):
    return ", ".join(value.name for value in values)


def types(values):
    return ", ".join(value.ty for value in values)


def declared(values):
    return ", ".join(f"{value.name}: {value.ty}" for value in values)


class Text:
    """Writes ops in MLIR's generic form."""

    def __init__(self):
        self.lines, self.parameters, self.functions, self.count = [], [], [], 0

    def fresh(self, ty):
        self.count += 1
        return Value(f"%v{self.count}", ty)

    def parameter(self, ty):
        self.parameters.append(self.fresh(ty))
        return self.parameters[-1]

    def ops(self, name, operands, result_types, attributes="", regions=()):
        results = [self.fresh(ty) for ty in result_types]
        regions = f"({', '.join(regions)})" if regions else ""
        name = name if "." in name else f"stablehlo.{name}"
        signature = f"({types(operands)}) -> ({types(results)})"
        self.lines.append(
            f'{names(results)} = "{name}"({names(operands)}) {regions} {{{attributes}}} : {signature}'
        )
        return results

    def op(self, name, *operands, ty=None, attributes="", regions=()):
        return self.ops(name, operands, [ty or operands[0].ty], attributes, regions)[0]

    def constant(self, value, ty):
        return self.op("constant", ty=ty, attributes=f"value = dense<{value}> : {ty}")

    def body(self, parameter_types, build, terminator):
        outer, self.lines = self.lines, []
        parameters = [self.fresh(ty) for ty in parameter_types]
        results = build(*parameters)
        lines, self.lines = self.lines, outer
        return parameters, results, "\n".join([*lines, f"{terminator} {names(results)} : {types(results)}"])

    def region(self, parameter_types, build):
        parameters, _, body = self.body(parameter_types, build, "stablehlo.return")
        return f"{{\n^bb0({declared(parameters)}):\n{body}\n}}"

    def function(self, ty, build):
        """Defines a function from `ty` to `ty`, and returns one that calls it."""
        parameters, _, body = self.body([ty], lambda x: [build(x)], "return")
        name = f"@f{len(self.functions)}"
        self.functions.append(f"func.func private {name}({declared(parameters)}) -> {ty} {{\n{body}\n}}")
        return lambda x: self.op("func.call", x, attributes=f"callee = {name}")

    def loop(self, limit, carries, step):
        def test(count, *_):
            less = "comparison_direction = #stablehlo<comparison_direction LT>"
            return [self.op("compare", count, limit, ty=FLAG, attributes=less)]

        def body(count, *carries):
            return [self.op("add", count, self.constant(1, INDEX)), *step(*carries)]

        operands = [self.constant(0, INDEX), *carries]
        own = [operand.ty for operand in operands]
        return self.ops("while", operands, own, regions=[self.region(own, test), self.region(own, body)])[1:]

    def adder(self):
        return self.region([SCALAR, SCALAR], lambda x, y: [self.op("add", x, y)])

    def row_sums(self, x, ty, axis):
        zero, axes = self.constant(0.0, SCALAR), f"dimensions = array<i64: {axis}>"
        return self.op("reduce", x, zero, ty=ty, attributes=axes, regions=[self.adder()])

    def stack(self, rows):
        return self.op("concatenate", *rows, ty=f"tensor<{64 * len(rows)}xf32>", attributes="dimension = 0")


def shape(build):
    """Registers a function from a number of ops to a module's text and the types of its parameters."""

    def program(count):
        text = Text()
        results = build(text, count)
        head = f"func.func @main({declared(text.parameters)}) -> ({types(results)}) {{"
        tail = f"return {names(results)} : {types(results)}\n}}"
        return "\n".join([head, *text.lines, tail, *text.functions]), [own.ty for own in text.parameters]

    SHAPES[build.__name__] = program
    return build


def repeated(step, value, count):
    for number in range(count):
        value = step(value, number)
    return value


def tangle(t, first, count, reach):
    """Each op takes the one before it, and one of the `reach` before that."""
    values, rng = [first], random.Random(count)
    for _ in range(count):
        other = values[max(len(values) - 1 - rng.randint(1, reach), 0)]
        values.append(t.op(rng.choice(["add", "multiply", "subtract", "maximum"]), values[-1], other))
    return values[-1:]


@shape
def scalars(t, count):
    return tangle(t, t.parameter(SCALAR), count, 1000)


@shape
def near_operands(t, count):
    return tangle(t, t.parameter(ROW), count, 2)


@shape
def far_operands(t, count):
    return tangle(t, t.parameter(ROW), count, 1000)


@shape
def large_arrays(t, count):
    return tangle(t, t.parameter(LARGE), count, count)


@shape
def parameters(t, count):
    arrays = [t.parameter(f"tensor<{1 + number % 100}xf32>") for number in range(count // 2)]
    return [t.op("multiply", t.op("abs", x), x) for x in arrays]


@shape
def constants(t, count):
    def step(x, number):
        return t.op("add", t.op("abs", x), t.constant([number + 0.5, 1.0], x.ty))

    return [repeated(step, t.parameter("tensor<2xf32>"), count // 3)]


@shape
def users_of_one_value(t, count):
    x = t.parameter(LARGE)
    return [t.op("add", x, t.constant(number + 0.5, LARGE)) for number in range(count // 2)]


@shape
def slices(t, count):
    x = t.parameter(f"tensor<{count + 64}xf32>")

    def step(total, at):
        window = f"start_indices = array<i64: {at}>, limit_indices = array<i64: {at + 64}>"
        window += ", strides = array<i64: 1>"
        return t.op("add", total, t.op("slice", x, ty=ROW, attributes=window))

    return [repeated(step, t.parameter(ROW), count // 2)]


@shape
def readers_of_a_concatenation(t, count):
    rows = [t.parameter(ROW)]
    rows.extend(t.op("abs", t.op("add", rows[-1], rows[0])) for _ in range(count // 4))
    stack, sizes = t.stack(rows), "slice_sizes = array<i64: 64>"
    return [
        t.op("dynamic_slice", stack, t.parameter(INDEX), ty=ROW, attributes=sizes) for _ in range(count // 2)
    ]


@shape
def updates(t, count):
    def step(x, number):
        old = t.op(
            "dynamic_slice", x, t.constant(number, INDEX), ty=ROW, attributes="slice_sizes = array<i64: 64>"
        )
        return t.op("dynamic_update_slice", x, t.op("abs", old), t.constant(number + 1, INDEX))

    return [repeated(step, t.parameter(f"tensor<{count}xf32>"), count // 5)]


@shape
def scatters(t, count):
    indices, values = t.parameter("tensor<64x1xi32>"), t.parameter(ROW)
    dims = "inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1"
    dims = f"scatter_dimension_numbers = #stablehlo.scatter<{dims}>"

    def step(x, _):
        return t.op("scatter", x, indices, values, attributes=dims, regions=[t.adder()])

    return [repeated(step, t.parameter("tensor<1000xf32>"), count // 2)]


@shape
def views(t, count):
    def step(x, _):
        x = t.op("transpose", x, attributes="permutation = array<i64: 1, 0>")
        x = t.op("reshape", x, ty="tensor<8x32xf32>")
        return t.op("reshape", t.op("reverse", x, attributes="dimensions = array<i64: 1>"), ty=SQUARE)

    return [repeated(step, t.parameter(SQUARE), count // 4)]


@shape
def shuffles(t, count):
    """Each index is made from the quotient and the remainder of the one before."""

    def step(x, _):
        turned = t.op("transpose", x, ty="tensor<7x11xf32>", attributes="permutation = array<i64: 1, 0>")
        return t.op("reshape", turned, ty=x.ty)

    return [repeated(step, t.parameter("tensor<11x7xf32>"), count // 2)]


@shape
def nested_views(t, count):
    """Each step reads the one before at two places, as a stencil does."""

    def step(x, _):
        halves = [
            f"start_indices = array<i64: {at}>, limit_indices = array<i64: {at + 2048}>" for at in (2048, 0)
        ]
        halves = [
            t.op("slice", x, ty="tensor<2048xf32>", attributes=f"{half}, strides = array<i64: 1>")
            for half in halves
        ]
        turned = t.op("reverse", x, attributes="dimensions = array<i64: 0>")
        return t.op("maximum", t.op("concatenate", *halves, ty=x.ty, attributes="dimension = 0"), turned)

    return [repeated(step, t.parameter("tensor<4096xf32>"), count // 5)]


@shape
def products(t, count):
    dims = "lhs_contracting_dimensions = [1], rhs_contracting_dimensions = [0]"
    dims, weights = f"dot_dimension_numbers = #stablehlo.dot<{dims}>", t.parameter(SQUARE)

    def step(x, _):
        return t.op("abs", t.op("dot_general", x, weights, attributes=dims))

    return [repeated(step, t.parameter(SQUARE), count // 2)]


@shape
def normalisations(t, count):
    def step(x, _):
        sums = t.row_sums(x, "tensor<256xf32>", 1)
        axes = "broadcast_dimensions = array<i64: 0>"
        return t.op("divide", x, t.op("broadcast_in_dim", sums, ty=LARGE, attributes=axes))

    return [repeated(step, t.parameter(LARGE), count // 5)]


@shape
def library_calls(t, count):
    a = t.op("multiply", t.parameter(SQUARE), t.constant(0.001, SQUARE))
    how = "left_side = true, lower = true, unit_diagonal = true"
    how += ", transpose_a = #stablehlo<transpose NO_TRANSPOSE>"
    return [
        repeated(lambda x, _: t.op("triangular_solve", a, x, attributes=how), t.constant(1.0, SQUARE), count)
    ]


@shape
def loops(t, count):
    limit = t.parameter(INDEX)

    def step(x, number):
        return t.loop(limit, [x], lambda x: [t.op("add", x, t.constant(number + 0.5, ROW))])[0]

    return [repeated(step, t.parameter(ROW), count // 7)]


@shape
def carries(t, count):
    arrays = [t.parameter(ROW if number % 2 else SCALAR) for number in range(count)]
    return t.loop(t.parameter(INDEX), arrays, lambda *own: [t.op("multiply", x, x) for x in own])


@shape
def shifted_carries(t, count):
    def shifted(ty):
        arrays = [t.parameter(ty) for _ in range(count // 2)]
        return t.loop(t.parameter(INDEX), arrays, lambda *own: [*own[1:], t.op("abs", own[0])])[:1]

    return shifted(ROW) + shifted(SQUARE)


@shape
def long_body(t, count):
    def step(x):
        rows = [t.op("add", x, t.constant(number + 0.5, ROW)) for number in range(count // 2)]
        return [t.row_sums(t.op("reshape", t.stack(rows), ty=f"tensor<{len(rows)}x64xf32>"), ROW, 0)]

    return t.loop(t.parameter(INDEX), [t.parameter(ROW)], step)


def branch(t, x, number):
    return t.region([], lambda: [t.op("add", x, t.constant(number + 0.5, ROW))])


@shape
def conditions(t, count):
    index = t.parameter(INDEX)

    def step(x, number):
        return t.op("case", index, ty=ROW, regions=[branch(t, x, number), t.region([], lambda: [x])])

    return [repeated(step, t.parameter(ROW), count // 3)]


@shape
def branches(t, count):
    x = t.parameter(ROW)
    return [t.op("case", t.parameter(INDEX), ty=ROW, regions=[branch(t, x, n) for n in range(count // 2)])]


@shape
def functions(t, count):
    def step(x, number):
        return t.function(ROW, lambda x: t.op("abs", t.op("add", x, t.constant(number + 0.5, ROW))))(x)

    return [repeated(step, t.parameter(ROW), count // 4)]


@shape
def calls(t, count):
    call = t.function(ROW, lambda x: tangle(t, x, 100, 10)[0])
    return [repeated(lambda x, _: call(x), t.parameter(ROW), count)]
