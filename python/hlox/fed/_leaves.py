"""Arrays on their way between pytrees and the library's flat buffers."""

import dataclasses
import functools
import re
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

Host = NDArray[Any]


class Mismatch(Exception):
    """A value is not what a plan was compiled for. Whoever catches this knows whose value it is."""


@dataclasses.dataclass(frozen=True)
class Leaf:
    """The type of one array. A typed PRNG key travels as its integers, and ``key`` names its kind."""

    name: str
    shape: Sequence[int]
    dtype: str
    key: str | None = None

    @classmethod
    def of(cls, name: str, value: Any) -> "Leaf":
        """The type that JAX gives to an array, a scalar or a ``ShapeDtypeStruct``."""
        if is_key(value):
            data = jax.eval_shape(jax.random.key_data, value)
            return cls(name, data.shape, data.dtype.name, _key_kind(value.dtype))
        if not isinstance(value, jax.Array | jax.ShapeDtypeStruct):
            value = np.asarray(value)
        if not (jnp.issubdtype(value.dtype, jnp.number) or value.dtype == bool):
            raise Mismatch(f"{name} is not an array of numbers: its type is {value.dtype}")
        return cls(name, value.shape, _canonical(value.dtype).name)

    @classmethod
    def described(cls, port: Mapping[str, Any], keys: Mapping[str, str]) -> "Leaf":
        """A parameter or result as the library describes it."""
        return cls(port["name"], port["shape"], _numpy_name(port["element"]), keys.get(port["name"]))

    @functools.cached_property
    def host_type(self) -> tuple[tuple[int, ...], np.dtype[Any]]:
        return tuple(self.shape), jnp.dtype(self.dtype)

    def __str__(self) -> str:
        return (
            f"a {self.key} key of {self.dtype}{list(self.shape)}"
            if self.key
            else f"{self.dtype}{list(self.shape)}"
        )

    def to_host(self, value: Any) -> Host:
        """The value as an array of this type, converted only as JAX would convert it."""
        if type(value) is np.ndarray and (value.shape, value.dtype) == self.host_type:
            return value
        shape, dtype = self.host_type
        key = _key_kind(value.dtype) if is_key(value) else None
        array = np.asarray(jax.random.key_data(value) if key else value)
        if type(value) in (int, float):
            fits = jnp.issubdtype(dtype, jnp.inexact if type(value) is float else jnp.number)
        else:
            fits = dtype in (array.dtype, _canonical(array.dtype))
        if not fits or array.shape != shape or key not in (None, self.key):
            actual = Leaf(self.name, array.shape, array.dtype.name, key)
            raise Mismatch(f"{self.name} must be {self}, but it is {actual}")
        converted = array.astype(dtype, copy=False)
        if converted is not array and dtype.kind in "iu" and not np.array_equal(converted, array):
            raise Mismatch(f"{self.name} has integers that do not fit in {dtype}; set jax_enable_x64")
        return converted

    def to_jax(self, data: Any) -> Any:
        """Undoes ``to_host``, and takes tracers too."""
        return jax.random.wrap_key_data(data, impl=self.key) if self.key else data


class Layout:
    """The leaves of one argument."""

    def __init__(self, name: str, leaves: Sequence[Leaf], structure: Any = None) -> None:
        self.name, self.leaves = name, leaves
        # A saved plan knows only the leaves' names, and takes any structure that gives them.
        self.structure, self._is_exact = structure, structure is not None

    @classmethod
    def of(cls, name: str, tree: Any) -> "Layout":
        return cls(name, [Leaf.of(*named) for named in named_leaves(name, tree)], jax.tree.structure(tree))

    def to_host(self, tree: Any) -> list[Host]:
        values, structure = jax.tree.flatten(tree)
        if self.structure is None or structure != self.structure:
            self._accept(tree, structure)
        return [leaf.to_host(value) for leaf, value in zip(self.leaves, values, strict=True)]

    def _accept(self, tree: Any, structure: Any) -> None:
        expected = [leaf.name for leaf in self.leaves]
        actual = [name for name, _ in named_leaves(self.name, tree)]
        if actual != expected:
            raise Mismatch(f"{self.name} must hold the arrays {expected}, but it holds {actual}")
        if self._is_exact:
            raise Mismatch(f"{self.name} must have the structure {self.structure}, but it has {structure}")
        self.structure = structure


def named_leaves(prefix: str, tree: Any) -> list[tuple[str, Any]]:
    """Each leaf with its dotted path, such as ``params.dense.0``."""
    return [
        (".".join(filter(None, [prefix, jax.tree_util.keystr(path, simple=True, separator=".")])), leaf)
        for path, leaf in jax.tree.leaves_with_path(tree)
    ]


def is_key(value: Any) -> bool:
    return hasattr(value, "dtype") and jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key)


def _numpy_name(element: str) -> str:
    """NumPy's name for one of StableHLO's element types."""
    irregular = {"i1": "bool", "bf16": "bfloat16", "complex<f32>": "complex64", "complex<f64>": "complex128"}
    kind, bits, layout = re.split(r"(\d+)", element, maxsplit=1)
    regular = {"i": "int", "ui": "uint", "f": "float"}.get(kind, kind) + bits
    return irregular.get(element, f"{regular}_{layout.lower()}" if layout else regular)


@functools.cache
def _key_kind(dtype: Any) -> str:
    kinds: list[str] = []
    jax.eval_shape(lambda key: kinds.append(str(jax.random.key_impl(key))), jax.ShapeDtypeStruct((), dtype))
    return kinds[0]


def _canonical(dtype: np.dtype[Any]) -> np.dtype[Any]:
    native = dtype if dtype.isnative else dtype.newbyteorder()
    return np.dtype(jax.dtypes.canonicalize_dtype(native))
