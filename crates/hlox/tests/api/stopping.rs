//! `with_stop_flag`.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use hlox::{Compiler, Module, Tensor, with_stop_flag};

const ENDLESS_IF_TRUE: &str = "
    func.func @main(%flag: tensor<i1>) -> tensor<i1> {
      %last:2 = stablehlo.while(%own = %flag, %parity = %flag) : tensor<i1>, tensor<i1>
        cond { stablehlo.return %own : tensor<i1> }
        do {
          %next = stablehlo.not %parity : tensor<i1>
          stablehlo.return %own, %next : tensor<i1>, tensor<i1>
        }
      return %last#1 : tensor<i1>
    }";

#[test]
fn a_flag_that_is_set_ends_a_compile() {
    let module = Module::parse(ENDLESS_IF_TRUE, "endless.mlir").unwrap();
    let compile =
        |is_set| with_stop_flag(&AtomicBool::new(is_set), || Compiler::new().compile(&module).err());
    assert_eq!(compile(true).unwrap().to_string(), "the work was stopped");
    assert!(compile(false).is_none());
}

#[test]
fn another_thread_ends_an_endless_run() {
    let endless = Compiler::new().compile(&Module::parse(ENDLESS_IF_TRUE, "endless.mlir").unwrap()).unwrap();
    let run = |goes_on| endless.run(&[Tensor::from_elements(&[], &[goes_on]).unwrap()]);
    let flag = AtomicBool::new(false);
    std::thread::scope(|scope| {
        let running = scope.spawn(|| with_stop_flag(&flag, || run(true).err()));
        flag.store(true, Relaxed);
        assert_eq!(running.join().unwrap().unwrap().to_string(), "the work was stopped");
    });
    assert_eq!(run(false).unwrap()[0].elements::<bool>().unwrap(), [false]);
}
