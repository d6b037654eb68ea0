use hlox::fed::{Folder, Kind, Plan, Run, Stacked};
use hlox::{Compiler, Tensor, TensorFormat, TensorView};
use hlox_testing::federated::random_program;

use crate::{compile, data, run, unsplit};

#[test]
fn a_saved_plan_runs_on_a_folder_in_the_order_of_its_names() {
    let program = |clients| hlox_testing::federated::program(clients, |f, w, x| vec![f.last(w, x), x]);
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("round.plan");
    compile(program).save(&path).unwrap();
    let formats =
        [("npz", TensorFormat::Npz), ("safetensors", TensorFormat::Safetensors), ("npy", TensorFormat::Npy)];
    for (position, (extension, format)) in formats.into_iter().cycle().take(12).enumerate() {
        let file = folder.path().join(format!("user{position}.{extension}"));
        format.save(file, &[("arg1", TensorView::new(&[2], &data(position)).unwrap())]).unwrap();
    }
    std::fs::write(folder.path().join("._user0.npz"), "not a client").unwrap();
    let plan = Plan::load(&Compiler::new(), &path).unwrap();
    let outcome = || run(&plan, &Folder::open(folder.path()).unwrap(), Run::default());
    assert_eq!(outcome().unwrap().0, unsplit(program, &Vec::from_iter(0..12)));

    Tensor::from_elements(&[3], &[1, 2, 3]).unwrap().save(folder.path().join("user5.npy")).unwrap();
    let message = outcome().unwrap_err().to_string();
    assert!(message.starts_with("client user5.npy:") && message.contains("tensor<2xi32>"), "{message}");
}

#[test]
fn a_damaged_or_later_plan_is_refused_with_the_cause() {
    let bytes = compile(|clients| random_program(1, clients, 1)).bytes().to_vec();
    let refusal = |change: &dyn Fn(&mut Vec<u8>)| {
        let mut bytes = bytes.clone();
        change(&mut bytes);
        Plan::from_bytes(&Compiler::new(), bytes, "round.plan").err().unwrap().to_string()
    };
    assert_eq!(refusal(&|bytes| bytes[1] = 0), "round.plan: this is not a federated plan");
    assert!(refusal(&|bytes| bytes[8] = 2).contains("format version 2, and needs a later hlox"));
    assert!(refusal(&|bytes| bytes[600] ^= 1).contains("checksum"));
    assert!(refusal(&|bytes| bytes.truncate(700)).contains("damaged"));
}

/// The plan is from JAX. It has a loop around a branch, an aggregate with a large constant, a sum with noise
/// and a client result. The expected values are the unsplit program's on XLA.
#[test]
fn a_plan_of_format_version_1_still_runs() {
    let plan =
        Plan::from_bytes(&Compiler::new(), include_bytes!("../fixtures/version1.plan"), "plan").unwrap();
    let summary = plan.form().to_string();
    assert!(summary.contains("fed.sum at rounds.py:11:14: 8 bytes, with noise multiplier 0.5"), "{summary}");
    assert_eq!((plan.intrinsics(&[Kind::Aggregate]).count(), plan.form().cohort), (1, None));
    assert!(!plan.metadata().is_empty());

    let (n, x) = ([1, 1, 2], [1f32, 0.0, 2.0, 1.0, 4.0, -1.0]);
    let clients =
        Stacked::new(vec![TensorView::new(&[3], &n).unwrap(), TensorView::new(&[3, 2], &x).unwrap()]);
    let mut own = Vec::new();
    let mut keep = |_, results: &[Tensor]| {
        own.push(results[0].elements::<f32>()?[0]);
        Ok(())
    };
    let settings = Run { on_client: Some(&mut keep), ..Run::default() };
    let (results, _) =
        plan.run(&[TensorView::new(&[2], &[1f32, 2.0]).unwrap()], &clients.unwrap(), settings).unwrap();
    let [private, top, w] = &results[..] else { panic!("{results:?}") };
    assert_eq!(
        (top.elements::<i32>().unwrap(), w.elements::<f32>().unwrap()),
        (&[4][..], &[0.5625, 0.125][..])
    );
    assert!((private.elements::<f32>().unwrap()[0] - 1.122_192_3).abs() < 1e-5);
    assert_eq!(own, [0.8125, 1.8125, 3.8125]);
}
