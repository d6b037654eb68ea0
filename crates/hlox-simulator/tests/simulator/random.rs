//! Random programs against the graph interpreter. `docs/random-programs.md` tells how to search further.

use hlox_testing::search;

use crate::engine;

#[test]
fn kernels_agree_with_the_interpreter() {
    search(0..200, |sample| engine::kernel_ir(&sample.module, &sample.inputs, &|_, _| None));
}

#[test]
fn ptx_agrees_with_the_interpreter() {
    search(200..400, |sample| engine::ptx(&sample.module, &sample.inputs, &|_, _| None));
}
