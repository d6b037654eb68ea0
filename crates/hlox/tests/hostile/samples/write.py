"""Writes the files here, each of which is past one limit."""

import io
import struct
import zipfile
from pathlib import Path

import numpy as np
from jaxlib.mlir.dialects import stablehlo

FOLDER = Path(__file__).parent


def main(parameters="", body="", note="0"):
    constant = f"%c = stablehlo.constant {{note = {note}}} dense<0> : tensor<i32>"
    return f"func.func @main({parameters}) {{\n{constant}\n{body}\nreturn }}\n"


CASE = '"stablehlo.case"(%c) ({', "stablehlo.return\n}) : (tensor<i32>) -> ()\n"
CALLS = "".join(f"func.func @f{n}() {{ call @f{n + 1}() : () -> () return }}\n" for n in range(130))
TREE = "".join(f"#a{n + 1} = [#a{n}, #a{n}, #a{n}, #a{n}]\n" for n in range(11))
PAIRS = "source_target_pairs = dense<0> : tensor<1048577x2xi64>"
SEND = f"""%t = stablehlo.after_all : !stablehlo.token
  %u = "stablehlo.send"(%c, %t) {{channel_handle = #stablehlo.channel_handle<handle = 1, type = 1>, {PAIRS}}}
    : (tensor<i32>, !stablehlo.token) -> !stablehlo.token"""
SAMPLES = {
    "rank": main(f"%x: tensor<{'1x' * 65}f32>"),
    "elements": main("%x: tensor<268435456x268435457xf32>"),
    "regions": main(body=CASE[0] * 130 + CASE[1] * 130),
    "calls": CALLS + "func.func @f130() { return }\n" + main(body="call @f0() : () -> ()"),
    "attributes": main(note="[" * 130 + "]" * 130),
    "types": main(f"%x: {'tuple<' * 130}{'>' * 130}"),
    "list": main(body=SEND),
    "tree": "#a0 = 1\n" + TREE + main(note="#a11"),
    "copies": f'#a = "{"x" * 4096}"\n#b = [{", ".join(["#a"] * 128)}]\n'
    + main(note=str(["#b"] * 128).replace("'", "")),
}
for name, text in SAMPLES.items():
    bytecode = stablehlo.serialize_portable_artifact_str(text, stablehlo.get_current_version())
    (FOLDER / f"{name}.mlirbc").write_bytes(bytecode)

# An archive that claims to unpack to 4 GB, as the header of its array does.
array, archive = io.BytesIO(), io.BytesIO()
np.lib.format.write_array_header_1_0(
    array, {"descr": "|u1", "fortran_order": False, "shape": (4_000_000_000,)}
)
with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as members:
    members.writestr("x.npy", array.getvalue())
size = struct.pack("<I", len(array.getvalue()))
(FOLDER / "boast.npz").write_bytes(archive.getvalue().replace(size, struct.pack("<I", 4_100_000_000)))
