"""Every use of JAX's private modules by federated programs."""

from collections.abc import Callable
from typing import Any

import jax
from jax.extend.core import ClosedJaxpr, JaxprEqn, Primitive

from hlox import _versions

with _versions.noted():
    from jax._src import dispatch, effects, source_info_util
    from jax._src.interpreters import ad, batching, mlir, partial_eval

    batch_jaxpr = batching.batch_jaxpr
    compile_when_eager = dispatch.simple_impl
    is_user_filename = source_info_util.is_user_filename
    jvp_jaxpr = ad.jvp_jaxpr


def with_constants_as_parameters(jaxpr: ClosedJaxpr) -> ClosedJaxpr:
    return ClosedJaxpr(partial_eval.convert_constvars_jaxpr(jaxpr.jaxpr), ())


@_versions.noted()
def register_pruning(primitive: Primitive, rule: Callable[[list[bool], JaxprEqn], Any]) -> None:
    """Sets the rule that drops unused results. Later versions of JAX pass more between its two arguments."""
    partial_eval.dce_rules[primitive] = lambda used, *others: rule(used, others[-1])


def count_ordered_effects(jaxpr: ClosedJaxpr) -> int:
    """Each one adds a token before the module's parameters, and before its results."""
    return len(effects.ordered_effects.filter_in(jaxpr.effects))


@_versions.noted()
def lower_whole(traced: jax.stages.Traced, platform: str) -> jax.stages.Lowered:
    """Lowers with the constants inside the module, where JAX would pass the large ones as arguments."""
    parameters = mlir.LoweringParameters(hoist_constants_as_args=False)
    lowered: jax.stages.Lowered = traced.lower(lowering_platforms=(platform,), _private_parameters=parameters)
    return lowered


@_versions.noted()
def rewrite_before_differentiating(primitive: Primitive, name: str, rewrite: Callable[[Any], Any]) -> None:
    """Has the primitive's derivative rules see ``rewrite`` of its parameter ``name``."""

    def wrap(rule: Callable[..., Any]) -> Callable[..., Any]:
        return lambda *args, **parameters: rule(*args, **(parameters | {name: rewrite(parameters[name])}))

    for rules in (ad.primitive_jvps, ad.primitive_linearizations):
        rules[primitive] = wrap(rules[primitive])
