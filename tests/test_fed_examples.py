"""The federated examples, as their readers run them."""

import re

import numpy as np
from support import ROOT, run_python


def output_of(name, *arguments):
    done = run_python(ROOT / "examples" / "federated" / f"{name}.py", *arguments)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def figures(label, output):
    return [float(figure) for figure in re.findall(rf"{label} ([\d.]+)", output)]


def test_fedavg_reaches_95_percent(tmp_path):
    (accuracy,) = figures("test accuracy", output_of("fedavg", "--plot", tmp_path / "plot.svg"))
    assert accuracy >= 95
    assert "Test accuracy" in (tmp_path / "plot.svg").read_text()


def test_private_fedavg_learns(tmp_path):
    output = output_of("private", "--plot", tmp_path / "plot.svg")
    assert figures("test accuracy", output)[0] >= 90
    assert "noise multiplier 1.0, Poisson sampling rate 0.5" in output


def test_tuning_the_rate_lowers_the_loss():
    losses = figures(": loss", output_of("tune_rate"))
    assert losses[-1] < 0.6 * losses[0]


def test_the_analytics_job_counts_what_numpy_does(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples" / "federated")
    import population

    data = population.split()[0].stack()
    data.mask[[3, 14]] = False
    ink, output = data.x.sum(-1)[data.mask], output_of("analytics")
    np.testing.assert_allclose(figures("ink:", output), [ink.mean(), ink.var()], rtol=1e-5)
    assert f"images of each digit: {np.bincount(data.y[data.mask])}" in output
    assert figures("one client:", output) == [data.mask.sum((1, 2)).max()]


def test_the_manuals_first_program_runs(capsys):
    exec((ROOT / "docs" / "federated.md").read_text().split("```python")[1].split("```")[0], {})
    assert capsys.readouterr().out == "[1. 2. 3.]\n"
