"""The `kintok` command."""

import signal
import sys

from . import _native
from ._config import find_onnx_runtime


def main() -> None:
    # Python's own handler would wait until the command returned.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    find_onnx_runtime()
    sys.exit(_native.run_cli(["kintok", *sys.argv[1:]]))


if __name__ == "__main__":
    main()
