"""``mean`` and ``dp_mean``, which are made of the intrinsics."""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from hlox.fed import _intrinsics
from hlox.fed._errors import refuse
from hlox.fed._intrinsics import Tree
from hlox.fed._primitives import num_clients_p, wide


def mean(x: Tree, weight: ArrayLike | None = None) -> Tree:
    """The mean of the clients' ``x``, or zeros if there is no client or the weights add up to 0.

    ``weight`` is a scalar for each client. One whose weight is 0 adds nothing, even if its ``x`` is NaN.
    """
    size = _intrinsics.clients_in("fed.mean", x)
    if weight is None:
        total = _intrinsics.sum(_intrinsics.map(_widen, x))
        (divisor,) = num_clients_p.bind(size=size)
    elif jnp.shape(weight) != (size,):
        raise refuse(
            f"the weight of fed.mean must be a scalar on each client, which is shape ({size},), "
            f"but its shape is {jnp.shape(weight)}; compute it in fed.map"
        )
    else:
        total, divisor = _intrinsics.sum(_intrinsics.map(_weigh, x, weight))

    def divide(total: Array) -> Array:
        empty = divisor == 0
        return jnp.where(empty, 0, total / jnp.where(empty, 1, divisor).astype(total.dtype))

    return _narrow(jax.tree.map(divide, total), like=x)


def dp_mean(
    x: Tree, clip: ArrayLike, noise_multiplier: ArrayLike, key: Array, expected_clients: ArrayLike
) -> Tree:
    """A mean with central differential privacy.

    Each client's whole ``x`` is scaled to an L2 norm of at most ``clip``, or made zero if it is not finite.
    The sum gets Gaussian noise of deviation ``noise_multiplier * clip``, and is divided by
    ``expected_clients``, since the real count is not private. Use a fresh ``key`` for every release.
    """
    _intrinsics.clients_in("fed.dp_mean", x)
    if any(map(jnp.iscomplexobj, jax.tree.leaves(x))):
        raise refuse("fed.dp_mean takes real values; pass the real and imaginary parts as two arrays")
    _setting("clip", clip)
    noise = (
        ("noise_multiplier", _setting("noise_multiplier", noise_multiplier, may_be_zero=True)),
        ("expected_clients", _setting("expected_clients", expected_clients)),
    )
    clipped = _intrinsics.map(lambda x: _clip(_widen(x), clip), x)
    totals, tree = jax.tree.flatten(_intrinsics.marked_sum("fed.dp_mean", clipped, noise=noise))

    def release(total: Array, key: Array) -> Array:
        deviation = jnp.asarray(noise_multiplier, total.dtype) * jnp.asarray(clip, total.dtype)
        noised = total + deviation * jax.random.normal(key, total.shape, total.dtype)
        return noised / jnp.asarray(expected_clients, total.dtype)

    keys = jax.random.split(key, len(totals))
    return _narrow(jax.tree.unflatten(tree, map(release, totals, keys)), like=x)


def _setting(name: str, value: Any, may_be_zero: bool = False) -> str:
    """The checked value, as a report gives it: "nan" if it is known only at run time."""
    if jnp.shape(value) != ():
        raise refuse(f"the {name} of fed.dp_mean must be a scalar, but its shape is {jnp.shape(value)}")
    if isinstance(value, jax.core.Tracer):
        return "nan"
    if not (0 < float(value) < math.inf or (may_be_zero and value == 0)):
        least = "at least 0" if may_be_zero else "above 0"
        raise refuse(f"the {name} of fed.dp_mean must be finite and {least}, but it is {value}")
    return repr(float(value))


def _inexact(x: ArrayLike) -> Any:
    dtype = jnp.result_type(x)
    return dtype if jnp.issubdtype(dtype, jnp.inexact) else jnp.result_type(float)


def _widen(tree: Tree) -> Tree:
    return jax.tree.map(lambda x: x.astype(wide(_inexact(x))), tree)


def _narrow(tree: Tree, like: Tree) -> Tree:
    return jax.tree.map(lambda x, original: x.astype(_inexact(original)), tree, like)


def _weigh(tree: Tree, weight: Array) -> tuple[Tree, Array]:
    tree, weight = _widen((tree, weight))

    def weigh(x: Array) -> Any:
        # Finite values stay, so that the derivative by a weight of 0 is right.
        return weight.astype(x.dtype) * jnp.where((weight != 0) | jnp.isfinite(x), x, 0)

    return jax.tree.map(weigh, tree), weight


def _clip(tree: Tree, clip: ArrayLike) -> Tree:
    # Norms are in units of the clip, so that a small one cannot make their squares underflow.
    unit = 1 / _widen(jnp.asarray(clip))
    square = jnp.asarray(sum(jnp.sum(jnp.square(x * unit)) for x in jax.tree.leaves(tree)))
    finite = jnp.isfinite(square)
    scale = 1 / jnp.sqrt(jnp.where(finite & (square > 1), square, 1))
    return jax.tree.map(lambda x: jnp.where(finite, x, 0) * scale.astype(x.dtype), tree)
