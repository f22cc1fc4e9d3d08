"""What does sharing do for a language model that reads much English and little of another language?

    KINTOK_DATA=data python -m examples.experiment --out results

Each finished model leaves a file under `--out`, so a run that was stopped goes on where it was.
"""

from __future__ import annotations

import argparse
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from . import corpus
from .study import COLUMNS, SIZES, table_rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "data",
        type=Path,
        nargs="?",
        default=os.environ.get("KINTOK_DATA", "data"),
        help="the corpora's folder [default: $KINTOK_DATA]",
    )
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=["small", "wide"])
    parser.add_argument("--languages", nargs="+", choices=corpus.LANGUAGES, default=list(corpus.LANGUAGES))
    parser.add_argument("--workers", type=int, help="models this small train fastest one on each core")
    arguments = parser.parse_args()
    # glibc would hand each step's buffers back to the system, and fault them in again.
    os.environ.update(MALLOC_MMAP_THRESHOLD_=str(1 << 30), MALLOC_TRIM_THRESHOLD_=str(1 << 30))
    with ProcessPoolExecutor(arguments.workers, multiprocessing.get_context("spawn")) as pool:
        studies = [
            pool.submit(table_rows, arguments.data, arguments.out, size, language)
            for size in arguments.sizes
            for language in arguments.languages
        ]
        rows = [row for study in studies for row in study.result()]
    header = ["Text", "Width", "Model", *COLUMNS.values()]
    table = "\n".join([f"| {' | '.join(header)} |", "|---" * len(header) + "|", *rows])
    (arguments.out / "experiment.md").write_text(table + "\n", encoding="utf-8")
    print(table)


if __name__ == "__main__":
    main()
