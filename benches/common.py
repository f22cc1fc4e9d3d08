"""What the benchmarks share: a scratch environment for the peers, and measuring a command."""

from __future__ import annotations

import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent


class Run(NamedTuple):
    seconds: float
    megabytes: float
    output: str


def use_peers(*packages: str) -> None:
    """Installs `packages` into a scratch environment and restarts the script in it.

    With KINTOK_BENCH_READY set, the present environment is taken as it is.
    """
    if os.environ.get("KINTOK_BENCH_READY"):
        return
    programs = ROOT / "target" / "bench-env" / "bin"
    if not programs.exists():
        subprocess.run([sys.executable, "-m", "venv", programs.parent], check=True)
    subprocess.run([programs / "python", "-m", "pip", "install", "-q", *packages], check=True)
    variables = {
        **os.environ,
        "KINTOK_BENCH_READY": "1",
        "PATH": f"{programs}{os.pathsep}{os.environ['PATH']}",
    }
    os.execve(programs / "python", [str(programs / "python"), *sys.argv], variables)


def data_folder() -> Path:
    """The folder of corpora that KINTOK_DATA names."""
    if "KINTOK_DATA" not in os.environ:
        sys.exit("set KINTOK_DATA to the data's folder, which docs/benchmarks.md describes")
    return Path(os.environ["KINTOK_DATA"])


def kintok() -> str:
    """The binary that KINTOK names, or else a fresh release build."""
    if "KINTOK" not in os.environ:
        subprocess.run(["cargo", "build", "-q", "--release", "--bin", "kintok"], cwd=ROOT, check=True)
        os.environ["KINTOK"] = str(ROOT / "target" / "release" / "kintok")
    return os.environ["KINTOK"]


def measure(*command: object, keep_output: bool = True) -> Run:
    started = time.perf_counter()
    with subprocess.Popen(
        [str(part) for part in command],
        stdout=subprocess.PIPE if keep_output else subprocess.DEVNULL,
        text=True,
    ) as process:
        output = process.stdout.read() if process.stdout else ""
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        sys.exit(f"failed: {' '.join(map(str, command))}")
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Run(time.perf_counter() - started, peak_bytes / 1e6, output)


def lines_of(*paths: Path) -> list[str]:
    return [line for path in paths for line in path.read_bytes().decode().removesuffix("\n").split("\n")]
