//! A run fits a small thread's stack, however long the program is.

use hlox::ElementType::F32;
use hlox::{Compiler, Expr, Graph};

use crate::counting;

/// Each scalar goes to a kernel by its address, so it needs a place in memory.
fn step([mut scalar, mut vector, count]: [Expr<'_>; 3]) -> [Expr<'_>; 3] {
    for _ in 0..500 {
        scalar = (scalar + 0.25).sqrt();
        vector = vector * 0.5 + scalar;
    }
    [scalar, vector, count + 1.0]
}

#[test]
fn loops_that_follow_each_other_share_their_scalars_places() {
    let graph = Graph::new("");
    let start = [&[][..], &[100], &[]].map(|dims| graph.parameter("", F32, dims));
    let repeat =
        |carries, round| graph.while_loop(carries, |[.., count]| count.lt(f64::from(2 * round)), step);
    let module = graph.finish(&(1..=24).fold(start, repeat)).unwrap();
    let (executable, inputs) =
        (Compiler::new().compile(&module).unwrap(), [&[][..], &[100], &[]].map(counting));
    let small = std::thread::Builder::new().stack_size(144 << 10);
    let found =
        std::thread::scope(|scope| small.spawn_scoped(scope, || executable.run(&inputs)).unwrap().join());
    let expected = Compiler::new().interpret(&module, &inputs).unwrap();
    assert!(found.unwrap().unwrap().iter().zip(&expected).all(|(own, other)| own.bytes() == other.bytes()));
}
