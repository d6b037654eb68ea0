//! Programs of the sizes at which each way of using threads begins, against the graph interpreter.
//! The data are small integers, so every order of summing gives the same bits.

use hlox_ir::{Literal, Module, Scalar};
use hlox_testing::{Sample, isolated};

use crate::engine;

/// Runs a function, and checks that its steps mention each of `expected`. In its text, `T[2x3]`
/// stands for a tensor of `element`, and `I[2x3]` for one of indices.
fn check(function: &str, element: &str, expected: &[&str]) {
    let spell = |text: String, (short, element): (&str, &str)| {
        let mut parts = text.split(short);
        let start = parts.next().unwrap().to_owned();
        parts.fold(start, |all, part| {
            let (dims, rest) = part.split_once(']').unwrap();
            format!("{all}tensor<{dims}{}{element}>{rest}", if dims.is_empty() { "" } else { "x" })
        })
    };
    let text = [("T[", element), ("I[", "i32"), ("B[", "i1"), ("F[", "f32")]
        .into_iter()
        .fold(function.to_owned(), spell);
    let outcome = isolated(|| {
        let module = hlox_import::import(format!("func.func @main{text}").as_bytes(), "schedule.mlir");
        // As a window, a scan would take the interpreter quadratic time.
        let module = hlox_opt::run_passes(
            &module.map_err(|error| error.to_string())?,
            &["recognize-scans"],
            &Default::default(),
        );
        let sample = sample(module.unwrap().module);
        let steps = engine::steps(&sample.module)?;
        if let Some(missing) = expected.iter().find(|kind| !steps.contains(*kind)) {
            return Err(format!("there is no `{missing}` in\n{steps}"));
        }
        sample.check(&engine::ptx(&sample.module, &sample.inputs, &|_, _| None)?)
    });
    assert_eq!(outcome, Ok(()), "{text}");
}

/// Indices reach a little past either end of 0..100.
fn sample(module: Module) -> Sample {
    let mut random = fastrand::Rng::with_seed(7);
    let input = |(position, ty): (usize, &hlox_ir::TensorType)| {
        let range = if position > 0 && ty.element == hlox_ir::ElementType::I32 { -5..105 } else { -2..3 };
        Literal::from_fn(ty.clone(), |_| Scalar::Integer(random.i128(range.clone())))
    };
    let inputs = module.main.parameter_types().iter().enumerate().map(input).collect();
    Sample { module, inputs }
}

fn zero(element: &str) -> &'static str {
    if element.contains('f') {
        "%zero = stablehlo.constant dense<0.0> : T[]"
    } else {
        "%zero = stablehlo.constant dense<0> : T[]"
    }
}

fn sum(from: &str, axes: &str, to: &str, element: &str, expected: &[&str]) {
    let zero = zero(element);
    let text = format!(
        "(%x: T[{from}]) -> (T[{to}], T[{from}]) {{ {zero}
          %y = stablehlo.multiply %x, %x : T[{from}]
          %s = stablehlo.reduce(%y init: %zero) applies stablehlo.add across dimensions = [{axes}] : (T[{from}], T[]) -> T[{to}]
          return %s, %y : T[{to}], T[{from}] }}"
    );
    check(&text, element, expected);
}

#[test]
fn long_reductions_are_divided_evenly_or_not() {
    let divided = ["1 after [0]: "];
    sum("65536", "0", "", "f32", &divided);
    sum("70001", "0", "", "f64", &divided);
    sum("3x20004", "1", "3", "i64", &divided);
    sum("2003x40", "0", "40", "f32", &divided);
    sum("1024x132", "0", "132", "i16", &divided);
    sum("7x5x3001", "0, 2", "5", "i32", &divided);
    sum("150x1000", "1", "150", "f32", &[]);
    sum("40x2052", "0", "2052", "f32", &[]);
}

#[test]
fn scans_of_every_length_and_direction() {
    for (rows, length, along_rows) in
        [(1, 70001, true), (3, 16384, true), (130, 700, true), (50, 36, true), (40, 2001, false)]
    {
        let (dims, window) = match along_rows {
            true => (format!("{rows}x{length}"), format!("1, {length}")),
            false => (format!("{length}x{rows}"), format!("{length}, 1")),
        };
        for padding in [format!("[{}, 0]", length - 1), format!("[0, {}]", length - 1)] {
            let padding =
                if along_rows { format!("[0, 0], {padding}") } else { format!("{padding}, [0, 0]") };
            let text = format!(
                "(%x: T[{dims}]) -> T[{dims}] {{ {}
                  %s = \"stablehlo.reduce_window\"(%x, %zero) ({{ ^bb0(%a: T[], %b: T[]):
                    %c = stablehlo.add %a, %b : T[]
                    stablehlo.return %c : T[]
                  }}) {{window_dimensions = array<i64: {window}>, padding = dense<[{padding}]> : tensor<2x2xi64>}} : (T[{dims}], T[]) -> T[{dims}]
                  %d = stablehlo.subtract %s, %x : T[{dims}]
                  return %d : T[{dims}] }}",
                zero("f32")
            );
            check(&text, "f32", &[]);
        }
    }
}

