"""``hlox.explain``. JAX is imported only when it is called, since the command loads this package too."""

import ctypes
import dataclasses
import html
import linecache
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from hlox import _library


@dataclasses.dataclass(frozen=True, repr=False)
class Report:
    """Where a program spends its time. A notebook shows the page, and ``print`` the summary."""

    html: str
    summary: str

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the page, which needs no other file."""
        Path(path).write_text(self.html, encoding="utf-8")

    def __repr__(self) -> str:
        return self.summary.rstrip()

    def _repr_html_(self) -> str:
        # The frame keeps the page's styles and the notebook's apart.
        style = "width: 100%; height: 900px; border: 0; border-radius: 10px; resize: vertical"
        page = html.escape(self.html)
        return (
            f'<iframe title="hlox explain" sandbox="allow-scripts" style="{style}" srcdoc="{page}"></iframe>'
        )


def explain(fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Report:
    """Compiles ``fn`` for these arguments, runs it for about a second, and reports on each kernel.

    ``fn`` may be jitted already, with static or donated arguments. The arguments stay as they are.
    Callbacks such as ``jax.debug.print`` run each time that the program does.
    """
    import jax
    import numpy as np

    from hlox import _jax_private, _versions, plugin

    jax.devices()  # JAX loads its plugins, and with them hlox's lowering rules.
    jitted = fn if isinstance(fn, jax.stages.Wrapped) else jax.jit(fn)
    program, arrays = _jax_private.lower_call(plugin.PLATFORM, jitted, args, kwargs)
    buffers = [np.frombuffer(program, np.uint8), *arrays]
    sources: list[ctypes.Array[ctypes.c_char]] = []
    texts: list[str] = []

    def read_source(file: bytes, address: Any) -> None:
        # This also finds a notebook's cells.
        text = "".join(linecache.getlines(file.decode()))
        sources.append(ctypes.create_string_buffer(text.encode(errors="replace")))
        address[0] = ctypes.addressof(sources[-1])

    succeeded = _library.load().hlox_explain(
        len(buffers),
        (ctypes.c_void_p * len(buffers))(*(buffer.ctypes.data for buffer in buffers)),
        (ctypes.c_size_t * len(buffers))(*(buffer.nbytes for buffer in buffers)),
        _library.ReadSource(read_source),
        _library.TakeText(lambda address, length: texts.append(ctypes.string_at(address, length).decode())),
    )
    if not succeeded:
        with _versions.noted():
            raise RuntimeError(*texts)
    return Report(*texts)
