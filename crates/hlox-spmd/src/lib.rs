//! Shardings and the programs that each device runs.
