"""Opening a transformers model, and saving the adapted one as one step."""

from __future__ import annotations

import json
import tempfile
from pathlib import Path
from typing import Any

import torch
import transformers

from ..._config import PathLike

RECORD = "adaptation.json"


def is_masked(config: Any) -> bool:
    return type(config) in transformers.MODEL_FOR_MASKED_LM_MAPPING and not getattr(
        config, "is_decoder", False
    )


def check_config(config: Any, name: object) -> None:
    if getattr(config, "quantization_config", None):
        raise ValueError(
            f"{name} is quantised; adapt the model that it was made from, and quantise the result"
        )
    is_causal = type(config) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING
    if getattr(config, "is_encoder_decoder", False) or not (is_causal or is_masked(config)):
        raise ValueError(
            f"{name} is a {config.model_type} model, and adapt takes causal and masked language models; "
            "`kintok extend` adds tokens to its tokenizer alone"
        )


def load(name: PathLike, config: Any, device: str | None) -> Any:
    """The model in the precision that it was saved in, on a GPU if there is one."""
    loader = transformers.AutoModelForMaskedLM if is_masked(config) else transformers.AutoModelForCausalLM
    model, found = loader.from_pretrained(name, dtype="auto", output_loading_info=True)
    if found["missing_keys"]:
        raise ValueError(
            f"{name} lacks the weights {min(found['missing_keys'])}; give a model that has its language-model head"
        )
    best = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    return model.to(device or best)


def check_out(out: Path, model: PathLike) -> None:
    """Only a folder that holds an earlier result, and nothing else, may be replaced."""
    if out.exists() and Path(model).exists() and out.samefile(model):
        raise ValueError(f"{out} is the model's own folder; give another --out")
    if out.exists() and not out.is_dir():
        raise ValueError(f"{out} is a file; give a folder as --out")
    record = out / RECORD
    ours = json.loads(record.read_bytes()).get("files", []) if record.exists() else []
    others = {path.name for path in out.glob("*")} - {*ours, RECORD}
    if others:
        raise ValueError(f"{out} holds {min(others)}, which adapt did not write; give a new folder as --out")
    # A place that cannot be written should fail now, and not after the long work.
    nearest = next(parent for parent in out.resolve().parents if parent.exists())
    tempfile.TemporaryFile(dir=nearest).close()


def save(parts: list[Any], record: dict[str, Any], out: Path) -> None:
    """Each of `parts` has a `save_pretrained`."""
    out = out.resolve()
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f".{out.name}.", dir=out.parent) as scratch:
        staged = Path(scratch, "new")
        for part in parts:
            part.save_pretrained(staged)
        files = sorted(path.name for path in staged.iterdir())
        (staged / RECORD).write_text(json.dumps({"format_version": 1, **record, "files": files}, indent=2))
        if out.exists():
            # Files may have been put there while the model was fitted.
            check_out(out, staged)
            out.rename(Path(scratch, "old"))
        staged.rename(out)
