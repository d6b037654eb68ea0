"""Every use of JAX's private modules, which is what a new version of JAX may break.

Each function imports what it needs, so that a module which has moved costs only one feature. A wrapper that
other back ends go through passes on whatever arguments it gets.
"""

import contextlib
import functools
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import jax
import numpy as np

from hlox import _versions

_BELOW_CPU_PRIORITY = -100


def register_platform(
    platform: str, library_path: str, options: Callable[[], dict[str, Any]], *, is_named: bool
) -> None:
    """Registers a PJRT plugin that stays out of the way of those who do not ask for it."""
    from jax._src import xla_bridge

    # A platform that cannot be told to fail quietly would break JAX for them.
    registrations = (
        getattr(xla_bridge, "_backend_factories", {}) if is_named else xla_bridge._backend_factories
    )
    xla_bridge.register_plugin(
        platform, priority=_BELOW_CPU_PRIORITY, library_path=library_path, options=options
    )
    if registration := registrations.get(platform):
        registration.fail_quietly = True
        registration.experimental = False


def note_failed_serialization() -> None:
    """jaxlib writes each program in hlox's version of StableHLO, and fails if that lacks an op of it."""
    from jax._src import compiler

    def explain(error: Exception) -> Exception | None:
        is_ours = "to plugin version" in str(error) or "SDY target version" in str(error)
        return type(error)(f"{error}\n{_versions.note()}") if is_ours and _versions.note() else None

    compiler.register_xla_runtime_error_handler(explain)


def reopen_after_fork(platform: str) -> None:
    """Before jax 0.11, each client compiles on threads of jaxlib's own, which a forked child lacks."""
    if not _versions.is_before("0.11"):
        return
    from jax._src import compiler, xla_bridge

    # They are kept, since freeing one would wait for its threads.
    inherited: list[Any] = []
    original = compiler.compile_or_get_cached

    def reopen() -> None:
        inherited.extend(client for name, client in xla_bridge._backends.items() if name.startswith(platform))
        if (old := xla_bridge._backends.get(platform)) is None:
            return
        new = xla_bridge._backends[platform] = xla_bridge._init_backend(platform)
        if xla_bridge._default_backend is old:
            xla_bridge._default_backend = new
        xla_bridge.get_backend.cache_clear()
        xla_bridge.local_devices.cache_clear()

    @functools.wraps(original)
    def compile_unless_inherited(backend: Any, *args: Any, **kwargs: Any) -> Any:
        if backend in inherited:
            raise RuntimeError(
                f"with jax {jax.__version__}, a forked child cannot compile for its parent's devices. "
                "Call jax.devices() again in the child, or upgrade to jax 0.11."
            )
        return original(backend, *args, **kwargs)

    compiler.compile_or_get_cached = compile_unless_inherited
    os.register_at_fork(after_in_child=reopen)


def allow_donation(platform: str) -> None:
    from jax._src.interpreters import mlir

    mlir._platforms_with_donation.append(platform)


def allow_persistent_cache(platform: str, local_target: str) -> None:
    """JAX keeps its cache from a platform that it does not know, so it is asked as if for ``cpu``.

    A program with the custom call ``local_target`` is not stored, since no other process can ask for it.
    """
    from jax._src import compilation_cache

    is_used, put = compilation_cache.is_cache_used, compilation_cache.put_executable_and_time

    class AsCpu:
        platform = "cpu"

        def __init__(self, backend: Any) -> None:
            self.backend = backend

        def __getattr__(self, name: str) -> Any:
            return getattr(self.backend, name)

    def is_local(executable: Any) -> bool:
        is_ours = getattr(getattr(executable, "client", None), "platform", None) == platform
        return is_ours and local_target.encode() in executable.client.serialize_executable(executable)

    @functools.wraps(is_used)
    def is_cache_used(*args: Any, **kwargs: Any) -> Any:
        asked: Any = [AsCpu(arg) if getattr(arg, "platform", None) == platform else arg for arg in args]
        return is_used(*asked, **kwargs)

    @functools.wraps(put)
    def put_unless_local(*args: Any, **kwargs: Any) -> Any:
        return None if any(map(is_local, args)) else put(*args, **kwargs)

    compilation_cache.is_cache_used = is_cache_used
    compilation_cache.put_executable_and_time = put_unless_local


