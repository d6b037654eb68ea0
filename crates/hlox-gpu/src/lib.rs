//! Plans into blocks and threads, and those into PTX.
