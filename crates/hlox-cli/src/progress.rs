//! Progress and colour, which appear only on a terminal.

use std::io;

use anstream::{AutoStream, ColorChoice};
use clap::builder::styling::AnsiColor;
use indicatif::{ProgressBar, ProgressFinish};

/// A bar on standard error, which is wiped when it is dropped.
pub fn bar(steps: usize, is_hidden: bool) -> ProgressBar {
    let bar = if is_hidden { ProgressBar::hidden() } else { ProgressBar::new(steps as u64) };
    bar.with_finish(ProgressFinish::AndClear)
}

/// A word for standard output.
pub fn red(word: &str) -> String {
    let style = AnsiColor::Red.on_default().bold();
    if AutoStream::choice(&io::stdout()) == ColorChoice::Never {
        word.into()
    } else {
        format!("{style}{word}{style:#}")
    }
}
