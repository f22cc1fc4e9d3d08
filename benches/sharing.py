"""What sharing costs in a training step of SmolLM2-135M, with 2,048 tokens a step.

    python3 benches/sharing.py PAIRS

PAIRS is a source for `kintok train --pairs`. Sharing works on the whole table, so it adds the same time to a step of
any length. That time is taken from very short steps, since it would drown in the noise of long ones.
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
BATCH, LENGTH, ROUNDS, SHORT_ROUNDS = 4, 512, 3, 10


def step_seconds(model: Any, optimizer: Any, ids: Any) -> float:
    started = time.perf_counter()
    model(input_ids=ids, labels=ids).loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    return time.perf_counter() - started


def compare_steps(plain: Any, shared: Any, ids: Any) -> None:
    import torch

    optimizers = {model: torch.optim.AdamW(model.parameters(), 1e-4, fused=True) for model in (plain, shared)}

    def added_seconds(batch: Any) -> float:
        return step_seconds(shared, optimizers[shared], batch) - step_seconds(plain, optimizers[plain], batch)

    # The first round also makes the optimizers' state.
    short_rounds = [added_seconds(ids[:1, :8]) for _ in range(SHORT_ROUNDS + 1)][1:]
    added = statistics.median(short_rounds)
    whole = min(step_seconds(plain, optimizers[plain], ids) for _ in range(ROUNDS))
    print(f"sharing adds {added:.2f} s to a step of {whole:.1f} s: {added / whole:.1%}")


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
