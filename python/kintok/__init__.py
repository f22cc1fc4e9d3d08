"""Multilingual tokenizers whose tokens are grouped with their translations."""

from ._aligner import Aligner, HFAligner
from ._config import AlignerConfig, GroupingConfig, Source, TokenizerConfig
from ._grouping import Grouping
from ._native import VERSION as __version__
from ._regex import RegexTokenizer, SpecialTokens
from ._tokenizer import CoBPETokenizer, GroupedTokenizer, Position
from ._words import Alignment, Link, Translation, WordAligner, align, lexicon

__all__ = [
    "Aligner",
    "AlignerConfig",
    "Alignment",
    "CoBPETokenizer",
    "GroupedTokenizer",
    "Grouping",
    "GroupingConfig",
    "HFAligner",
    "Link",
    "Position",
    "RegexTokenizer",
    "Source",
    "SpecialTokens",
    "TokenizerConfig",
    "Translation",
    "WordAligner",
    "__version__",
    "align",
    "lexicon",
]
