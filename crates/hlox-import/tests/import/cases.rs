//! Runs the self-checking files of `cases` in the interpreter.

use std::fs;

use hlox_import::{import_case, split_cases};
use hlox_interp::checks::Checks;

#[test]
fn expansions_compute_what_they_stand_for() {
    let mut failures = Vec::new();
    for path in [crate::files("cases", "mlir"), crate::files("cases", "hlo")].concat() {
        for (line, case) in split_cases(&fs::read_to_string(&path).unwrap()) {
            let module =
                import_case(case, &path.to_string_lossy(), line).unwrap_or_else(|error| panic!("{error}"));
            assert!(module.main.has_effect(), "the case on line {line} checks nothing");
            let checks = Checks::new();
            failures
                .extend(hlox_interp::run(&module.main, &[], &|op, types| checks.resolve(op, types)).err());
        }
    }
    assert!(failures.is_empty(), "{:#?}", failures.iter().map(ToString::to_string).collect::<Vec<_>>());
}

#[test]
fn cases_keep_their_line_numbers() {
    let cases = split_cases("\u{feff}// Empty.\r\n// -----\r\na\r\n\r\n// // -----\nb");
    assert_eq!(cases, [(3, "a\r\n\r\n"), (6, "b")]);
    assert_eq!(import_case("\n  ?", "f", 10).unwrap_err().place(), Some("f:11:3"));
}