#[test]
fn each_point_of_a_run_looks_up_its_own_total() {
    let reduced = "(%table: T[100], %x: I[8x1024]) -> T[1024] {
        %zero = stablehlo.constant dense<0> : I[]
        %i = stablehlo.reduce(%x init: %zero) applies stablehlo.maximum across dimensions = [0] : (I[8x1024], I[]) -> I[1024]";
    let scanned = "(%table: T[100], %x: I[1024]) -> T[1024] {
        %zero = stablehlo.constant dense<0> : I[]
        %i = \"stablehlo.reduce_window\"(%x, %zero) ({ ^bb0(%a: I[], %b: I[]):
          %c = stablehlo.xor %a, %b : I[]
          stablehlo.return %c : I[]
        }) {window_dimensions = array<i64: 1024>, padding = dense<[[1023, 0]]> : tensor<1x2xi64>} : (I[1024], I[]) -> I[1024]";
    for start in [reduced, scanned] {
        let text = format!(
            "{start}
              %y = \"stablehlo.gather\"(%table, %i) {{slice_sizes = array<i64: 1>, dimension_numbers =
                #stablehlo.gather<collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>}} : (T[100], I[1024]) -> T[1024]
              return %y : T[1024] }}"
        );
        check(&text, "f32", &[]);
    }
}

#[test]
fn rows_share_a_block() {
    for (rows, length, element) in [(131, 1000, "f32"), (1001, 130, "bf16"), (100, 2049, "f64")] {
        let (dims, zero) = (format!("{rows}x{length}"), zero(element));
        let text = format!(
            "(%x: T[{dims}]) -> T[{dims}] {{ {zero}
              %c = stablehlo.cosine %zero : T[]
              %w = stablehlo.broadcast_in_dim %c, dims = [] : (T[]) -> T[{dims}]
              %y = stablehlo.divide %x, %w : T[{dims}]
              %z = stablehlo.remainder %y, %x : T[{dims}]
              %k = stablehlo.compare EQ, %z, %z : (T[{dims}], T[{dims}]) -> B[{dims}]
              %v = stablehlo.select %k, %y, %w : B[{dims}], T[{dims}]
              %m = stablehlo.reduce(%v init: %zero) applies stablehlo.maximum across dimensions = [1] : (T[{dims}], T[]) -> T[{rows}]
              %b = stablehlo.broadcast_in_dim %m, dims = [0] : (T[{rows}]) -> T[{dims}]
              %d = stablehlo.subtract %v, %b : T[{dims}]
              return %d : T[{dims}] }}"
        );
        check(&text, element, &["rows"]);
    }
}

#[test]
fn transposes_go_through_squares() {
    for element in ["f32", "bf16", "i1", "complex<f64>"] {
        let text = "(%x: T[3x70x45], %y: T[3x45x70]) -> T[3x45x70] {
            %t = stablehlo.transpose %x, dims = [0, 2, 1] : (T[3x70x45]) -> T[3x45x70]
            %s = stablehlo.multiply %t, %y : T[3x45x70]
            return %s : T[3x45x70] }";
        check(text, element, &["transpose"]);
    }
}

fn dot([rows, depth, columns]: [usize; 3], [left, right]: [usize; 2], element: &str, result: &str) {
    let dims = |outer: usize, axis: usize| {
        if axis == 1 { format!("{outer}x{depth}") } else { format!("{depth}x{outer}") }
    };
    let (x, y, z) = (dims(rows, left), dims(columns, right), format!("{result}[{rows}x{columns}]"));
    let text = format!(
        "(%x: T[{x}], %y: T[{y}], %z: {z}) -> {z} {{
          %d = stablehlo.dot_general %x, %y, contracting_dims = [{left}] x [{right}] : (T[{x}], T[{y}]) -> {z}
          %e = stablehlo.add %d, %z : {z}
          return %e : {z} }}"
    );
    check(&text, element, &["product"]);
}

#[test]
fn products_take_every_layout() {
    for layout in [[0, 0], [0, 1], [1, 0], [1, 1]] {
        dot([136, 72, 104], layout, "bf16", "F");
        dot([131, 75, 101], layout, "f16", "F");
        dot([132, 36, 100], layout, "f32", "T");
        dot([130, 21, 99], layout, "i64", "T");
    }
}

