"""`hlox.explain` and `hlox explain`. The pages are opened in Chromium, if it is on the PATH."""

import base64
import json
import re
import shutil
import subprocess
import sys
import zlib

import hlox
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from support import run_python

MARKUP = "</script><img src=x onerror=\"document.title='ran'\">&amp;'"


def contents(page):
    encoded = re.search(r'<script id="report"[^>]*>([^<]*)<', page)[1]
    return json.loads(zlib.decompress(base64.b64decode(encoded)))


def items_of(report, kind):
    return [item for item in report["items"] if item["kind"] == kind]


def history(weights, x):
    def step(carry, position):
        x, rows = carry
        new = rows.at[position].set(x)
        x = jnp.tanh(weights @ x) + jnp.sum(rows * new, axis=0)
        return (x, new), None

    return lax.scan(step, (x, jnp.zeros((50, x.size))), jnp.arange(50))[0]


@pytest.fixture(scope="module")
def loop():
    return hlox.explain(history, np.eye(128, dtype=np.float32) / 100, np.zeros(128, np.float32))


def test_a_kernel_has_its_work_time_source_and_assembly():
    def layer(weights, x):
        return jnp.tanh(x @ weights).sum()

    explained = hlox.explain(layer, np.ones((256, 384), np.float32), np.ones((192, 256), np.float32))
    report = contents(explained.html)
    (product,) = items_of(report, "product")
    assert product["work"]["flops"] == pytest.approx(2 * 192 * 256 * 384, rel=0.01)
    assert product["calls"] == 1
    assert 0 < product["seconds"] <= report["seconds"]
    assert 0 < product["share_of_compute"] <= 1
    line = report["lines"][product["lines"][0]]
    assert (line["file"], line["text"]) == (__file__, "return jnp.tanh(x @ weights).sum()")
    assert re.search("vfmadd|fmla", report["listings"][product["listing"]]["assembly"])
    assert {"simplify", "merge", "lower"} <= {step["name"] for step in report["passes"]}
    assert report["memory"]["arguments"] == 4 * 256 * (384 + 192)
    assert f"{__file__}:{line['number']}" in repr(explained)


def test_an_op_inside_one_of_jax_s_functions_has_the_line_of_the_call():
    def ordered(x):
        return jnp.sort(x)

    report = contents(hlox.explain(ordered, np.arange(1000, dtype=np.int32)).html)
    (routine,) = items_of(report, "routine")
    assert [report["lines"][line]["text"] for line in routine["lines"]] == ["return jnp.sort(x)"]


def test_a_copied_carry_has_its_reason(loop):
    report = contents(loop.html)
    (copy,) = (copy for copy in report["copies"] if copy["is_carry"])
    item = report["items"][copy["item"]]
    assert (item["shape"], item["calls"]) == ("f32[50,128]", 50)
    assert "a later kernel reads its old contents" in copy["reason"]
    assert report["lines"][item["lines"][0]]["text"] == "new = rows.at[position].set(x)"
    assert report["items"][copy["reader"]]["kind"] == "reduction"


def test_it_takes_whatever_a_jitted_call_does():
    seen = []

    def update(state, unused, power, key, *, scale):
        jax.debug.callback(lambda total: seen.append(float(total)), state["x"].sum(), ordered=True)
        return {"x": scale * state["x"] ** power + jax.random.normal(key, (3,))}

    state = {"x": jnp.arange(3.0)}
    jitted = jax.jit(update, static_argnames="power", donate_argnums=0)
    report = contents(hlox.explain(jitted, state, 1, 2, jax.random.key(0), scale=2.0).html)
    assert set(seen) == {3.0}
    assert state["x"].tolist() == [0, 1, 2]
    assert report["memory"]["results"] == 0


def test_a_program_that_fails_raises_its_error():
    with pytest.raises(RuntimeError, match="no_such_target"):
        hlox.explain(jax.ffi.ffi_call("no_such_target", jax.ShapeDtypeStruct((), np.float32)), 1.0)


def test_the_command_quotes_only_the_program_and_python_files(tmp_path):
    program, other, page = tmp_path / "model.mlir", tmp_path / "notes.txt", tmp_path / "report.html"
    other.write_text("private")
    program.write_text(f"""func.func @main(%x: tensor<99xf32>) -> tensor<99xf32> {{
      %0 = stablehlo.abs %x : tensor<99xf32> loc("{other}":1:1)
      %1 = stablehlo.sine %0 : tensor<99xf32>
      return %1 : tensor<99xf32>
    }}""")
    done = run_python("-m", "hlox", "explain", program, "-o", page)
    assert "sine, abs -> f32[99]" in done.stdout, done.stderr
    texts = [line["text"] for line in contents(page.read_text())["lines"]]
    assert texts == ["%1 = stablehlo.sine %0 : tensor<99xf32>", None]


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("no browser: the page is tested only where chromium is on the PATH")
    with playwright.sync_playwright() as driver:
        quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
        yield driver.chromium.launch(executable_path=chromium, args=quiet)


