"""The ``hlox`` command, which is Rust code in the native library. It does not import JAX."""

import ctypes
import os
import signal
import sys

from hlox import _library


def main() -> int:
    """Runs the command line and returns its exit status."""
    # Python's own handler would wait for the library to return.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    _library.find_nvidia_wheels()
    words = [b"hlox", *map(os.fsencode, sys.argv[1:])]
    return int(_library.load().hlox_main(len(words), (ctypes.c_char_p * len(words))(*words)))


if __name__ == "__main__":
    sys.exit(main())