#[test]
fn large_products_use_tf32_and_large_tiles() {
    dot([172, 132, 188], [1, 1], "f32", "T");
    dot([172, 132, 188], [0, 0], "f32", "T");
    dot([1020, 8, 1016], [1, 0], "bf16", "F");
    dot([1020, 8, 510], [0, 1], "f64", "T");
}

#[test]
fn nan_and_infinity_survive_rounding_to_tf32() {
    let text = "func.func @main(%x: tensor<172x132xf32>, %y: tensor<132x188xf32>) -> tensor<172x188xf32> {
        %z = stablehlo.dot_general %x, %y, contracting_dims = [1] x [0]
          : (tensor<172x132xf32>, tensor<132x188xf32>) -> tensor<172x188xf32>
        return %z : tensor<172x188xf32> }";
    let outcome = isolated(|| {
        let mut sample = sample(hlox_import::import(text.as_bytes(), "tf32.mlir").unwrap());
        let starts_of_rows = [0x7f80_0001, 0x7fff_ffff, 0xffff_ffff, 0x7f80_0000, 0xff80_0000];
        let x = sample.inputs[0].clone();
        sample.inputs[0] =
            Literal::from_bits_fn(x.ty().clone(), |index| match starts_of_rows.get(index / 132) {
                Some(&bits) if index % 132 == 0 => bits,
                _ => x.bits_at(index),
            });
        sample.check(&engine::ptx(&sample.module, &sample.inputs, &|_, _| None)?)
    });
    assert_eq!(outcome, Ok(()));
}

#[test]
fn deep_products_are_divided() {
    dot([16, 4096, 24], [1, 0], "bf16", "F");
    dot([9, 4100, 13], [1, 1], "f32", "T");
}

#[test]
fn convolutions_test_their_padding_as_they_load() {
    for (element, features) in [("f32", 8), ("bf16", 16), ("f32", 3)] {
        let text = format!(
            "(%x: T[2x15x14x{features}], %w: T[3x3x{features}x40]) -> F[2x15x27x40] {{
              %y = stablehlo.convolution(%x, %w) dim_numbers = [b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f],
                window = {{pad = [[1, 1], [1, 1]], lhs_dilate = [1, 2]}} {{batch_group_count = 1 : i64, feature_group_count = 1 : i64}}
                : (T[2x15x14x{features}], T[3x3x{features}x40]) -> F[2x15x27x40]
              return %y : F[2x15x27x40] }}"
        );
        check(&text, element, &["product"]);
    }
}

fn scatter(
    [array, indices, updates]: [&str; 3],
    dims: &str,
    combine: &str,
    element: &str,
    expected: &[&str],
) {
    let text = format!(
        "(%x: T[{array}], %i: I[{indices}], %u: T[{updates}]) -> T[{array}] {{
          %y = \"stablehlo.scatter\"(%x, %i, %u) ({{ ^bb0(%a: T[], %b: T[]):
            %c = stablehlo.{combine} : T[]
            stablehlo.return %c : T[]
          }}) {{indices_are_sorted = true, scatter_dimension_numbers = #stablehlo.scatter<{dims}>}} : (T[{array}], I[{indices}], T[{updates}]) -> T[{array}]
          return %y : T[{array}] }}"
    );
    check(&text, element, expected);
}

/// The indices are not sorted, whatever the op says.
#[test]
fn colliding_updates_keep_their_order() {
    let rows = "update_window_dims = [1], inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1";
    scatter(["100x70", "1500x1", "1500x70"], rows, "add %a, %b", "f32", &["sort"]);
    scatter(["100x3", "700x1", "700x3"], rows, "subtract %b, %a", "complex<f32>", &["sort"]);
    scatter(["100x3", "70x1", "70x3"], rows, "maximum %a, %b", "f64", &[]);
    scatter(["100x7", "1500x1", "1500x7"], rows, "minimum %b, %a", "i64", &["scatter"]);
    let points = "inserted_window_dims = [1, 2], input_batching_dims = [0], scatter_indices_batching_dims = [1], \
        scatter_dims_to_operand_dims = [2, 1], index_vector_dim = 2";
    scatter(["3x20x90", "900x3x2", "900x3"], points, "negate %b", "f32", &["sort"]);
    let windows = "update_window_dims = [0, 2], scatter_dims_to_operand_dims = [1], index_vector_dim = 1";
    scatter(["4x100", "300", "4x300x5"], windows, "add %a, %b", "f32", &[]);
    let first_column =
        "inserted_window_dims = [0, 1], scatter_dims_to_operand_dims = [0], index_vector_dim = 1";
    scatter(["100x6", "300", "300"], first_column, "add %a, %b", "f32", &[]);
    scatter(["4x9000", "300", "3x300x5"], windows, "add %a, %b", "f16", &["sort"]);
}

