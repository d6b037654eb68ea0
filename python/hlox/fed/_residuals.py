"""Keeps on the server what a gradient remembers of a loop or branch over rounds.

Left to itself, JAX would stack the client values of every round for the backward pass, and clients
cannot keep them. So a body that holds intrinsics is differentiated as a checkpoint that saves what the
server has aggregated, and computes the rest again. Other loops and branches are left as they are.
"""

from typing import Any

import jax
from jax.extend.core import ClosedJaxpr, Jaxpr, Primitive, jaxpr_as_fun, jaxprs_in_params, primitives

from hlox.fed import _jax_private
from hlox.fed._aggregate import aggregate_p
from hlox.fed._primitives import INTRINSICS, sum_p


def keep_on_server() -> None:
    _jax_private.rewrite_before_differentiating(primitives.scan_p, "jaxpr", _checkpoint)
    _jax_private.rewrite_before_differentiating(
        primitives.cond_p, "branches", lambda branches: tuple(map(_checkpoint, branches))
    )


def _checkpoint(body: ClosedJaxpr) -> ClosedJaxpr:
    if not _holds_intrinsics(body.jaxpr):
        return body
    run = jax.checkpoint(jaxpr_as_fun(body), prevent_cse=False, policy=_is_aggregation)
    checkpointed: ClosedJaxpr = jax.make_jaxpr(run)(*body.in_avals)
    return checkpointed


def _is_aggregation(primitive: Primitive, *_operands: Any, **_parameters: Any) -> bool:
    return primitive in (sum_p, aggregate_p)


def _holds_intrinsics(jaxpr: Jaxpr) -> bool:
    pending, seen = [jaxpr], {jaxpr}
    while pending:
        for equation in pending.pop().eqns:
            if equation.primitive in INTRINSICS:
                return True
            inner = set(jaxprs_in_params(equation.params)) - seen
            seen |= inner
            pending.extend(inner)
    return False
