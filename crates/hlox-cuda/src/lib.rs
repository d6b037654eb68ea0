//! Runs compiled programs on NVIDIA GPUs.
