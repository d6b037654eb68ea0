"""Programs on several devices give the values and shardings that they give on XLA:CPU."""

import socket
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import io_callback, serialize_executable
from jax.experimental.custom_partitioning import custom_partitioning
from jax.sharding import AxisType, Mesh, NamedSharding
from jax.sharding import PartitionSpec as P
from support import run_python


def mesh_on(platform="hlox", kind=AxisType.Auto):
    return Mesh(np.reshape(jax.devices(platform), (2, 4)), ("a", "b"), axis_types=(kind, kind))


def numbers(*shape, seed=0):
    return np.random.default_rng(seed).integers(-8, 9, shape).astype(np.float32)


def put(array, *spec, mesh=None):
    return jax.device_put(array, NamedSharding(mesh or mesh_on(), P(*spec)))


def assert_as_on_xla(make, *arguments, kind=AxisType.Auto):
    """`make` builds a function for a mesh. Each argument is an array and its spec."""

    def results(platform):
        mesh = mesh_on(platform, kind)
        with jax.set_mesh(mesh):
            return jax.tree.leaves(jax.jit(make(mesh))(*(put(x, *spec, mesh=mesh) for x, spec in arguments)))

    for ours, theirs in zip(results("hlox"), results("cpu"), strict=True):
        for own, other in zip(ours.addressable_shards, theirs.addressable_shards, strict=True):
            assert (own.device.id, own.index) == (other.device.id, other.index)
            np.testing.assert_allclose(own.data, other.data, rtol=1e-5, atol=1e-5)


BOTH = P("a", "b")


def manual(body, out=BOTH, into=BOTH, **options):
    return lambda mesh: jax.shard_map(
        body, mesh=mesh, in_specs=into, out_specs=out, check_vma=False, **options
    )


RING = [(i, (i + 1) % 4) for i in range(4)]


BODIES = {
    "sum": lambda x: lax.psum(x, ("a", "b")),
    "sum along the major axis": lambda x: lax.psum(x, "a") * lax.pmin(x, "b"),
    "sum in groups": lambda x: lax.psum(x, "b", axis_index_groups=[[0, 3], [2, 1]]),
    "gather": lambda x: lax.all_gather(x, "b", axis=1, tiled=True) + lax.all_gather(x, "a").sum(),
    "gather in another order": lambda x: lax.all_gather(x, ("b", "a"), tiled=True),
    "scatter": lambda x: lax.psum_scatter(x, "b", scatter_dimension=1, tiled=True),
    "scatter to all": lambda x: lax.psum_scatter(x, ("a", "b"), tiled=True),
    "all to all": lambda x: lax.all_to_all(x, "b", 0, 1, tiled=True),
    "ring": lambda x: lax.ppermute(x, "b", RING) + lax.axis_index("a"),
    "shift": lambda x: lax.ppermute(x, "b", RING[:-1]),
    "narrow types": lambda x: lax.psum(x.astype(jnp.int8), "b") + lax.pmax(x.astype(jnp.bfloat16), "a"),
    "complex": lambda x: lax.psum(x * (1 + 2j), "b"),
    "scan": lambda x: lax.scan(lambda c, r: (lax.ppermute(c, "b", RING) + r, lax.psum(c, "a")), x[0], x)[1],
    "own trip count": lambda x: lax.fori_loop(
        0, lax.axis_index("b"), lambda _, y: y + lax.axis_index("a"), x
    ),
    "collective in one branch": lambda x: lax.cond(
        lax.axis_index("a") == 0, lambda: lax.psum(x, "b"), lambda: -x
    ),
    "branch that all take": lambda x: lax.cond(
        lax.psum(x.sum(), ("a", "b")) > 0, lambda: lax.pmax(x, "a"), lambda: x
    ),
    "gradient": jax.grad(lambda x: jnp.sin(lax.all_gather(x, "b") * lax.psum(x, "a")).sum()),
    "routines": lambda x: lax.psum(jnp.sort(x) + jnp.fft.fft(x).real, "b"),
}


@pytest.mark.parametrize("name", BODIES)
def test_collectives(name):
    assert_as_on_xla(manual(BODIES[name]), (numbers(16, 16), ("a", "b")))


@pytest.mark.parametrize("spec", [P(), P("b"), P(None, "a"), P(("b", "a")), P("b", "a")], ids=str)
def test_any_spec_enters_and_leaves(spec):
    assert_as_on_xla(manual(lambda x: jnp.cumsum(x, 1) + x[0], spec, spec), (numbers(8, 8), ("a",)))


