"""The results of one run: the server's, and each client's."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from hlox.fed import _ffi
from hlox.fed._leaves import Host, Leaf
from hlox.fed._primitives import select, spread
from hlox.fed._signature import Signature, Tree


class Results:
    def __init__(self, signature: Signature, arguments: Mapping[str, Any]) -> None:
        self._structure, self._leaves = signature.result_structure(arguments), signature.results
        self._on_clients = signature.on_clients
        self._on_server = [not on_clients for on_clients in signature.on_clients]
        #: Where the library writes the server's results.
        self.buffers = [np.empty(*leaf.host_type) for leaf in select(self._leaves, self._on_server)]

    def of_server(self) -> Tree:
        arrays = map(Leaf.to_jax, select(self._leaves, self._on_server), _to_device(self.buffers))
        return _part(self._structure, arrays, self._on_server)

    def of_client(self, addresses: Any) -> Tree:
        leaves = select(self._leaves, self._on_clients)
        arrays = [leaf.to_jax(_ffi.view(addresses[i], leaf).copy()) for i, leaf in enumerate(leaves)]
        return _part(self._structure, arrays, self._on_clients)


def _to_device(arrays: Sequence[Host]) -> list[Any]:
    """JAX arrays, but for 64-bit ones where JAX is set to narrow them."""
    fits = [jax.dtypes.canonicalize_dtype(array.dtype) == array.dtype for array in arrays]
    return spread(jax.device_put(select(arrays, fits)), fits, arrays)


def _part(structure: Any, arrays: Iterable[Any], present: Sequence[bool]) -> Tree:
    """The result, with None for each part that has only the other side's arrays."""
    if all(present):
        return structure.unflatten(arrays)
    absent = object()

    def is_absent(node: Tree) -> bool:
        leaves = jax.tree.leaves(node)
        return bool(leaves) and all(leaf is absent for leaf in leaves)

    tree = structure.unflatten(spread(arrays, present, [absent] * len(present)))
    return jax.tree.map(lambda node: None if is_absent(node) else node, tree, is_leaf=is_absent)
