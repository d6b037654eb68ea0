//! Every elementwise op and conversion on real types, as PTX, on arguments from all over their range.
//! Random programs keep approximate functions away from most of it.

use hlox_interp::checks::Rule;
use hlox_ir::{BinaryOp, Builder, Direction, ElementType, Literal, Module, Op, Scalar, TensorType, UnaryOp};
use hlox_testing::isolated;

use crate::engine;

const RANDOM_ARGUMENTS: usize = 768;
/// The greatest error that `docs/numerics.md` gives.
const APPROXIMATE: Rule = Rule::Ulps { min: 0, max: 4 };

fn real_types() -> impl Iterator<Item = ElementType> {
    ElementType::ALL.iter().copied().filter(|element| !element.is_complex() && element.bits() > 0)
}

fn ops() -> Vec<(Op, usize, Rule)> {
    let unary = |ops: &[UnaryOp], rule| ops.iter().map(|&op| (Op::Unary(op), 1, rule)).collect::<Vec<_>>();
    let binary = |ops: &[BinaryOp], rule| ops.iter().map(|&op| (Op::Binary(op), 2, rule)).collect::<Vec<_>>();
    let compare = |direction| (Op::Compare { direction, total_order: false }, 2, Rule::Identical);
    let conversions = real_types().map(|element| (Op::Convert(element), 1, Rule::Identical));
    use {BinaryOp::*, UnaryOp::*};
    [
        unary(&[Abs, Ceil, CountLeadingZeros, Floor, IsFinite, Negate, Not, Popcount], Rule::Identical),
        unary(&[RoundAway, RoundEven, Sign, Sqrt], Rule::Identical),
        unary(
            &[Cbrt, Cos, Erf, Exp, Exp2, Expm1, Log, Log1p, Log2, Logistic, Rsqrt, Sin, Tan, Tanh],
            APPROXIMATE,
        ),
        binary(
            &[Add, And, Divide, Maximum, Minimum, Multiply, Or, Remainder, Subtract, Xor],
            Rule::Identical,
        ),
        binary(&[ShiftLeft, ShiftRightArithmetic, ShiftRightLogical], Rule::Identical),
        binary(&[Atan2, Power], APPROXIMATE),
        [Direction::Eq, Direction::Ne, Direction::Lt, Direction::Ge].map(compare).to_vec(),
        conversions.collect(),
    ]
    .concat()
}

/// Every pair of some special values, and then random bits and random small numbers.
fn arguments(element: ElementType) -> [Literal; 2] {
    let (all, mut random) = (element.mask(), fastrand::Rng::with_seed(1));
    let bits_of = |value: f64| Scalar::Float(value).convert(element).to_bits(element);
    let numbers = [0.0, 0.5, 1.0, 2.5, element.bits() as f64, f64::INFINITY].map(|value| [value, -value]);
    let special: Vec<_> =
        numbers.concat().into_iter().map(bits_of).chain([1, all, all >> 1, all ^ all >> 1]).collect();
    let pairs = special.len().pow(2);
    [1, special.len()].map(|step| {
        Literal::from_bits_fn(TensorType::new(element, &[pairs + RANDOM_ARGUMENTS]), |index| match index {
            _ if index < pairs => special[index / step % special.len()],
            _ if random.bool() => random.u128(..) & all,
            _ => bits_of((random.f64() - 0.3) * 2_f64.powi(random.i32(0..9))),
        })
    })
}

fn check(element: ElementType) -> Result<(), String> {
    let inputs = arguments(element);
    let mut builder = Builder::new(inputs.iter().map(|input| input.ty().clone()));
    let parameters: Vec<_> = builder.parameters().collect();
    let add = |(op, arity, rule): (Op, usize, Rule)| {
        Some((builder.add(op.clone(), &parameters[..arity]).ok()?[0], (op, rule)))
    };
    let (results, rules): (Vec<_>, Vec<_>) = ops().into_iter().filter_map(add).unzip();
    let module =
        Module { name: "elements".to_owned(), main: builder.finish(&results), donations: Vec::new() };
    let expected =
        hlox_interp::run(&module.main, &inputs, &|_, _| None).map_err(|error| error.to_string())?;
    let results = engine::ptx(&module, &inputs, &|_, _| None)?;
    let fault = |((result, expected), (op, rule)): ((&Literal, &Literal), (Op, Rule))| {
        // In a type that has no NaN, one becomes a zero of its sign, which is unspecified.
        let has_no_nan = result.ty().element.is_float() && result.ty().element.bits() < 8;
        let rule = if has_no_nan && rule == Rule::Identical { Rule::Equal } else { rule };
        rule.compare(result, expected).err().map(|reason| format!("{op:?}: {reason}. "))
    };
    let faults: String = results.iter().zip(&expected).zip(rules).filter_map(fault).collect();
    if faults.is_empty() { Ok(()) } else { Err(faults) }
}

#[test]
fn ops_agree_with_the_interpreter_on_every_type() {
    let fault = |element| isolated(|| check(element)).err().map(|reason| format!("{element:?}: {reason}\n"));
    let faults: String = real_types().filter_map(fault).collect();
    assert!(faults.is_empty(), "{faults}");
}
