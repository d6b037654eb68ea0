//! `hlox fed`, from a program to its results.

use hlox::ir::BinaryOp::{Multiply, Subtract};
use hlox::{TensorFile, TensorFormat, TensorView};
use hlox_testing::federated::program;
use serde_json::{Value, json};

use crate::Folder;

/// Has a two-stage program for 3 and for 4 clients, its server argument, and four clients.
fn folder() -> Folder {
    let folder = Folder::new();
    for clients in [3, 4] {
        let function = program(clients, |f, w, x| {
            let scaled = f.map(Multiply, 1, w, x);
            let total = f.sum(scaled);
            let rest = f.map(Subtract, 1, total, scaled);
            vec![total, f.sum(rest), rest]
        });
        folder.write(&format!("for{clients}.mlir"), function.to_string());
    }
    std::fs::create_dir(folder.0.path().join("clients")).unwrap();
    save(&folder, "server.npz", "arg0", &[1, 10]);
    for (name, value) in [("ann", 1), ("bob", 2), ("cy", 3), ("di", 4)] {
        save(&folder, &format!("clients/{name}.npz"), "arg1", &[value, -value]);
    }
    folder
}

fn save(folder: &Folder, file: &str, name: &str, elements: &[i32]) {
    let array = TensorView::new(&[elements.len()], elements).unwrap();
    TensorFormat::Npz.save(folder.0.path().join(file), &[(name, array)]).unwrap();
}

fn load(folder: &Folder, file: &str, name: &str) -> Vec<i32> {
    TensorFile::open(folder.0.path().join(file)).unwrap().read(name).unwrap().elements().unwrap().to_vec()
}

const SPLIT: &str = "fed split for3.mlir --client-args 1 --other-size for4.mlir --output plan";

#[test]
fn count_reads_programs_and_plans_alike() {
    let folder = folder();
    folder.expect(0, SPLIT);
    for file in ["for3.mlir", "plan"] {
        assert!(
            folder.expect(0, &format!("fed count {file}"))[0].starts_with("broadcast   0\nmap         2\n")
        );
        assert_eq!(folder.expect(0, &format!("fed count {file} sum map"))[0], "4\n");
        assert!(
            folder.expect(0, &format!("fed count {file} sum --list"))[0]
                .starts_with("sum         for3.mlir:")
        );
    }
    folder.expect_error("fed count plan mean", "expected one of: broadcast");
}

#[test]
fn split_describes_the_stages_or_says_what_is_wrong() {
    let folder = folder();
    let [summary, _] = folder.expect(0, SPLIT);
    assert!(
        summary.starts_with("runs on any number of clients") && summary.contains("stage 1:"),
        "{summary}"
    );
    assert_eq!(folder.expect(0, "fed split plan")[0], summary);
    let [work, _] = folder.expect(0, "fed split plan --emit work");
    assert!(work.contains("// stage 1") && work.contains("stablehlo.subtract") && !work.contains("hlox.fed"));
    assert!(folder.expect(0, "fed split for3.mlir --client-args arg1")[0].starts_with("runs on exactly 3"));
    folder.expect_error("fed split for3.mlir --client-args 1 --max-stages 1", "max_stages=1");
    folder.expect_error(
        "fed split for3.mlir --client-args data",
        "no parameter `data`; the program has `arg0`",
    );
    folder.expect_error("fed split plan --max-stages 1", "split already");
}

#[test]
fn run_streams_a_folder_through_a_saved_plan() {
    let folder = folder();
    folder.expect(0, SPLIT);
    let run = "fed run plan clients --input server.npz";
    assert!(folder.expect(0, run)[0].starts_with("result0 = dense<[10, -100]>"));
    let [output, errors] =
        folder.expect(0, &format!("{run} --drop bob -o out.npz --client-output own --report report.json"));
    assert_eq!((output.as_str(), errors.as_str()), ("", ""));
    assert_eq!(
        [load(&folder, "out.npz", "result0"), load(&folder, "out.npz", "result1")],
        [[8, -80], [16, -160]]
    );
    assert_eq!(load(&folder, "own/cy.npz", "result2"), [5, -50]);
    let report: Value = serde_json::from_slice(&folder.read("report.json")).unwrap();
    assert_eq!([&report["used"], &report["dropped"]], [&json!(3), &json!(["bob.npz"])]);
}

#[test]
fn a_run_that_cannot_be_done_names_the_cause_and_loses_nothing() {
    let folder = folder();
    folder.expect(0, SPLIT);
    folder.write("out.npz", "precious");
    let refuse =
        |arguments: &str, message| folder.expect_error(&format!("fed run {arguments} -o out.npz"), message);
    refuse("for3.mlir clients -i server.npz", "hlox fed split");
    folder.expect_error("run plan", "plan: this is a federated plan, which `hlox fed run`");
    refuse("plan clients -i server.npz --report absent/report.json", "cannot write absent/report.json");
    refuse("plan -i server.npz", "name the folder");
    refuse("plan absent -i server.npz", "absent: No such file");
    refuse("plan clients", "arg0");
    refuse("plan clients -i server.npz --drop eve", "eve: there is no such client");
    refuse("plan clients -i server.npz --drop di.npz --min-clients 4", "only 3 of 4");
    refuse("plan clients -i server.npz --client-output ./clients", "would replace");
    save(&folder, "clients/cy.npz", "arg1", &[1, 2, 3]);
    refuse("plan clients -i server.npz", "client cy.npz:");
    folder.write("clients/bob.npz", "");
    refuse("plan clients -i server.npz", "client bob.npz:");
    assert_eq!(folder.read("out.npz"), b"precious");
}
