"""Finds the native library and declares what it exports besides the PJRT entry point."""

import ctypes
import functools
import importlib.util
import os
import sys
from pathlib import Path

_Addresses = ctypes.POINTER(ctypes.c_void_p)

# Callbacks answer through their last argument: what one returns is undefined if a signal handler raises.
Done = ctypes.POINTER(ctypes.c_bool)
Dispatch = ctypes.CFUNCTYPE(None, ctypes.c_uint64, _Addresses, _Addresses, ctypes.c_void_p, Done)
ReadSource = ctypes.CFUNCTYPE(None, ctypes.c_char_p, _Addresses)
Question = ctypes.CFUNCTYPE(None, ctypes.POINTER(ctypes.c_int))
TakeText = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_size_t)

_SIGNATURES = {
    "hlox_explain": (
        ctypes.c_bool,
        [ctypes.c_size_t, _Addresses, ctypes.POINTER(ctypes.c_size_t), ReadSource, TakeText],
    ),
    "hlox_interrupts": (None, [ctypes.c_size_t, Question, ctypes.c_void_p]),
    "hlox_main": (ctypes.c_uint8, [ctypes.c_size_t, ctypes.POINTER(ctypes.c_char_p)]),
    "hlox_callback_dispatcher": (None, [Dispatch]),
    "hlox_callback_in_use": (ctypes.c_bool, [ctypes.c_uint64]),
    "hlox_callback_failed": (None, [ctypes.c_void_p, ctypes.c_char_p]),
    "hlox_note_versions": (None, [ctypes.c_char_p]),
    "hlox_search_wheels_in": (None, [ctypes.c_char_p]),
}


def path() -> str:
    """The library that was installed with the package, unless ``HLOX_LIBRARY`` names another."""
    if chosen := os.environ.get("HLOX_LIBRARY"):
        return chosen
    folder = Path(__file__).parent / "_native"
    for library in folder.glob("*.dylib" if sys.platform == "darwin" else "*.so"):
        return str(library)
    raise FileNotFoundError(f"hlox's library is not in {folder}: run `pip install .`, or set HLOX_LIBRARY")


@functools.cache
def load() -> ctypes.CDLL:
    library = ctypes.CDLL(path())
    for name, (result, parameters) in _SIGNATURES.items():
        function = getattr(library, name)
        function.restype, function.argtypes = result, parameters
    return library


def find_nvidia_wheels() -> None:
    """Tells the library where NVIDIA's wheels have put cuBLAS and the others, without loading any."""
    package = importlib.util.find_spec("nvidia")
    for folder in (package and package.submodule_search_locations) or ():
        load().hlox_search_wheels_in(os.fsencode(folder))
