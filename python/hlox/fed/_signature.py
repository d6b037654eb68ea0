"""The pytrees that a plan takes and gives, and the JSON in which a saved plan keeps them.

Nothing is pickled, so loading a plan runs no code from its file.
"""

import collections
import dataclasses
import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import jax

from hlox.fed._errors import ProgramError
from hlox.fed._leaves import Layout, Leaf

Tree = Any

_VERSION = 1
_SEQUENCES = {"tuple": tuple, "list": list}


@dataclasses.dataclass(frozen=True)
class Signature:
    arguments: Sequence[Layout]
    client_args: Sequence[str]
    # The shapes are those of the trace, so a result on the clients has their axis.
    results: Sequence[Leaf]
    # Tokens come before the module's parameters, and before its results.
    tokens: int
    # The results' structure in JSON's terms, and as it really is if the plan was compiled in this process.
    outline: Any
    structure: Any = None

    def layouts(self, *, on_clients: bool) -> list[Layout]:
        return [layout for layout in self.arguments if (layout.name in self.client_args) == on_clients]

    def bind(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        names = [layout.name for layout in self.arguments]
        if len(args) > len(names) or set(kwargs) != set(names[len(args) :]):
            raise TypeError(
                f"the plan takes the arguments {names}, "
                f"but got {len(args)} by position and {list(kwargs)} by name"
            )
        return dict(zip(names, args, strict=False)) | dict(kwargs)

    def result_structure(self, arguments: Mapping[str, Any]) -> Any:
        if self.structure is not None:
            return self.structure
        models = _subtrees({layout.name: arguments[layout.name] for layout in self.layouts(on_clients=False)})
        return jax.tree.structure(_from_outline(self.outline, models))

    def options(self) -> dict[str, Any]:
        """The flat parameters and results, as the library is told of them."""
        tokens = [f"<token {i}>" for i in range(self.tokens)]
        parameters = [{"name": name, "client": False} for name in tokens] + [
            {"name": leaf.name, "client": layout.name in self.client_args}
            for layout in self.arguments
            for leaf in layout.leaves
        ]
        results = tokens + [leaf.name for leaf in self.results]
        return {"parameters": parameters, "results": results, "metadata": self._to_json()}

    def check_against(self, description: Mapping[str, Any]) -> None:
        """Buffers are made from this record, so a damaged file must not give them other sizes."""
        ours = [
            (list(leaf.shape), leaf.element, layout.name in self.client_args)
            for layout in self.arguments
            for leaf in layout.leaves
        ]
        theirs = [(p["shape"], p["element"], p["client"]) for p in description["parameters"][self.tokens :]]
        elements = [result["element"] for result in description["results"][self.tokens :]]
        if ours != theirs or elements != [leaf.element for leaf in self.results]:
            raise ProgramError("the plan's record of its Python arguments does not agree with its phases")

    def _to_json(self) -> str:
        def encode(leaves: Sequence[Leaf]) -> list[Any]:
            return [dataclasses.asdict(leaf) for leaf in leaves]

        arguments = [[layout.name, encode(layout.leaves)] for layout in self.arguments]
        fields = {"client_args": self.client_args, "tokens": self.tokens, "outline": self.outline}
        return json.dumps(
            {"version": _VERSION, "arguments": arguments, "results": encode(self.results)} | fields
        )

    @classmethod
    def from_json(cls, text: str) -> "Signature":
        try:
            fields = json.loads(text)
            if (version := fields.pop("version")) != _VERSION:
                raise ValueError(f"it has version {version}; upgrade hlox")
            arguments = [
                Layout(name, [Leaf(**leaf) for leaf in leaves]) for name, leaves in fields.pop("arguments")
            ]
            results = [Leaf(**leaf) for leaf in fields.pop("results")]
            return cls(arguments=arguments, results=results, **fields)
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise ProgramError(
                f"the plan's record of its Python arguments cannot be read: {error}"
            ) from error


def outline(results: Tree, server_arguments: Mapping[str, Tree]) -> Any:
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
