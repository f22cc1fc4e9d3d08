"""Writes this folder's files. Run it only with the release installed, whose files they are meant to be."""

import json
import subprocess
import sys
from pathlib import Path

import torch
import transformers
from kintok import GroupedTokenizer
from kintok.torch import share

HERE = Path(__file__).parent
PAIRS = "--pairs ../sample.tsv:en,fr --limit 60"
TEXT = "The king is in the house.\nLe roi est vieux.\nDer König schläft.\n"


def kintok(line):
    command = [sys.executable, "-m", "kintok", *line.split(" ")]
    return subprocess.run(command, cwd=HERE, check=True, stdout=subprocess.PIPE, text=True).stdout


def save_files():
    (HERE / "text.txt").write_text(TEXT, encoding="utf-8")
    kintok(f"train {PAIRS} --min-link-count 2 --vocab-size 480 --out tok")
    kintok("extend tok --text text.txt --add 6 --out extended")
    kintok(f"align {PAIRS} --save-aligner aligner.json")
    # This release kept some three-letter codes as they were written.
    kintok(f"align {PAIRS} --languages eng,lug --save-aligner aligner-lug.json")
    kintok(f"count --tokenizer tok {PAIRS} --languages eng,lug --out counts-lug.json")
    kintok("export tok --sharing sharing.safetensors")
    (HERE / "lexicon.tsv").write_text(kintok(f"lexicon {PAIRS}"), encoding="utf-8")
    kintok("pack tok text.txt --out packed/npy")
    kintok("pack tok text.txt --layout megatron --out packed/megatron")
    kintok("pack tok text.txt --switch 1 --lexicon lexicon.tsv --out packed/switched")


def save_answers():
    lines = [
        "align --pairs ../sample.tsv:en,fr --limit 90 --load-aligner aligner.json --json",
        "align --pairs ../sample.tsv:en,fr --limit 90 --languages eng,lug --load-aligner aligner-lug.json",
        "encode extended --input text.txt --json",
        "inspect extended --limit 1000",
        "inspect tok --limit 1000",
    ]
    answers = {line: kintok(line) for line in lines}
    (HERE / "answers.json").write_text(json.dumps(answers, ensure_ascii=False, indent=1), encoding="utf-8")


def save_shared_model():
    """A checkpoint from the middle of a run: shared, trained a little, and not folded."""
    tok = GroupedTokenizer.from_pretrained(HERE / "tok")
    torch.manual_seed(0)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.LlamaConfig(vocab_size=len(tok), initializer_range=0.5, **sizes)
    model = share(transformers.LlamaForCausalLM(config), tok)
    ids = torch.tensor([tok.encode(TEXT)])
    model(ids, labels=ids).loss.backward()
    torch.optim.SGD(model.parameters(), 1.0).step()
    model.save_pretrained(HERE / "shared")
    logits = model.eval()(ids).logits[0, -1]
    (HERE / "logits.json").write_text(json.dumps([round(value, 5) for value in logits.tolist()]))


if __name__ == "__main__":
    save_files()
    save_answers()
    save_shared_model()