def nested(mesh):
    inner = jax.shard_map(
        lambda x: lax.psum(x, "b") + x, in_specs=P(None, "b"), out_specs=P(None, "b"), axis_names={"b"}
    )

    def outer(x):
        return inner(x + lax.axis_index("a")) * lax.pmax(x, "a")

    return jax.shard_map(outer, mesh=mesh, in_specs=P("a"), out_specs=P("a"), axis_names={"a"})


def test_partial_and_nested():
    assert_as_on_xla(nested, (numbers(4, 8), ("a", "b")))


def test_manual_inside_a_global_loop():
    def make(mesh):
        step = manual(lambda x: lax.ppermute(x, "b", RING) + 1)(mesh)
        return lambda x: lax.fori_loop(0, 5, lambda _, y: step(2 * y), x)

    assert_as_on_xla(make, (numbers(8, 8), ("a", "b")))


GLOBAL = {
    "elementwise": lambda x, w: (x + 1, w * 2, x.sum(), jnp.ones(3)),
    "products": lambda x, w: (
        x @ w,
        x.T @ x,
        (x @ w).sum(0),
        jax.grad(lambda w: jnp.tanh(x @ w / 64).sum())(w),
    ),
    "views": lambda x, w: (
        x.T,
        x.reshape(-1),
        x.reshape(2, 4, 16),
        w.reshape(16, 4, 2),
        x[:4],
        x[None],
        w[::-1],
    ),
    "joins": lambda x, w: (jnp.concatenate([x, x], 1), jnp.pad(x, 2), jnp.stack([w, w]), x.at[0].set(1)),
    "indexing": lambda x, w: (
        w[jnp.abs(x[:, 0]).astype(int)],
        jnp.sort(x),
        lax.top_k(x, 2),
        x.argmax(1),
        x.cumsum(1),
    ),
    "loops": lambda x, w: (
        lax.scan(lambda c, r: (c + r, c), jnp.zeros(8), w),
        lax.cond(x[0, 0] > 0, jnp.sin, jnp.cos, x),
    ),
    "constraint": lambda x, w: lax.with_sharding_constraint(x, P("b")) + jnp.zeros((8, 16)),
    "convolution": lambda x, w: lax.conv(x.reshape(8, 1, 4, 4), w.T.reshape(8, 1, 4, 4), (1, 1), "SAME"),
}


@pytest.mark.parametrize("name", GLOBAL)
def test_shardings_propagate(name):
    assert_as_on_xla(lambda _: GLOBAL[name], (numbers(8, 16), ("a",)), (numbers(16, 8, seed=1), (None, "b")))


def test_explicit_shardings():
    def product(x, w):
        return jnp.dot(x, w, out_sharding=P("b", "a")) * 2

    arguments = (numbers(8, 16), ("a", "b")), (numbers(16, 8), ("b",))
    assert_as_on_xla(lambda _: product, *arguments, kind=AxisType.Explicit)


def test_unreduced_arrays_keep_their_terms():
    mesh, x = mesh_on(kind=AxisType.Explicit), numbers(8, 4)
    with jax.set_mesh(mesh):

        def cast(x):
            return lax.pcast(x, "b", to="unreduced")

        terms = jax.jit(jax.shard_map(cast, out_specs=P(unreduced={"b"})))(put(x, "b", mesh=mesh))
        np.testing.assert_array_equal(terms.addressable_shards[1].data, x[2:4])
        total = jax.jit(lambda y: jax.reshard(y, P()))(terms)
    np.testing.assert_array_equal(total, x.reshape(4, 2, 4).sum(0))


def test_the_older_partitioners_annotations():
    if jax.__version_info__ >= (0, 11):
        pytest.skip("this JAX has only Shardy")
    jax.config.update("jax_use_shardy_partitioner", False)
    try:
        assert_as_on_xla(manual(BODIES["scan"]), (numbers(8, 8), ("a", "b")))
        assert_as_on_xla(
            manual(lambda x: lax.psum(x, "a"), P(), P("a"), axis_names={"a"}), (numbers(8, 8), ("a",))
        )
        assert_as_on_xla(
            lambda _: GLOBAL["products"], (numbers(8, 16), ("a",)), (numbers(16, 8), (None, "b"))
        )
    finally:
        jax.config.update("jax_use_shardy_partitioner", True)


