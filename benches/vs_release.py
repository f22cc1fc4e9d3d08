"""This kintok beside another build of it: training and aligning a corpus, in turn.

python3 benches/vs_release.py OTHER_KINTOK PAIRS [FLAG...]
"""

from __future__ import annotations

import statistics
import sys
import tempfile

from common import kintok, measure

ROUNDS = 3


def main(other: str, pairs: str, *flags: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        for job in (["train", "--out", scratch], ["align"]):
            rounds = [
                [
                    measure(program, *job, "-q", "--pairs", pairs, *flags, keep_output=False).seconds
                    for program in (kintok(), other)
                ]
                for _ in range(ROUNDS)
            ]
            ours, others = (statistics.median(seconds) for seconds in zip(*rounds, strict=True))
            print(f"{job[0]}: {ours:.2f} s against {others:.2f} s ({others / ours:.2f}x)", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) >= 3 else sys.exit(__doc__)
