//! The `cvt` instruction.

use hlox_simulator::Lanewise;

use super::types::{Class, Type};

/// The function of `cvt.rounding.to.from`, into a register of `register_bits`, if it is known.
pub fn function(rounding: &[&str], to: Type, from: Type, register_bits: u32) -> Option<Lanewise> {
    let register = Type { bits: register_bits, ..to };
    Some(match (from.is_float(), to.is_float(), rounding) {
        (false, false, []) => {
            Lanewise::new(move |[a, ..]| Some(to.integer(from.integer(a) as u64) as u64 & register.mask()))
        }
        (false, true, ["rn"]) if to.bits == 32 => {
            Lanewise::new(move |[a, ..]| Some((from.integer(a) as f32).to_bits().into()))
        }
        (false, true, ["rn"]) if to.bits == 64 => {
            Lanewise::new(move |[a, ..]| Some((from.integer(a) as f64).to_bits()))
        }
        (true, true, []) if to.bits > from.bits => {
            Lanewise::new(move |[a, ..]| Some(to.rounded(from.float(a))))
        }
        (true, true, ["rn"]) if 2 * to.bits == from.bits => {
            Lanewise::new(move |[a, ..]| Some(to.rounded(from.float(a))))
        }
        (true, true, [mode]) if to == from => {
            let round = whole_number(mode)?;
            Lanewise::new(move |[a, ..]| Some(to.rounded(round(from.float(a)))))
        }
        (true, false, [mode]) => {
            let round = whole_number(mode)?;
            Lanewise::new(move |[a, ..]| {
                Some(saturated(round(from.float(a)), to, from) as u64 & register.mask())
            })
        }
        _ => return None,
    })
}

fn whole_number(mode: &str) -> Option<fn(f64) -> f64> {
    match mode {
        "rni" => Some(f64::round_ties_even),
        "rzi" => Some(f64::trunc),
        "rmi" => Some(f64::floor),
        "rpi" => Some(f64::ceil),
        _ => None,
    }
}

fn saturated(value: f64, to: Type, from: Type) -> i128 {
    let top_bit = 1 << (to.bits - 1);
    if value.is_nan() {
        return if from.bits == 64 || to.bits == 64 { to.integer(top_bit) } else { 0 };
    }
    let (least, greatest) = if to.class == Class::Signed { (top_bit, top_bit - 1) } else { (0, u64::MAX) };
    (value as i128).clamp(to.integer(least), to.integer(greatest))
}
