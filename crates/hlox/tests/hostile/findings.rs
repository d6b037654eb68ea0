//! The programs that fuzzing has found, cut down. One with a comment `Refused: words` must give an error
//! that has them, and any other must compile.

use crate::{assert_refused, compile, parse};

#[test]
fn each_compiles_or_is_refused() {
    for (line, case) in hlox_import::split_cases(include_str!("findings.mlir")) {
        println!("findings.mlir:{line}");
        let outcome = parse(case).and_then(|module| compile(&module));
        match case.lines().find_map(|line| line.strip_prefix("// Refused: ")) {
            Some(cause) => assert_refused(outcome, cause),
            None => outcome.unwrap(),
        }
    }
}
