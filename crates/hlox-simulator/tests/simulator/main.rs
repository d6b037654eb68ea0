//! The simulator on kernels with planted faults, and the GPU's compiler on the simulator.

mod corpus;
mod elements;
mod engine;
mod faults;
mod kernels;
mod matrices;
mod random;
mod schedules;
mod sorts;
