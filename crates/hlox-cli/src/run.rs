//! `hlox run`. Tokens carry no data, so they are neither read nor written, nor counted.

use hlox::{ElementType, Error};

use crate::arguments::Run;
use crate::failure::Failure;
use crate::inputs::Opened;
use crate::outputs;

pub fn run(arguments: &Run) -> Result<(), Failure> {
    let Opened { source, inputs, .. } = arguments.program.open()?;
    if let Some(parameter) = inputs.missing().next() {
        return Err(Error::MissingInput(parameter.clone().into()).into());
    }
    let results = arguments.engine.run(&source, &inputs)?;
    let arrays = results.iter().filter(|result| result.ty().element != ElementType::Token);
    outputs::write(arguments.output.as_deref(), (0..).map(|position| format!("out{position}")).zip(arrays))
}
