//! The space-to-depth rewrite of strided convolutions over few channels.
//!
//! Each block of `stride` neighbouring pixels becomes one pixel with that many times the channels. The
//! kernel is rearranged to match, and the convolution then has stride 1. Where all the uses of a
//! parameter agree, the runtime rearranges the argument; any other input is rearranged in the graph.

mod agreement;
mod cost;
mod layout;
mod rewrite;

use std::fmt;

use hlox_ir::{Builder, Dims, Module, Op, Region, ShapeError, TensorType, Value};

use crate::{Optimized, Options, ShuffleInputs};
use agreement::{Agreement, Want};
use layout::Layout;

/// How the runtime rearranges an argument before the program reads it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InputShuffle {
    /// The type that the caller passes.
    pub logical: TensorType,
    /// The type of the parameter after the rewrite.
    pub physical: TensorType,
    pub spatial_axes: Dims,
    pub feature_axis: usize,
    /// One for each spatial axis.
    pub strides: Dims,
}

impl InputShuffle {
    fn new(logical: &TensorType, layout: &Layout) -> Self {
        let Layout { spatial_axes, feature_axis, strides } = layout.clone();
        Self {
            logical: logical.clone(),
            physical: layout.physical(logical),
            spatial_axes,
            feature_axis,
            strides,
        }
    }

    /// Whether the fields agree, as those read from a file may not.
    pub fn is_valid(&self) -> bool {
        let Self { spatial_axes, feature_axis, strides, .. } = self.clone();
        let rank = self.logical.rank();
        let others = hlox_ir::other_axes(rank, &[&spatial_axes, &[feature_axis]]);
        let mut b = Builder::new([self.logical.clone()]);
        let argument = b.parameter(0);
        others.len() + spatial_axes.len() + 1 == rank
            && self.logical.count() > 0
            && strides.len() == spatial_axes.len()
            && strides.iter().all(|stride| (1..=hlox_ir::MAX_ELEMENTS).contains(stride))
            && Layout { spatial_axes, feature_axis, strides }
                .shuffle_input(&mut b, argument)
                .is_ok_and(|physical| *b.ty(physical) == self.physical)
    }

    /// The program that takes the logical array to the physical one.
    pub fn program(&self) -> Module {
        let mut b = Builder::new([self.logical.clone()]);
        let argument = b.parameter(0);
        let physical = self.apply(&mut b, argument);
        Module { name: "shuffle".to_owned(), main: b.finish(&[physical]), donations: Vec::new() }
    }

    fn apply(&self, b: &mut Builder, argument: Value) -> Value {
        let Self { spatial_axes, feature_axis, strides, .. } = self.clone();
        let layout = Layout { spatial_axes, feature_axis, strides };
        layout.shuffle_input(b, argument).expect("the physical type is that of a valid operand")
    }
}

impl fmt::Display for InputShuffle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { logical, physical, spatial_axes, feature_axis, strides } = self;
        write!(
            f,
            "{logical} to {physical}, strides {strides:?} of axes {spatial_axes:?} into axis {feature_axis}"
        )
    }
}

impl Optimized {
    /// The module with the signature that it came with: it does its own shuffles.
    pub fn logical_module(&self) -> Module {
        if self.shuffles.iter().all(Option::is_none) {
            return self.module.clone();
        }
        Module { main: with_shuffles(&self.module.main, &self.shuffles), ..self.module.clone() }
    }
}

fn with_shuffles(main: &Region, shuffles: &[Option<InputShuffle>]) -> Region {
    let types = shuffles.iter().zip(main.parameter_types());
    let mut b = Builder::new(types.map(|(shuffle, ty)| shuffle.as_ref().map_or(ty, |s| &s.logical).clone()));
    let physical = |(argument, shuffle): (Value, &Option<InputShuffle>)| {
        shuffle.as_ref().map_or(argument, |shuffle| shuffle.apply(&mut b, argument))
    };
    let arguments: Vec<_> = main.parameters().zip(shuffles).map(physical).collect();
    let results = b.add(Op::Call(main.clone()), &arguments).expect("the arguments have the physical types");
    b.finish(&results)
}

/// Gives the number of convolutions rewritten.
pub(crate) fn shuffle_inputs(optimized: &mut Optimized, options: &Options) -> usize {
    match options.shuffle_inputs {
        ShuffleInputs::Never => 0,
        // Padding can take an array past the limit of size, and then nothing changes.
        _ => try_shuffle(optimized, options).unwrap_or(0),
    }
}

fn try_shuffle(optimized: &mut Optimized, options: &Options) -> Result<usize, ShapeError> {
    let Module { main, donations, .. } = &mut optimized.module;
    let mut agreement = Agreement::new(options.shuffle_inputs == ShuffleInputs::Always, options.processor);
    if !agreement.has_candidate(main) {
        return Ok(0);
    }
    let mut layouts: Vec<_> = agreement.wants(main).iter().map(Want::layout).collect();
    donations.iter().for_each(|&(parameter, _)| layouts[parameter] = None);
    let (rewritten, convolutions) = rewrite::rewrite(&mut agreement, main, &layouts)?;
    for ((record, layout), ty) in optimized.shuffles.iter_mut().zip(&layouts).zip(main.parameter_types()) {
        if let Some(layout) = layout {
            *record = Some(InputShuffle::new(ty, layout));
        }
    }
    *main = rewritten;
    Ok(convolutions)
}
