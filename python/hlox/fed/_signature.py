"""The pytrees that a plan takes and gives, and the JSON in which a saved plan keeps them.

Nothing is pickled, so loading a plan runs no code from its file.
"""

import collections
import dataclasses
import itertools
import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import jax

from hlox.fed._errors import ProgramError
from hlox.fed._leaves import Layout, Leaf, named_leaves

Tree = Any

_VERSION = 1
_SEQUENCES = {"tuple": tuple, "list": list}


@dataclasses.dataclass(frozen=True)
class _Record:
    """What the library does not know of a plan's flat parameters and results. It is the plan's metadata."""

    # The name of each argument, and how many leaves it has.
    arguments: Sequence[tuple[str, int]]
    client_args: Sequence[str]
    # The results' structure.
    outline: Any
    # Tokens come before the module's parameters, and before its results.
    tokens: int = 0
    # By name, the kinds of those that are PRNG keys.
    parameter_keys: Mapping[str, str] = dataclasses.field(default_factory=dict)
    result_keys: Mapping[str, str] = dataclasses.field(default_factory=dict)
    version: int = _VERSION

    @classmethod
    def of(cls, description: Mapping[str, Any]) -> "_Record":
        """A plan that Python did not make takes each array as an argument, and gives a tuple."""
        if not description["metadata"]:
            return cls(
                arguments=[(port["name"], 1) for port in description["parameters"]],
                client_args=[port["name"] for port in description["parameters"] if port["client"]],
                outline={"sequence": "tuple", "children": ["leaf"] * len(description["results"])},
            )
        try:
            fields = json.loads(description["metadata"])
            if fields["version"] > _VERSION:
                raise ValueError(f"it has version {fields['version']}; upgrade hlox")
            return cls(**fields)
        except (ValueError, LookupError, TypeError) as error:
            raise ProgramError(
                f"the plan's record of its Python arguments cannot be read: {error}"
            ) from error


def options(
    layouts: Sequence[Layout], server_arguments: Mapping[str, Tree], results: Tree, tokens: int
) -> dict[str, Any]:
    """A traced program's parameters and results, as the library is told of them."""
    client_args = [layout.name for layout in layouts if layout.name not in server_arguments]
    parameters = [(leaf, layout.name in client_args) for layout in layouts for leaf in layout.leaves]
    result_leaves = [Leaf.of(name or "result", leaf) for name, leaf in named_leaves("", results)]
    record = _Record(
        arguments=[(layout.name, len(layout.leaves)) for layout in layouts],
        client_args=client_args,
        outline=_outline(results, server_arguments),
        tokens=tokens,
        parameter_keys={leaf.name: leaf.key for leaf, _ in parameters if leaf.key},
        result_keys={leaf.name: leaf.key for leaf in result_leaves if leaf.key},
    )
    token_names = [f"<token {i}>" for i in range(tokens)]
    ports = [(name, False) for name in token_names] + [(leaf.name, client) for leaf, client in parameters]
    return {
        "parameters": [{"name": name, "client": client} for name, client in ports],
        "results": token_names + [leaf.name for leaf in result_leaves],
        "metadata": json.dumps(dataclasses.asdict(record)),
    }


