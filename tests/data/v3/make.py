"""Writes this folder's files. Run it only with the release installed, whose files they are meant to be.

Its one argument is the path of that release's `diagonal` plugin.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
import transformers
from kintok import GroupedTokenizer, TokenizerConfig

HERE = Path(__file__).parent
PAIRS = "--pairs ../sample.tsv:en,fr --limit 60"
MORE_PAIRS = "--pairs ../sample.tsv:en,fr --limit 90"
TEXT = "The king is in the house.\nLe roi est vieux.\n"


def kintok(line):
    command = [sys.executable, "-m", "kintok", *line.replace("PLUGIN", sys.argv[1]).split(" ")]
    return subprocess.run(command, cwd=HERE, check=True, stdout=subprocess.PIPE, text=True).stdout


def save_english_model(folder):
    rows = (HERE.parent / "sample.tsv").read_text(encoding="utf-8").splitlines()[1:]
    english = [row.split("\t")[0] for row in rows]
    tok = GroupedTokenizer.train((), TokenizerConfig(400, algorithm="wordpiece"), text=english)
    tokens = ["[PAD]", "[CLS]", "[SEP]", "[MASK]", *map(tok.id_to_token, range(3, len(tok)))]
    vocabulary = {token: number for number, token in enumerate(tokens)}
    transformers.BertTokenizer(vocabulary, do_lower_case=False).save_pretrained(folder)
    torch.manual_seed(0)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.BertConfig(vocab_size=len(tokens), max_position_embeddings=64, **sizes)
    transformers.BertModel(config).save_pretrained(folder)


def save_files():
    (HERE / "text.txt").write_text(TEXT, encoding="utf-8")
    with tempfile.TemporaryDirectory() as original:
        save_english_model(original)
        kintok(f"adapt {original} {PAIRS} --add 120 --out adapted")
    kintok(f"train {PAIRS} --min-link-count 2 --vocab-size 480 --out tok")
    kintok(f"align {PAIRS} --aligner mock --link-rule joint --save-aligner trust.json")
    kintok(f"align {PAIRS} --plugin PLUGIN --save-aligner plugin.json")


def save_answers():
    lines = [
        f"align {MORE_PAIRS} --aligner mock --link-rule joint --load-aligner trust.json --json",
        f"align {MORE_PAIRS} --plugin PLUGIN --load-aligner plugin.json --json",
        "encode adapted --input text.txt --json",
        "inspect adapted --limit 1000",
        "inspect tok --limit 1000",
    ]
    answers = {line: kintok(line) for line in lines}
    (HERE / "answers.json").write_text(json.dumps(answers, ensure_ascii=False, indent=1), encoding="utf-8")


def save_hidden_state():
    folder = HERE / "adapted"
    inputs = transformers.AutoTokenizer.from_pretrained(folder)(TEXT, return_tensors="pt")
    state = transformers.AutoModel.from_pretrained(folder)(**inputs).last_hidden_state[0].mean(0)
    (HERE / "state.json").write_text(json.dumps([round(value, 5) for value in state.tolist()]))


if __name__ == "__main__":
    save_files()
    save_answers()
    save_hidden_state()
