"""Exports a pretrained GPT-2 from JAX, for `main.rs` to run with no Python.

The folder gets the exported function, links to the model's own weights and vocabulary, and what JAX
itself makes of a prompt. hlox need not be installed.

Usage: python examples/gpt2/export.py FOLDER [--model NAME_OR_FOLDER]
"""

import argparse
import functools
import json
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from huggingface_hub import snapshot_download
from safetensors.numpy import load_file
from tokenizers import Tokenizer

CONTEXT = 256
PROMPT = "The café's robot couldn't sleep, so at 3 a.m. it  began to\nwrite a poem about"
REFERENCE_TOKENS = 32

Weights = dict[str, jax.Array]
# For each layer, the keys and the values of the tokens so far: [heads, CONTEXT, width].
Cache = list[tuple[jax.Array, jax.Array]]


def step(
    params: Weights, cache: Cache, tokens: jax.Array, start: jax.Array, *, prefix: str
) -> tuple[jax.Array, Cache]:
    """Reads `tokens`, which follow `start` others, and gives the logits of the next."""

    def weight(name: str) -> jax.Array:
        return params[prefix + name]

    def norm(x: jax.Array, name: str) -> jax.Array:
        normal = jax.nn.standardize(x, epsilon=1e-5, variance=x.var(-1, keepdims=True))
        return normal * weight(f"{name}.weight") + weight(f"{name}.bias")

    def dense(x: jax.Array, name: str) -> jax.Array:
        return x @ weight(f"{name}.weight") + weight(f"{name}.bias")

    positions = start + jnp.arange(tokens.shape[0])
    is_visible = jnp.arange(CONTEXT) <= positions[:, None]
    x = weight("wte.weight")[tokens] + weight("wpe.weight")[positions]
    updated = []
    for layer, (keys, values) in enumerate(cache):
        block, (heads, _, width) = f"h.{layer}", keys.shape
        projected = dense(norm(x, f"{block}.ln_1"), f"{block}.attn.c_attn")
        query, key, value = projected.reshape(-1, 3, heads, width).transpose(1, 2, 0, 3)
        keys = jax.lax.dynamic_update_slice_in_dim(keys, key, start, axis=1)
        values = jax.lax.dynamic_update_slice_in_dim(values, value, start, axis=1)
        attention = jax.nn.softmax(query @ keys.mT * width**-0.5, where=is_visible)
        x += dense((attention @ values).swapaxes(0, 1).reshape(x.shape), f"{block}.attn.c_proj")
        hidden = jax.nn.gelu(dense(norm(x, f"{block}.ln_2"), f"{block}.mlp.c_fc"))
        x += dense(hidden, f"{block}.mlp.c_proj")
        updated.append((keys, values))
    return weight("wte.weight") @ norm(x[-1], "ln_f"), updated


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument(
        "--model", default="distilbert/distilgpt2", help="a GPT-2 on Hugging Face, or a folder"
    )
    arguments = parser.parse_args()
    folder, model = arguments.folder, Path(arguments.model)
    if not model.is_dir():
        files = ["config.json", "model.safetensors", "tokenizer.json"]
        model = Path(snapshot_download(arguments.model, allow_patterns=files))
    folder.mkdir(parents=True, exist_ok=True)
    for name in ("model.safetensors", "tokenizer.json"):
        if (folder / name).resolve() != (model / name).resolve():
            (folder / name).unlink(missing_ok=True)
            (folder / name).symlink_to((model / name).resolve())

    # The parameters keep the file's names, which is how hlox finds them in it. Its masks are not needed.
    stored = load_file(model / "model.safetensors")
    params = {name: jnp.asarray(array) for name, array in stored.items() if not name.endswith(".attn.bias")}
    config = json.loads((model / "config.json").read_text())
    shape = (config["n_head"], CONTEXT, config["n_embd"] // config["n_head"])
    cache = [(jnp.zeros(shape), jnp.zeros(shape)) for _ in range(config["n_layer"])]
    prefix = "" if "wte.weight" in params else "transformer."
    compiled = jax.jit(functools.partial(step, prefix=prefix), donate_argnames="cache")

    length = jax.export.symbolic_shape("length", constraints=[f"length <= {CONTEXT}"])
    exported = jax.export.export(compiled)(params, cache, jax.ShapeDtypeStruct(length, np.int32), np.int32(0))
    (folder / "step.exported").write_bytes(exported.serialize())

    tokens = list(Tokenizer.from_file(str(model / "tokenizer.json")).compile().encode(PROMPT).ids)
    start, rows = 0, []
    for _ in range(REFERENCE_TOKENS):
        logits, cache = compiled(params, cache, np.int32(tokens[start:]), np.int32(start))
        start = len(tokens)
        tokens.append(int(logits.argmax()))
        rows.append(logits)
    prompt = np.frombuffer(PROMPT.encode(), np.uint8)
    np.savez(folder / "reference.npz", prompt=prompt, tokens=np.int32(tokens), logits=np.stack(rows))


if __name__ == "__main__":
    main()
