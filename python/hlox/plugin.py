"""The entry point that JAX calls before it opens its first back end."""

import functools
import os
import re
from collections.abc import Callable

import jax

from hlox import _callbacks, _dlpack, _interrupts, _jax_private, _library, _versions

PLATFORM = "hlox"
CUDA_PLATFORM = "hlox_cuda"
_PLATFORMS = (PLATFORM, CUDA_PLATFORM)


def initialize() -> None:
    """Makes the platforms known to JAX, without changing which one is the default."""
    _library.load().hlox_note_versions(_versions.note().encode())
    named = _named_platforms()
    is_wanted = any(platform in named for platform in _PLATFORMS)
    for platform, options in ((PLATFORM, _cpu_options), (CUDA_PLATFORM, _cuda_options)):
        with _versions.optional(f"the platform {platform}", is_wanted=platform in named):
            _jax_private.register_platform(platform, _library.path(), options, is_named=platform in named)
        for feature, enable in _FEATURES.items():
            with _versions.optional(f"{feature} on {platform}", is_wanted=platform in named):
                enable(platform)
    with _versions.optional("naming versions when jaxlib cannot write a program", is_wanted=is_wanted):
        _jax_private.note_failed_serialization()
    with _versions.optional("compiling in a forked child", is_wanted=is_wanted):
        _jax_private.reopen_after_fork(PLATFORM)
    _interrupts.enable()
    if is_wanted and "cpu" not in named:
        # Arrays reach callbacks and DLPack by way of JAX's CPU back end.
        jax.config.update("jax_platforms", ",".join([*named, "cpu"]))


def _enable_linear_algebra(platform: str) -> None:
    from hlox import _linalg

    _jax_private.register_lowerings(platform, _linalg.RULES)


def _enable_exports(_platform: str) -> None:
    from hlox import _linalg

    _jax_private.declare_stable(_linalg.TARGETS)


def _enable_dlpack(platform: str) -> None:
    if platform == CUDA_PLATFORM:
        _jax_private.route_dlpack(platform, _dlpack.export, _dlpack.device)
    else:
        _jax_private.export_through_cpu(platform)


# What JAX withholds from a platform that it does not know. Each stands or falls by itself.
_FEATURES: dict[str, Callable[[str], None]] = {
    "donation": _jax_private.allow_donation,
    "the persistent cache": functools.partial(
        _jax_private.allow_persistent_cache, local_target=_callbacks.TARGET
    ),
    "the cpu branch of platform_dependent": _jax_private.fall_back_to_cpu_branches,
    "callbacks": functools.partial(_jax_private.route_callbacks, emit=_callbacks.emit),
    "debug.print and debug.callback": _jax_private.allow_debugging,
    "checkify.debug_check": _jax_private.allow_checks,
    "custom_partitioning": _jax_private.skip_custom_partitioning,
    "factorisations": _enable_linear_algebra,
    "jax.export of factorisations": _enable_exports,
    "DLPack": _enable_dlpack,
}


def _named_platforms() -> list[str]:
    return str(jax.config.values["jax_platforms"] or "").split(",")


def _cpu_options() -> dict[str, int]:
    """As many devices as JAX's own CPU back end is asked for."""
    if (count := int(jax.config.values.get("jax_num_cpu_devices", -1))) >= 0:
        return {"num_devices": count}
    flags = os.environ.get("XLA_FLAGS", "")
    counts = re.findall(r"""--xla_force_host_platform_device_count=["']?(\d+)""", flags)
    return {"num_devices": int(counts[-1]) if counts else 1}


def _cuda_options() -> dict[str, int]:
    """JAX opens every platform unless some are named. Starting the driver is slow, and rules out a fork."""
    if CUDA_PLATFORM not in _named_platforms():
        raise RuntimeError(f"it opens only when it is named, as in JAX_PLATFORMS={CUDA_PLATFORM}")
    _library.find_nvidia_wheels()
    return {"cuda": 1}
