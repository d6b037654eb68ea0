"""The entry point that JAX calls before it opens its first back end."""

import os
import re
from collections.abc import Callable

import jax

from hlox import _callbacks, _dlpack, _interrupts, _jax_private, _library, _linalg

PLATFORM = "hlox"
CUDA_PLATFORM = "hlox_cuda"


def initialize() -> None:
    """Makes the platforms known to JAX, without changing which one is the default."""
    _register(PLATFORM, lambda: {"num_devices": _device_count()})
    _register(CUDA_PLATFORM, _cuda_options)
    _jax_private.allow_persistent_cache({PLATFORM, CUDA_PLATFORM})
    _jax_private.export_through_cpu(PLATFORM)
    _jax_private.route_dlpack(CUDA_PLATFORM, _dlpack.export, _dlpack.device)
    _jax_private.declare_stable(_linalg.TARGETS)
    _interrupts.enable()
    _keep_cpu_open()


def _register(platform: str, options: Callable[[], dict[str, int]]) -> None:
    _jax_private.register_platform(platform, _library.path(), options)
    _jax_private.allow_donation(platform)
    _jax_private.fall_back_to_cpu_branches(platform)
    _jax_private.route_callbacks(platform, _callbacks.emit)
    _jax_private.register_lowerings(
        platform, {**_linalg.RULES, "custom_partitioning": _jax_private.unpartitioned}
    )


def _cuda_options() -> dict[str, int]:
    """JAX opens every platform unless some are named. Starting the driver is slow, and rules out a fork."""
    if CUDA_PLATFORM not in _named_platforms():
        raise RuntimeError(f"it opens only when it is named, as in JAX_PLATFORMS={CUDA_PLATFORM}")
    _library.find_nvidia_wheels()
    return {"cuda": 1}


def _named_platforms() -> list[str]:
    return str(jax.config.values["jax_platforms"] or "").split(",")


def _device_count() -> int:
    """As many devices as JAX's own CPU back end is asked for."""
    if (count := int(jax.config.values["jax_num_cpu_devices"])) >= 0:
        return count
    flags = os.environ.get("XLA_FLAGS", "")
    counts = re.findall(r"""--xla_force_host_platform_device_count=["']?(\d+)""", flags)
    return int(counts[-1]) if counts else 1


def _keep_cpu_open() -> None:
    """Arrays reach callbacks and DLPack by way of JAX's CPU back end."""
    platforms = _named_platforms()
    if {PLATFORM, CUDA_PLATFORM} & set(platforms) and "cpu" not in platforms:
        jax.config.update("jax_platforms", ",".join([*platforms, "cpu"]))