def test_pmap():
    x = numbers(8, 5)
    scaled, total = jax.pmap(lambda x: (x * lax.axis_index("i"), lax.psum(x, "i")), "i", out_axes=(0, None))(
        x
    )
    np.testing.assert_array_equal(scaled, x * np.arange(8)[:, None])
    np.testing.assert_array_equal(total, x.sum(0))
    assert [shard.device for shard in scaled.addressable_shards] == jax.devices()


def test_a_result_that_is_declared_replicated_has_the_first_devices_value():
    """JAX takes the declaration as a promise, and asks for a single value. So does every later use get it."""
    mesh = mesh_on()
    first = jax.jit(manual(lambda x: x, P())(mesh))(np.arange(8).reshape(2, 4) + 5)
    assert [shard.data.item() for shard in first.addressable_shards] == [5] * 8
    np.testing.assert_array_equal(jax.jit(manual(lambda x: x, into=P())(mesh))(first), np.full((2, 4), 5))


def test_a_sum_of_negative_zeros_is_negative():
    assert np.signbit(jax.pmap(lambda x: lax.psum(x, "i"), "i")(np.full((8, 3), -0.0))).all()


def test_devices_may_be_in_any_order():
    devices = [jax.devices()[i] for i in (5, 2, 7)]
    result = jax.pmap(lambda x: x + lax.axis_index("i"), "i", devices=devices)(np.zeros(3))
    assert {shard.device.id: shard.data.item() for shard in result.addressable_shards} == {5: 0, 2: 1, 7: 2}


def test_groups_may_leave_a_loop_at_different_times():
    """XLA cannot run this, as its permute waits for all devices."""

    def body(x):
        def step(_, y):
            return lax.ppermute(y, "b", RING) + lax.pmax(y, "b")

        return lax.fori_loop(0, 1 + 2 * lax.axis_index("a"), step, x)

    x = numbers(2, 4)

    def step(row):
        return np.roll(row, 1) + row.max()

    np.testing.assert_array_equal(jax.jit(manual(body)(mesh_on()))(x), [step(x[0]), step(step(step(x[1])))])


def test_a_collective_that_cannot_complete_is_an_error():
    def stuck(x):
        return lax.fori_loop(0, lax.axis_index("b"), lambda _, y: lax.psum(y, "b"), x)

    with pytest.raises(Exception, match=r"test_devices.py.*can never complete"):
        jax.jit(manual(stuck)(mesh_on()))(numbers(2, 4))


def test_an_error_on_one_device_reaches_the_caller():
    def check(x):
        if x[0] == 5:
            raise ValueError("five is not allowed")
        return x

    step = jax.pmap(lambda x: lax.psum(jax.pure_callback(check, x, x), "i"), "i")
    with pytest.raises(Exception, match="five is not allowed"):
        step(np.arange(8.0)[:, None])
    np.testing.assert_array_equal(step(np.ones((8, 1))), 8)


def test_callbacks_run_once_for_each_device_and_once_for_a_global_array():
    seen = []

    def body(x):
        jax.debug.callback(lambda: seen.append("no operands"))
        io_callback(lambda x: seen.append(x.item()), None, lax.psum(x, "a"))
        return x

    def program(x):
        jax.debug.callback(lambda x: seen.append(x.shape), x)
        return manual(body)(mesh_on())(x)

    jax.jit(program)(put(np.arange(8.0).reshape(2, 4), "a", "b"))
    assert seen[0] == (2, 4)
    assert sorted(seen[1:], key=str) == sorted([4.0, 6.0, 8.0, 10.0] * 2 + ["no operands"] * 8, key=str)


def test_ordered_effects_keep_their_order_on_each_device():
    seen = []

    def body(x):
        for step in range(3):
            io_callback(lambda own, step=step: seen.append((own.item(), step)), None, x, ordered=True)
        return x

    jax.jit(manual(body)(mesh_on()))(np.arange(8).reshape(2, 4))
    assert sorted(seen, key=lambda entry: entry[0]) == [
        (device, step) for device in range(8) for step in range(3)
    ]


def test_custom_partitioning_gives_the_global_result():
    spectrum = custom_partitioning(lambda x: jnp.fft.fft(x).real)
    spectrum.def_partition(partition=None, sharding_rule="i j -> i j")
    x = numbers(8, 4)
    np.testing.assert_allclose(jax.jit(spectrum)(put(x, "a")), np.fft.fft(x).real, atol=1e-4)


def test_a_callback_may_use_jax_under_a_mesh():
    with jax.set_mesh(mesh_on()):

        def body(x):
            return jax.pure_callback(lambda part: part + 1, x, x)

        np.testing.assert_array_equal(jax.jit(manual(body)(mesh_on()))(np.zeros((2, 4))), 1)


