"""Populations of clients, and the padding that gives unequal clients one shape."""

import dataclasses
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from hlox.fed._errors import ClientError, Dropout, ProgramError
from hlox.fed._leaves import Host, Layout, Leaf, Mismatch, named_leaves
from hlox.fed._program import cohort_size

Tree = Any


class Clients:
    """Clients whose data is loaded on demand.

    ``load(id)`` returns one client's pytree, or raises ``fed.Dropout``. It may be called from several
    threads, and once for each stage of a run, so it must give the same data each time.
    """

    def __init__(self, load: Callable[[Any], Tree], ids: Iterable[Any]) -> None:
        if not callable(load):
            raise TypeError(
                "fed.Clients takes a function and the ids; for arrays, use fed.Clients.from_stacked"
            )
        self.load, self.ids = load, as_ids("fed.Clients", ids)
        #: The share of the whole population that ``sample`` aimed at, or None if this is no sample.
        self.sampling_rate: float | None = None

    @classmethod
    def from_stacked(cls, tree: Tree) -> "Clients":
        """Clients whose data is in memory, as axis 0 of every array. Their ids are 0, 1, 2 and so on."""
        size = cohort_size("an array given to fed.Clients.from_stacked", tree)
        return cls(Stacked.of(tree), range(size))

    def __len__(self) -> int:
        return len(self.ids)

    def __repr__(self) -> str:
        return f"<{len(self)} clients>"

    def sample(self, key: jax.Array, n: int | None = None, rate: float | None = None) -> "Clients":
        """``n`` distinct clients, or each client with probability ``rate``. They keep their ids and order."""
        generator = np.random.default_rng(np.asarray(jax.random.key_data(key)))
        if n is not None and rate is None:
            if not 0 <= operator.index(n) <= len(self):
                raise ValueError(f"cannot sample n={n} of {len(self)} clients")
            rate = n / max(len(self), 1)
        elif rate is not None and n is None:
            if not 0 <= rate <= 1:
                raise ValueError(f"a sampling rate is between 0 and 1, but got rate={rate}")
            n = generator.binomial(len(self), rate)
        else:
            raise TypeError("sample takes either n or rate")
        positions = np.sort(generator.choice(len(self), n, replace=False, shuffle=False))
        sample = Clients(self.load, [self.ids[position] for position in positions.tolist()])
        sample.sampling_rate = float(rate) * (1 if self.sampling_rate is None else self.sampling_rate)
        return sample

    def stack(self) -> Tree:
        """All the data with clients as axis 0, as a direct call takes it. Dropouts are left out."""
        layout = self.layout("data")
        columns = [np.empty((len(self), *leaf.shape), leaf.host_type[1]) for leaf in layout.leaves]
        count = 0
        for id in self.ids:
            # A row is copied at once, since `load` may fill the same buffer for each client.
            if (row := read(self.load, id, layout)) is not None:
                for column, array in zip(columns, row, strict=True):
                    column[count] = array
                count += 1
        return layout.structure.unflatten(map(Leaf.to_jax, layout.leaves, (x[:count] for x in columns)))

    def layout(self, name: str) -> Layout:
        """The types of one client's data, from the first that does not drop out."""
        if isinstance(self.load, Stacked):
            return Layout.of(name, self.load.example())
        for id in self.ids:
            try:
                return Layout.of(name, self.load(id))
            except Dropout:
                continue
            except Exception as error:
                raise _blame(id, error) from error
        raise ProgramError(f"the shapes of {name} are unknown, since it has no client that does not drop out")


def read(load: Callable[[Any], Tree], id: Any, layout: Layout) -> list[Host] | None:
    """One client's checked arrays, or None if it drops out."""
    try:
        return layout.to_host(load(id))
    except Dropout:
        return None
    except Exception as error:
        raise _blame(id, error) from (None if isinstance(error, Mismatch) else error)


def _blame(id: Any, error: Exception) -> ClientError:
    cause = error if isinstance(error, Mismatch) else f"load raised {type(error).__name__}: {error}"
    return ClientError(f"client {id!r}: {cause}")


def as_ids(caller: str, ids: Iterable[Any]) -> Sequence[Any]:
    """Hashable ids, in an order that is the same in every process."""
    if isinstance(ids, range):
        return ids
    if isinstance(ids, str | bytes) or not isinstance(ids, Iterable):
        raise TypeError(f"{caller} takes a collection of ids, such as [{ids!r}] or a range")
    if isinstance(ids, np.ndarray | jax.Array):
        return list(ids.tolist())
    if isinstance(ids, set | frozenset):
        return sorted(ids, key=lambda id: (len(repr(id)), repr(id)))
    return [id.item() if type(id).__hash__ is None and hasattr(id, "item") else id for id in ids]


@dataclasses.dataclass(frozen=True, eq=False)
class Stacked:
    """The ``load`` function of clients that are rows of arrays, which the library can read by itself."""

    structure: Any
    leaves: Sequence[Leaf]
    arrays: Sequence[Host]

    @classmethod
    def of(cls, tree: Tree) -> "Stacked":
        try:
            layout = Layout.of("data", tree)
            arrays = [np.require(array, requirements=["C", "A"]) for array in layout.to_host(tree)]
        except Mismatch as mismatch:
            raise ProgramError(str(mismatch)) from None
        return cls(layout.structure, layout.leaves, arrays)

    def __call__(self, row: int) -> Tree:
        return self._rebuild(array[row, ...] for array in self.arrays)

    def example(self) -> Tree:
        """Something of one client's type, even if there are no rows."""
        return self._rebuild(np.broadcast_to(np.zeros((), a.dtype), a.shape[1:]) for a in self.arrays)

    def take(self, rows: Sequence[int]) -> "Stacked":
        return dataclasses.replace(self, arrays=[array[list(rows)] for array in self.arrays])

    def _rebuild(self, arrays: Iterator[Host]) -> Tree:
        return self.structure.unflatten(map(Leaf.to_jax, self.leaves, arrays))


class Batches(NamedTuple):
    """One client's examples, padded with zeros to the shape ``[max_batches, size, ...]``."""

    x: Tree
    y: Tree
    #: True for the real examples.
    mask: Host
    #: How many batches hold a real example.
    n_batches: Host
    n_examples: Host


def batches(x: Tree, y: Tree, size: int, max_batches: int) -> Batches:
    """Cuts one client's examples, which are axis 0 of ``x`` and ``y``, into batches. ``y`` may be None."""
    if size < 1 or max_batches < 1:
        raise ValueError(
            f"fed.batches needs a size and max_batches of at least 1, not {size} and {max_batches}"
        )
    lengths = {name: np.shape(leaf)[:1] for name, leaf in named_leaves("", {"x": x, "y": y})}
    if len(set(lengths.values())) != 1 or () in lengths.values():
        raise ValueError(f"fed.batches needs arrays with equally many examples as axis 0, but got {lengths}")
    ((count,), *_), room = lengths.values(), size * max_batches
    if count > room:
        raise ValueError(
            f"{count} examples do not fit in {max_batches} batches of {size}; "
            f"raise max_batches, or pass only the first {room}"
        )

    def pad(examples: Any) -> Host:
        examples = np.asarray(examples)
        padded = np.zeros((room, *examples.shape[1:]), examples.dtype)
        padded[:count] = examples
        return padded.reshape(max_batches, size, *examples.shape[1:])

    x, y, mask = jax.tree.map(pad, (x, y, np.ones(count, bool)))
    return Batches(x, y, mask, np.array(-(-count // size), np.int32), np.array(count, np.int32))
