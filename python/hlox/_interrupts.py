"""Tells the native library what it needs to end a compile or a run on Ctrl-C."""

import ctypes
import os
import signal
import threading
from typing import Any

from hlox import _library


def _ctrl_c_raises(answer: Any) -> None:
    # A federated run wraps the handler, and raises what that does once it has stopped.
    handler = signal.getsignal(signal.SIGINT)
    answer[0] = getattr(handler, "interrupts_like", handler) is signal.default_int_handler


# The library keeps its address, so it must outlive every call.
_raises = _library.Question(_ctrl_c_raises)


def enable() -> None:
    _announce()
    os.register_at_fork(after_in_child=_announce)


def _announce() -> None:

    set_interrupt = ctypes.cast(ctypes.pythonapi.PyErr_SetInterrupt, ctypes.c_void_p)
    _library.load().hlox_interrupts(threading.main_thread().ident, _raises, set_interrupt)