def mesh_hider() -> Callable[[], contextlib.AbstractContextManager[None]]:
    """What hides this thread's mesh, as ``jax.set_mesh(None)`` would if it were allowed during a trace."""
    from jax._src import config, mesh

    # The current mesh moved between these modules after jax 0.10.
    state: Any = mesh if hasattr(mesh, "device_context") else config

    @contextlib.contextmanager
    def outside_meshes() -> Iterator[None]:
        abstract = state.abstract_mesh_context_manager.swap_local(mesh.empty_abstract_mesh)
        concrete = state.device_context.swap_local(mesh.empty_concrete_mesh)
        try:
            yield
        finally:
            state.abstract_mesh_context_manager.set_local(abstract)
            state.device_context.set_local(concrete)

    # If it cannot work, it fails now and not in a callback.
    with outside_meshes():
        return outside_meshes


def skip_custom_partitioning(platform: str) -> None:
    """Lowers ``custom_partitioning`` to its function of global arrays, which hlox never partitions."""
    from jax._src.core import jaxpr_as_fun
    from jax._src.interpreters.mlir import lower_fun

    def rule(ctx: Any, *operands: Any, call: Any, **_partitioning: Any) -> Any:
        return lower_fun(jaxpr_as_fun(call), multiple_results=True)(ctx, *operands)

    register_lowerings(platform, {"custom_partitioning": rule})


def declare_stable(targets: Iterable[str]) -> None:
    """``jax.export`` refuses a custom call unless its target is known to keep its meaning."""
    from jax._src.export import _export

    _export._CUSTOM_CALL_TARGETS_GUARANTEED_STABLE.update(targets)


def export_through_cpu(platform: str) -> None:
    """jaxlib refuses DLPack to a platform that it does not know, so a CPU array shares the memory."""

    def on_cpu(name: str) -> Callable[..., Any]:
        def method(self: jax.Array, *args: Any, **kwargs: Any) -> Any:
            return getattr(jax.device_put(np.asarray(self), jax.devices("cpu")[0]), name)(*args, **kwargs)

        return method

    route_dlpack(platform, on_cpu("__dlpack__"), on_cpu("__dlpack_device__"))


def route_dlpack(platform: str, export: Callable[..., Any], device: Callable[..., Any]) -> None:
    """Has these functions stand in for the two DLPack methods of the platform's arrays."""
    from jax._src.array import ArrayImpl

    def redirect(name: str, ours: Callable[..., Any]) -> None:
        original = getattr(ArrayImpl, name)

        @functools.wraps(original)
        def method(self: jax.Array, *args: Any, **kwargs: Any) -> Any:
            is_ours = all(device.platform == platform for device in self.devices())
            return (ours if is_ours else original)(self, *args, **kwargs)

        setattr(ArrayImpl, name, method)

    redirect("__dlpack__", export)
    redirect("__dlpack_device__", device)


class _Lowerings(dict[Any, Any]):
    """A platform's rules by their primitives. One that waits under a name joins when JAX asks for it."""

    def __init__(self, known: Mapping[Any, Any], register: Callable[..., None]) -> None:
        super().__init__(known)
        self.register = register
        self.waiting: dict[str, Callable[..., Any]] = {}

    def __contains__(self, primitive: Any) -> bool:
        if primitive.name in self.waiting and not super().__contains__(primitive):
            self.register(primitive, _versions.noted()(self.waiting[primitive.name]))
        return super().__contains__(primitive)

    def get(self, primitive: Any, default: Any = None) -> Any:
        return self[primitive] if primitive in self else default


def register_lowerings(platform: str, rules: Mapping[str, Callable[..., Any]]) -> None:
    """Takes rules by their primitives' names, some of which are private or slow to import."""
    from jax._src.interpreters import mlir

    table = mlir._platform_specific_lowerings[platform]
    if not isinstance(table, _Lowerings):
        table = _Lowerings(table, functools.partial(mlir.register_lowering, platform=platform))
        mlir._platform_specific_lowerings[platform] = table
    table.waiting.update(rules)


