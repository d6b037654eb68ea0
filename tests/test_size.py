"""Large programs: right results, and a cost of compiling that grows no faster than they do."""

import textwrap

import jax
import jax.extend
import numpy as np
import pytest
from large_programs import SHAPES
from support import run_python

# Enough ops to pass a threshold of the planner's, or few enough for XLA to compile them.
COUNTS = {"readers_of_a_concatenation": 530, "shifted_carries": 530, "views": 12, "shuffles": 12, "calls": 4}


@pytest.mark.parametrize("shape", SHAPES)
def test_each_shape_agrees_with_xla(shape):
    count = COUNTS.get(shape, 70)

    text, parameter_types = SHAPES[shape](count)

    def argument(ty):
        *dims, element = ty.removeprefix("tensor<").removesuffix(">").split("x")
        dims = [int(size) for size in dims]
        return rng.integers(2, 5, dims, np.int32) if element == "i32" else rng.random(dims, np.float32)

    def results(platform):
        device, options = jax.devices(platform)[0], jax.extend.backend.get_compile_options(1, 1)
        return device.client.compile_and_load(text, [device], options).execute(
            jax.device_put(arguments, device)
        )

    rng = np.random.default_rng(0)
    arguments = [argument(ty) for ty in parameter_types]
    for ours, theirs in zip(results("hlox"), results("cpu"), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=np.finfo(np.float32).tiny)


def test_shared_callees_are_not_expanded_exponentially(tmp_path):
    """Each function calls the next twice, so inlining all would give 2^60 ops."""
    ty = "tensor<f32>"
    call = f"({ty}) -> {ty}"
    names = ["main", *(f"level{number}" for number in range(60))]
    bodies = [f"%y = call @{inner}(%x) : {call}\n %z = call @{inner}(%y) : {call}" for inner in names[1:]] + [
        f"%z = stablehlo.sqrt %x : {ty}"
    ]
    functions = (
        f"func.func @{name}(%x: {ty}) -> {ty} {{\n{body}\nreturn %z : {ty} }}"
        for name, body in zip(names, bodies, strict=True)
    )
    (tmp_path / "calls.mlir").write_text("\n".join(functions))
    megabytes, _ = cost_of_compiling(tmp_path / "calls.mlir")
    assert megabytes < 500


def cost_of_compiling(path):
    """The command's peak memory and its processor time. It may take 16 GB."""
    program = """
        import resource, subprocess, sys
        resource.setrlimit(resource.RLIMIT_AS, (16 << 30, 16 << 30))
        subprocess.run([sys.executable, "-m", "hlox", "compile", sys.argv[1], "-o", sys.argv[2]], check=True)
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        print(usage.ru_maxrss / 1024, usage.ru_utime + usage.ru_stime)
    """
    done = run_python("-c", textwrap.dedent(program), path, path.with_suffix(".hlox"))
    assert done.returncode == 0, done.stderr
    return [float(figure) for figure in done.stdout.split()]


@pytest.mark.stress
@pytest.mark.parametrize("shape", SHAPES)
def test_compiling_is_linear_up_to_a_million_ops(shape, tmp_path):
    def cost(count):
        path = tmp_path / "program.mlir"
        path.write_text(SHAPES[shape](count)[0])
        return cost_of_compiling(path)

    (small_memory, small_time), (memory, time) = cost(100_000), cost(1_000_000)
    print(f"{shape}: {small_time:.1f} s and {small_memory:.0f} MB, then {time:.1f} s and {memory:.0f} MB")
    assert memory < 12 * small_memory
    assert time < 20 * small_time
