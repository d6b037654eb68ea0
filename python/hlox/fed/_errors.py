"""What federated programs and their runs raise."""

import os

from jax.extend import source_info_util

# Messages and compiled ops then point at the user's line, not at ours.
source_info_util.register_exclusion(os.path.dirname(__file__) + os.sep)


class ProgramError(ValueError):
    """A program cannot be split, or a plan cannot be read or does not fit its arguments."""


class RunError(RuntimeError):
    """A run could not finish."""


class ClientError(RunError):
    """A client's data could not be loaded, or has the wrong structure, shape or type."""


class Dropout(Exception):
    """Raised by a ``load`` function to say that its client takes no part in this run."""


def user_line() -> str:
    """The place in the user's code that is being traced."""
    return source_info_util.summarize(source_info_util.current())


def refuse(message: str) -> ProgramError:
    return ProgramError(f"{user_line()}: {message}")
