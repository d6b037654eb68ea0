"""hlox under a JAX that is newer than those tested, played by the installed one with a changed version."""

import re
import textwrap

import pytest
from hlox._versions import NEWEST_TESTED
from support import ROOT, run_python

BOTH = f"This is jax 9.0.1, and the newest that hlox was tested with is {NEWEST_TESTED}."

PRELUDE = """
import sys, jax, jax.extend, jax.numpy as jnp, numpy as np
jax.__version__ = "9.0.1"

def remove(*modules):
    for module in modules:
        package, name = f"jax._src.{module}".rsplit(".", 1)
        delattr(sys.modules[package], name)
        sys.modules[f"{package}.{name}"] = None

def attempt(function, *args):
    try:
        print(repr(str(function(*args))))
    except Exception as error:
        print(repr(" ".join([str(error), *getattr(error, "__notes__", ())])))
"""


def run(program, **environment):
    """The lines that it prints, and the features that hlox says it lacks."""
    done = run_python("-c", PRELUDE + textwrap.dedent(program), **environment)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines(), re.findall(rf"hlox has to do without (.*?): .*{BOTH}", done.stderr)


def test_the_documents_name_the_newest_tested():
    for page in ("README.md", "docs/installation.md"):
        assert f"0.10.2 to {NEWEST_TESTED}" in (ROOT / page).read_text()


def test_what_hlox_cannot_read_names_both_versions():
    program = """
        from jax.extend.mlir import ir
        from jax.interpreters import mlir

        def new_op(ctx, x):
            x.context.allow_unregistered_dialects = True
            return ir.Operation.create("future.op", [x.type], [x]).results

        new = jax.extend.core.Primitive("new")
        new.def_abstract_eval(lambda x: x)
        mlir.register_lowering(new, new_op)
        attempt(jnp.add, 1, 2)
        attempt(jax.jit(new.bind), 1.0)
        attempt(jax.ffi.ffi_call("NewTarget", jax.ShapeDtypeStruct((), np.float32)), 1.0)
        attempt(jax.device_put, np.zeros(1, jnp.int1))
        attempt(jax.devices()[0].client.dma_map, 0, 0)
        attempt(jax.jit(lambda x: jax.pure_callback(lambda x: 1 // 0, x, x)), 1.0)
    """
    (total, *unknown, own_mistake), lacking = run(program)
    assert total == "'3'" and not lacking
    for message, cause in zip(unknown, ["future.op", "NewTarget", "element type", "PJRT call"], strict=True):
        assert cause in message and message.count(BOTH) == 1, message
    assert "ZeroDivisionError" in own_mistake and BOTH not in own_mistake


def test_a_missing_module_costs_only_its_own_feature():
    program = """
        remove("checkify", "compilation_cache", "mesh", "export._export")
        jax.jit(lambda x: jax.debug.print("{}", jnp.linalg.eigvalsh(x)))(np.eye(2))
        import hlox
        attempt(hlox.explain, jnp.sin, 1.0)
    """
    (printed, explained), lacking = run(program)
    assert printed == "[1. 1.]"
    assert "jax._src.export._export" in explained and BOTH in explained
    assert lacking == [
        "the persistent cache on hlox",
        "checkify.debug_check on hlox",
        "jax.export of factorisations on hlox",
        "hiding the caller's mesh from callbacks",
    ]


@pytest.mark.parametrize("platform", ["hlox", None])
def test_only_the_registry_of_plugins_is_needed(platform):
    """Those who did not ask for hlox hear nothing."""
    program = """
        remove("array", "callback", "checkify", "compilation_cache", "compiler", "debugging")
        remove("export._export", "interpreters.mlir", "lax.control_flow.conditionals")
        print(jax.default_backend(), jax.jit(lambda x: jax.lax.cond(x > 1, jnp.square, jnp.abs, x))(3))
    """
    printed, lacking = run(program, JAX_PLATFORMS=platform)
    assert printed == [f"{platform or 'cpu'} 9"]
    assert len(lacking) == (11 if platform else 0)
