//! Prints how fast text is read when it is nearly all one constant.
//!
//!     cargo run --release -p hlox-import --example parse_speed [ROWS]

use std::sync::LazyLock;
use std::time::Instant;

const COLUMNS: usize = 1000;
static ROWS: LazyLock<usize> =
    LazyLock::new(|| std::env::args().nth(1).map_or(4000, |rows| rows.parse().expect("a number of rows")));

/// A matrix of what `element` gives, in `brackets`.
fn matrix([open, close]: [&str; 2], mut element: impl FnMut() -> String) -> String {
    let row = |_| format!("{open}{}{close}", (0..COLUMNS).map(|_| element()).collect::<Vec<_>>().join(", "));
    format!("{open}{}{close}", (0..*ROWS).map(row).collect::<Vec<_>>().join(", "))
}

fn stablehlo(element: &str, contents: &str) -> String {
    let ty = format!("tensor<{}x{COLUMNS}x{element}>", *ROWS);
    format!(
        "func.func @main() -> {ty} {{\n%c = stablehlo.constant dense<{contents}> : {ty}\nreturn %c : {ty}\n}}"
    )
}

fn hlo(element: &str, contents: &str) -> String {
    format!("HloModule m\nENTRY e {{\nc = {element}[{},{COLUMNS}] constant({contents})\n}}", *ROWS)
}

fn report(name: &str, text: String) {
    let time = |_| {
        let start = Instant::now();
        hlox_import::import(text.as_bytes(), name).expect("the text is valid");
        start.elapsed().as_secs_f64()
    };
    let (megabytes, least) = (text.len() as f64 / 1e6, (0..15).map(time).fold(f64::INFINITY, f64::min));
    println!("{name:28} {megabytes:4.0} MB {:6.0} MB/s", megabytes / least);
}

fn main() {
    fastrand::seed(1);
    let float = || fastrand::f32() * 2.0 - 1.0;
    let (square, curly) = (["[", "]"], ["{ ", " }"]);
    let hexadecimal: String = (0..*ROWS * COLUMNS).map(|_| format!("{:08X}", fastrand::u32(..))).collect();
    report("StableHLO, f32, hexadecimal", stablehlo("f32", &format!("\"0x{hexadecimal}\"")));
    report("StableHLO, f32", stablehlo("f32", &matrix(square, || format!("{:.6e}", float()))));
    report("StableHLO, i8", stablehlo("i8", &matrix(square, || fastrand::i8(..).to_string())));
    report("StableHLO, i1", stablehlo("i1", &matrix(square, || fastrand::bool().to_string())));
    report("HLO, f64", hlo("f64", &matrix(curly, || fastrand::f64().to_string())));
    report("HLO, f32", hlo("f32", &matrix(curly, || float().to_string())));
    report("HLO, bf16", hlo("bf16", &matrix(curly, || format!("{:.3}", float()))));
    report("HLO, c64", hlo("c64", &matrix(curly, || format!("({}, {})", float(), float()))));
    report("HLO, f32 of one digit", hlo("f32", &matrix(curly, || fastrand::u8(..10).to_string())));
    report("HLO, s32", hlo("s32", &matrix(curly, || fastrand::u16(..).to_string())));
    report("HLO, pred", hlo("pred", &matrix(curly, || fastrand::u8(..2).to_string())));
}