#[test]
fn large_carries_trade_memory() {
    for trips in [11, 12, 13] {
        let text = format!(
            "(%x: T[40000], %y: T[40000]) -> (T[40000], T[40000]) {{
              %start = stablehlo.constant dense<0> : I[]
              %r:3 = stablehlo.while(%i = %start, %a = %x, %b = %y) : I[], T[40000], T[40000] cond {{
                %n = stablehlo.constant dense<{trips}> : I[]
                %t = stablehlo.compare LT, %i, %n : (I[], I[]) -> B[]
                stablehlo.return %t : B[]
              }} do {{
                %one = stablehlo.constant dense<1> : I[]
                %j = stablehlo.add %i, %one : I[]
                %p = stablehlo.reverse %a, dims = [0] : T[40000]
                %q = stablehlo.add %p, %b : T[40000]
                stablehlo.return %j, %b, %q : I[], T[40000], T[40000]
              }}
              return %r#1, %r#2 : T[40000], T[40000] }}"
        );
        check(&text, "f32", &["repeat 4", "repeat 3"][usize::from(trips < 12)..][..1]);
    }
}

/// What `vmap` makes of a loop that counts each lane down from its own number.
#[test]
fn each_block_stops_when_its_own_lanes_have() {
    for (lanes, width) in [(600, 8), (6, 900)] {
        let (dims, test) = (
            format!("{lanes}x{width}"),
            format!(
                "%none = stablehlo.constant dense<90> : I[{lanes}]
             %t = stablehlo.compare GT, %n, %none : (I[{lanes}], I[{lanes}]) -> B[{lanes}]"
            ),
        );
        let text = format!(
            "(%x: T[{dims}], %counts: I[{lanes}]) -> T[{dims}] {{
              %r:2 = stablehlo.while(%n = %counts, %a = %x) : I[{lanes}], T[{dims}] cond {{ {test}
                %no = stablehlo.constant dense<false> : B[]
                %any = stablehlo.reduce(%t init: %no) applies stablehlo.or across dimensions = [0] : (B[{lanes}], B[]) -> B[]
                stablehlo.return %any : B[]
              }} do {{ {test}
                %one = stablehlo.constant dense<1> : I[{lanes}]
                %less = stablehlo.subtract %n, %one : I[{lanes}]
                %p = stablehlo.reverse %a, dims = [1] : T[{dims}]
                %q = stablehlo.add %p, %a : T[{dims}]
                %wide = stablehlo.broadcast_in_dim %t, dims = [0] : (B[{lanes}]) -> B[{dims}]
                %m = stablehlo.select %t, %less, %n : B[{lanes}], I[{lanes}]
                %b = stablehlo.select %wide, %q, %a : B[{dims}], T[{dims}]
                stablehlo.return %m, %b : I[{lanes}], T[{dims}]
              }}
              return %r#1 : T[{dims}] }}"
        );
        check(&text, "f32", &["chunks"]);
        // Lanes that go on changing must all make every trip.
        check(&text.replace("stablehlo.return %m, %b", "stablehlo.return %m, %q"), "f32", &[]);
    }
}

#[test]
fn a_kernel_may_have_any_number_of_arrays() {
    let list = |count: usize, item: &dyn Fn(usize) -> String| Vec::from_iter((0..count).map(item)).join(", ");
    let add = |i: usize| format!("%s{i} = stablehlo.add %s{}, %x{i} : T[64]\n", i - 1);
    let text = format!(
        "({}) -> T[64] {{ %s0 = stablehlo.negate %x0 : T[64]\n {} return %s1399 : T[64] }}",
        list(1400, &|i| format!("%x{i}: T[64]")),
        String::from_iter((1..1400).map(add))
    );
    check(&text, "f32", &["table"]);

    let types = list(300, &|_| "T[]".into());
    let text = format!(
        "({}) -> ({types}) {{
          %r:300 = stablehlo.while({}) : {types} cond {{
            %n = stablehlo.constant dense<9.0> : T[]
            %t = stablehlo.compare LT, %a0, %n : (T[], T[]) -> B[]
            stablehlo.return %t : B[]
          }} do {{
            %one = stablehlo.constant dense<1.0> : T[]
            %b0 = stablehlo.add %a0, %one : T[]
            {} stablehlo.return {} : {types}
          }}
          return {} : {types} }}",
        list(600, &|i| format!("%x{i}: T[]")),
        list(300, &|i| format!("%a{i} = %x{i}")),
        String::from_iter((1..300).map(|i| format!("%b{i} = stablehlo.add %a{i}, %x{} : T[]\n", i + 300))),
        list(300, &|i| format!("%b{i}")),
        list(300, &|i| format!("%r#{i}"))
    );
    check(&text, "f32", &["table"]);
}
