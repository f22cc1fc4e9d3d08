"""Each backend on a GPU against Candle on the CPU, in f16 and f32, and its time beside PyTorch's.

    python3 benches/gpu.py PROGRAM [--device cuda] [--lines N] [--width N]

PROGRAM is examples/backends.rs, as scripts/cuda builds it. The model is a BERT with generated weights, so nothing is
downloaded. For the ONNX backend, install onnxruntime-gpu. It fails if any vectors are off, or if no backend runs.
"""

from __future__ import annotations

import argparse
import itertools
import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
import transformers

LAYERS = 8
WORDS = [f"w{number}" for number in range(5000)]
BATCH = 256
# The least cosine with the CPU's vectors, as in `kintok backends --check`.
TOLERANCE = {"f32": 0.9999, "f16": 0.999}


def write_model(folder: Path, width: int) -> None:
    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS]
    transformers.BertTokenizer({token: id for id, token in enumerate(vocabulary)}).save_pretrained(folder)
    torch.manual_seed(0)
    config = transformers.BertConfig(
        vocab_size=len(vocabulary),
        hidden_size=width,
        intermediate_size=4 * width,
        num_attention_heads=width // 64,
        num_hidden_layers=LAYERS,
    )
    transformers.BertModel(config).save_pretrained(folder)


@torch.inference_mode()
def time_torch(folder: Path, lines: list[str], device: str, precision: str) -> float:
    """The same work: from text to vectors in the host's memory, in batches of like length."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    dtype = torch.float16 if precision == "f16" else torch.float32
    model = transformers.AutoModel.from_pretrained(folder, dtype=dtype).to(device)

    def run(texts: list[str]) -> None:
        for start in range(0, len(texts), BATCH):
            batch = tokenizer(texts[start : start + BATCH], padding=True, return_tensors="pt").to(device)
            model(**batch).last_hidden_state.float().cpu()

    run(lines[:64])
    started = time.perf_counter()
    run(sorted(lines, key=len))
    return time.perf_counter() - started


def run_backend(program: Path, folder: Path, **settings: str) -> subprocess.CompletedProcess[str]:
    config = json.dumps({"model": str(folder), "layer": LAYERS, **settings})
    return subprocess.run(
        [program, config, folder / "lines", folder / "vectors"], capture_output=True, text=True
    )


def read_vectors(folder: Path, width: int) -> np.ndarray:
    vectors = np.fromfile(folder / "vectors", "<f4").reshape(-1, width)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def main(flags: argparse.Namespace, folder: Path) -> bool:
    draw = random.Random(0)
    lines = [" ".join(draw.choices(WORDS, k=draw.randint(5, 60))) for _ in range(flags.lines)]
    write_model(folder, flags.width)
    (folder / "lines").write_text("\n".join(lines))
    run_backend(flags.program, folder, backend="candle", device="cpu").check_returncode()
    wanted = read_vectors(folder, flags.width)

    verdicts = []
    peer = {precision: time_torch(folder, lines, flags.device, precision) for precision in TOLERANCE}
    for backend, precision in itertools.product(("candle", "onnx", "libtorch"), TOLERANCE):
        ran = run_backend(flags.program, folder, backend=backend, device=flags.device, precision=precision)
        if ran.returncode:
            print(f"{backend}, {precision}: did not run: {ran.stderr.strip().splitlines()[0]}", flush=True)
            continue
        cosine, seconds = (read_vectors(folder, flags.width) * wanted).sum(1).min(), float(ran.stdout)
        verdicts.append(cosine >= TOLERANCE[precision])
        speed = f"{seconds:.2f} s, {peer[precision] / seconds:.2f} times as fast as PyTorch"
        print(
            f"{backend}, {precision}: least cosine {cosine:.6f} ({'ok' if verdicts[-1] else 'OFF'}), {speed}",
            flush=True,
        )
    return bool(verdicts) and all(verdicts)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("program", type=Path)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--lines", type=int, default=2000)
    parser.add_argument("--width", type=int, default=768)
    with tempfile.TemporaryDirectory() as name:
        sys.exit(not main(parser.parse_args(), Path(name)))
