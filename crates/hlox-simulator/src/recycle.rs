//! Lets short-lived values share registers, so that a block's registers fit in the host's cache.

use crate::{Code, Operation, Register};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Life {
    Unused,
    /// Written and then used within one stretch of code without jumps, up to the instruction at `end`.
    Short {
        stretch: usize,
        end: usize,
    },
    Long,
}

impl Code {
    pub fn recycle_registers(&mut self) {
        let lives = self.lives();
        let mut names: Vec<Option<Register>> = vec![None; lives.len()];
        let (mut free, mut ended) = (Vec::new(), Vec::new());
        let mut unused = 0..;
        for (register, _) in &mut self.constants {
            names[*register as usize] = unused.next();
            *register = unused.start - 1;
        }
        for (position, instruction) in self.instructions.iter_mut().enumerate() {
            let guard = instruction.guard.as_mut().map(|(register, _)| register);
            for register in instruction.args.iter_mut().chain(guard).chain(&mut instruction.results) {
                let life = lives[*register as usize];
                *register = *names[*register as usize].get_or_insert_with(|| {
                    let recycled = if life == Life::Long { None } else { free.pop() };
                    recycled.or_else(|| unused.next()).expect("the range has no end")
                });
                if matches!(life, Life::Short { end, .. } if end == position) && !ended.contains(register) {
                    ended.push(*register);
                }
            }
            free.append(&mut ended);
        }
        self.registers = unused.start;
    }

    fn lives(&self) -> Vec<Life> {
        let mut is_target = vec![false; self.instructions.len()];
        for instruction in &self.instructions {
            if let Operation::Jump(target) = instruction.operation {
                is_target[target] = true;
            }
        }
        let (mut lives, mut current) = (vec![Life::Unused; self.registers as usize], 0);
        for (end, instruction) in self.instructions.iter().enumerate() {
            current += usize::from(is_target[end]);
            let reads =
                instruction.args.iter().chain(instruction.guard.as_ref().map(|(register, _)| register));
            let writes = instruction.results.iter().map(|register| (register, instruction.guard.is_none()));
            for (&register, is_overwritten) in reads.map(|register| (register, false)).chain(writes) {
                let life = &mut lives[register as usize];
                *life = match *life {
                    Life::Unused if is_overwritten => Life::Short { stretch: current, end },
                    Life::Short { stretch, .. } if stretch == current => Life::Short { stretch, end },
                    _ => Life::Long,
                };
            }
        }
        lives
    }
}
