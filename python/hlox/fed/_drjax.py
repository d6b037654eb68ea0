"""Runs DrJAX programs unedited, by binding DrJAX's calls to our intrinsics while they are traced."""

import functools
import os
from collections.abc import Callable
from typing import Any

from jax.extend import source_info_util

from hlox.fed import _intrinsics, _means, _program
from hlox.fed._errors import ProgramError, refuse
from hlox.fed._program import ClientArgs, P, R

# The hook is private to DrJAX.
_TESTED_VERSIONS = ("0.2.1",)


def from_drjax(function: Callable[P, R], client_args: ClientArgs = ()) -> Callable[P, R]:
    """Makes a federated program of a function that is decorated with ``drjax.program``, or calls one.

    Its plan runs only with the number of clients that DrJAX was told. Meshes are ignored.
    """
    import drjax

    if drjax.__version__ not in _TESTED_VERSIONS:
        raise ProgramError(
            f"fed.from_drjax does not know drjax {drjax.__version__}; "
            f"install one that it does: pip install drjax=={_TESTED_VERSIONS[-1]}"
        )
    _install_hook(drjax)

    @functools.wraps(function)
    def adapted(*args: P.args, **kwargs: P.kwargs) -> R:
        # JAX's caches tell scopes apart, so a `jit` that DrJAX has traced before is traced anew.
        with _program.entered(drjax=True):
            return function(*args, **kwargs)

    return _program.program(client_args=client_args)(adapted)


@functools.cache
def _install_hook(drjax: Any) -> None:
    """Outside ``from_drjax``, DrJAX stays as it is."""
    source_info_util.register_exclusion(os.path.dirname(drjax.__file__) + os.sep)
    original = drjax._src.api._replace_api

    def replace_api(api: Any, computations: Any, *others: Any, placement: str) -> Any:
        original(api, computations, *others, placement=placement)
        if _program.current().drjax:
            size = computations._placements_to_n_elements[placement]
            # DrJAX builds `reduce_weighted_mean` from these.
            api.broadcast = _at_size(size, lambda x, *, mesh=None: _intrinsics.broadcast(x))
            api.map_fn = _at_size(size, functools.partial(_map_fn, placement))
            api.reduce_sum = _at_size(size, _intrinsics.sum)
            api.reduce_mean = _at_size(size, _means.mean)
        return api

    drjax._src.api._replace_api = replace_api


def _map_fn(placement: str, fn: Callable[..., Any], arg: Any, *, mesh: Any = None) -> Any:
    try:
        return _intrinsics.map(fn, *(arg if isinstance(arg, tuple) else (arg,)))
    except NameError as error:
        # DrJAX's own map is a `vmap` whose axis has the placement's name.
        if f"unbound axis name: {placement}." not in str(error):
            raise
        raise refuse(
            f"the function of drjax.map_fn uses the axis {placement!r}, but sees only one client; use "
            "drjax.reduce_sum for a collective, and pass jnp.arange as an argument for axis_index"
        ) from error


def _at_size(size: int, intrinsic: Callable[..., Any]) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        given = _program.current().size
        if given not in (None, size):
            raise refuse(
                f"drjax.program declares {size} clients, but the client arguments hold {given}; "
                "make them agree, or use fed.program, which takes any number"
            )
        with _program.entered(size=size):
            return intrinsic(*args, **kwargs)

    return call
