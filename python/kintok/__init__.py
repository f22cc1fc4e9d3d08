"""Multilingual tokenizers whose tokens are grouped with their translations."""

from ._aligner import Aligner, HFAligner
from ._config import AlignerConfig, GroupingConfig, Source, TokenizerConfig
from ._grouping import Grouping
from ._native import VERSION as __version__
from ._regex import RegexTokenizer, SpecialTokens
from ._tokenizer import CoBPETokenizer, GroupedTokenizer, Position

__all__ = [
    "Aligner",
    "AlignerConfig",
    "CoBPETokenizer",
    "GroupedTokenizer",
    "Grouping",
    "GroupingConfig",
    "HFAligner",
    "Position",
    "RegexTokenizer",
    "Source",
    "SpecialTokens",
    "TokenizerConfig",
    "__version__",
]
