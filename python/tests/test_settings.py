"""Python's keywords are the fields of each job's options in Rust, with the same defaults."""

import inspect
import json

import kintok
import pytest
from kintok import GroupedTokenizer, _native

DEFAULTS = json.loads(_native.defaults())
# Each signature, its options, and the fields that Python gives in another way.
CASES = [
    (kintok.TokenizerConfig, DEFAULTS["train"], {"tokenizer"}),
    (kintok.GroupingConfig, DEFAULTS["train"]["grouping"], set()),
    (kintok.AlignerConfig, DEFAULTS["train"]["aligner"], {"classic", "model"}),
    (kintok.Source, DEFAULTS["source"], {"path"}),
    (kintok.pack, DEFAULTS["pack"], set()),
    (kintok.adapt, DEFAULTS["adapt"], set()),
    (GroupedTokenizer.regroup, DEFAULTS["regroup"], set()),
    (GroupedTokenizer.extend, DEFAULTS["extend"], {"add"}),
    (kintok.WordAligner, DEFAULTS["align"], {"load_aligner", "save_aligner", "classic", "min_score"}),
    (kintok.WordAligner.lexicon, DEFAULTS["lexicon"], set()),
]


@pytest.mark.parametrize(("function", "options", "elsewhere"), CASES)
def test_each_setting_is_a_keyword_with_its_default(function, options, elsewhere):
    parameters = inspect.signature(function).parameters
    assert set(options) - set(parameters) <= elsewhere
    for name in set(options) - elsewhere:
        default = parameters[name].default
        # `None` leaves the choice to Rust, and a group of settings has a case of its own.
        if default is not None and not isinstance(options[name], dict):
            assert (list(default) if isinstance(default, tuple) else default) == options[name], name


def test_an_error_names_the_keyword_and_no_flag():
    with pytest.raises(ValueError, match="`min_dice` must be from 0 to 1"):
        kintok.GroupingConfig(min_dice=2)
    with pytest.raises(ValueError, match="`max_slots` does not apply"):
        GroupedTokenizer.train((), kintok.TokenizerConfig(max_slots=3))


def test_a_regex_tokenizer_has_its_own_size():
    config = kintok.TokenizerConfig(algorithm="regex", pattern=r"\d+")
    assert len(GroupedTokenizer.train((), config, text=map(str, range(40_000)), progress=False)) == 30_000