def addresses(array):
    return [shard.data.unsafe_buffer_pointer() for shard in array.addressable_shards]


@pytest.mark.parametrize("spec", [(), ("a",), (("a", "b"),), ("b", "a")], ids=str)
def test_donation(spec):
    step = jax.jit(manual(lambda x: x + 1, P(*spec), P(*spec))(mesh_on()), donate_argnums=0)
    x = numbers(8, 8)
    first = put(x, *spec)
    second = step(first)
    before = addresses(second)
    third = step(second)
    assert first.is_deleted() and second.is_deleted()
    assert addresses(third) == before or spec == ("b", "a")
    view = np.asarray(third.addressable_shards[1].data)
    np.testing.assert_array_equal(step(third), x + 3)
    np.testing.assert_array_equal(
        view, (x + 2)[first.sharding.devices_indices_map(x.shape)[jax.devices()[1]]]
    )


def test_arrays_move_between_devices_and_shardings():
    x = numbers(8, 8)
    array, double = put(x, "a", "b"), jax.jit(lambda x: 2 * x)
    for spec in [("b", "a"), (), (None, ("b", "a")), ("a",)]:
        for _ in range(2):
            np.testing.assert_array_equal(double(array), 2 * x)
        np.testing.assert_array_equal(array, x)
        array = put(double(array) / 2, *spec)
    last = jax.device_put(array, jax.devices()[7]) + 1
    assert last.devices() == {jax.devices()[7]}
    np.testing.assert_array_equal(last, x + 1)


def test_shards_of_one_array_may_be_rearranged():
    x = numbers(8, 3)
    array = jax.jit(jnp.negative)(put(x, "a"))
    mesh = Mesh(np.reshape(jax.devices()[::-1], (2, 4)), ("a", "b"))
    shards = [shard.data for shard in array.addressable_shards]
    swapped = jax.make_array_from_single_device_arrays(x.shape, NamedSharding(mesh, P("a")), shards)
    np.testing.assert_array_equal(jax.jit(jnp.negative)(swapped), np.roll(x, 4, 0))


def test_a_sharded_executable_can_be_saved():
    x = put(numbers(8, 8), "a", "b")
    compiled = jax.jit(manual(lambda x: lax.psum(x, "a"), P(None, "b"))(mesh_on())).lower(x).compile()
    result = serialize_executable.deserialize_and_load(*serialize_executable.serialize(compiled))(x)
    np.testing.assert_array_equal(result, numbers(8, 8).reshape(2, 4, 8).sum(0))
    assert result.sharding.spec == P(None, "b")


def test_the_program_does_not_grow_with_the_devices():
    def kernels(count):
        step = jax.pmap(lambda x: lax.ppermute(jnp.sin(x), "i", [(0, 1)]) + lax.psum(x @ x, "i"), "i")
        return step.lower(np.ones((count, 32, 32), np.float32)).compile().cost_analysis()["backend:kernels"]

    assert kernels(8) <= kernels(3)


def test_results_do_not_depend_on_the_threads():
    program = """
import jax, numpy as np
x = np.random.default_rng(0).normal(size=(3, 300, 300))
total = jax.pmap(lambda x: jax.lax.psum(jax.numpy.tanh(x @ x).sum(0), "i"), "i")(x)
print(hash(np.asarray(total).tobytes()))"""
    options = {"JAX_NUM_CPU_DEVICES": "3", "PYTHONHASHSEED": "0"}
    one, many = (run_python("-c", program, HLOX_NUM_THREADS=threads, **options) for threads in ("1", "7"))
    assert one.stdout == many.stdout != "", one.stderr + many.stderr


def test_xla_flags_set_the_number_of_devices():
    program = "import jax; print(jax.default_backend(), jax.device_count())"
    assert (
        run_python("-c", program, XLA_FLAGS="--xla_force_host_platform_device_count=5").stdout == "hlox 5\n"
    )


def test_several_processes_are_refused():
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    program = f"""
import sys, jax
options = dict(cluster_detection_method="deactivate", coordinator_bind_address="{address}")
jax.distributed.initialize("{address}", 2, int(sys.argv[1]), **options)
jax.devices()"""
    commands = ([sys.executable, "-c", program, rank] for rank in "01")
    for process in [subprocess.Popen(command, stderr=subprocess.PIPE, text=True) for command in commands]:
        assert "jax.distributed was initialised with 2 processes" in process.communicate(timeout=120)[1]
