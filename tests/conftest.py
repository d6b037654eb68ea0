"""Every test runs on hlox, as a user's program does, with XLA's CPU back end open for reference.

The GPU's checks choose their platform by `HLOX_TEST_PLATFORM`.
"""

import os
import signal

import jax

os.environ["JAX_PLATFORMS"] = os.environ.get("HLOX_TEST_PLATFORM", "hlox")
jax.config.update("jax_platforms", os.environ["JAX_PLATFORMS"])
jax.config.update("jax_num_cpu_devices", 8)
# A shell starts a background job with Ctrl-C ignored, which the tests of interrupts would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)
