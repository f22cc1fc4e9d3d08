"""Text of any size, made from a small corpus, whose number of distinct words grows as real text's does.

    python3 benches/large_text.py OUT MEGABYTES FILE...

The files are written again and again. From the second time on, each rare word gives way to a coined one: the start
of one rare word of its file, and the end of another. Coined words are drawn from an endless list by a power law,
so some recur and new ones keep coming.
"""

from __future__ import annotations

import itertools
import random
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

RARE = 1
# The number of distinct words grows with the text to about this power, as Heaps' law has it for web text.
GROWTH = 0.6


def versions(text: str, draw: random.Random) -> Iterator[bytes]:
    words = text.split(" ")
    counts = Counter(words)
    places = [place for place, word in enumerate(words) if counts[word] <= RARE and word.isalpha()]
    rare = [words[place] for place in places]
    while True:
        yield " ".join(words).encode()
        for place in places:
            number = int(len(rare) / 2 * draw.paretovariate(1 / GROWTH - 1))
            start, end = rare[number % len(rare)], rare[number // len(rare) * number % (len(rare) - 1 or 1)]
            words[place] = start[: (len(start) + 1) // 2] + end[len(end) // 2 :].lower()


def write(out: Path, megabytes: float, files: list[Path]) -> None:
    draw = random.Random(0)
    sources = [versions(file.read_text(encoding="utf-8"), draw) for file in files]
    with out.open("wb") as written:
        for source in itertools.takewhile(
            lambda _: written.tell() < megabytes * 1e6, itertools.cycle(sources)
        ):
            written.write(next(source))


if __name__ == "__main__":
    if len(sys.argv) < 4:
        sys.exit(__doc__)
    write(Path(sys.argv[1]), float(sys.argv[2]), [Path(name) for name in sys.argv[3:]])
