"""Every test runs on hlox, as a user's program does, with XLA's CPU back end open for reference."""

import os

import jax

os.environ["JAX_PLATFORMS"] = "hlox"
jax.config.update("jax_platforms", "hlox")
jax.config.update("jax_num_cpu_devices", 8)
