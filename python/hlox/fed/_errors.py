"""What federated programs and their runs raise."""

import os
import traceback

from jax.extend import source_info_util

from hlox.fed import _jax_private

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
    if line := source_info_util.summarize(source_info_util.current()):
        return line
    # JAX's own traceback stops at the innermost trace, in which there may be only our frames.
    frames = ((frame.f_code, number) for frame, number in traceback.walk_stack(None))
    for code, number in frames:
        if _jax_private.is_user_filename(code.co_filename):
            return f"{code.co_filename}:{number}: in {code.co_qualname}"
    return "a federated program"


def refuse(message: str) -> ProgramError:
    return ProgramError(f"{user_line()}: {message}")
