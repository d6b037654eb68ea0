"""The primitive of ``aggregate``: any fold over the clients.

Its operands are ``shared`` server values, the ``state`` arrays of the zero, and then client values.
Each of its three jaxprs takes all the shared values first.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.extend.core import ClosedJaxpr, Primitive, jaxpr_as_fun
from jax.interpreters import ad, batching, mlir

from hlox.fed import _jax_private
from hlox.fed._errors import ProgramError, user_line
from hlox.fed._map import check_unordered
from hlox.fed._primitives import (
    batch_on,
    composite,
    intrinsic,
    is_nonzero,
    one_client,
    select,
    spread,
    trace,
    zero_tangent,
)

Flat = Callable[..., Sequence[Array]]


def aggregate_flat(
    zero: Sequence[Array], xs: Sequence[Array], size: int, accumulate: Flat, merge: Flat, report: Flat
) -> list[Array]:
    state = [jax.typeof(x).update(weak_type=False) for x in zero]
    client = [one_client(jax.typeof(x)) for x in xs]
    traces = [trace(accumulate, state + client), trace(merge, state + state), trace(report, state)]
    shared = [value for _, values in traces for value in values]
    starts = itertools.accumulate((len(values) for _, values in traces), initial=0)

    def taking_all_shared(jaxpr: ClosedJaxpr, start: int, count: int) -> ClosedJaxpr:
        check_unordered(jaxpr)
        return trace(
            lambda *xs: jaxpr_as_fun(jaxpr)(*xs[start : start + count], *xs[len(shared) :]),
            [*map(jax.typeof, shared), *jaxpr.in_avals[count:]],
        )[0]

    jaxprs = tuple(taking_all_shared(jaxpr, next(starts), len(values)) for jaxpr, values in traces)
    return list(
        aggregate_p.bind(*shared, *zero, *xs, jaxprs=jaxprs, shared=len(shared), state=len(zero), size=size)
    )


def _lower(*operands: Array, jaxprs: Sequence[ClosedJaxpr], shared: int, state: int, size: int) -> Any:
    accumulate, merge, report = map(jaxpr_as_fun, jaxprs)

    def fold(*operands: Array) -> Any:
        constants, zero = operands[:shared], list(operands[shared : shared + state])

        def step(total: Sequence[Array], xs: Sequence[Array]) -> Any:
            return composite("accumulate", accumulate, *constants, *total, *xs), None

        total, _ = lax.scan(step, zero, operands[shared + state :], length=size)
        # Merging with the identity changes nothing, and puts the function into the module.
        total = composite("merge", merge, *constants, *zero, *total)
        return composite("report", report, *constants, *total)

    return composite("aggregate", fold, *operands, shared=shared, state=state)


def _abstract_eval(*_operands: Any, jaxprs: Sequence[ClosedJaxpr], **_: Any) -> Any:
    return jaxprs[-1].out_avals, {effect for jaxpr in jaxprs for effect in jaxpr.effects}


def _batch(
    axis: Any, operands: Any, dims: Any, *, jaxprs: Sequence[ClosedJaxpr], shared: int, state: int, size: int
) -> Any:
    if all(dim is None for dim in dims):
        results = aggregate_p.bind(*operands, jaxprs=jaxprs, shared=shared, state=state, size=size)
        return results, [None] * len(results)
    batched = [dim is not None for dim in dims]
    end = shared + state
    constants = batch_on(0, operands[:shared], dims[:shared])
    zero = [batching.bdim_at_front(operands[i], dims[i], axis.size) for i in range(shared, end)]

    def vectorise(jaxpr: ClosedJaxpr, others: list[bool]) -> Flat:
        jaxpr, _ = _jax_private.batch_jaxpr(jaxpr, axis, batched[:shared] + [True] * state + others, True)
        return lambda *xs: jaxpr_as_fun(jaxpr)(*constants, *xs)

    functions = map(vectorise, jaxprs, [batched[end:], [True] * state, []])
    results = aggregate_flat(zero, batch_on(1, operands[end:], dims[end:]), size, *functions)
    return results, [0] * len(results)


def _jvp(primals: Any, tangents: Any, **parameters: Any) -> Any:
    """The tangents fail only if something reads them: a metric beside a loss may well be an aggregate."""
    results = aggregate_p.bind(*primals, **parameters)
    zeros = [zero_tangent(result) for result in results]
    inexact = [jnp.issubdtype(result.dtype, jnp.inexact) for result in results]
    moving = [tangent for tangent in tangents if is_nonzero(tangent)]
    if not moving or not any(inexact):
        return results, zeros
    avals = tuple(zero.aval for zero in select(zeros, inexact))
    return results, spread(_no_tangent_p.bind(*moving, avals=avals, where=user_line()), inexact, zeros)


def _refuse_derivative(*_: Any, where: str, avals: Any) -> NoReturn:
    raise ProgramError(
        f"{where}: fed.aggregate is not differentiable; use fed.sum, give it a jax.custom_vjp, "
        "or put jax.lax.stop_gradient on its operand"
    )


def _transpose_no_tangent(cotangents: Any, *operands: Any, **parameters: Any) -> Any:
    if any(map(is_nonzero, cotangents)):
        _refuse_derivative(**parameters)
    return [None] * len(operands)


def _batch_no_tangent(axis: Any, operands: Any, _dims: Any, *, avals: Any, where: str) -> Any:
    return _no_tangent_p.bind(*operands, avals=avals, where=where), [None] * len(avals)


aggregate_p = intrinsic("aggregate", _lower)
aggregate_p.def_effectful_abstract_eval(_abstract_eval)
ad.primitive_jvps[aggregate_p] = _jvp
batching.fancy_primitive_batchers[aggregate_p] = _batch

_no_tangent_p = Primitive("fed_aggregate_tangent")
_no_tangent_p.multiple_results = True
_no_tangent_p.def_abstract_eval(lambda *_, avals, where: avals)
_no_tangent_p.def_impl(_refuse_derivative)
mlir.register_lowering(_no_tangent_p, _refuse_derivative)
ad.primitive_jvps[_no_tangent_p] = _refuse_derivative
ad.primitive_transposes[_no_tangent_p] = _transpose_no_tangent
batching.fancy_primitive_batchers[_no_tangent_p] = _batch_no_tangent
