"""Memory is bounded by bytes, not by lines."""

import subprocess
import sys

import pytest
from conftest import PAIRS, SAMPLE, cli

TEXT = " ".join(english for english, _ in PAIRS) + " "
# A child of this process would count what it inherits, so a small one starts the command and measures it.
MEASURE = """import resource, subprocess, sys
subprocess.run([sys.executable, '-m', 'kintok', '--threads', '2', *sys.argv[1:]], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""


def peak_megabytes(*arguments):
    return int(subprocess.check_output([sys.executable, "-c", MEASURE, *map(str, arguments)])) / 1024


def repeated(size):
    return (TEXT * (size // len(TEXT) + 1))[:size]


@pytest.mark.parametrize("algorithm", ["unigram", "wordpiece"])
def test_one_long_line(algorithm, tmp_path):
    cli(
        "train",
        "--text",
        f"{SAMPLE}:en",
        "--algorithm",
        algorithm,
        "--vocab-size",
        600,
        "--out",
        tmp_path / "t",
    )
    (tmp_path / "line").write_text(repeated(8_000_000))
    assert peak_megabytes("encode", tmp_path / "t", "--input", tmp_path / "line", "--ids") < 150


def test_stats_on_long_lines(tok, tmp_path):
    tok.save_pretrained(tmp_path / "t")
    (tmp_path / "lines").write_text((repeated(60_000) + "\n") * 1000)
    assert peak_megabytes("stats", tmp_path / "t", "--text", tmp_path / "lines") < 100


def test_aligning_a_long_pair_without_spaces(tmp_path):
    side = "".join(chr(0x4E00 + index % 3000) for index in range(10_000))
    (tmp_path / "pair.tsv").write_text(f"{side}\t{side[::-1]}\n", encoding="utf-8")
    for aligner in ("statistical", "mock"):
        assert (
            peak_megabytes(
                "align", "--pairs", tmp_path / "pair.tsv", "--words", "whitespace", "--aligner", aligner
            )
            < 150
        )


def test_shuffling_ten_times_the_text(tok, tmp_path):
    tok.save_pretrained(tmp_path / "t")
    (tmp_path / "lines").write_text((repeated(200) + "\n") * 150_000)
    once, ten_times = (
        peak_megabytes(
            "pack", tmp_path / "t", *[tmp_path / "lines"] * copies, "--shuffle", "--out", tmp_path / "p"
        )
        for copies in (1, 10)
    )
    # Dealing the piles a second time takes some 3 MB. Eight bytes kept for each document would add 10 more.
    assert ten_times - once < 8
