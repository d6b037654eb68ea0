"""Tells the native library what it needs to end a compile or a run on Ctrl-C."""

import ctypes
import signal
import threading

from hlox import _library

# The library keeps its address, so it must outlive every call.
_raises = _library.Question(lambda: signal.getsignal(signal.SIGINT) is signal.default_int_handler)


def enable() -> None:
    set_interrupt = ctypes.cast(ctypes.pythonapi.PyErr_SetInterrupt, ctypes.c_void_p)
    _library.load().hlox_interrupts(threading.main_thread().ident, _raises, set_interrupt)
