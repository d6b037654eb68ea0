"""The ``program`` decorator, and the scope that tells intrinsics where they are being traced."""

import contextlib
import dataclasses
import functools
import inspect
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ParamSpec, TypeVar

import jax
import numpy as np

from hlox.fed._errors import refuse

P = ParamSpec("P")
R = TypeVar("R")
ClientArgs = str | int | Iterable[str | int]


@dataclasses.dataclass(frozen=True)
class Scope:
    # The cohort's size, inside a program.
    size: int | None = None
    # The intrinsic whose function is being traced, such as "fed.map".
    within: str | None = None
    # Whether DrJAX's calls are bound to our primitives.
    drjax: bool = False


# It is part of the key of JAX's caches, so no inner `jit` is served a trace from another scope.
_scope = jax.make_user_context(Scope())


def current() -> Scope:
    scope: Scope = _scope.value
    return scope


def entered(**changes: Any) -> contextlib.AbstractContextManager[None]:
    context: contextlib.AbstractContextManager[None] = _scope(dataclasses.replace(current(), **changes))
    return context


def program(*, client_args: ClientArgs) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Makes a function a federated program.

    ``client_args`` gives the names or positions of the arguments that the clients hold. In a direct
    call, their arrays have clients as axis 0. Every other argument is the server's.
    """

    def decorate(function: Callable[P, R]) -> Callable[P, R]:
        signature = inspect.signature(function)
        names = _resolve(signature, client_args)

        @functools.wraps(function)
        def federated(*args: P.args, **kwargs: P.kwargs) -> R:
            arguments = name_arguments(signature, args, kwargs)
            held = {name: arguments[name] for name in names if name in arguments}
            size = cohort_size("a client argument", held) if jax.tree.leaves(held) else current().size
            with entered(size=size):
                return function(*args, **kwargs)

        # `jax.jit`, `jax.grad` and other wrappers copy this attribute.
        federated.client_args = names  # type: ignore[attr-defined]
        return federated

    return decorate


def client_args_of(function: Callable[..., Any]) -> tuple[str, ...]:
    if hasattr(function, "client_args"):
        return tuple(function.client_args)
    if isinstance(function, functools.partial):
        return client_args_of(function.func)
    raise TypeError(f"{function!r} is not a federated program: decorate it with @fed.program(client_args=…)")


def name_arguments(
    signature: inspect.Signature, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> dict[str, Any]:
    """The arguments of a call by name, in the order of the signature."""
    signature.bind(*args, **kwargs)
    declared = {name: kwargs[name] for name in signature.parameters if name in kwargs}
    return dict(zip(_positional_names(signature), args, strict=False)) | declared | dict(kwargs)


def cohort_size(what: str, tree: Any, expected: int | None = None) -> int:
    """The size of axis 0, which all of the tree's arrays must share."""
    for path, leaf in jax.tree.leaves_with_path(tree):
        shape = np.shape(leaf)
        if shape and expected in (None, shape[0]):
            expected = shape[0]
            continue
        name = f"{what} ({jax.tree_util.keystr(path, simple=True, separator='.')})" if path else what
        if hasattr(leaf, "sampling_rate"):
            raise refuse(f"{name} is a fed.Clients, which only a plan takes; use fed.compile, or its stack()")
        if not shape:
            raise refuse(
                f"{name} must be on the clients, which are axis 0, but it is a scalar on the server; "
                "send it to them with fed.broadcast"
            )
        raise refuse(
            f"{name} must have the {expected} clients as axis 0, but that axis has size {shape[0]}; "
            "give every client value one row per client, and send a server value with fed.broadcast"
        )
    if expected is None:
        raise refuse(f"{what} holds no array, so the number of clients is unknown")
    return expected


def _positional_names(signature: inspect.Signature) -> Iterable[str]:
    for name, parameter in signature.parameters.items():
        if parameter.kind is parameter.VAR_POSITIONAL:
            yield from (f"{name}{i}" for i in itertools.count())
        elif parameter.kind <= parameter.POSITIONAL_OR_KEYWORD:
            yield name


def _resolve(signature: inspect.Signature, client_args: ClientArgs) -> tuple[str, ...]:
    def name_of(argument: str | int) -> str:
        if isinstance(argument, str) and argument in signature.parameters:
            return argument
        if isinstance(argument, int) and argument >= 0:
            for name in itertools.islice(_positional_names(signature), argument, None):
                return name
        raise refuse(f"client_args has {argument!r}, but the function's arguments are {signature}")

    return tuple(map(name_of, [client_args] if isinstance(client_args, str | int) else client_args))
