"""Writes this folder's files. Run it only with the release installed, whose files they are meant to be."""

import json
import pickle
import subprocess
import sys
from pathlib import Path

import torch
import transformers
from kintok import CoBPETokenizer, GroupedTokenizer, RegexTokenizer
from kintok.torch import KintokForCausalLM

HERE = Path(__file__).parent
TEXT = "The king's dog is in the house. <|im_end|> Où est l’été 2024 ? 国王 👑"
PAIRS = "--pairs ../sample.tsv:en,fr --limit 60"
ALGORITHMS = {
    "byte-bpe": "--additional-tokens <think> --never never.txt --dictionary words.txt",
    "classic-bpe": "",
    "wordpiece": "--score frequency",
    "unigram": "",
    "sp-bpe": "",
    "sp-unigram": "",
    "regex": r"--pattern \w+",
    "cobpe": "--modifiers en,fr",
}


def kintok(line):
    command = [sys.executable, "-m", "kintok", *line.split(" ")]
    return subprocess.run(command, cwd=HERE, check=True, stdout=subprocess.PIPE, text=True).stdout


def save_files():
    (HERE / "text.txt").write_text(TEXT + "\n", encoding="utf-8")
    (HERE / "never.txt").write_text("the\tla\n")
    (HERE / "words.txt").write_text("old\tvieux\n")
    for name, flags in ALGORITHMS.items():
        kintok(
            f"train {PAIRS} --min-link-count 2 --vocab-size 480 --out {name} --algorithm {name} {flags}".strip()
        )
    kintok(f"train {PAIRS} --min-link-count 2 --vocab-size 480 --out classic --classic --aligner statistical")
    kintok("extend byte-bpe --text text.txt --add 4 --out extended")
    kintok(f"count --tokenizer byte-bpe {PAIRS} --out counts.json")
    kintok(f"align {PAIRS} --save-aligner aligner.json")
    kintok("pack byte-bpe text.txt --pairs-out --out packed/bpe")
    kintok("pack cobpe text.txt --out packed/cobpe")


def save_answers():
    lines = ["align --pairs ../sample.tsv:en,fr --limit 90 --load-aligner aligner.json"]
    for name in [*ALGORITHMS, "classic", "extended"]:
        lines.append(f"encode {name} --input text.txt --json")
        lines.append(f"inspect {name} --limit 1000")
    answers = {line: kintok(line) for line in lines}
    (HERE / "answers.json").write_text(json.dumps(answers, ensure_ascii=False, indent=1), encoding="utf-8")


def save_python_objects():
    grouped = GroupedTokenizer.from_pretrained(HERE / "byte-bpe")
    cobpe = CoBPETokenizer.from_pretrained(HERE / "cobpe")
    regex = RegexTokenizer.from_file(HERE / "regex")
    (HERE / "tokenizers.pickle").write_bytes(pickle.dumps([grouped, cobpe, regex, grouped.grouping]))

    torch.manual_seed(0)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.LlamaConfig(vocab_size=len(grouped), initializer_range=0.5, **sizes)
    model = KintokForCausalLM.from_model(transformers.LlamaForCausalLM(config), grouped).eval()
    model.save_pretrained(HERE / "model")
    logits = model(torch.tensor([grouped.encode(TEXT)])).logits[0, -1]
    (HERE / "logits.json").write_text(json.dumps([round(value, 5) for value in logits.tolist()]))


if __name__ == "__main__":
    save_files()
    save_answers()
    save_python_objects()
