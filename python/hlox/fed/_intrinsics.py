"""The intrinsics as users call them: on pytrees, with their arguments checked."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from hlox.fed import _program
from hlox.fed._aggregate import aggregate_flat
from hlox.fed._errors import refuse
from hlox.fed._map import map_flat
from hlox.fed._primitives import broadcast_p, num_clients_p, sum_p

Tree = Any


def broadcast(x: Tree) -> Tree:
    """Gives every client the server's ``x``."""
    size = _program_size("fed.broadcast")
    leaves, tree = _flatten(x)
    return tree.unflatten(broadcast_p.bind(*leaves, size=size) if leaves else [])


def map(f: Callable[..., Tree], *xs: Tree) -> Tree:
    """Applies ``f`` to each client's part of ``xs``. Server values that ``f`` closes over are broadcast."""
    size = clients_in("fed.map", xs[0] if len(xs) == 1 else xs)
    leaves, tree = _flatten(xs)
    flat = _Flattened(f, tree, "fed.map")
    results = map_flat(flat.call, leaves, size)
    return flat.result_tree.unflatten(results)


def sum(x: Tree) -> Tree:
    """Adds up the clients' ``x`` on the server.

    16-bit floats accumulate in 32 bits, integers wrap, and booleans are counted as integers.
    """
    return marked_sum("fed.sum", x)


def num_clients() -> Array:
    """How many clients take part, as a 32-bit integer that is known only when the program runs."""
    count: Array = num_clients_p.bind(size=_program_size("fed.num_clients"))[0]
    return count


def aggregate(
    x: Tree,
    zero: Tree,
    accumulate: Callable[[Tree, Tree], Tree],
    merge: Callable[[Tree, Tree], Tree],
    report: Callable[[Tree], Tree] = lambda state: state,
) -> Tree:
    """Folds the clients' ``x`` into a state that starts as ``zero``, and gives ``report`` of it.

    ``accumulate(state, x)`` adds one client. ``merge(state, state)`` joins two groups of clients, in
    order: it must be associative, with ``zero`` as its identity. The result is not differentiable.
    """
    size = clients_in("fed.aggregate", x)
    (leaves, _), (state, _) = _flatten(x), _flatten(zero)

    def flatten(function: Callable[..., Tree], *arguments: Tree) -> "_Flattened":
        return _Flattened(function, jax.tree.structure(arguments), "fed.aggregate")

    accumulating = flatten(_keeping_type("accumulate", accumulate), zero, x)
    merging = flatten(_keeping_type("merge", merge), zero, zero)
    reporting = flatten(report, zero)
    results = aggregate_flat(state, leaves, size, accumulating.call, merging.call, reporting.call)
    return reporting.result_tree.unflatten(results)


def marked_sum(caller: str, x: Tree, **marks: Any) -> Tree:
    size = clients_in(caller, x)
    leaves, tree = _flatten(x)
    leaves = [leaf.astype(int) if leaf.dtype == bool else leaf for leaf in leaves]
    for leaf in leaves:
        if jnp.issubdtype(leaf.dtype, jax.dtypes.extended):
            raise refuse(f"{caller} cannot add values of type {leaf.dtype}; leave them out of its operand")
    return tree.unflatten(sum_p.bind(*leaves, size=size, **marks) if leaves else [])


def clients_in(caller: str, tree: Tree) -> int:
    """The number of clients that hold an intrinsic's operands."""
    return _program.cohort_size(f"the operand of {caller}", tree, _scope_for(caller).size)


def _scope_for(caller: str) -> _program.Scope:
    scope = _program.current()
    if scope.within:
        raise refuse(
            f"{caller} is inside {scope.within}, and intrinsics do not nest; "
            "call it outside, and pass its result as an argument"
        )
    return scope


def _program_size(caller: str) -> int:
    size = _scope_for(caller).size
    if size is None:
        raise refuse(
            f"{caller} needs the number of clients; call it in a function that is decorated with "
            "@fed.program and has an array among its client_args"
        )
    return size


def _flatten(tree: Tree) -> tuple[list[Array], Any]:
    leaves, structure = jax.tree.flatten(tree)
    return [jnp.asarray(leaf) for leaf in leaves], structure


class _Flattened:
    """A user's function on pytrees, as one on lists of arrays.

    It is new for each use, so JAX never reuses a trace whose closed-over values have since changed.
    """

    def __init__(self, function: Callable[..., Tree], arguments: Any, within: str) -> None:
        self._function, self._arguments, self._within = function, arguments, within
        self.result_tree: Any = None

    def call(self, *leaves: Array) -> Sequence[Array]:
        with _program.entered(size=None, within=self._within):
            results, self.result_tree = _flatten(self._function(*self._arguments.unflatten(leaves)))
        return results


def _keeping_type(name: str, function: Callable[[Tree, Tree], Tree]) -> Callable[[Tree, Tree], Tree]:
    def type_of(tree: Tree) -> Tree:
        return jax.tree.map(lambda x: f"{jnp.asarray(x).dtype}{list(jnp.shape(x))}", tree)

    def checked(state: Tree, other: Tree) -> Tree:
        result = function(state, other)
        before, after = type_of(state), type_of(result)
        if jax.tree.flatten(before) != jax.tree.flatten(after):
            raise refuse(
                f"the {name} function of fed.aggregate turns a state of type {before} into one of type "
                f"{after}; give zero the type that it returns, or convert its result"
            )
        return result

    return checked