class Signature:
    """A plan's arguments and results. Those of a client have no axis for the clients."""

    def __init__(self, description: Mapping[str, Any]) -> None:
        record = _Record.of(description)
        parameters, results = (description[side][record.tokens :] for side in ("parameters", "results"))
        # Buffers are made from the record, so a damaged one must not give them other places.
        placements = [name in record.client_args for name, count in record.arguments for _ in range(count)]
        if placements != [port["client"] for port in parameters]:
            raise ProgramError("the plan's record of its Python arguments does not agree with its phases")
        leaves = (Leaf.described(port, record.parameter_keys) for port in parameters)
        self._arguments = [
            Layout(name, list(itertools.islice(leaves, count))) for name, count in record.arguments
        ]
        self._record, self._result_structure = record, None
        self.tokens = record.tokens
        self.results = [Leaf.described(port, record.result_keys) for port in results]
        self.on_clients: list[bool] = [port["client"] for port in results]

    def make_exact(self, arguments: Sequence[Layout], result_structure: Any) -> None:
        """Takes the real structures, which only the process that traced the program knows."""
        self._arguments, self._result_structure = list(arguments), result_structure

    def layouts(self, *, on_clients: bool) -> list[Layout]:
        return [each for each in self._arguments if (each.name in self._record.client_args) == on_clients]

    def bind(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        names = [layout.name for layout in self._arguments]
        if len(args) > len(names) or set(kwargs) != set(names[len(args) :]):
            raise TypeError(
                f"the plan takes the arguments {names}, "
                f"but got {len(args)} by position and {list(kwargs)} by name"
            )
        return dict(zip(names, args, strict=False)) | dict(kwargs)

    def result_structure(self, arguments: Mapping[str, Any]) -> Any:
        if self._result_structure is not None:
            return self._result_structure
        models = _subtrees({layout.name: arguments[layout.name] for layout in self.layouts(on_clients=False)})
        return jax.tree.structure(_from_outline(self._record.outline, models))


def _outline(results: Tree, server_arguments: Mapping[str, Tree]) -> Any:
    """A tree's structure as JSON.

    A class of the user's, such as an optimiser's state, is recorded as the part of the arguments that has
    the same structure. Without one, it comes back as a named tuple or a dictionary.
    """
    paths = {structure: path for path, structure in _subtrees(server_arguments).items()}

    def visit(node: Tree) -> Any:
        if node is None or jax.tree_util.all_leaves([node]):
            return None if node is None else "leaf"
        if type(node) not in (tuple, list, dict) and (structure := jax.tree.structure(node)) in paths:
            return {"like": paths[structure]}
        named = _children(node)
        children = [visit(child) for _, child in named]
        if type(node) in (tuple, list):
            return {"sequence": type(node).__name__, "children": children}
        if isinstance(node, tuple) and hasattr(node, "_fields"):
            return {"namedtuple": type(node).__name__, "keys": node._fields, "children": children}
        return {"keys": [key for key, _ in named], "children": children}

    return visit(results)


def _from_outline(node: Any, models: Mapping[str, Any]) -> Tree:
    if not isinstance(node, dict):
        return node
    if "like" in node:
        if node["like"] not in models:
            raise ProgramError(f"the plan returns the structure of {node['like']}, which the arguments lack")
        return models[node["like"]].unflatten(["leaf"] * models[node["like"]].num_leaves)
    children = [_from_outline(child, models) for child in node["children"]]
    if "sequence" in node:
        return _SEQUENCES[node["sequence"]](children)
    if "namedtuple" in node:
        return collections.namedtuple(node["namedtuple"], node["keys"], rename=True)(*children)
    # A plain dictionary would sort its keys, and the leaves with them.
    ordered = node["keys"] == sorted(node["keys"])
    return (dict if ordered else collections.OrderedDict)(zip(node["keys"], children, strict=True))


def _subtrees(arguments: Mapping[str, Tree]) -> dict[str, Any]:
    """The structure of every part of the arguments, by its dotted path."""

    def visit(path: str, node: Tree) -> Iterator[tuple[str, Any]]:
        if not jax.tree_util.all_leaves([node]):
            yield path, jax.tree.structure(node)
            for key, child in _children(node):
                yield from visit(f"{path}.{key}", child)

    return dict(item for name, tree in arguments.items() for item in visit(name, tree))


def _children(node: Tree) -> list[tuple[str | int, Tree]]:
    def plain(entry: Any) -> str | int:
        key = getattr(entry, "key", None)
        return key if isinstance(key, int) else jax.tree_util.keystr((entry,), simple=True)

    children = jax.tree.leaves_with_path(node, is_leaf=lambda child: child is not node)
    return [(plain(entry), child) for (entry,), child in children]
