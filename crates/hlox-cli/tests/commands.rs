//! The `hlox` binary, run as a user runs it.

mod fed;

use std::fs::{self, File};
use std::io::{Read, Write};
use std::process::{Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

const SUBTRACT: &str = "
    func.func @main(%x: tensor<2x3xi16>, %y: tensor<2x3xi16>) -> tensor<2x3xi16> {
      %a = stablehlo.subtract %x, %y : tensor<2x3xi16>
      %b = stablehlo.subtract %x, %y : tensor<2x3xi16>
      %sum = stablehlo.add %a, %b : tensor<2x3xi16>
      return %sum : tensor<2x3xi16>
    }";

const IOTA: &str = "
    func.func @main() -> tensor<99999xi32> {
      %x = stablehlo.iota dim = 0 : tensor<99999xi32>
      return %x : tensor<99999xi32>
    }";

fn npy(descriptor: &str, fortran_order: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    let header =
        format!("{{'descr': '{descriptor}', 'fortran_order': {fortran_order}, 'shape': {shape}, }}\n");
    [b"\x93NUMPY\x01\x00", &[header.len() as u8, 0][..], header.as_bytes(), data].concat()
}

fn case(expected: i32) -> String {
    format!(
        "func.func @case() {{
           %x = stablehlo.constant dense<3> : tensor<i32>
           %y = stablehlo.add %x, %x : tensor<i32>
           check.expect_eq_const %y, dense<{expected}> : tensor<i32>
           func.return
         }}\n"
    )
}

/// A folder with `f.mlir`, and its arguments as `x.npy` and `y.npy` and again as `both.npz`.
struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        let folder = Self(TempDir::new().unwrap());
        let x =
            npy("<i2", "False", "(2, 3)", [10_i16, 20, 30, 40, 50, 60].map(i16::to_le_bytes).as_flattened());
        let y = npy(">i2", "True", "(2, 3)", [1_i16, 4, 2, 5, 3, 6].map(i16::to_be_bytes).as_flattened());
        let mut archive = ZipWriter::new(File::create(folder.0.path().join("both.npz")).unwrap());
        for (name, entry, bytes) in [("y.npy", "in1.npy", y), ("x.npy", "in0.npy", x)] {
            folder.write(name, &bytes);
            let options = SimpleFileOptions::default().compression_method(CompressionMethod::Deflated);
            archive.start_file(entry, options).unwrap();
            archive.write_all(&bytes).unwrap();
        }
        archive.finish().unwrap();
        folder.write("f.mlir", SUBTRACT);
        folder
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.0.path().join(name), contents).unwrap();
    }

    fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.0.path().join(name)).unwrap()
    }

    /// Standard input is `f.mlir`.
    fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_hlox"));
        command.args(line.split_whitespace()).current_dir(self.0.path());
        command.stdin(File::open(self.0.path().join("f.mlir")).unwrap());
        command
    }

    /// Gives standard output and standard error.
    fn expect(&self, status: i32, line: &str) -> [String; 2] {
        let output = self.command(line).output().unwrap();
        let streams = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert_eq!(output.status.code(), Some(status), "hlox {line}: {streams:?}");
        streams
    }

    fn expect_error(&self, line: &str, message: &str) {
        let [_, error] = self.expect(1, line);
        assert!(error.contains(message), "hlox {line}: {error}");
    }
}

#[test]
fn run_reads_every_layout_and_writes_npz() {
    let folder = Folder::new();
    for arguments in
        ["f.mlir --input x.npy y.npy", "- -i x.npy -i y.npy --interpret", "f.mlir --input both.npz"]
    {
        folder.write("out.npz", "stale");
        folder.expect(0, &format!("run {arguments} --output out.npz"));
        let mut archive = ZipArchive::new(std::io::Cursor::new(folder.read("out.npz"))).unwrap();
        let mut result = Vec::new();
        archive.by_name("out0.npy").unwrap().read_to_end(&mut result).unwrap();
        let (header, data) = result.split_at(result.len() - 12);
        assert_eq!(header.len() % 64, 0);
        assert!(String::from_utf8_lossy(header).contains("'<i2', 'fortran_order': False, 'shape': (2, 3, )"));
        assert_eq!(data, [18_i16, 36, 54, 72, 90, 108].map(i16::to_le_bytes).as_flattened());
    }
    assert!(folder.expect(0, "run f.mlir -i both.npz")[0].contains("108"));
}

