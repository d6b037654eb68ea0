//! The simulator on kernels with planted faults, and the GPU's compiler on the simulator.

mod faults;
mod kernels;
mod matrices;
