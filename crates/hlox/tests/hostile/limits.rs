//! Each stated limit, in each format. `samples/write.py` makes the bytecode.

use hlox::{ElementType, Template, TensorFile, TensorType};

use crate::{assert_refused, cap_resources, compile, parse};

const RANK: &str = "the limit is 64";
const ELEMENTS: &str = "limit of 2^56 elements";
const NESTING: &str = "limit of 128";
const LIST: &str = "limit of 1048576 numbers";
const EXPANSION: &str = "far beyond the file's size";

fn deep(opening: &str) -> String {
    opening.repeat(100_000)
}

/// `level(n)` for each `n` from 1 to `depth`, each of which may name `n - 1`.
fn levels(depth: usize, level: impl Fn(usize, usize) -> String) -> String {
    (1..=depth).map(|number| level(number, number - 1) + "\n").collect()
}

fn call_chain(depth: usize, called: std::ops::Range<usize>) -> String {
    let chain =
        levels(depth, |n, below| format!("func.func @f{n}() {{ call @f{below}() : () -> () return }}"));
    let calls: String = called.map(|n| format!("call @f{n}() : () -> ()\n")).collect();
    format!("func.func @f0() {{ return }} {chain} func.func @main() {{ {calls} return }}")
}

#[test]
fn in_stablehlo_text() {
    let reversed = |axes: &str| {
        format!(
            "func.func @main(%x: tensor<f32>) {{ %y = stablehlo.reverse %x, dims = {axes} : tensor<f32> return }}"
        )
    };
    let doubling = levels(60, |n, below| format!("#a{n} = [#a{below}, #a{below}]"));
    for (text, cause) in [
        (format!("!a = tensor<{}f32>", "1x".repeat(65)), RANK),
        ("!a = tensor<268435456x268435457xf32>".into(), ELEMENTS),
        (format!("#a = {}", deep("[")), NESTING),
        (format!("!a = {}", deep("tuple<")), NESTING),
        (deep("module {"), NESTING),
        (call_chain(1000, 1000..1001), NESTING),
        (call_chain(1000, 0..1000), NESTING),
        (reversed("dense<0> : tensor<1048577xi64>"), LIST),
        (reversed(&format!("[{}]", "0,".repeat(1048577))), LIST),
        (reversed("dense<0> : tensor<1048576xi64>"), "repeats one number"),
        (format!("#a0 = 1\n{doubling}"), EXPANSION),
    ] {
        assert_refused(parse(text), cause);
    }
}

#[test]
fn in_hlo_text() {
    let entry = |line: &str| format!("ENTRY e {{ p = f32[] parameter(0) x = {line} }}");
    let fusions = levels(1000, |n, below| format!("f{n} {{ x = () fusion(), kind=kLoop, calls=f{below} }}"));
    let wide = format!("({}) parameter(1) y = () tuple({}x)", ["s8[]"; 2000].join(","), "x,".repeat(2000));
    for (text, cause) in [
        (entry(&format!("f32[{}] broadcast(p)", ["1"; 65].join(","))), RANK),
        (entry("f32[268435456,268435457] broadcast(p)"), ELEMENTS),
        (entry(&deep("(")), NESTING),
        (format!("f0 {{ x = () tuple() }}\n{fusions}"), NESTING),
        (entry(&format!("f32[] reverse(p), dimensions={{{}}}", "0,".repeat(1048577))), LIST),
        (entry("f32[] all-gather(p), replica_groups=[1,4097]<=[4097]"), "limit of 4096"),
        (entry(&wide), EXPANSION),
    ] {
        assert_refused(parse(text), cause);
    }
}

#[test]
fn in_bytecode() {
    let sample = |name| std::fs::read(format!("tests/hostile/samples/{name}.mlirbc")).unwrap();
    for (name, cause) in [
        ("rank", RANK),
        ("elements", ELEMENTS),
        ("regions", NESTING),
        ("calls", NESTING),
        ("attributes", NESTING),
        ("types", NESTING),
        ("list", LIST),
        ("tree", EXPANSION),
        ("copies", EXPANSION),
    ] {
        assert_refused(parse(sample(name)), cause);
    }
    // A later section of ops takes the place of the first. This one declares 2^25.
    assert_refused(parse([&sample("rank")[..], b"\x04\x09\x08\0\0\x40"].concat()), "limit of 16777216 ops");
}

