//! A report in a few lines, for a terminal.

use std::fmt;
use std::time::Duration;

use crate::Report;

const SHOWN_KERNELS: usize = 5;

fn time(seconds: f64) -> String {
    format!("{:.1?}", Duration::from_secs_f64(seconds))
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut kernels: Vec<_> = self.items.iter().filter(|item| !item.is_control_flow()).collect();
        kernels.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
        let carries = self.copies.iter().filter(|copy| copy.is_carry).count();
        let (name, run, compile) = (self.name.escape_debug(), time(self.seconds), time(self.compile_seconds));
        writeln!(
            f,
            "{name}: run {run}, compile {compile}, kernels {}, copies of loop carries {carries}",
            kernels.len()
        )?;
        writeln!(f, "{:>9} {:>7} {:>8}  kernel", "time", "of run", "of peak")?;
        for item in kernels.into_iter().take(SHOWN_KERNELS) {
            let [of_run, of_peak] =
                [item.seconds / self.seconds, item.share_of_peak()].map(|share| 100.0 * share);
            let title = item.title.escape_debug();
            write!(f, "{:>9} {of_run:>6.0}% {of_peak:>7.0}%  {title} -> {}", time(item.seconds), item.shape)?;
            match item.lines.first().map(|&line| &self.lines[line]) {
                Some(line) => writeln!(f, " at {}:{}", line.file.escape_debug(), line.number)?,
                None => writeln!(f)?,
            }
        }
        Ok(())
    }
}
