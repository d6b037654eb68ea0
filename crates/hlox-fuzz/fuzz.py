"""Builds the fuzzer, seeds each target, and runs it. Findings are left in `build/fuzz/TARGET/findings`."""

import argparse
import contextlib
import io
import itertools
import os
import re
import resource
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

HERE = Path(__file__).resolve().parent
CRATES, ROOT = HERE.parent, HERE.parent.parent
LONGEST_INPUT = 16_384
ADDRESS_SPACE = 1 << 30


def files(pattern: str) -> Iterator[bytes]:
    return (path.read_bytes() for path in sorted(CRATES.glob(f"*/tests/**/{pattern}")))


def texts(corpus: Path) -> Iterator[bytes]:
    """The cases of our tests and of StableHLO's. Of those that differ only in a type, one will do."""
    kinds = {
        re.split(r"_(?:b?float|u?int|complex|bool)\d*", str(path))[0]: path for path in corpus.rglob("*.mlir")
    }
    for text in itertools.chain(files("*.mlir"), (path.read_bytes() for path in kinds.values())):
        for case in text.split(b"// -----"):
            yield re.sub(rb"(?m)^\s*(//.*\n)?", b"", re.sub(rb'dense<"0x\w{200,}">', b"dense<1>", case))


def translated(corpus: Path, translate: Callable[[str], bytes]) -> Iterator[bytes]:
    for text in texts(corpus):
        with contextlib.suppress(Exception):
            yield translate(re.sub(r"(?m)^check\..*\n", "", text.decode()))


def bytecode(corpus: Path) -> Iterator[bytes]:
    from jaxlib.mlir.dialects import stablehlo

    yield from itertools.chain(files("*.mlirbc"), files("*.jaxexport"))
    versions = itertools.cycle(["1.0.0", stablehlo.get_current_version(), stablehlo.get_current_version()])
    yield from translated(
        corpus, lambda text: stablehlo.serialize_portable_artifact_str(text, next(versions))
    )


def hlo(corpus: Path) -> Iterator[bytes]:
    from jaxlib import _jax

    def translate(text: str) -> bytes:
        return _jax.mlir.mlir_module_to_xla_computation(text).as_hlo_text(print_large_constants=True).encode()

    yield from (case for text in files("*.hlo") for case in text.split(b"// -----"))
    yield from translated(corpus, translate)


def arrays(_: Path) -> Iterator[bytes]:
    writers: list[Callable[..., None]] = [np.save, np.savez, np.savez_compressed]
    for write, dtype, shape in itertools.product(
        writers, ["?", "i1", ">u2", "<f4", ">c16", "V2"], [(), (0, 2), (2, 3), (2, 1, 2, 3)]
    ):
        for order in (np.ascontiguousarray, np.asfortranarray):
            write(file := io.BytesIO(), order(np.zeros(shape, dtype)))
            yield file.getvalue()


SEEDS: dict[str, Callable[[Path], Iterator[bytes]]] = {
    "text": texts,
    "bytecode": bytecode,
    "hlo": hlo,
    "npy": arrays,
    "saved": lambda _: files("*.hlox"),
    "plan": lambda _: files("*.plan"),
}
# The sources whose strings make each target's dictionary.
SOURCES = {
    "text": ["hlox-import/src/[cs]*/*.rs", "hlox-import/src/text/*.rs", "hlox-ir/src/*.rs"],
    "bytecode": ["hlox-import/src/[bc]*/*.rs"],
    "hlo": ["hlox-import/src/hlo/*.rs", "hlox-import/src/convert/*.rs", "hlox-ir/src/*.rs"],
    "npy": ["hlox/src/files/*.rs"],
    "saved": ["hlox/src/saved/*.rs", "hlox-ir/src/*.rs", "hlox-opt/src/options.rs"],
    "plan": ["hlox-federated/src/*.rs", "hlox-ir/src/*.rs"],
}


def fill(folder: Path, seeds: Iterator[bytes]) -> None:
    folder.mkdir(parents=True)
    for number, seed in enumerate(seed for seed in seeds if len(seed) <= LONGEST_INPUT):
        (folder / f"seed-{number}").write_bytes(seed)


def prepare(folder: Path, corpus: Path) -> None:
    fill(folder / "corpus", SEEDS[folder.name](corpus))
    if folder.name == "saved":
        fill(folder / "sources", files("*.mlirbc"))
    (folder / "findings").mkdir()
    source = "".join(path.read_text() for pattern in SOURCES[folder.name] for path in CRATES.glob(pattern))
    words = {
        part
        for word in re.findall(r'"([\w.-]{2,40})"', source, re.ASCII)
        for part in [word, *word.split(".")]
    }
    (folder / "dictionary").write_text("".join(f'"{word}"\n' for word in sorted(words) if word))


def fuzz(folder: Path, seconds: int) -> None:
    """Each job is a process of its own, so that the run goes on after a finding."""
    flags = f"""-fork=1 -ignore_crashes=1 -ignore_timeouts=1 -ignore_ooms=1 -timeout=10 -rss_limit_mb=512
        -max_len={LONGEST_INPUT} -max_total_time={seconds} -dict=dictionary -artifact_prefix=findings/"""
    subprocess.run(
        [ROOT / "target/debug/hlox-fuzz", *flags.split(), "corpus"],
        cwd=folder,
        env=os.environ | {"HLOX_FUZZ": str(folder), "HLOX_NUM_THREADS": "1", "RUST_BACKTRACE": "0"},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (ADDRESS_SPACE, ADDRESS_SPACE)),
        check=False,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--targets", nargs="+", choices=SEEDS, default=list(SEEDS))
    parser.add_argument("--seconds", type=int, default=1200, help="for each target")
    parser.add_argument(
        "--corpus", type=Path, default=ROOT / "build/corpus/stablehlo", help="StableHLO's tests"
    )
    arguments = parser.parse_args()
    build = "cargo build --workspace --locked --bin hlox-fuzz --features hlox-fuzz/link"
    wrapper = {"RUSTC_WORKSPACE_WRAPPER": str(HERE / "instrument")}
    subprocess.run(build.split(), cwd=ROOT, env=os.environ | wrapper, check=True)
    folders = [ROOT / "build/fuzz" / target for target in arguments.targets]
    for folder in folders:
        if not folder.exists():
            prepare(folder, arguments.corpus)
        fuzz(folder, arguments.seconds)
    kinds = ("crash", "oom", "timeout")
    findings = [
        str(path) for folder in folders for kind in kinds for path in folder.glob(f"findings/{kind}-*")
    ]
    sys.exit("\n".join(["These inputs failed:", *findings]) if findings else 0)


if __name__ == "__main__":
    main()
