"""Writes the serialised exports that the importer's tests read, for the installed version of JAX."""

from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
from jax import export

FOLDER = Path(__file__).parent.parent / "tests" / "samples" / f"jax-{jax.__version__}"


def vector(size: Any) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(export.symbolic_shape(str(size), scope=SCOPE), jnp.float32)


def dropped(unused: Any, params: Any, x: Any, *, scale: Any) -> Any:
    return params["layers"][1] * x * scale


def platforms(x: Any) -> Any:
    return jax.lax.platform_dependent(x, default=lambda x: x + 1, cpu=lambda x: x + 2)


def platforms_x64(x: Any) -> Any:
    return platforms(x)


def symbolic(x: Any, y: Any) -> Any:
    return jnp.concatenate([x, x, jnp.arange(1.0)]) + y


def save(function: Any, *arguments: Any, on: tuple[str, ...] = ("cpu",), **keywords: Any) -> None:
    jitted = jax.jit(function, donate_argnames="x" if function is dropped else ())
    exported = export.export(jitted, platforms=on)(*arguments, **keywords)
    (FOLDER / f"{function.__name__}.jaxexport").write_bytes(exported.serialize())


jax.config.update("jax_traceback_in_locations_limit", 0)
SCOPE = export.SymbolicScope()
save(dropped, jax.random.key(0), {"layers": [vector(3), vector(2)], "none": None}, vector(2), scale=1.0)
save(platforms, vector(2), on=("cuda", "cpu", "tpu"))
save(symbolic, vector("b"), vector("2*b + 1"))
jax.config.update("jax_enable_x64", True)
save(platforms_x64, vector(2), on=("cuda", "cpu", "tpu"))
