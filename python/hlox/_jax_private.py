"""Every use of JAX's private modules, which is what a new version of JAX may break."""

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import jax.interpreters.mlir
import numpy as np
from jax._src import array, callback, checkify, compilation_cache, config, core, debugging, mesh, xla_bridge
from jax._src.export import _export
from jax._src.interpreters import mlir
from jax._src.lax.control_flow import conditionals

abstract_token = core.abstract_token

_BELOW_CPU_PRIORITY = -100
# The current mesh moved between these modules after jax 0.10.
_mesh_state: Any = mesh if hasattr(mesh, "device_context") else config


def register_platform(platform: str, library_path: str, options: Callable[[], dict[str, Any]]) -> None:
    """Registers a PJRT plugin that stays out of the way of those who do not ask for it."""
    xla_bridge.register_plugin(
        platform, priority=_BELOW_CPU_PRIORITY, library_path=library_path, options=options
    )
    registration = xla_bridge._backend_factories[platform]
    registration.fail_quietly = True
    registration.experimental = False


def allow_donation(platform: str) -> None:
    mlir._platforms_with_donation.append(platform)


def allow_persistent_cache(platforms: set[str]) -> None:
    """JAX keeps its cache from a platform that it does not know, so it is asked as if for ``cpu``."""
    original = compilation_cache.is_cache_used

    class AsCpu:
        platform = "cpu"

        def __init__(self, backend: Any) -> None:
            self.backend = backend

        def __getattr__(self, name: str) -> Any:
            return getattr(self.backend, name)

    @functools.wraps(original)
    def is_cache_used(backend: Any) -> bool:
        asked: Any = AsCpu(backend) if backend.platform in platforms else backend
        return bool(original(asked))

    compilation_cache.is_cache_used = is_cache_used


@contextlib.contextmanager
def outside_meshes() -> Iterator[None]:
    """Hides this thread's mesh, as ``jax.set_mesh(None)`` would if it were allowed during a trace."""
    abstract = _mesh_state.abstract_mesh_context_manager.swap_local(mesh.empty_abstract_mesh)
    concrete = _mesh_state.device_context.swap_local(mesh.empty_concrete_mesh)
    try:
        yield
    finally:
        _mesh_state.abstract_mesh_context_manager.set_local(abstract)
        _mesh_state.device_context.set_local(concrete)


def unpartitioned(ctx: mlir.LoweringRuleContext, *operands: Any, call: Any, **_partitioning: Any) -> Any:
    """Lowers ``custom_partitioning`` to its function of global arrays, which hlox never partitions."""
    return mlir.lower_fun(core.jaxpr_as_fun(call), multiple_results=True)(ctx, *operands)


def declare_stable(targets: Iterable[str]) -> None:
    """``jax.export`` refuses a custom call unless its target is known to keep its meaning."""
    _export._CUSTOM_CALL_TARGETS_GUARANTEED_STABLE.update(targets)


def export_through_cpu(platform: str) -> None:
    """jaxlib refuses DLPack to a platform that it does not know, so a CPU array shares the memory."""

    def on_cpu(name: str) -> Callable[..., Any]:
        def method(self: jax.Array, **options: Any) -> Any:
            return getattr(jax.device_put(np.asarray(self), jax.devices("cpu")[0]), name)(**options)

        return method

    route_dlpack(platform, on_cpu("__dlpack__"), on_cpu("__dlpack_device__"))


def route_dlpack(platform: str, export: Callable[..., Any], device: Callable[..., Any]) -> None:
    """Has these functions stand in for the two DLPack methods of the platform's arrays."""

    def redirect(name: str, ours: Callable[..., Any]) -> None:
        original = getattr(array.ArrayImpl, name)

        @functools.wraps(original)
        def method(self: jax.Array, **options: Any) -> Any:
            is_ours = all(device.platform == platform for device in self.devices())
            return (ours if is_ours else original)(self, **options)

        setattr(array.ArrayImpl, name, method)

    redirect("__dlpack__", export)
    redirect("__dlpack_device__", device)


def register_lowerings(platform: str, rules: Mapping[str, Callable[..., Any]]) -> None:
    """Takes rules by their primitives' names, some of which are private or slow to import."""

    class Table(dict[Any, Any]):
        def __contains__(self, primitive: Any) -> bool:
            if primitive.name in rules and not super().__contains__(primitive):
                mlir.register_lowering(primitive, rules[primitive.name], platform=platform)
            return super().__contains__(primitive)

        def get(self, primitive: Any, default: Any = None) -> Any:
            return self[primitive] if primitive in self else default

    mlir._platform_specific_lowerings[platform] = Table(mlir._platform_specific_lowerings[platform])


def fall_back_to_cpu_branches(platform: str) -> None:
    """Has ``platform_dependent`` take its ``cpu`` branch if it has no other for the platform."""

    def adopt(primitive: core.Primitive, parameter: str) -> None:
        generic = mlir._lowerings[primitive]

        def rule(ctx: mlir.LoweringRuleContext, *args: Any, **parameters: Any) -> Any:
            branches = parameters.get(parameter)
            if branches and all(names is not None and platform not in names for names in branches):
                parameters[parameter] = tuple((*n, platform) if "cpu" in n else n for n in branches)
            return generic.rule(ctx, *args, **parameters)

        mlir.register_lowering(primitive, rule, platform=platform, inline=generic.inline)

    adopt(conditionals.platform_index_p, "platforms")
    adopt(conditionals.cond_p, "branches_platforms")


def route_callbacks(platform: str, emit: Callable[..., Any]) -> None:
    """Has ``emit`` lower the platform's callbacks, which JAX refuses on one that it does not know."""
    original = callback.emit_python_callback

    @functools.wraps(original)
    def route(ctx: mlir.LoweringRuleContext, *args: Any, **kwargs: Any) -> Any:
        is_ours = tuple(ctx.module_context.platforms) == (platform,)
        return (emit if is_ours else original)(ctx, *args, **kwargs)

    callback.emit_python_callback = jax.interpreters.mlir.emit_python_callback = route
    for primitive in (debugging.debug_callback_p, debugging.debug_print_p, checkify.check_p):
        rule = mlir._platform_specific_lowerings["cpu"][primitive].rule
        mlir.register_lowering(primitive, rule, platform=platform)


def lower_call(
    platform: str, jitted: Any, args: Any, kwargs: Any
) -> tuple[bytes, list[np.ndarray[Any, Any]]]:
    """The bytecode that a call runs, and the arrays that it takes after any tokens."""
    traced = jitted.trace(*args, **kwargs)
    lowering = traced.lower(lowering_platforms=(platform,))._lowering
    static = {position % len(args) for position in jitted._jit_info.static_argnums if position < len(args)}
    dynamic = [value for position, value in enumerate(args) if position not in static]
    keywords = {name: value for name, value in kwargs.items() if name not in jitted._jit_info.static_argnames}
    leaves = [*lowering.const_args, *jax.tree.leaves((dynamic, keywords))]
    kept = [leaves[position] for position in sorted(lowering.compile_args["kept_var_idx"])]
    return _export._module_to_bytecode(lowering.stablehlo()), [_to_numpy(leaf) for leaf in kept]


def _to_numpy(leaf: Any) -> np.ndarray[Any, Any]:
    dtype = jax.typeof(leaf).dtype
    if jax.dtypes.issubdtype(dtype, jax.dtypes.prng_key):
        return np.asarray(jax.random.key_data(leaf), order="C")
    return np.asarray(np.require(leaf, dtype, ["C_CONTIGUOUS", "ALIGNED"]))
