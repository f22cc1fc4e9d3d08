"""A whole default run, beside eflomal aligning the same token sequences both ways.

python3 benches/vs_eflomal.py PREFIX en fr
"""

from __future__ import annotations

import sys
import tempfile
from pathlib import Path

from common import kintok, measure, use_peers


def main(prefix: str, first: str, second: str) -> None:
    use_peers("eflomal")
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        ours = measure(kintok(), "train", "-q", "--pairs", f"{prefix}:{first},{second}", "--out", scratch)
        for language in (first, second):
            (scratch / language).write_text(
                measure(kintok(), "encode", scratch, "--ids", "--input", f"{prefix}.{language}").output
            )
        peer = measure(
            "eflomal-align",
            "-s",
            scratch / first,
            "-t",
            scratch / second,
            "-f",
            scratch / "forward",
            "-r",
            scratch / "reverse",
        )
    print(
        f"eflomal: {peer.seconds:.1f} s; kintok train: {ours.seconds:.1f} s ({peer.seconds / ours.seconds:.1f}x)"
    )


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) == 4 else sys.exit(__doc__)
