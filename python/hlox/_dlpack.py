"""Hands arrays on a GPU to other libraries, by DLPack, which jaxlib refuses to a platform it does not know.

NumPy makes the capsule, for an array that only names the device's memory, and the capsule is then
corrected. So no Python of ours runs when the consumer lets go of it.
"""

import ctypes
import enum
import types
from typing import Any

import jax
import numpy as np


class _DeviceType(enum.IntEnum):
    CPU = 1
    CUDA = 2


class _TensorStart(ctypes.Structure):
    """The leading fields of ``DLTensor``."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("rank", ctypes.c_int32),
        ("type_code", ctypes.c_uint8),
    )


# The types that DLPack has and NumPy lacks, with their codes.
_TYPE_CODES = {"bfloat16": 4, "float8_e4m3fn": 10, "float8_e5m2": 12}

_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def device(array: jax.Array) -> tuple[int, int]:
    """Stands in for ``__dlpack_device__``."""
    if len(array.devices()) != 1:
        raise BufferError("__dlpack__ only supported for unsharded arrays.")
    (only,) = array.devices()
    return _DeviceType.CUDA, only.local_hardware_id


def export(
    array: jax.Array, *, dl_device: tuple[int, int] | None = None, copy: bool | None = None, **_ordering: Any
) -> Any:
    """Stands in for ``__dlpack__``. The consumer gets a finished copy, which no donation can take away."""
    if copy is False:
        raise BufferError("an array on hlox_cuda can be exported only as a copy")
    if dl_device is not None and dl_device[0] == _DeviceType.CPU:
        return np.array(array).__dlpack__()
    if dl_device not in (None, device(array)):
        raise BufferError(f"cannot export an array on DLPack's device {device(array)} to {dl_device}")
    own = jax.device_put(array, may_alias=False).block_until_ready()
    code = _TYPE_CODES.get(own.dtype.name)
    interface = {
        "version": 3,
        "shape": own.shape,
        "typestr": own.dtype.str if code is None else f"<u{own.dtype.itemsize}",
        "data": (own.unsafe_buffer_pointer(), False),
    }
    capsule = np.asarray(types.SimpleNamespace(owner=own, __array_interface__=interface)).__dlpack__()
    tensor = _TensorStart.from_address(_capsule_pointer(capsule, b"dltensor"))
    tensor.device_type, tensor.device_id = device(array)
    if code is not None:
        tensor.type_code = code
    return capsule
