"""Multilingual tokenizers whose tokens are grouped with their translations."""

from ._adapt import adapt
from ._aligner import Aligner, HFAligner, Linker, Sentence
from ._batch import FlatIds, FlatPositions
from ._config import AlignerConfig, Documents, GroupingConfig, Source, TokenizerConfig
from ._corpus import InMemory
from ._documents import SentencePair, sentence_pairs
from ._grouping import Grouping
from ._jobs import pack, stats
from ._native import VERSION as __version__
from ._regex import RegexTokenizer, SpecialTokens
from ._sharing import Sharing
from ._tokenizer import CoBPETokenizer, GroupedTokenizer, Position
from ._words import (
    Alignment,
    Link,
    Projection,
    ShownTranslation,
    Span,
    Translation,
    WordAligner,
    align,
    lexicon,
)

__all__ = [
    "Aligner",
    "AlignerConfig",
    "Alignment",
    "CoBPETokenizer",
    "Documents",
    "FlatIds",
    "FlatPositions",
    "GroupedTokenizer",
    "Grouping",
    "GroupingConfig",
    "HFAligner",
    "InMemory",
    "Link",
    "Linker",
    "Position",
    "Projection",
    "RegexTokenizer",
    "Sentence",
    "SentencePair",
    "Sharing",
    "ShownTranslation",
    "Source",
    "Span",
    "SpecialTokens",
    "TokenizerConfig",
    "Translation",
    "WordAligner",
    "__version__",
    "adapt",
    "align",
    "lexicon",
    "pack",
    "sentence_pairs",
    "stats",
]
