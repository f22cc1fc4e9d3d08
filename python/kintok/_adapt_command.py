"""`kintok adapt`: the one command that runs in Python, since it needs PyTorch."""

from __future__ import annotations

import argparse
import dataclasses
import json
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from . import _native
from ._config import Source


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "kintok adapt", description="Teach a pretrained model a new language's tokens."
    )
    files: dict[str, Any] = {"nargs": "+", "action": "extend", "metavar": "FILE"}
    flag = parser.add_argument
    flag("model", metavar="MODEL", help="a causal or masked transformers model: a folder or a Hub name")
    flag(
        "--text",
        **files,
        required=True,
        help='the new text: one document a line, or the "text" field of any format',
    )
    flag("--add", type=int, metavar="N", required=True, help="how many tokens to add")
    flag("--out", metavar="DIR", required=True, help="the folder to save in")
    flag(
        "--pairs",
        nargs="+",
        action="extend",
        metavar="SOURCE",
        help="translations, to group the tokens and for --steps",
    )
    flag(
        "--steps",
        type=int,
        default=0,
        metavar="N",
        help="then train the new rows alone, on 1,024 tokens a step",
    )
    flag("--keep", **files, help="old text that must be encoded as before")
    flag("--old", **files, help="text in the old language [default: that of --keep, or built-in English]")
    flag("--replace", action="store_true", help="reuse the ids of tokens that none of these texts needs")
    flag("--keep-split", action="store_true", help="leave the split as it is, even where it cuts off marks")
    flag(
        "--fit-tokens",
        type=int,
        metavar="N",
        help="how much new text the model reads for the start [default: 16384]",
    )
    flag("--device", help="such as cpu or cuda:1 [default: a GPU, if there is one]")
    flag("--encoding", metavar="NAME", help="the files' text encoding, such as windows-1254")
    flag("--skip-bad", action="store_true", help="skip the rows that cannot be read")
    flag("--json", action="store_true", help="print the table as JSON")
    flag("-q", "--quiet", action="store_true", help="print no progress")
    return parser


def _sources(names: Sequence[str] | None, flags: argparse.Namespace) -> list[Source] | None:
    if names is None:
        return None
    parts = map(_native.split_source, names)
    return [
        Source(path, columns, encoding=flags.encoding, skip_bad=flags.skip_bad) for path, columns in parts
    ]


def _table(changes: Sequence[Any]) -> str:
    lines = [f"{'':18}{'tokens':^26}{'bits per byte':^26}".rstrip()]
    for own in changes:
        tokens = f"{own.tokens_before:>6} -> {own.tokens_after:>6} {own.tokens_after / own.tokens_before - 1:>+7.1%}"
        before, after = own.bits_per_byte_before, own.bits_per_byte_after
        lines.append(f"{own.text:18}{tokens}  {before:>6.3f} -> {after:>6.3f} {after / before - 1:>+7.1%}")
    return "\n".join(lines)


def run(arguments: Sequence[str]) -> None:
    flags = _parser().parse_args(arguments)
    try:
        import transformers

        from .torch._adapt import adapt
    except ImportError as error:
        sys.exit(f"error: adapt needs {error.name}; run `pip install 'kintok[torch]'`")
    progress = not flags.quiet and sys.stderr.isatty()
    if not progress:
        transformers.logging.disable_progress_bar()
    warnings.formatwarning = lambda message, *_, **__: f"warning: {message}\n"
    try:
        adapted = adapt(
            flags.model,
            _sources(flags.text, flags) or [],
            flags.add,
            flags.out,
            pairs=_sources(flags.pairs, flags),
            steps=flags.steps,
            keep=_sources(flags.keep, flags),
            old=_sources(flags.old, flags),
            replace=flags.replace,
            keep_split=flags.keep_split,
            device=flags.device,
            progress=not flags.quiet,
            **({} if flags.fit_tokens is None else {"fit_tokens": flags.fit_tokens}),
        )
    except (OSError, ValueError, RuntimeError) as error:
        sys.exit(f"error: {error}")
    if flags.json:
        print(json.dumps([dataclasses.asdict(change) for change in adapted.changes], indent=2))
    else:
        print(f"added {flags.add} tokens: the vocabulary has {len(adapted.tokenizer)}")
        print(_table(adapted.changes))
