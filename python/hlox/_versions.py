"""How hlox bears a JAX that is newer than those it was tested with."""

import contextlib
import logging
import re
from collections.abc import Iterator

import jax

NEWEST_TESTED = "0.12.2"

_logger = logging.getLogger("hlox")


def _release(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)[:3]]


def is_before(version: str) -> bool:
    return _release(jax.__version__) < _release(version)


def _both() -> str:
    return (
        f"This is jax {jax.__version__}, and the newest that hlox was tested with is {NEWEST_TESTED}. "
        f"Upgrade hlox, or install jax=={NEWEST_TESTED}."
    )


def note() -> str:
    """What to add to an error that a newer JAX may have caused. With a tested one, nothing."""
    return _both() if _release(jax.__version__) > _release(NEWEST_TESTED) else ""


@contextlib.contextmanager
def noted() -> Iterator[None]:
    """Adds the note to whatever the block raises."""
    try:
        yield
    except Exception as error:
        if note() and note() not in getattr(error, "__notes__", ()):
            error.add_note(note())
        raise


@contextlib.contextmanager
def optional(feature: str, *, is_wanted: bool = True) -> Iterator[None]:
    """Goes on without the feature if the block fails to set it up. It warns only if hlox `is_wanted`."""
    try:
        yield
    except Exception as error:
        level = logging.WARNING if is_wanted else logging.INFO
        _logger.log(level, "hlox has to do without %s: %r. %s", feature, error, _both())
