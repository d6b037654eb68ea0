"""HLO text and serialised exports, as XLA and JAX write them, run by the `hlox` command."""

from functools import partial

import jax
import jax.numpy as jnp
import jax.scipy as jsp
import numpy as np
import pytest
from jax import lax
from support import ROOT

from conformance import formats
from workloads.core import mismatch

SAMPLES = ROOT / "crates" / "hlox-import" / "tests" / "samples" / "hlo"
FLAG_PAIRS = [(False, False), (False, True), (True, False), (True, True)]


@pytest.mark.parametrize("suffix", [".hlo", ".opt.hlo"])
@pytest.mark.parametrize(
    "name", ["attention", "collectives", "conv_pool", "scatter_gather", "sort_argmax", "while_conditional"]
)
def test_a_sample_gives_its_expected_outputs(name, suffix):
    with np.load(SAMPLES / f"{name}.npz") as arrays:
        inputs, want = (
            [arrays[key] for key in sorted(arrays) if key.startswith(side)] for side in ("in", "out")
        )
    got = formats.run_file((SAMPLES / (name + suffix)).read_bytes(), inputs, want)
    for result, expected in zip(got, want, strict=True):
        np.testing.assert_allclose(result, expected, rtol=0, atol=1e-5)


def factorisations(a):
    """What does not depend on the signs and orders that a factorisation may choose."""
    hermitian = a @ a.conj().mT + jnp.eye(a.shape[-1])
    (q, r), (u, s, vh), (w, v) = jnp.linalg.qr(a[..., :3]), jnp.linalg.svd(a), jnp.linalg.eigh(hermitian)
    (values, vectors), (t, z) = jnp.linalg.eig(a), lax.linalg.schur(a)
    packed, factors = jnp.linalg.qr(a[..., :3], mode="raw")
    return [
        [jnp.linalg.cholesky(hermitian), lax.linalg.lu(a), jnp.linalg.solve(hermitian, a), q @ r],
        [s, u * s[..., None, :] @ vh, jnp.linalg.svdvals(a), w, v * w[..., None, :] @ v.conj().mT],
        [vectors * values[..., None, :] @ jnp.linalg.inv(vectors), z @ t @ z.conj().mT],
        [lax.linalg.hessenberg(a), lax.linalg.tridiagonal(hermitian)[1], jsp.linalg.qr(a, pivoting=True)[2]],
        [
            lax.linalg.ormqr(packed.mT, factors, a, left=left, transpose=adjoint)
            for left, adjoint in FLAG_PAIRS
        ],
        lax.linalg.tridiagonal_solve(a[..., 0], a[..., 1].at[..., 0].set(0), a[..., 2], a[..., :2]),
    ]


def assorted(a):
    bits = jax.random.bits(jax.random.key(1), (5,))
    chosen = lax.switch(bits[0].astype(int) % 3, [jnp.sin, jnp.cosh, jsp.special.erf], a)
    constant = np.arange(50.0).reshape(2, 5, 5) ** 1.5
    return [
        [bits, chosen + constant, lax.top_k(a, 2), jnp.sort(a), jnp.fft.rfft(a), lax.lgamma(a * a + 1)],
        [jnp.einsum("bij,bkj->kbi", a, a, precision="highest"), lax.composite(jnp.tanh, "my.tanh")(a)],
        [lax.scan(lambda sum, row: (sum + row, sum), a[0], a), lax.bitcast_convert_type(a, jnp.uint8)],
    ]


@pytest.mark.parametrize(
    ("function", "dtype"),
    [(factorisations, np.float32), (factorisations, np.complex64), (assorted, np.float32)],
)
def test_every_format_gives_what_xla_does(function, dtype):
    real, imaginary = np.random.default_rng(0).normal(size=(2, 2, 5, 5))
    a = (real + 1j * imaginary if dtype == np.complex64 else real).astype(dtype)
    count = len(jax.tree.leaves(jax.eval_shape(function, a)))
    assert formats.differences(function, (a,), partial(mismatch, tols=[1e-4] * count)) == {}
