"""hlox, a tensor compiler that replaces XLA. Set ``JAX_PLATFORMS=hlox`` to use it.

JAX finds the plugin by itself, so programs need not import this package.
"""

from hlox._explain import Report, explain

__all__ = ["Report", "explain"]
