"""Python functions that compiled programs call: ``debug.print``, ``pure_callback`` and the like.

Each is lowered to a custom call that carries a number, and the library hands the number back.
"""

import contextlib
import ctypes
import dataclasses
import functools
import itertools
import secrets
import traceback
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from hlox import _jax_private, _library, _versions

TARGET = "hlox_callback"
# An abstract array of JAX's, with a shape and a dtype.
_Type = Any


@dataclasses.dataclass(frozen=True)
class _Callback:
    function: Callable[..., Sequence[Any]]
    operands: Sequence[_Type]
    results: Sequence[_Type]
    # How many tokens come before the operands, and before the results.
    tokens: int

    def run(self, inputs: Any, outputs: Any) -> None:
        # The function may keep its arguments, and the program will reuse their memory.
        arguments = [_array_at(inputs[i], aval).copy() for i, aval in enumerate(self.operands, self.tokens)]
        # It may run on the thread that called the program, whose mesh is not for its arrays.
        with _mesh_hider()():
            values = self.function(*arguments)
        if len(values) != len(self.results):
            raise RuntimeError(
                "Mismatched number of outputs from callback. "
                f"Expected: {len(self.results)}, Actual: {len(values)}"
            )
        for position, (value, aval) in enumerate(zip(values, self.results, strict=True)):
            _array_at(outputs[self.tokens + position], aval)[...] = _checked(value, aval, position)


class _Lowered:
    """Lives as long as the lowered program that may yet be compiled with a callback."""


_callbacks: dict[int, _Callback] = {}
# Callbacks that only executables can still need.
_compiled_only: set[int] = set()
# A random start keeps a program from another process from reaching the wrong function.
_ids = itertools.count(secrets.randbits(62))


def emit(
    ctx: Any,
    callback: Callable[..., Sequence[Any]],
    token: Any,
    operands: Sequence[Any],
    operand_avals: Sequence[_Type],
    result_avals: Sequence[_Type],
    *,
    has_side_effect: bool,
    **_placement: Any,
) -> tuple[Sequence[Any], Any, Any]:
    """Stands in for ``jax.interpreters.mlir.emit_python_callback``."""
    tokens = [] if token is None else [token]
    token_avals = [_jax_private.token_type() for _ in tokens]
    stored = [_jax_private.stored_type(aval) for aval in operand_avals]
    callback_id, lowered = _register(_Callback(callback, stored, result_avals, len(tokens)))
    ctx.module_context.add_keepalive(lowered)
    ctx = ctx.replace(avals_in=[*token_avals, *operand_avals], avals_out=[*token_avals, *result_avals])
    rule = jax.ffi.ffi_lowering(TARGET, has_side_effect=has_side_effect)
    results = list(rule(ctx, *tokens, *operands, id=np.int64(callback_id)))
    return results[len(tokens) :], results[0] if tokens else None, lowered


@functools.cache
def _mesh_hider() -> Callable[[], contextlib.AbstractContextManager[None]]:
    with _versions.optional("hiding the caller's mesh from callbacks"):
        return _jax_private.mesh_hider()
    return contextlib.nullcontext


def _register(callback: _Callback) -> tuple[int, _Lowered]:
    library = connect()
    for old_id in list(_compiled_only):
        if not library.hlox_callback_in_use(old_id):
            _compiled_only.discard(old_id)
            _callbacks.pop(old_id, None)
    callback_id, lowered = next(_ids), _Lowered()
    _callbacks[callback_id] = callback
    weakref.finalize(lowered, _compiled_only.add, callback_id)
    return callback_id, lowered


@functools.cache
def connect() -> ctypes.CDLL:
    library = _library.load()
    library.hlox_callback_dispatcher(_dispatch)
    return library


def _run(callback_id: int, inputs: Any, outputs: Any, failure: int, done: Any) -> None:
    try:
        if callback_id not in _callbacks:
            raise RuntimeError("a program with callbacks runs only in the process that lowered it")
        _callbacks[callback_id].run(inputs, outputs)
        done[0] = True
    except BaseException:  # Even an interrupt has to reach the caller as the program's error.
        message = f"error in a host callback: {traceback.format_exc()}"
        _library.load().hlox_callback_failed(failure, message.encode(errors="replace"))


_dispatch = _library.Dispatch(_run)


def _array_at(address: int, aval: _Type) -> np.ndarray[Any, Any]:
    size = aval.size * aval.dtype.itemsize
    if size == 0:
        return np.empty(aval.shape, aval.dtype)
    return np.ndarray(aval.shape, aval.dtype, (ctypes.c_char * size).from_address(address))


def _checked(value: Any, aval: _Type, position: int) -> np.ndarray[Any, Any]:
    """The value as an array of the promised type. Programs match on these messages, which are JAX's."""
    array = np.asarray(value)
    dtype = jax.dtypes.canonicalize_dtype(array.dtype)
    for what, expected, actual in (("shape", aval.shape, array.shape), ("dtype", aval.dtype, dtype)):
        if expected != actual:
            raise RuntimeError(
                f"Incorrect output {what} for return value #{position}: "
                f"Expected: {expected}, Actual: {actual}"
            )
    return array
