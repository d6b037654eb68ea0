"""Traces a program into the modules from which the library makes a plan."""

import contextlib
import inspect
import json
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax

from hlox.fed import _ffi, _jax_private, _program, _signature
from hlox.fed._clients import Clients
from hlox.fed._cohort import as_clients
from hlox.fed._errors import ProgramError
from hlox.fed._leaves import Layout, Mismatch, is_key
from hlox.fed._plan import Plan
from hlox.plugin import PLATFORM


def compile(program: Callable[..., Any], /, *args: Any, max_stages: int | None = None, **kwargs: Any) -> Plan:
    """Splits a program into MapReduce phases, for arguments with the shapes and types of these.

    A client argument is a ``Clients``, of which one is loaded, or stacked arrays. The plan takes any number
    of clients, unless the program depends on it other than through ``fed.num_clients``.
    """
    if max_stages is not None and max_stages < 0:
        raise ValueError(f"max_stages must not be negative, but it is {max_stages}")
    # This has JAX load its plugins, and so our lowering rules.
    jax.devices()
    plan = _most_general_plan(_Call(program, args, kwargs), max_stages)
    for warning in plan._description["warnings"]:
        warnings.warn(warning, stacklevel=2)
    return plan


def _most_general_plan(call: "_Call", max_stages: int | None) -> Plan:
    if call.size is not None and call.size < 2:
        # An axis of size 1 vanishes in JAX's broadcasting, so larger cohorts are traced if they will do.
        with contextlib.suppress(Exception):
            if (plan := call.plan(2, max_stages)).cohort_size is None:
                return plan
    return call.plan(call.size, max_stages)


class _Call:
    """A program with the types of its arguments."""

    def __init__(self, program: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        self._program, self._positional = program, len(args)
        arguments = _program.name_arguments(inspect.signature(program), args, kwargs)
        client_args = _program.client_args_of(program)
        self._clients = as_clients({name: x for name, x in arguments.items() if name in client_args})
        self._server = {name: x for name, x in arguments.items() if name not in client_args}
        self._layouts = [self._layout(name) for name in arguments]
        self.size = next(map(len, self._clients.values()), None)

    def plan(self, size: int | None, max_stages: int | None) -> Plan:
        traced, results = self._trace(size)
        lowered = _jax_private.lower_whole(traced, PLATFORM)
        module, other = _text(lowered), None if size is None else self._module_at_another_size(size)
        tokens = _jax_private.count_ordered_effects(traced.jaxpr)
        options = _signature.options(self._layouts, self._server, results, tokens) | {
            "max_stages": max_stages
        }
        handle = _ffi.Handle(
            "compile", module, len(module), other, len(other or b""), json.dumps(options).encode()
        )
        # The lowering owns the program's host callbacks.
        plan = Plan(handle, keep=lowered)
        plan._signature.make_exact(self._layouts, jax.tree.structure(results))
        return plan

    def _layout(self, name: str) -> Layout:
        if name in self._clients:
            return self._clients[name].layout(name)
        if isinstance(self._server[name], Clients):
            raise ProgramError(f"{name} is a fed.Clients, but the program's client_args do not name it")
        try:
            return Layout.of(name, self._server[name])
        except Mismatch as mismatch:
            raise ProgramError(f"{mismatch}; fix such an argument with functools.partial") from None

    def _module_at_another_size(self, size: int) -> bytes | None:
        try:
            traced, _ = self._trace(3 if size >= 8 else 17)
            return _text(_jax_private.lower_whole(traced, PLATFORM))
        except Exception:  # It could be traced at the first size, so it takes only that one.
            return None

    def _trace(self, size: int | None) -> tuple[jax.stages.Traced, Any]:
        """The program as a function of flat arrays, and the types of its results."""
        result_types = []

        def flat(*arrays: jax.Array) -> list[jax.Array]:
            remaining = iter(arrays)
            named = [
                (
                    layout.name,
                    layout.structure.unflatten([leaf.to_jax(next(remaining)) for leaf in layout.leaves]),
                )
                for layout in self._layouts
            ]
            results = self._program(
                *dict(named[: self._positional]).values(), **dict(named[self._positional :])
            )
            result_types.append(jax.eval_shape(lambda: results))
            return [jax.random.key_data(x) if is_key(x) else x for x in jax.tree.leaves(results)]

        types = [type for layout in self._layouts for type in self._types(layout, size)]
        return jax.jit(flat, keep_unused=True).trace(*types), result_types[0]

    def _types(self, layout: Layout, size: int | None) -> list[jax.ShapeDtypeStruct]:
        if layout.name in self._clients:
            return [jax.ShapeDtypeStruct((size, *leaf.shape), leaf.dtype) for leaf in layout.leaves]
        values = jax.tree.leaves(self._server[layout.name])
        return [
            jax.ShapeDtypeStruct(leaf.shape, leaf.dtype, weak_type=_is_weak(value))
            for leaf, value in zip(layout.leaves, values, strict=True)
        ]


def _is_weak(value: Any) -> bool:
    return type(value) in (int, float, complex) or bool(getattr(value, "weak_type", False))


def _text(lowered: jax.stages.Lowered) -> bytes:
    return lowered.as_text(debug_info=True).encode()