def fall_back_to_cpu_branches(platform: str) -> None:
    """Has ``platform_dependent`` take its ``cpu`` branch if it has no other for the platform."""
    from jax._src.interpreters import mlir
    from jax._src.lax.control_flow.conditionals import cond_p, platform_index_p

    def adopt(primitive: Any, parameter: str) -> None:
        generic = mlir._lowerings[primitive]

        def rule(*args: Any, **parameters: Any) -> Any:
            branches = parameters.get(parameter)
            if branches and all(names is not None and platform not in names for names in branches):
                parameters[parameter] = tuple((*n, platform) if "cpu" in n else n for n in branches)
            return generic.rule(*args, **parameters)

        mlir.register_lowering(primitive, rule, platform=platform, inline=generic.inline)

    adopt(platform_index_p, "platforms")
    adopt(cond_p, "branches_platforms")


def route_callbacks(platform: str, emit: Callable[..., Any]) -> None:
    """Has ``emit`` lower the platform's callbacks, which JAX refuses on one that it does not know."""
    from jax._src import callback
    from jax.interpreters import mlir

    original, emit = callback.emit_python_callback, _versions.noted()(emit)

    @functools.wraps(original)
    def route(ctx: Any, *args: Any, **kwargs: Any) -> Any:
        is_ours = tuple(ctx.module_context.platforms) == (platform,)
        return (emit if is_ours else original)(ctx, *args, **kwargs)

    callback.emit_python_callback = mlir.emit_python_callback = route


def token_type() -> Any:
    from jax._src.core import abstract_token

    return abstract_token


def stored_type(aval: Any) -> Any:
    """The type of the array that holds a value, which for a random key is one of integers."""
    if not jax.dtypes.issubdtype(aval.dtype, jax.dtypes.extended):
        return aval
    from jax._src.core import physical_aval

    return physical_aval(aval)


def allow_debugging(platform: str) -> None:
    from jax._src.debugging import debug_callback_p, debug_print_p

    _lower_as_on_cpu(platform, debug_callback_p, debug_print_p)


def allow_checks(platform: str) -> None:
    from jax._src.checkify import check_p

    _lower_as_on_cpu(platform, check_p)


def _lower_as_on_cpu(platform: str, *primitives: Any) -> None:
    from jax._src.interpreters import mlir

    for primitive in primitives:
        rule = mlir._platform_specific_lowerings["cpu"][primitive].rule
        mlir.register_lowering(primitive, rule, platform=platform)


def lower_call(
    platform: str, jitted: Any, args: Any, kwargs: Any
) -> tuple[bytes, list[np.ndarray[Any, Any]]]:
    """The bytecode that a call runs, and the arrays that it takes after any tokens."""
    lowered = jitted.trace(*args, **kwargs).lower(lowering_platforms=(platform,))
    with _versions.noted():
        from jax._src.export._export import _module_to_bytecode

        lowering, info = lowered._lowering, jitted._jit_info
        static = {position % len(args) for position in info.static_argnums if position < len(args)}
        dynamic = [value for position, value in enumerate(args) if position not in static]
        keywords = {name: value for name, value in kwargs.items() if name not in info.static_argnames}
        leaves = [*lowering.const_args, *jax.tree.leaves((dynamic, keywords))]
        kept = [leaves[position] for position in sorted(lowering.compile_args["kept_var_idx"])]
        return _module_to_bytecode(lowering.stablehlo()), [_to_numpy(leaf) for leaf in kept]


def _to_numpy(leaf: Any) -> np.ndarray[Any, Any]:
    dtype = jax.typeof(leaf).dtype
    if jax.dtypes.issubdtype(dtype, jax.dtypes.prng_key):
        return np.asarray(jax.random.key_data(leaf), order="C")
    return np.asarray(np.require(leaf, dtype, ["C_CONTIGUOUS", "ALIGNED"]))
