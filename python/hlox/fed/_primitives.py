"""The primitives of ``broadcast``, ``sum`` and ``num_clients``, and what all intrinsics share.

``lax.composite`` has no derivative or batching rule, so each intrinsic is a primitive that lowers to
one. Its decomposition is ordinary ops, which any back end runs. All take and return flat lists.
"""

import functools
import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.core import ShapedArray
from jax.extend.core import ClosedJaxpr, JaxprEqn, Primitive, mapped_aval, unmapped_aval
from jax.interpreters import ad, batching, mlir

from hlox.fed import _jax_private

INTRINSICS: set[Primitive] = set()


def composite(name: str, function: Callable[..., Any], *operands: Array, **attributes: Any) -> Any:
    marked = lax.composite(lambda *xs, **_: function(*xs), name=f"hlox.fed.{name}", version=1)
    return marked(*operands, **attributes)


def intrinsic(name: str, lowering: Callable[..., Sequence[Array]]) -> Primitive:
    primitive = Primitive(f"fed_{name}")
    primitive.multiple_results = True
    _jax_private.compile_when_eager(primitive)
    # A cached lowering would carry the source line of the first intrinsic with the same types.
    mlir.register_lowering(primitive, mlir.lower_fun(lowering), cacheable=False)
    INTRINSICS.add(primitive)
    return primitive


def trace(function: Callable[..., Any], avals: Iterable[Any]) -> tuple[ClosedJaxpr, list[Any]]:
    """A flat function's jaxpr, and the values that it closes over, which are its first parameters."""
    jaxpr = jax.make_jaxpr(function)(*avals)
    return _jax_private.with_constants_as_parameters(jaxpr), list(jaxpr.consts)


def one_client(aval: Any) -> Any:
    return mapped_aval(aval.shape[0], 0, aval)


def all_clients(aval: Any, size: int) -> Any:
    return unmapped_aval(size, 0, aval)


def wide(dtype: Any) -> Any:
    """The type in which values are added up."""
    narrow = jnp.issubdtype(dtype, jnp.floating) and jnp.finfo(dtype).bits < 32
    return jnp.float32 if narrow else dtype


def is_nonzero(tangent: Any) -> bool:
    return type(tangent) is not ad.Zero and tangent.dtype != jax.dtypes.float0


def zero_tangent(primal: Array) -> Any:
    return ad.Zero(jax.typeof(primal).to_tangent_aval())


def select(values: Iterable[Any], mask: Iterable[bool]) -> list[Any]:
    return list(itertools.compress(values, mask))


def spread(values: Iterable[Any], mask: Sequence[bool], others: Iterable[Any] | None = None) -> list[Any]:
    """Undoes ``select``. Where the mask is false, it takes from ``others``, or puts None."""
    remaining = iter(values)
    others = [None] * len(mask) if others is None else others
    return [next(remaining) if chosen else other for chosen, other in zip(mask, others, strict=True)]


def batch_on(axis: int, values: Sequence[Array], dims: Sequence[int | None]) -> list[Array]:
    """Moves the axis of a ``vmap``, in those values that have one."""
    return [x if dim is None else jnp.moveaxis(x, dim, axis) for x, dim in zip(values, dims, strict=True)]


def _lower_broadcast(*xs: Array, size: int) -> Any:
    return composite("broadcast", lambda *xs: [jnp.broadcast_to(x, (size, *x.shape)) for x in xs], *xs)


def _lower_sum(*xs: Array, size: int, noise: tuple[tuple[str, str], ...] = ()) -> Any:
    def add_up(*xs: Array) -> list[Array]:
        return [jnp.sum(x, 0, dtype=wide(x.dtype)).astype(x.dtype) for x in xs]

    return composite("sum", add_up, *xs, **dict(noise))


def _lower_num_clients(*, size: int) -> Any:
    return composite("num_clients", lambda: [lax.full((), size, jnp.int32)])


broadcast_p = intrinsic("broadcast", _lower_broadcast)
sum_p = intrinsic("sum", _lower_sum)
num_clients_p = intrinsic("num_clients", _lower_num_clients)

broadcast_p.def_abstract_eval(lambda *xs, size: [all_clients(x, size) for x in xs])
sum_p.def_abstract_eval(lambda *xs, **_: [one_client(x) for x in xs])
num_clients_p.def_abstract_eval(lambda size: [ShapedArray((), jnp.int32)])


def _bind_on(primitive: Primitive, values: Sequence[Any], mask: Sequence[bool], size: int) -> Any:
    return primitive.bind(*select(values, mask), size=size) if any(mask) else []


def _linear_jvp(primitive: Primitive, primals: Any, tangents: Any, **parameters: Any) -> Any:
    # No noise is added to the tangent of a private sum, so it does not inherit that mark.
    results = primitive.bind(*primals, **parameters)
    nonzero = [is_nonzero(tangent) for tangent in tangents]
    moved = _bind_on(primitive, tangents, nonzero, parameters["size"])
    return results, spread(moved, nonzero, map(zero_tangent, results))


def _linear_transpose(transposed: Primitive, cotangents: Any, *operands: Any, size: int, **_: Any) -> Any:
    needed = [
        is_nonzero(ct) and ad.is_undefined_primal(x) for ct, x in zip(cotangents, operands, strict=True)
    ]
    return spread(_bind_on(transposed, cotangents, needed, size), needed)


def _drop_unused_leaves(used: list[bool], equation: JaxprEqn) -> tuple[list[bool], JaxprEqn | None]:
    if not any(used):
        return used, None
    return used, equation.replace(
        invars=select(equation.invars, used), outvars=select(equation.outvars, used)
    )


def _batch_broadcast(_axis: Any, xs: Any, dims: Any, **parameters: Any) -> Any:
    return broadcast_p.bind(*xs, **parameters), [None if dim is None else dim + 1 for dim in dims]


def _batch_sum(_axis: Any, xs: Any, dims: Any, **parameters: Any) -> Any:
    return sum_p.bind(*batch_on(1, xs, dims), **parameters), [None if dim is None else 0 for dim in dims]


for _primitive, _transposed in ((broadcast_p, sum_p), (sum_p, broadcast_p)):
    ad.primitive_jvps[_primitive] = functools.partial(_linear_jvp, _primitive)
    ad.primitive_transposes[_primitive] = functools.partial(_linear_transpose, _transposed)
    _jax_private.register_pruning(_primitive, _drop_unused_leaves)
batching.fancy_primitive_batchers[broadcast_p] = _batch_broadcast
batching.fancy_primitive_batchers[sum_p] = _batch_sum