#[test]
fn bad_inputs_are_named_and_leave_the_output_alone() {
    let folder = Folder::new();
    folder.write("out.npz", "precious");
    folder.write("float.npy", npy("<f4", "False", "(2, 3)", &[0; 24]));
    folder.write("huge.npy", npy("<i2", "False", "(99999999999, 99999999999)", &[]));
    folder.write("short.npy", npy("<i2", "False", "(2, 3)", &[0; 11]));
    folder.write("object.npy", npy("|O", "False", "(2, 3)", &[]));
    folder.write("cut.npz", &folder.read("both.npz")[..60]);
    for (inputs, message) in [
        ("x.npy", "parameter 1 takes tensor<2x3xi16>, but was given nothing"),
        ("x.npy absent.npy", "absent.npy: No such file"),
        ("x.npy f.mlir", "f.mlir: not a .npy, .npz or .safetensors file"),
        ("x.npy float.npy", "takes tensor<2x3xi16>, but the array is tensor<2x3xf32>"),
        ("x.npy huge.npy", "the array is tensor<99999999999x"),
        ("x.npy short.npy", "cut off after 11 of 12 bytes"),
        ("x.npy object.npy", "the array is of dtype O"),
        ("cut.npz", "cut.npz: "),
    ] {
        folder.expect_error(&format!("run f.mlir --input {inputs} --output out.npz"), message);
    }
    assert_eq!(folder.read("out.npz"), b"precious");
    folder
        .expect_error("run f.mlir --interpret -i both.npz -o absent/out.npz", "cannot write absent/out.npz");
}

#[test]
fn check_names_each_failure_and_goes_on() {
    let folder = Folder::new();
    fs::create_dir_all(folder.0.path().join("cases/deeper")).unwrap();
    folder.write("cases/a.mlir", [case(6), case(7), "nonsense\n".into(), case(6)].join("// -----\n"));
    folder.write("cases/deeper/b.mlir", case(6));
    folder.write("cases/notes.txt", "not a program");
    for flag in ["--interpret", "--no-fold", "--jobs 3"] {
        assert_eq!(folder.expect(0, &format!("check {flag} cases/deeper"))[0], "passed 1 of 1\n");
        let [report, _] = folder.expect(1, &format!("check {flag} cases absent.mlir"));
        let failed: Vec<_> =
            report.lines().filter_map(|line| line.strip_prefix("FAIL ")?.split(' ').next()).collect();
        assert_eq!(failed, ["cases/a.mlir:8:", "cases/a.mlir:15:", "absent.mlir:"]);
        assert!(report.contains("got 6, expected 7") && report.ends_with("passed 3 of 6\n"), "{report}");
    }
}

#[test]
fn opt_runs_only_the_named_passes() {
    let folder = Folder::new();
    let subtractions = |text: &str| text.matches("stablehlo.subtract").count();
    assert_eq!(subtractions(&folder.expect(0, "opt f.mlir --passes dce")[0]), 2);
    let [program, stats] = folder.expect(0, "opt - --passes dce,cse --stats");
    assert_eq!(subtractions(&program), 1);
    assert!(stats.lines().any(|line| line.split_whitespace().take(2).eq(["cse", "1"])), "{stats}");
    folder.write("again.mlir", program);
    assert_eq!(subtractions(&folder.expect(0, "opt again.mlir")[0]), 1);
    assert!(folder.expect(0, "opt --list-passes")[0].contains("dedupe"));
}

#[test]
fn compile_prints_each_stage() {
    let folder = Folder::new();
    let [graph, plan, kernel, assembly] = ["graph", "plan", "kernel", "asm"]
        .map(|stage| folder.expect(0, &format!("compile f.mlir --emit {stage}"))[0].clone());
    assert!(graph.contains("stablehlo.add") && assembly.contains("ret"));
    assert!(!plan.is_empty() && !kernel.is_empty() && plan != kernel);
}

#[test]
fn a_saved_executable_runs_anywhere() {
    let folder = Folder::new();
    folder.expect(0, "compile f.mlir -o f.hlox");
    let expected = folder.expect(0, "run f.mlir -i both.npz");
    assert_eq!(folder.expect(0, "run f.hlox -i both.npz"), expected);
    assert_eq!(folder.expect(0, "run f.hlox -i both.npz --interpret"), expected);
    assert!(folder.expect(0, "opt f.hlox")[0].contains("stablehlo.add"));
    assert_eq!(
        folder.command("compile - -o -").output().unwrap().stdout.len() / 256,
        folder.read("f.hlox").len() / 256
    );

    let elsewhere = |line| folder.command(line).env("HLOX_NUM_THREADS", "37").output().unwrap().stdout;
    assert_eq!(elsewhere("run f.hlox -i both.npz"), expected[0].as_bytes());
    let is_restored = |json: &[u8]| serde_json::from_slice::<Value>(json).unwrap()["restored"].as_bool();
    let bench = "bench f.hlox --json --milliseconds 1";
    assert_eq!(is_restored(folder.expect(0, bench)[0].as_bytes()), Some(true));
    assert_eq!(is_restored(&elsewhere(bench)), Some(false));

    let saved = folder.read("f.hlox");
    folder.write("cut.hlox", &saved[..200]);
    folder.expect_error("compile cut.hlox -o f.hlox", "cut.hlox: this saved executable is damaged");
    assert_eq!(folder.read("f.hlox"), saved);
}

