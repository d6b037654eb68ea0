"""Where the clients' work runs."""

import contextlib
import dataclasses
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from hlox.fed import _ffi
from hlox.fed._cohort import Cohort

if TYPE_CHECKING:
    from hlox.fed._plan import Plan

# What an engine gives to a run: the clients, and its own fields of the run's options.
Session = tuple[_ffi.Clients, dict[str, Any]]


@dataclasses.dataclass(frozen=True)
class Local:
    """Streams the clients through threads of this process: by default, one for each core."""

    workers: int | None = None

    def __post_init__(self) -> None:
        if self.workers is not None and self.workers < 1:
            raise ValueError(f"fed.Local needs at least 1 worker, but got workers={self.workers}")

    @contextlib.contextmanager
    def _session(self, plan: "Plan", cohort: Cohort, guard: _ffi.Guard) -> Iterator[Session]:
        yield cohort.for_library(guard), {"workers": self.workers or 0}


class Ray:
    """Runs each block of clients as a task, on the cluster that ``ray.init`` has connected to.

    ``task_options`` go to ``ray.remote``: ``num_cpus``, ``resources``, ``max_retries`` and so on.
    """

    def __init__(self, **task_options: Any) -> None:
        self.task_options = task_options

    @contextlib.contextmanager
    def _session(self, plan: "Plan", cohort: Cohort, guard: _ffi.Guard) -> Iterator[Session]:
        try:
            from hlox.fed import _ray
        except ModuleNotFoundError as error:
            error.add_note("fed.Ray needs Ray: pip install 'hlox[ray]'")
            raise
        with contextlib.closing(_ray.Tasks(plan, cohort, self.task_options)) as tasks:
            yield _ffi.Clients(count=len(cohort.ids)), {"remote": tasks.for_library(guard)}