@pytest.fixture
def page(browser):
    """A page that must neither fail nor fetch anything."""
    page, faults = browser.new_page(viewport={"width": 1400, "height": 1300}), []
    page.on("pageerror", faults.append)
    page.on("request", faults.append)
    yield page
    page.close()
    assert not faults


def colours_in(canvas):
    return canvas.evaluate("""async (canvas) => {
        await new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)));
        const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
        return new Set(new Uint32Array(data.buffer)).size;
    }""")


def test_a_notebook_shows_the_page_and_its_parts_lead_to_each_other(page, loop):
    page.set_content(loop._repr_html_())
    frame = page.frame_locator("iframe")
    assert frame.locator("#details pre").first.filter(has_text="ret").inner_text()
    frame.locator("#copies tbody tr", has_text="Loop carry").locator("td").first.click()
    assert frame.locator("#details h3").inner_text() == "copy"
    assert "50 calls" in frame.locator("#details").inner_text()
    assert colours_in(frame.locator("#graph canvas")) > 20
    assert colours_in(frame.locator("#timeline")) > 20

    frame.locator("#lines tbody tr", has_text="jnp.tanh(weights @ x)").click()
    assert "dot_general" in frame.locator("#table").inner_text()
    assert "copy" not in frame.locator("#table").inner_text()


def test_names_from_the_program_stay_text(page, tmp_path):
    program = tmp_path / "model.mlir"
    quoted = MARKUP.replace('"', "\\22")
    program.write_text(f"""module @"{quoted}" {{ func.func @main(%x: tensor<99xf32>) -> tensor<99xf32> {{
      %0 = stablehlo.abs %x : tensor<99xf32> loc("{quoted}":1:1)
      %1 = stablehlo.sine %0 : tensor<99xf32> // {MARKUP}
      return %1 : tensor<99xf32>
    }} }}""")
    page.set_content(
        hlox.Report(run_python("-m", "hlox", "explain", program, "-o", "-").stdout, "")._repr_html_()
    )
    frame = page.frame_locator("iframe")
    assert MARKUP in frame.locator("#details .source").first.inner_text()
    assert frame.locator("h1").inner_text() == MARKUP
    frame.locator("#timeline").hover()
    assert MARKUP in frame.locator("#tip").inner_text()
    assert frame.locator("img").count() == 0


def test_ten_thousand_ops_stay_usable(page):
    ty = "tensor<32xf32>"
    ops = []
    for step in range(2600):
        ops.append(f"%turned{step} = stablehlo.reverse %v{step}, dims = [0] : {ty}")
        ops.append(f"%sum{step} = stablehlo.add %turned{step}, %v{step // 2} : {ty}")
        ops.append(f"%sine{step} = stablehlo.{'cosine' if step == 1300 else 'sine'} %sum{step} : {ty}")
        ops.append(f"%v{step + 1} = stablehlo.optimization_barrier %sine{step} : {ty}")
    text = "\n".join([f"func.func @main(%v0: {ty}) -> {ty} {{", *ops, f"return %v2600 : {ty} }}"])
    done = subprocess.run(
        [sys.executable, "-m", "hlox", "explain", "-", "-o", "-"],
        input=text,
        capture_output=True,
        text=True,
        check=True,
    )
    assert len(done.stdout) < 1_000_000
    page.set_content(done.stdout)
    page.wait_for_selector("#details h3")
    assert "2,600" in page.locator("#figures").inner_text()
    assert page.locator("*").count() < 3000

    page.click("#show-table")
    page.fill("#search", "cosine")
    page.click("#table tbody tr")
    page.click("#show-graph")
    # The chosen kernel is brought into view, half way down the graph.
    assert page.locator("#graph").evaluate("pane => pane.scrollTop / pane.scrollHeight") == pytest.approx(
        0.5, abs=0.01
    )
    box = page.locator("#graph canvas").bounding_box()
    page.locator("#graph canvas").click(position={"x": box["width"] / 2, "y": box["height"] / 2.4 + 100})
    assert page.locator("#details h3").inner_text() == "sine, add, reverse"
    page.click("#zoom-fit")
    assert colours_in(page.locator("#graph canvas")) > 1
