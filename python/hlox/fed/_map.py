"""The primitive of ``map``, whose derivatives are maps again.

Its operands are ``shared`` server values, which the function closes over, and then client values.
The tangents have a map of their own that repeats the forward work, so clients keep no residuals.
"""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.extend.core import ClosedJaxpr, JaxprEqn, jaxpr_as_fun
from jax.interpreters import ad, batching, partial_eval

from hlox.fed import _jax_private
from hlox.fed._errors import refuse
from hlox.fed._primitives import (
    all_clients,
    batch_on,
    composite,
    intrinsic,
    is_nonzero,
    one_client,
    select,
    spread,
    sum_p,
    trace,
    zero_tangent,
)


def map_flat(function: Callable[..., Sequence[Array]], xs: Sequence[Array], size: int) -> list[Array]:
    """Applies a function from one client's arrays to a list of arrays."""
    avals = [one_client(jax.typeof(x)) for x in xs]
    jaxpr, shared = trace(function, avals)
    check_unordered(jaxpr)
    count = len(jaxpr.out_avals)
    if count == 0 and not jaxpr.effects:
        return []
    if count == 0:
        # JAX would drop a composite that has no result, and the effects with it.
        return map_flat(lambda *xs: [*jaxpr_as_fun(jaxpr)(*shared, *xs), jnp.zeros(())], xs, size)[:0]
    jaxpr, used = _prune(jaxpr, [True] * count)
    operands = select([*shared, *xs], used)
    return list(map_p.bind(*operands, jaxpr=jaxpr, shared=sum(used[: len(shared)]), size=size))


def check_unordered(jaxpr: ClosedJaxpr) -> None:
    if _jax_private.count_ordered_effects(jaxpr):
        raise refuse("clients run in no order, so their work cannot have ordered effects; use ordered=False")


def _prune(jaxpr: ClosedJaxpr, used_results: Sequence[bool]) -> tuple[ClosedJaxpr, list[bool]]:
    """The part of the jaxpr that those results need, and which parameters it keeps."""
    pruned, used = partial_eval.dce_jaxpr(jaxpr.jaxpr, used_results)
    return ClosedJaxpr(pruned, ()), used


def _lower(*operands: Array, jaxpr: ClosedJaxpr, shared: int, size: int) -> Any:
    def loop(*operands: Array) -> Any:
        def step(_: None, xs: Sequence[Array]) -> Any:
            return None, composite("client", jaxpr_as_fun(jaxpr), *operands[:shared], *xs)

        return lax.scan(step, None, operands[shared:], length=size)[1]

    return composite("map", loop, *operands, shared=shared)


def _abstract_eval(*_operands: Any, jaxpr: ClosedJaxpr, shared: int, size: int) -> Any:
    return [all_clients(aval, size) for aval in jaxpr.out_avals], jaxpr.effects


def _jvp(primals: Any, tangents: Any, *, jaxpr: ClosedJaxpr, shared: int, size: int) -> Any:
    results = map_p.bind(*primals, jaxpr=jaxpr, shared=shared, size=size)
    nonzero = [is_nonzero(tangent) for tangent in tangents]
    both, moving = _jax_private.jvp_jaxpr(jaxpr, nonzero, False)
    shared_tangents = select(tangents[:shared], nonzero)
    count = len(primals) - shared

    def push(*xs: Array) -> Any:
        outputs = jaxpr_as_fun(both)(*primals[:shared], *xs[:count], *shared_tangents, *xs[count:])
        return outputs[len(results) :]

    xs = [*primals[shared:], *select(tangents[shared:], nonzero[shared:])]
    pushed = map_flat(push, xs, size) if any(moving) else []
    return results, spread(pushed, moving, map(zero_tangent, results))


def _transpose(cotangents: Any, *operands: Any, jaxpr: ClosedJaxpr, shared: int, size: int) -> Any:
    nonzero = [is_nonzero(cotangent) for cotangent in cotangents]
    pruned, used = _prune(jaxpr, nonzero)
    linear = [needed and ad.is_undefined_primal(x) for needed, x in zip(used, operands, strict=True)]
    if not any(linear):
        return [None] * len(operands)
    known = [i >= shared and used[i] and not linear[i] for i in range(len(operands))]

    def pull(*xs: Array) -> Any:
        values = spread(xs[: sum(known)], known, operands)

        def push(*tangents: Array) -> Any:
            return jaxpr_as_fun(pruned)(*select(spread(tangents, linear, values), used))

        return jax.linear_transpose(push, *select(jaxpr.in_avals, linear))(list(xs[sum(known) :]))

    pulled = map_flat(pull, [*select(operands, known), *select(cotangents, nonzero)], size)
    # Every client reads a shared value, so its cotangent is the sum of theirs.
    if count := sum(linear[:shared]):
        pulled[:count] = sum_p.bind(*pulled[:count], size=size)
    return spread(pulled, linear)


def _batch(axis: Any, operands: Any, dims: Any, *, jaxpr: ClosedJaxpr, shared: int, size: int) -> Any:
    jaxpr, batched = _jax_private.batch_jaxpr(jaxpr, axis, [dim is not None for dim in dims], False)
    constants = batch_on(0, operands[:shared], dims[:shared])
    xs = batch_on(1, operands[shared:], dims[shared:])
    results = map_flat(lambda *xs: jaxpr_as_fun(jaxpr)(*constants, *xs), xs, size)
    return results, [1 if is_batched else None for is_batched in batched]


def _drop_unused(used_results: list[bool], equation: JaxprEqn) -> tuple[list[bool], JaxprEqn | None]:
    if equation.effects:
        return [True] * len(equation.invars), equation
    if not any(used_results):
        return [False] * len(equation.invars), None
    jaxpr, used = _prune(equation.params["jaxpr"], used_results)
    return used, equation.replace(
        invars=select(equation.invars, used),
        outvars=select(equation.outvars, used_results),
        params=equation.params | {"jaxpr": jaxpr, "shared": sum(used[: equation.params["shared"]])},
    )


map_p = intrinsic("map", _lower)
map_p.def_effectful_abstract_eval(_abstract_eval)
ad.primitive_jvps[map_p] = _jvp
ad.primitive_transposes[map_p] = _transpose
batching.fancy_primitive_batchers[map_p] = _batch
_jax_private.register_pruning(map_p, _drop_unused)
