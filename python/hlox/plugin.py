"""The entry point that JAX calls before it opens its first back end."""

import os
import re

import jax

from hlox import _callbacks, _jax_private, _library, _linalg

PLATFORM = "hlox"


def initialize() -> None:
    """Makes the platform known to JAX, without changing which one is the default."""
    _jax_private.register_platform(PLATFORM, _library.path(), lambda: {"num_devices": _device_count()})
    _jax_private.allow_donation(PLATFORM)
    _jax_private.allow_persistent_cache(PLATFORM)
    _jax_private.export_through_cpu(PLATFORM)
    _jax_private.fall_back_to_cpu_branches(PLATFORM)
    _jax_private.route_callbacks(PLATFORM, _callbacks.emit)
    _jax_private.register_lowerings(PLATFORM, _linalg.RULES)
    _jax_private.declare_stable(_linalg.TARGETS)
    _keep_cpu_open()


def _device_count() -> int:
    """As many devices as JAX's own CPU back end is asked for."""
    if (count := int(jax.config.values["jax_num_cpu_devices"])) >= 0:
        return count
    flags = os.environ.get("XLA_FLAGS", "")
    counts = re.findall(r"""--xla_force_host_platform_device_count=["']?(\d+)""", flags)
    return int(counts[-1]) if counts else 1


def _keep_cpu_open() -> None:
    """Arrays reach callbacks and DLPack by way of JAX's CPU back end."""
    platforms = (jax.config.values["jax_platforms"] or "").split(",")
    if PLATFORM in platforms and "cpu" not in platforms:
        jax.config.update("jax_platforms", ",".join([*platforms, "cpu"]))
