//! HLO text. `cases/ops.hlo` checks values, as do the Python tests that run XLA's own text.

use std::fs;

use expect_test::expect;
use hlox_import::{ImportError, Sizes, import, import_with};
use hlox_ir::{Module, Op};

use crate::files;

fn read(text: &str) -> Result<Module, ImportError> {
    import(text.as_bytes(), "test.hlo")
}

fn with_x(body: &str) -> Result<Module, ImportError> {
    read(&format!("ENTRY main {{\n  x = f32[2] parameter(0)\n  {body}\n}}"))
}

fn sample(name: &str) -> String {
    fs::read_to_string(files("samples/hlo", "hlo")[0].with_file_name(name)).unwrap()
}

#[test]
fn line_endings_comments_metadata_and_a_byte_order_mark_change_nothing() {
    for path in files("samples/hlo", "hlo").iter() {
        let text = fs::read_to_string(path).unwrap();
        let bare: Vec<_> = text.lines().map(|line| line.split(", metadata=").next().unwrap()).collect();
        let commented =
            bare.join(" // \"} ü\r\n").replace(" = ", " /* ) */ = ").replace("/* ) */ = #", "= #");
        let [plain, varied] =
            [text, format!("\u{feff}// A model.\r\n{commented}")].map(|text| read(&text).unwrap());
        assert!(plain.main == varied.main, "{path:?}");
    }
}

#[test]
fn metadata_gives_names_and_source_lines() {
    let imported = import_with(sample("sort_argmax.opt.hlo").as_bytes(), "f", Sizes::Declared).unwrap();
    assert_eq!(imported.parameter_names, [Some("x".into()), Some("k".into())]);
    let sort = imported.module.main.nodes().iter().find(|node| matches!(node.op, Op::Sort { .. }));
    assert_eq!(sort.unwrap().location.to_string(), "programs.py:28:13");
    let older =
        with_x(r#"y = f32[2] abs(x), metadata={op_type="abs" source_file="\303\274.py" source_line=7}"#);
    assert_eq!(older.unwrap().main.nodes()[0].location.to_string(), "ü.py:7:0");
}

#[test]
fn aliases_become_donations() {
    let module = read(
        "HloModule m, input_output_alias={ {1}: (1, {1}, may-alias) }, buffer_donor={ (0, {}) }
         ENTRY e {
           pair = (s8[], f32[2]) parameter(1)
           x = s32[] parameter(0)
           y = f32[2] get-tuple-element(pair), index=1
           ROOT both = (s32[], f32[2]) tuple(x, y)
         }",
    );
    assert_eq!(module.unwrap().donations, [(2, 1), (0, 0)]);
}

#[test]
fn every_spelling_of_groups_gives_the_table() {
    for (spelling, expected) in [
        ("{{0,2},{1,3}}", [[0, 2], [1, 3]]),
        ("[2,2]<=[4]", [[0, 1], [2, 3]]),
        ("[2,2]<=[2,2]T(1,0)", [[0, 2], [1, 3]]),
        ("mesh['a'=2,'unit'=1,'b'=2] {'unit','a'}", [[0, 2], [1, 3]]),
        ("mesh['a'=2,'b'=2], device_ids=(3,2,1,0) {'b'}", [[3, 2], [1, 0]]),
        ("mesh['a'=2,'b'=2], device_ids=([2,2]T(1,0)) {'b'}", [[0, 2], [1, 3]]),
        ("mesh['a'=4] {'a':(2)2}", [[0, 1], [2, 3]]),
    ] {
        let module =
            with_x(&format!("y = f32[4] all-gather(x), replica_groups={spelling}, dimensions={{0}}"))
                .unwrap();
        let Op::Collective(collective) = &module.main.nodes()[0].op else { panic!("{module}") };
        assert_eq!(collective.groups, expected, "{spelling}");
    }
}

#[test]
fn errors_name_the_cause_and_the_place() {
    let bodies = [
        "y = f32[2] add(x, z)",
        "y = f32[3] add(x, x)",
        "y = f32[2] novel(x)",
        "y = f32[2] abs(x), rounding=up",
        "y = f33[2] abs(x)",
        "y = f32[2]{1} abs(x)",
        "y = f32[] reduce(x, x), dimensions={0}, to_apply=sum",
        "y = f32[20] constant({...})",
        "y = s8[2] constant({1, 300})",
        "y = f32[2] parameter(2)",
        "x = f32[2] abs(x)",
        "y = f32[2] domain(x), domain={kind=\"sharding\", entry={replicated}, exit={replicated}}",
        "y = f32[2] tuple-select(x, x, x)",
        "y = () trace(x)",
        "y = f32[2] abs(x), metadata={source_file=\"model.py\" source_line=7}\n  z = s8[2] abs(y), metadata={source_file=\"model.py\" source_line=8}",
    ];
    expect![[r#"
        test.hlo:3:21: add: z is not defined
        test.hlo:3:3: stablehlo.add: the result has type tensor<2xf32>, but is declared as tensor<3xf32>
        test.hlo:3:3: novel: this op is not supported
        test.hlo:3:22: abs: the attribute rounding is not supported
        test.hlo:3:7: the element type f33 is not supported
        test.hlo:3:13: a layout must list each axis of its shape once
        test.hlo:3:52: reduce: no computation called sum comes before this
        test.hlo:3:24: constant: the elements are left out: write the text with print_large_constants
        test.hlo:3:26: constant: 300 is not a value of type i8
        test.hlo:1:7: parameter 1 is missing
        test.hlo:3:3: x is defined twice
        test.hlo:3:3: domain: this op is retired or internal to XLA: in its place, use the sharding attribute
        test.hlo:3:3: tuple-select: this op is retired or internal to XLA: in its place, use one select for each member
        test.hlo:3:3: trace: this op is retired or internal to XLA: in its place, use a custom-call with a side effect, such as jax.debug.print
        model.py:8:0 (test.hlo:4:3): stablehlo.abs: the result has type tensor<2xf32>, but is declared as tensor<2xi8>
    "#]].assert_eq(&bodies.map(|body| format!("{}\n", with_x(body).unwrap_err())).concat());
    assert_eq!(with_x(bodies[14]).unwrap_err().line_column(), Some((4, 3)));
}

#[test]
fn a_wide_tuple_takes_linear_time() {
    let members: String =
        (0..50_000).map(|index| format!("m{index} = s8[] get-tuple-element(t), index={index}\n")).collect();
    let module = read(&format!("ENTRY e {{ t = ({}) parameter(0)\n{members} }}", ["s8[]"; 50_000].join(",")));
    assert_eq!(module.unwrap().main.results()[0].number(), 49_999);
}
