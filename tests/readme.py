"""The examples of README.md, and running them. It needs no JAX, so that a bare environment can use it."""

import os
import re
import shlex
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[1]


def blocks(language):
    text = (ROOT / "README.md").read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def run(command, folder, **environment):
    """What the command prints. It must succeed."""
    env = os.environ | environment
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, check=False)
    assert done.returncode == 0, f"{command}\n{done.stdout}\n{done.stderr}"
    return done.stdout


def check_python_example(python, folder):
    """The first Python example prints what the comments after its `print` calls say."""
    example = blocks("python")[0]
    (folder / "example.py").write_text(example, encoding="utf-8")
    expected = re.findall(r"^print\(.*\)  # (.*)", example, re.MULTILINE)
    assert expected, "the example does not say what it prints"
    assert run([python, "example.py"], folder, JAX_PLATFORMS="hlox").splitlines() == expected


def check_commands(hlox, folder):
    """Each `hlox` line succeeds and writes its output, in the folder where the Python example ran."""
    lines = [shlex.split(line, comments=True) for block in blocks("sh") for line in block.splitlines()]
    commands = [words[1:] for words in lines if words[:1] == ["hlox"]]
    assert commands, "the README has no example of the command"
    for arguments in commands:
        printed = run([*hlox, *arguments], folder)
        assert (
            (folder / arguments[arguments.index("-o") + 1]).stat().st_size if "-o" in arguments else printed
        )
