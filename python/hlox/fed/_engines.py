"""Where the clients' work runs. An engine's session sets its options, and gives the library the clients."""

import contextlib
import dataclasses
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from hlox.fed import _ffi
from hlox.fed._cohort import Cohort

if TYPE_CHECKING:
    from hlox.fed._plan import Plan


@dataclasses.dataclass(frozen=True)
class Local:
    """Streams the clients through threads of this process: by default, one for each core."""

    workers: int | None = None

    def __post_init__(self) -> None:
        if self.workers is not None and self.workers < 1:
            raise ValueError(f"fed.Local needs at least 1 worker, but got workers={self.workers}")

    @contextlib.contextmanager
    def _session(
        self, plan: "Plan", cohort: Cohort, guard: _ffi.Guard, options: _ffi.RunOptions
    ) -> Iterator[_ffi.Clients]:
        options.workers = self.workers or 0
        yield cohort.for_library(guard)


class Ray:
    """Runs each block of clients as a task, on the cluster that ``ray.init`` has connected to.

    ``task_options`` go to ``ray.remote``: ``num_cpus``, ``resources``, ``max_retries`` and so on.
    """

    def __init__(self, **task_options: Any) -> None:
        self.task_options = task_options

    @contextlib.contextmanager
    def _session(
        self, plan: "Plan", cohort: Cohort, guard: _ffi.Guard, options: _ffi.RunOptions
    ) -> Iterator[_ffi.Clients]:
        try:
            from hlox.fed import _ray
        except ModuleNotFoundError as error:
            error.add_note("fed.Ray needs Ray: pip install 'hlox[ray]'")
            raise
        with contextlib.closing(_ray.Tasks(plan, cohort, self.task_options)) as tasks:
            options.remote = tasks.for_library(guard)
            yield _ffi.Clients(count=len(cohort.ids))
