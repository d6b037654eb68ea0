//! What the code generators for all processors share.
//!
//! A generator takes a kernel function through these steps, and [`link`] makes the results executable.
//!
//! | Step | Here | In the generator |
//! |---|---|---|
//! | [`legalize`] | Rewrites ops in terms of simpler ones, within the kernel IR | Which ops it has |
//! | [`Layout`] | Splits edges, finds loops and orders the blocks | |
//! | [`select`] | Walks the function backwards, and knows what may be folded | Instructions for each op |
//! | [`Program::allocate`] | Runs regalloc2 | The register files |
//! | [`Arrangement`] | Orders the code, and fills in the allocator's moves | Encoding, and the frame's code |

mod allocate;
mod arrange;
mod code;
mod error;
mod frame;
mod isa;
mod layout;
mod legalize;
mod link;
mod program;
mod select;

pub use allocate::{Registers, register_number};
pub use arrange::{Arrangement, Site, Step};
pub use code::{Code, Constant, Reference, Relocation, Symbol, describe_constant, patch_relative};
pub use error::Error;
pub use frame::{FRAME_ALIGNMENT, FrameSize, PROBE_STEP};
pub use isa::Isa;
pub use layout::{Layout, Source};
pub use legalize::{legalize, multiplies_halves, without_exponent_ops};
pub use link::{Image, link};
pub use program::{GENERAL, MASK, MachineInst, Program, Role, VECTOR};
pub use select::{Select, Selection, select};
