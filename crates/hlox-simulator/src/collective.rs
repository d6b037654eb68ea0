//! The instructions that a warp's threads carry out together.

use smallvec::SmallVec;

use crate::code::lanes_of;
use crate::history::{Action, Scope};
use crate::registers::LaneFault;
use crate::warp::{Context, Warp};
use crate::{Collective, Fragments, Mask, Register, Shuffle, Transfer, WARP};

/// The rows, and the columns, of a matrix that `ldmatrix` loads.
const SIDE: usize = 8;

impl Warp {
    pub fn cooperate(
        &mut self,
        collective: &Collective,
        results: &[Register],
        args: &[Register],
        context: &mut Context,
    ) -> Result<(), LaneFault> {
        match *collective {
            Collective::Barrier => context.memory.global.clock.pass_warp_barrier(self.number),
            Collective::Shuffle(mode) => self.shuffle(mode, results[0], args[0], args[1]),
            _ if self.present != Mask::MAX => {
                return Err((0, "the warp has fewer than 32 threads".to_owned()));
            }
            Collective::MultiplyMatrices(fragments) => self.multiply(fragments, results, args),
            Collective::LoadMatrices { ref transfer, is_transposed } => {
                self.load_matrices(transfer, is_transposed, results, args[0], context)?;
            }
        }
        Ok(())
    }

    fn shuffle(&mut self, mode: Shuffle, result: Register, value: Register, operand: Register) {
        let ((values, undefined), (operands, unknown_sources)) =
            (self.registers.get(value), self.registers.get(operand));
        for lane in lanes_of(self.present) {
            let operand = operands[lane] as usize % WARP;
            let source = match mode {
                Shuffle::Up => lane.wrapping_sub(operand),
                Shuffle::Butterfly => lane ^ operand,
                Shuffle::Index => operand,
            };
            let source = if source < WARP { source } else { lane };
            let is_undefined = ((undefined | !self.present) >> source | unknown_sources >> lane) & 1 == 1;
            self.registers.set_lane(result, lane, values[source], is_undefined);
        }
    }

    fn multiply(&mut self, fragments: Fragments, results: &[Register], args: &[Register]) {
        let mut values: SmallVec<[_; 10]> = args.iter().map(|&arg| self.registers.get(arg)).collect();
        let [a, b, _] = Fragments::REGISTERS;
        let (factors, sums) = values.split_at_mut(a + b);
        fragments.multiply(&factors[..a], &factors[a..], sums);
        self.registers.set_all(results, Mask::MAX, sums);
    }

    /// Thread `8 * i + r` gives the address of row `r` of matrix `i`. Each four threads get a row, or a column.
    fn load_matrices(
        &mut self,
        transfer: &Transfer,
        is_transposed: bool,
        results: &[Register],
        address: Register,
        context: &mut Context,
    ) -> Result<(), LaneFault> {
        let mut rows = [[(0, false); SIDE]; WARP];
        let givers = Mask::MAX >> (WARP - SIDE * results.len());
        let (place, action) = ((transfer, address, 2 * SIDE), (Scope::Warp, Action::Read));
        self.access(place, action, givers, context, |_, lane, contents, offset| {
            rows[lane] = std::array::from_fn(|column| contents.element(offset + 2 * column, 2));
        })?;
        for (&result, matrix) in results.iter().zip(rows.chunks(SIDE)) {
            for lane in 0..WARP {
                let [(low, low_undefined), (high, high_undefined)] = [0, 1].map(|half| {
                    let (line, position) = (lane / 4, lane % 4 * 2 + half);
                    if is_transposed { matrix[position][line] } else { matrix[line][position] }
                });
                self.registers.set_lane(result, lane, high << 16 | low, low_undefined | high_undefined);
            }
        }
        Ok(())
    }
}