#[test]
fn inputs_go_by_name_and_outputs_by_extension() {
    let folder = Folder::new();
    let named = SUBTRACT
        .replace("16>, %y: tensor<2x3xi16>", "16> loc(\"x\"), %y: tensor<2x3xi16> loc(\"w['out0']\")");
    folder.write("named.mlir", named);
    folder.expect(0, "run f.mlir -i both.npz -o w.safetensors");
    folder.expect(0, "run f.mlir -i both.npz -o w.npy");
    for inputs in ["x.npy w.safetensors", "w=w.safetensors x=x.npy", "w.out0=w.npy x.npy"] {
        assert!(
            folder.expect(0, &format!("run named.mlir -i {inputs}"))[0].contains("[-16, -32, -48]"),
            "{inputs}"
        );
    }
    folder.expect_error(
        "run named.mlir -i w.safetensors",
        "parameter 0 (x) takes tensor<2x3xi16>, but was given nothing",
    );
    folder.expect_error("run named.mlir -i x.npy y.npy w.npy", "w.npy: no parameter is left for this array");
    folder.expect_error("run named.mlir -i z=x.npy", "there is no parameter `z`");
}

#[test]
fn large_results_are_printed_as_numbers_and_an_extension_may_be_in_capitals() {
    let folder = Folder::new();
    folder.write("big.mlir", IOTA);
    assert!(folder.expect(0, "run big.mlir")[0].ends_with(" 99997, 99998]> : tensor<99999xi32>\n"));
    folder.expect(0, "run big.mlir -o BIG.NPY");
    assert!(folder.read("BIG.NPY").starts_with(b"\x93NUMPY"));
}

#[test]
fn inputs_settle_symbolic_shapes() {
    let folder = Folder::new();
    folder.write("open.mlir", SUBTRACT.replace("2x3", "?x3"));
    assert_eq!(folder.expect(0, "run open.mlir -i both.npz"), folder.expect(0, "run f.mlir -i both.npz"));
    folder.expect_error("run open.mlir -i x.npy", "parameter 1 takes i16[?, 3], but was given nothing");
    folder.write("float.npy", npy("<f4", "False", "(2, 3)", &[0; 24]));
    folder.expect_error(
        "run open.mlir -i x.npy float.npy",
        "parameter 1 takes i16[?, 3], but was given tensor<2x3xf32>",
    );
    folder.expect_error("bench open.mlir", "--size");
}

#[test]
fn bench_makes_up_the_inputs_that_it_is_not_given() {
    let folder = Folder::new();
    for (inputs, random) in [("", 2), ("-i x.npy", 1), ("-i both.npz", 0)] {
        let [json, error] = folder.expect(0, &format!("bench f.mlir --json --milliseconds 1 {inputs}"));
        let figures: Value = serde_json::from_str(&json).unwrap();
        assert_eq!(
            (&figures["random_inputs"], &figures["argument_bytes"], &*error),
            (&random.into(), &24.into(), "")
        );
        assert!(
            ["compile_s", "run_s", "peak_resident_bytes"]
                .iter()
                .all(|name| figures[name].as_f64() > Some(0.0))
        );
    }
    assert!(folder.expect(0, "bench f.mlir --milliseconds 0")[0].starts_with("compile "));
}

#[test]
fn an_error_shows_its_line_with_a_caret() {
    let folder = Folder::new();
    let line = format!("%sum = stablehlo.add {}%a, %c", " ".repeat(5000));
    let source = SUBTRACT.replace("%sum = stablehlo.add %a, %b", &line);
    folder.write("bad.mlir", format!("\u{feff}{}", source.replace('\n', "\r\n")));
    let [_, error] = folder.expect(1, "run bad.mlir");
    let lines: Vec<_> = error.lines().collect();
    assert!(
        lines[0].starts_with("error: bad.mlir:5:") && error.len() < 400 && !error.contains('\x1b'),
        "{error}"
    );
    assert!(lines[2].starts_with("5 |") && lines[2].find("%c") == lines[3].find('^'), "{error}");
}

#[test]
fn completions_name_the_commands_and_their_flags() {
    let [script, _] = Folder::new().expect(0, "completions bash");
    assert!(script.contains("bench") && script.contains("--milliseconds"));
}

#[test]
fn mistakes_list_what_is_valid() {
    let folder = Folder::new();
    folder.expect_error("opt f.mlir --passes sce", "cse");
    folder.expect_error("compile f.mlir --emit llvm", "graph, plan, kernel, asm");
    folder.expect_error("check f.mlir --set colour=red", "shuffle-inputs");
    folder.expect_error("opt f.mlir --set shuffle-inputs=maybe", "auto, always, never");
    folder.expect_error("opt f.mlir --set fold", "NAME=VALUE");
    folder.expect_error("", "Usage");
    assert!(folder.expect(0, "run --help")[0].contains("Examples:"));
}

#[test]
fn a_closed_pipe_ends_the_command_quietly() {
    let (folder, (reader, writer)) = (Folder::new(), std::io::pipe().unwrap());
    drop(reader);
    folder.write("big.mlir", IOTA);
    for line in [
        "opt f.mlir",
        "run big.mlir",
        "run big.mlir -o -",
        "compile f.mlir -o -",
        "completions zsh",
        "--help",
    ] {
        let output =
            folder.command(line).stdout(writer.try_clone().unwrap()).stderr(Stdio::piped()).output().unwrap();
        assert_eq!(
            (output.status.code(), String::from_utf8(output.stderr).unwrap()),
            (Some(0), String::new()),
            "{line}"
        );
    }
}
