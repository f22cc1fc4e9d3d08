"""Initialisations of new embeddings: `kintok adapt` beside transformers' default, the mean of pieces and FOCUS.

    python3 benches/vs_initialisers.py MODEL TEXT TEST OLD_TEST

All four get the same extended tokenizer, and then the same training of the new embeddings on TEXT. Scores are bits
per byte on the first passages of TEST, in the new language, and of OLD_TEST, in the old.
"""

from __future__ import annotations

import argparse
import copy
import shutil
import tempfile
from pathlib import Path
from typing import Any

from common import ROOT, lines_of, use_peers


class Contest:
    def __init__(self, flags: argparse.Namespace) -> None:
        import transformers
        from kintok import GroupedTokenizer, Source
        from kintok.torch._adapt.text import Batcher, passages

        self.flags, self.text = flags, Source(flags.text, format="text")
        self.model = transformers.AutoModelForCausalLM.from_pretrained(flags.model, dtype="float32")
        self.model.requires_grad_(False)
        context = self.model.config.max_position_embeddings
        english = lines_of(ROOT / "src/jobs/adapt/english.txt")
        base = GroupedTokenizer.from_pretrained(flags.model, require_groups=False)
        extended, self.pieces = base.extend(self.text, flags.add, keep=english, progress=False)
        self.ids = list(extended.new_ids)
        self.before, self.after = (Batcher(side.to_hf(), False, context) for side in (base, extended))
        self.training = passages(lines_of(flags.text), context), english
        tests = (passages(lines_of(path), context) for path in (flags.test, flags.old_test))
        self.test, self.old_test = (self.after.take(iter(texts), flags.test_tokens) for texts in tests)

    def default(self) -> Any:
        import torch

        torch.manual_seed(0)
        model = copy.deepcopy(self.model)
        model.resize_token_embeddings(len(self.after.tokenizer))
        return model.requires_grad_(False)

    def mean_of_pieces(self) -> Any:
        from kintok.torch._adapt.embeddings import NewEmbeddings, start_from_pieces

        model = self.default()
        start_from_pieces(NewEmbeddings(model, self.ids), self.pieces, leaning=1.0)
        return model

    def focus(self) -> Any:
        from deepfocus import FOCUS
        from kintok.torch._adapt.embeddings import NewEmbeddings

        model = self.default()
        embeddings = NewEmbeddings(model, self.ids)
        if not embeddings.is_tied:
            raise SystemExit("this benchmark runs FOCUS on tied models only")
        with tempfile.TemporaryDirectory() as scratch:
            table = FOCUS(
                target_tokenizer=self.after.tokenizer,
                source_tokenizer=self.before.tokenizer,
                source_embeddings=self.model.get_input_embeddings().weight,
                # FOCUS knows plain text by this ending alone.
                target_training_data_path=shutil.copy(
                    self.flags.text, f"{scratch}/{self.flags.text.name}.txt"
                ),
                processes=1,
                verbosity="silent",
            )
        embeddings.set_inputs(table[self.ids])
        return model

    def kintok(self) -> Any:
        from kintok.torch import adapt

        adapted = adapt(self.flags.model, self.text, self.flags.add, device="cpu", progress=False)
        if adapted.tokenizer.to_hf().get_vocab() != self.after.tokenizer.get_vocab():
            raise SystemExit("adapt chose other tokens than extend, as it does to keep a chat template")
        return adapted.model.float().requires_grad_(False)

    def score(self, model: Any, batcher: Any, texts: list[str]) -> str:
        from kintok.torch._adapt.language_model import FrozenLanguageModel

        return f"{FrozenLanguageModel(model).bits_per_byte(batcher, texts):.3f}"

    def run(self) -> None:
        from kintok.torch._adapt.embeddings import NewEmbeddings
        from kintok.torch._adapt.finetune import train_embeddings
        from kintok.torch._adapt.tasks import Watch

        print("| Start | Old language | New language | New language, trained |\n|---|---|---|---|")
        before = [self.score(self.model, self.before, texts) for texts in (self.old_test, self.test)]
        print(f"| (The old tokenizer) | {' | '.join(before)} | |", flush=True)
        for start in (self.kintok, self.focus, self.mean_of_pieces, self.default):
            model = start()
            cells = [self.score(model, self.after, texts) for texts in (self.old_test, self.test)]
            embeddings, steps, tokens = (
                NewEmbeddings(model, self.ids),
                self.flags.steps,
                self.flags.step_tokens,
            )
            train_embeddings(embeddings, self.after, self.training, steps, Watch(), tokens)
            cells.append(self.score(model, self.after, self.test))
            print(f"| {start.__name__} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model")
    for name in ("text", "test", "old_test"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--add", type=int, default=2000)
    parser.add_argument("--steps", type=int, default=16)
    parser.add_argument("--step-tokens", type=int, default=256)
    parser.add_argument("--test-tokens", type=int, default=1500)
    arguments = parser.parse_args()
    use_peers(f"{ROOT}[torch]", "deepfocus")
    Contest(arguments).run()
