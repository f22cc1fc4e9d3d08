"""What sharing costs in a training step of SmolLM2-135M, with 2,048 tokens a step.

    python3 benches/sharing.py PAIRS

PAIRS is a source for `kintok train --pairs`. The plain model and the shared one take their steps in turn.
"""

from __future__ import annotations

import copy
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from common import ROOT, kintok, measure, use_peers

MODEL = "HuggingFaceTB/SmolLM2-135M"
BATCH, LENGTH, ROUNDS = 4, 512, 5


def step_seconds(model: Any, optimizer: Any, ids: Any) -> float:
    started = time.perf_counter()
    model(input_ids=ids, labels=ids).loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    return time.perf_counter() - started


def compare_steps(plain: Any, shared: Any, ids: Any) -> None:
    import torch

    optimizers = {own: torch.optim.AdamW(own.parameters(), 1e-4, fused=True) for own in (plain, shared)}
    rounds = [[step_seconds(own, optimizers[own], ids) for own in optimizers] for _ in range(ROUNDS + 1)]
    # The first round also makes the optimizers' state.
    ratios = [with_sharing / without for without, with_sharing in rounds[1:]]
    print(
        f"a step takes {statistics.median(ratios):.3f} times the plain model's ({min(ratios):.3f} to {max(ratios):.3f})"
    )


def main(pairs: str, scratch: Path) -> None:
    import torch
    from kintok import GroupedTokenizer
    from kintok.torch import share
    from transformers import AutoModelForCausalLM

    measure(kintok(), "train", "-q", "--tokenizer", MODEL, "--pairs", pairs, "--out", scratch)
    tokenizer = GroupedTokenizer.from_pretrained(scratch)
    plain = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32).train()
    torch.manual_seed(0)
    compare_steps(
        plain, share(copy.deepcopy(plain), tokenizer), torch.randint(len(tokenizer), (BATCH, LENGTH))
    )


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    use_peers(f"{ROOT}[torch]")
    with tempfile.TemporaryDirectory() as folder:
        main(sys.argv[1], Path(folder))
