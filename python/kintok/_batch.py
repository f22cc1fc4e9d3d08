"""Batches of texts and of ids, as they cross to the native module."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple


class FlatIds(NamedTuple):
    """Two NumPy arrays: text `i` has `ids[bounds[i] : bounds[i + 1]]`."""

    ids: Any
    bounds: Any


class FlatPositions(NamedTuple):
    """Three NumPy arrays: text `i` has the rows `bounds[i]` to `bounds[i + 1]` of `bases` and `modifiers`."""

    bases: Any
    modifiers: Any
    bounds: Any


def as_batch(texts: Iterable[str]) -> Any:
    """A list of strings, or the arrays of an Arrow column."""
    if isinstance(texts, str | bytes):
        raise TypeError("a batch is a list of texts; for one text, use encode")
    # A pandas column offers Arrow's interface too, but may lack pyarrow, and may hold Python's strings.
    if type(texts).__module__.startswith("pyarrow"):
        return {"arrays": [_as_capsules(array) for array in getattr(texts, "chunks", [texts])]}
    return texts if isinstance(texts, list) else list(texts)


def _as_capsules(array: Any) -> tuple[object, object]:
    if "string" not in str(array.type):
        raise TypeError(f"the Arrow array holds {array.type}, and not strings")
    if array.null_count:
        raise ValueError('the Arrow array has nulls; drop them, or call fill_null("")')
    # For plain strings this widens the offsets, and leaves the text where it is.
    return array.cast("large_string").__arrow_c_array__()


def id_bytes(ids: Any) -> bytes:
    """A NumPy array of ids, as 32-bit numbers."""
    narrow = ids.astype("uint32", copy=False)
    if narrow is not ids and (narrow != ids).any():
        raise IndexError(f"the id {ids[narrow != ids][0]} is out of range")
    return narrow.tobytes()
