"""The library's C functions for federated plans, which crates/hlox-pjrt/src/federated/ defines."""

import contextlib
import ctypes
import functools
import signal
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from ctypes import CFUNCTYPE, POINTER, c_char_p, c_int32, c_size_t, c_uint8, c_uint64, c_void_p
from typing import Any

import numpy as np

from hlox import _library
from hlox.fed._errors import ProgramError, RunError
from hlox.fed._leaves import Host, Leaf

_Addresses, _Positions = POINTER(c_void_p), POINTER(c_uint64)

Load = CFUNCTYPE(None, _Positions, c_size_t, _Addresses, POINTER(c_uint8), _library.Done)
Begin = CFUNCTYPE(None, c_void_p, c_size_t, _library.Done)
Submit = CFUNCTYPE(None, _Positions, c_size_t, _library.Done)
Collect = CFUNCTYPE(None, c_void_p, _library.Done)
OnClient = CFUNCTYPE(None, c_uint64, _Addresses, _library.Done)
Poll = CFUNCTYPE(None, _library.Done)


class _Bytes(ctypes.Structure):
    _fields_ = [("data", c_void_p), ("length", c_size_t)]


class Clients(ctypes.Structure):
    _fields_ = [("count", c_size_t), ("stacked", _Addresses), ("rows", _Positions), ("load", Load)]


class Remote(ctypes.Structure):
    _fields_ = [("window", c_size_t), ("begin", Begin), ("submit", Submit), ("collect", Collect)]


class RunOptions(ctypes.Structure):
    _fields_ = [
        ("workers", c_size_t),
        ("block_size", c_size_t),
        ("min_clients", c_size_t),
        ("drop", _Positions),
        ("drop_count", c_size_t),
        ("progress", c_int32),
        ("remote", POINTER(Remote)),
        ("on_client", OnClient),
        ("poll", Poll),
    ]


_SLICE, _Handle = [c_char_p, c_size_t], c_void_p
# Each also takes a place for its answer, and returns a status.
_FALLIBLE: dict[str, list[Any]] = {
    "compile": [*_SLICE, *_SLICE, c_char_p, POINTER(_Handle)],
    "describe": [_Handle],
    "phase": [_Handle, c_size_t, c_char_p],
    "save": [_Handle, c_char_p],
    "load": [c_char_p, POINTER(_Handle)],
    "to_bytes": [_Handle],
    "from_bytes": [*_SLICE, POINTER(_Handle)],
    "run": [_Handle, _Addresses, _Addresses, POINTER(Clients), POINTER(RunOptions)],
    "run_block": [_Handle, *_SLICE, _Positions, POINTER(Clients)],
}
_INFALLIBLE: dict[str, list[Any]] = {
    "free": [_Handle],
    "free_bytes": [POINTER(_Bytes)],
    "reply": [c_void_p, *_SLICE],
}
_ERRORS = {1: ProgramError, 4: OSError}


@functools.cache
def _function(name: str) -> Any:
    function = getattr(_library.load(), f"hlox_fed_{name}")
    if name in _FALLIBLE:
        function.restype, function.argtypes = c_int32, [*_FALLIBLE[name], POINTER(_Bytes)]
    else:
        function.restype, function.argtypes = None, _INFALLIBLE[name]
    return function


def call(name: str, *arguments: Any) -> bytes:
    """Calls ``hlox_fed_<name>`` without the GIL, and gives its answer."""
    out = _Bytes()
    try:
        status = _function(name)(*arguments, out)
        answer = bytes((ctypes.c_char * out.length).from_address(out.data)) if out.length else b""
    finally:
        _function("free_bytes")(out)
    if status:
        raise _ERRORS.get(status, RunError)(answer.decode(errors="replace"))
    return answer


def reply(destination: int, answer: bytes) -> None:
    _function("reply")(destination, answer, len(answer))


class Handle:
    """Owns the plan that ``hlox_fed_<constructor>`` makes."""

    def __init__(self, constructor: str, *arguments: Any) -> None:
        self._as_parameter_ = _Handle()
        call(constructor, *arguments, self._as_parameter_)
        weakref.finalize(self, _function("free"), self._as_parameter_).atexit = False


def addresses(arrays: Sequence[Host]) -> Any:
    """Pointers to the arrays' elements, which keep the arrays alive."""
    arrays = [np.require(array, requirements=["C", "A"]) for array in arrays]
    pointers: Any = (c_void_p * len(arrays))(*(array.ctypes.data for array in arrays))
    pointers.arrays = arrays
    return pointers


def positions(values: Sequence[int]) -> Any:
    return (c_uint64 * len(values))(*values)


def view(address: int | None, leaf: Leaf, *leading: int) -> Host:
    """The library's memory as an array, which must not outlive the callback that was given it."""
    shape, dtype = leaf.host_type
    shape = (*leading, *shape)
    if not address or 0 in shape:
        return np.empty(shape, dtype)
    size = int(np.prod(shape)) * dtype.itemsize
    return np.ndarray(shape, dtype, (ctypes.c_char * size).from_address(address))


class Guard:
    """Carries an exception out of the callbacks of one call, across the library, to its caller."""

    def __init__(self) -> None:
        self._errors: list[BaseException] = []
        self._thread = threading.local()

    def wrap(self, function: Callable[..., object]) -> Callable[..., None]:
        """A callback whose further, last argument is where it tells the library to go on."""

        def guarded(*arguments: Any) -> None:
            self._attempt(function, arguments[:-1])
            arguments[-1][0] = not self._errors

        return guarded

    def call(self, name: str, *arguments: Any) -> bytes:
        try:
            with self._keeping_interrupts():
                answer = call(name, *arguments)
        except RunError:
            if not self._errors:
                raise
        if self._errors:
            raise self._errors[0]
        return answer

    def _attempt(self, function: Callable[..., object], arguments: Sequence[Any]) -> None:
        try:
            try:
                self._thread.catches = True
                if not self._errors:
                    function(*arguments)
            finally:
                self._thread.catches = False
        except BaseException as error:
            self._errors.append(error)

    @contextlib.contextmanager
    def _keeping_interrupts(self) -> Iterator[None]:
        """Python raises a pending Ctrl-C on entering a callback, before its ``try``: ctypes drops it."""
        previous = signal.getsignal(signal.SIGINT)
        if not callable(previous) or threading.current_thread() is not threading.main_thread():
            yield
            return

        def handle(*arguments: Any) -> None:
            if getattr(self._thread, "catches", False):
                previous(*arguments)
            else:
                self._attempt(previous, arguments)

        handle.interrupts_like = previous  # type: ignore[attr-defined]
        signal.signal(signal.SIGINT, handle)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, previous)