#[test]
fn in_arrays() {
    cap_resources();
    for (shape, cause) in
        [(&*"1,".repeat(65), RANK), ("268435456, 268435457", ELEMENTS), ("268435456, 268435456", "cut off")]
    {
        let header = format!("{{'descr': '<f4', 'fortran_order': False, 'shape': ({shape})}}");
        let file = [b"\x93NUMPY\x01\0", &(header.len() as u16).to_le_bytes()[..], header.as_bytes()].concat();
        assert_refused(TensorFile::from_bytes(file, "x.npy").unwrap().read(""), cause);
    }
    let read =
        |file: &'static [u8]| TensorFile::from_bytes(file, "x").and_then(|file| file.read(&file.names()[0]));
    assert_refused(read(b"\x93NUMPY\x02\0\xff\xff\xff\xff"), "over the limit");
    assert_refused(read(include_bytes!("samples/boast.npz")), "cut off");
}

#[test]
fn what_nests_nearly_to_the_limit_compiles_on_a_small_stack() {
    compile(&parse(call_chain(126, 126..127)).unwrap()).unwrap();
    let nested = (0..120).fold("stablehlo.return %x : tensor<i32>".to_owned(), |inner, n| {
        format!(
            "%{n} = \"stablehlo.case\"(%i) ({{ {inner} }}, {{ stablehlo.return %i : tensor<i32> }})
               : (tensor<i32>) -> tensor<i32>
             %y{n} = stablehlo.multiply %{n}, %x : tensor<i32>
             stablehlo.return %y{n} : tensor<i32>"
        )
    });
    let text = format!("func.func @main(%i: tensor<i32>, %x: tensor<i32>) -> tensor<i32> {{ {nested} }}");
    compile(&parse(text).unwrap()).unwrap();
}

#[test]
fn shared_computations_of_hlo_are_not_multiplied() {
    let text = |depth| {
        let call = |below| format!("s32[] fusion(x), kind=kLoop, calls=f{below}");
        let doubling = levels(depth, |n, below| {
            format!("f{n} {{ x = s32[] parameter(0) a = {0} b = {0} c = s32[] add(a, b) }}", call(below))
        });
        format!("f0 {{ x = s32[] parameter(0) }}\n{doubling}")
    };
    assert!(parse(text(50)).unwrap().to_string().len() < 1 << 20);
    let program = hlox::Compiler::new().compile(&parse(text(10)).unwrap()).unwrap();
    assert_eq!(
        program.run(&[hlox::Tensor::scalar(3).unwrap()]).unwrap()[0].elements::<i32>().unwrap(),
        [3072]
    );
}

/// Each level calls the one below twice. The second call is given `2 * k + step` in place of `2 * k`.
fn symbolic_doubling(depth: usize, step: i32) -> Result<hlox::Module, hlox::Error> {
    let function = |name: &str, parameters, body: &str| {
        format!(
            "func.func @{name}(%x: tensor<?xi32>{parameters}) -> tensor<?xi32> {{ {body} return %y : tensor<?xi32> }}"
        )
    };
    let call =
        |below, x, k| format!("call @f{below}({x}, {k}) : (tensor<?xi32>, tensor<i64>) -> tensor<?xi32>");
    let doubling = levels(depth, |n, below| {
        let body = format!(
            "%step = stablehlo.constant dense<{step}> : tensor<i64>
             %even = stablehlo.add %k, %k : tensor<i64>
             %odd = stablehlo.add %even, %step : tensor<i64>
             %half = {} %y = {}",
            call(below, "%x", "%even"),
            call(below, "%half", "%odd")
        );
        function(&format!("f{n}"), ", %k: tensor<i64>", &body)
    });
    let first = function(
        "f0",
        ", %k: tensor<i64>",
        "%n = stablehlo.get_dimension_size %x, dim = 0 : (tensor<?xi32>) -> tensor<i32>
         %shape = stablehlo.reshape %n : (tensor<i32>) -> tensor<1xi32>
         %iota = stablehlo.dynamic_iota %shape, dim = 0 : (tensor<1xi32>) -> tensor<?xi32>
         %y = stablehlo.add %x, %iota : tensor<?xi32>",
    );
    let start = format!("%k = stablehlo.constant dense<0> : tensor<i64> %y = {}", call(depth, "%x", "%k"));
    cap_resources();
    let template = Template::parse([first, doubling, function("main", "", &start)].concat(), "hostile")?;
    template.for_types(&[TensorType::new(ElementType::I32, &[2])])
}

#[test]
fn shared_functions_of_symbolic_shapes_are_not_multiplied() {
    assert!(symbolic_doubling(50, 0).unwrap().to_string().len() < 1 << 20);
    let program = hlox::Compiler::new().compile(&symbolic_doubling(8, 1).unwrap()).unwrap();
    let x = hlox::Tensor::from_elements(&[2], &[5, 7]).unwrap();
    assert_eq!(program.run(&[x]).unwrap()[0].elements::<i32>().unwrap(), [5, 263]);
    assert_refused(symbolic_doubling(50, 1), EXPANSION);
}
