//! Files of tensors, and how their arrays find their parameters.

use std::fs;

use hlox::ElementType::{C128, F32, I32};
use hlox::{Graph, Input, Inputs, Tensor, TensorFile, TensorFormat, TensorType, TensorView};

use crate::{assert_error, counting, values};

fn contents(format: TensorFormat, tensors: &[(&str, TensorView)]) -> Vec<u8> {
    let mut bytes = Vec::new();
    format.write(&mut bytes, tensors).unwrap();
    bytes
}

/// Its arrays are the scalars 0, 1, ….
fn file(names: &[&str]) -> TensorFile {
    let numbers: Vec<i32> = (0..names.len() as i32).collect();
    let tensors: Vec<_> = names.iter().copied().zip(numbers.iter().map(TensorView::scalar)).collect();
    TensorFile::from_bytes(contents(TensorFormat::Safetensors, &tensors), "file").unwrap()
}

fn inputs(names: &[&str]) -> Inputs<'static> {
    let graph = Graph::new("");
    let parameters: Vec<_> = names.iter().map(|name| graph.parameter(name, I32, &[])).collect();
    Inputs::new(&graph.finish(&parameters).unwrap().signature())
}

fn numbers(inputs: &Inputs) -> Vec<i32> {
    inputs.iter().map(|input| input.tensor().map_or(-1, |it| it.elements().unwrap()[0])).collect()
}

#[test]
fn names_match_as_libraries_spell_them() {
    let parameters = ["params['h'][0]['w']", "params['h'][1].w", "x"];
    for names in [
        ["params['h'][0]['w']", "params['h'][1].w", "x"],
        ["params.h.0.w", "params.h.1.w", "x"],
        ["h.0.w", "h/1/w", "x"],
        ["in0", "in1", "in2"],
        ["arr_0", "arr_1", "x"],
    ] {
        assert_eq!(numbers(inputs(&parameters).read(&file(&names)).unwrap()), [0, 1, 2], "{names:?}");
    }
    assert_eq!(numbers(inputs(&["params__h___0___ln_1__"]).read(&file(&["h.0.ln_1"])).unwrap()), [0]);
    let flax =
        ["variables['params']['Dense_0']['kernel']", "state['linear']['bias'].value", "args[0]['w']", "y"];
    let names = ["unused", "w", "linear.bias", "Dense_0/kernel"];
    assert_eq!(numbers(inputs(&flax).read(&file(&names)).unwrap()), [3, 2, 1, -1]);
}

#[test]
fn a_doubtful_match_is_an_error_and_a_name_settles_it() {
    let mut both = inputs(&["weights['w']", "average['w']"]);
    assert_error(
        both.read(&file(&["w"])),
        "`w` could be parameter 0 (weights['w']) or parameter 1 (average['w'])",
    );
    assert_eq!(numbers(&both), [-1, -1]);
    assert_eq!(numbers(both.read_as("average", &file(&["b", "w"])).unwrap()), [-1, 1]);
    assert_error(
        both.read_as("mean", &file(&["w"])),
        "no parameter `mean`; the parameters are `weights['w']`",
    );
    assert_error(both.read(&file(&["weights.w", "weights/w"])), "could be the parameter");
    assert_error(both.read(&file(&["v"])), "none of its arrays (`v`)");
    assert_error(both.read(&file(&["in0", "in2"])), "there is an array in2");
    assert_error(inputs(&[""]).read(&file(&["w"])), "debug_info=True");
    assert_error(
        both.set("weights.w", TensorView::scalar(&1f32)),
        "(weights['w']) takes tensor<i32>, but was given tensor<f32>",
    );
    assert_error(both.set_at(2, TensorView::scalar(&1)), "no parameter `2`");
}

#[test]
fn every_format_reads_back_and_survives_damage() {
    let (matrix, empty) = (counting(&[3, 5]), counting(&[0, 2]));
    let tensors = [("a/ü", matrix.view()), ("flag", TensorView::scalar(&true)), ("empty", empty.view())];
    for (format, count) in [(TensorFormat::Npy, 1), (TensorFormat::Npz, 3), (TensorFormat::Safetensors, 3)] {
        let bytes = contents(format, &tensors[..count]);
        let file = TensorFile::from_bytes(bytes.clone(), "file").unwrap();
        assert_eq!((file.format(), file.names().len()), (format, count));
        for (name, written) in &tensors[..count] {
            let read = file.read(if count == 1 { "" } else { name }).unwrap();
            assert_eq!((read.ty(), read.bytes()), (written.ty(), written.bytes()));
        }
        let read_all = |bytes: Vec<u8>| {
            let file = TensorFile::from_bytes(bytes, "file")?;
            file.names().iter().try_for_each(|name| file.read(name).map(drop))
        };
        for position in 0..bytes.len() {
            let mut changed = bytes.clone();
            changed[position] ^= 0x09;
            assert!(!matches!(read_all(changed), Err(hlox::Error::Internal(_))));
            assert!(read_all(bytes[..position].to_vec()).is_err(), "{format:?} cut at {position}");
        }
    }
}

#[test]
fn a_big_endian_fortran_array_keeps_every_bit() {
    let header = "{'descr': '>c16', 'fortran_order': True, 'shape': (2, 1, 3), }\n";
    let nan = |number: u64| 0x7ff0_0000_0000_0001 + number;
    let stored = [0, 1, 6, 7, 2, 3, 8, 9, 4, 5, 10, 11].map(|number| nan(number).to_be_bytes());
    let bytes =
        [b"\x93NUMPY\x01\x00", &[header.len() as u8, 0][..], header.as_bytes(), stored.as_flattened()]
            .concat();
    let tensor = TensorFile::from_bytes(bytes, "file").unwrap().read("").unwrap();
    assert_eq!(*tensor.ty(), TensorType::new(C128, &[2, 1, 3]));
    assert_eq!(tensor.bytes(), (0..12).flat_map(|number| nan(number).to_le_bytes()).collect::<Vec<_>>());
}

#[test]
fn weights_are_mapped_if_aligned_and_writing_leaves_the_file_alone() {
    let (folder, weights) = (tempfile::tempdir().unwrap(), counting(&[300, 300]));
    for padding in 0..4 {
        let header = r#"{"w":{"dtype":"F32","shape":[300,300],"data_offsets":[0,360000]}}"#;
        let header = format!("{header:0$}", 100 + padding);
        let path = folder.path().join(format!("{padding}.weights"));
        let bytes = [&(header.len() as u64).to_le_bytes(), header.as_bytes(), weights.bytes()].concat();
        fs::write(&path, &bytes).unwrap();
        let mut read = Tensor::load(&path).unwrap();
        assert_eq!(values::<f32>(&read), values::<f32>(&weights));
        let is_mapped = fs::read_to_string("/proc/self/maps").unwrap().contains(path.to_str().unwrap());
        assert_eq!(is_mapped, padding == 0);
        read.elements_mut::<f32>().unwrap().fill(1.0);
        assert_eq!(fs::read(&path).unwrap(), bytes);
    }
}

#[test]
fn a_wrong_array_is_named_with_its_parameter() {
    let graph = Graph::new("");
    let module = graph.finish(&[graph.parameter("params['w']", F32, &[2])]).unwrap();
    let expected = "file: w: parameter 0 (params['w']) takes tensor<2xf32>, but the array is tensor<i32>";
    assert_error(Inputs::new(&module.signature()).read(&file(&["w"])), expected);
    assert_error(TensorFile::from_bytes("version https://git-lfs.github.com/spec/v1", "w"), "git lfs pull");
}
