//! Identity, effects, sharing and scale: what CSE, dedupe, inlining and DCE may and may not do.

#[path = "../common/mod.rs"]
mod common;
mod corners;
mod effects;
mod identity;
mod merging;
mod options;
mod scale;
