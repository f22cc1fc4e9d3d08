import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from kintok import GroupedTokenizer, TokenizerConfig

ROOT = Path(__file__).parents[2]
SAMPLE = ROOT / "tests/data/sample.tsv"
PAIRS = [tuple(line.split("\t")[:2]) for line in SAMPLE.read_text(encoding="utf-8").splitlines()[1:]]


@pytest.fixture(scope="session")
def data():
    """The folder of real corpora. A test that uses it has the mark `data`."""
    assert "KINTOK_DATA" in os.environ, "set KINTOK_DATA, or leave these tests out with -m 'not data'"
    return Path(os.environ["KINTOK_DATA"]).resolve()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "data" in item.fixturenames:
            item.add_marker("data")


def cli(*arguments):
    done = subprocess.run(
        [sys.executable, "-m", "kintok", *map(str, arguments)], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


class Positional:
    """Links the words that stand at the same place in their sentences."""

    def encode(self, texts):
        length = max(len(text.split(" ")) for text in texts)
        vectors, spans = (
            np.zeros((len(texts), length, 32), np.float32),
            np.zeros((len(texts), length, 2), np.int64),
        )
        for row, text in enumerate(texts):
            start = 0
            for place, word in enumerate(text.split(" ")):
                vectors[row, place, place], spans[row, place] = 5, (start, start + len(word))
                start += len(word) + 1
        return vectors, spans


@pytest.fixture(scope="session")
def tok():
    return GroupedTokenizer.train(
        PAIRS, TokenizerConfig(1500, additional_tokens=("<think>",)), progress=False
    )
