import _thread
import multiprocessing
import pickle
import signal
import subprocess
import sys
import threading
import time

import datasets
import pytest
from conftest import PAIRS, SAMPLE, Positional
from kintok import (
    CoBPETokenizer,
    GroupedTokenizer,
    Grouping,
    GroupingConfig,
    RegexTokenizer,
    Source,
    SpecialTokens,
    TokenizerConfig,
)


def test_quick_start(tok, tmp_path):
    tok.save_pretrained(tmp_path)
    loaded = GroupedTokenizer.from_pretrained(tmp_path)
    ids = loaded.encode(" king roi", bos=True, eos=True)
    group = loaded.grouping.token_group[ids[1]]
    assert loaded.pairs(ids)[1:3] == [(group, 0), (group, 1)]
    assert (loaded.decode(ids), loaded.grouping.token(group, 1)) == (" king roi", ids[2])
    assert loaded.group_of(" king") == loaded.group_of(ids[2]) == [" king", " roi"]
    assert [" king", " roi"] in loaded.readable_groups()
    assert loaded.to_hf()("Oui ? <think>").input_ids == loaded.encode("Oui ? <think>")
    assert loaded.offsets("é king") == [(0, 1), (1, 6)]
    script = f"import sys, kintok; kintok.GroupedTokenizer.from_pretrained({str(tmp_path)!r}).encode('a')"
    script += "; assert not {'torch', 'numpy'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_pairs_come_in_any_iterable():
    assert Source(SAMPLE, ("en", "fr"), rows=2).load() == PAIRS[:2]
    rows = datasets.Dataset.from_list([{"id": "1", "translation": {"en": en, "fr": fr}} for en, fr in PAIRS])
    for pairs in (
        rows,
        iter(PAIRS),
        [Source(SAMPLE, ("en", "fr"))],
        [*PAIRS[:100], Source(SAMPLE, ("en", "fr"))],
    ):
        assert GroupedTokenizer.train(pairs, TokenizerConfig(1500), progress=False).group_of(" king")[:2] == [
            " king",
            " roi",
        ]


def test_assigned_attributes_are_saved(tok, tmp_path):
    copy = pickle.loads(pickle.dumps(tok))
    copy.chat_template, copy.grouping = "{{ messages }}", Grouping.flat(len(tok))
    copy.save_pretrained(tmp_path)
    loaded = GroupedTokenizer.from_pretrained(tmp_path)
    assert (loaded.chat_template, loaded.readable_groups()) == ("{{ messages }}", [])
    rebuilt = GroupedTokenizer(tok.tokenizer, tok.grouping, special_tokens=tok.special_tokens)
    assert rebuilt.encode("king", eos=True) == tok.encode("king", eos=True)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_forked_child_encodes(tok):
    texts = [en for en, _ in PAIRS]
    expected = tok.encode_batch(texts)
    assert expected == [tok.encode(text) for text in texts]
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(tok.encode_batch, (texts,)).get(60) == expected


def test_errors_fit(tok, tmp_path):
    cases = [
        (TypeError, lambda: GroupedTokenizer.train("pairs.tsv")),
        (TypeError, lambda: GroupedTokenizer.train(["ab", "cd"])),
        (TypeError, lambda: tok.encode_batch("text")),
        (UnicodeEncodeError, lambda: tok.encode("\ud800")),
        (UnicodeEncodeError, lambda: GroupedTokenizer.train([("a", "\ud800")])),
        (IndexError, lambda: tok.decode([-1])),
        (IndexError, lambda: tok.pairs([len(tok)])),
        (IndexError, lambda: tok.grouping.token(0, 99)),
        (KeyError, lambda: tok.group_of("two words")),
        (FileNotFoundError, lambda: GroupedTokenizer.from_pretrained(tmp_path)),
        (FileNotFoundError, lambda: GroupedTokenizer.from_pretrained(tmp_path / "absent")),
        (ValueError, lambda: GroupedTokenizer.train([])),
        (ValueError, lambda: GroupingConfig(max_group_size=1)),
        (ValueError, lambda: TokenizerConfig(special_tokens=("a", "b"))),
        (ValueError, lambda: Grouping((0, 0), (0, 0), 2)),
    ]
    for kind, call in cases:
        with pytest.raises(kind):
            call()


def test_the_users_exceptions_come_through():
    error = ZeroDivisionError("mine")

    class Failing:
        def encode(self, texts):
            raise error

    def pairs():
        yield PAIRS[0]
        raise error

    for arguments in ({"pairs": PAIRS, "aligner": Failing()}, {"pairs": pairs()}):
        with pytest.raises(ZeroDivisionError) as raised:
            GroupedTokenizer.train(**arguments, progress=False)
        assert raised.value is error


def test_ctrl_c_stops_training():
    calls = []

    class Slow(Positional):
        def encode(self, texts):
            if not calls:
                threading.Timer(0, _thread.interrupt_main).start()
            calls.append(time.sleep(0.1))
            return super().encode(texts)

    # A shell's background job starts out ignoring Ctrl-C.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        GroupedTokenizer.train(PAIRS * 100, aligner=Slow(), progress=False)
    assert len(calls) < 100


def test_the_other_tokenizers(tmp_path):
    regex = RegexTokenizer(r"\w+", special_tokens=SpecialTokens(unk="?"))
    regex.train(["hello world hello"])
    regex.save(tmp_path)
    assert pickle.loads(pickle.dumps(RegexTokenizer.from_file(tmp_path))).encode("world new") == [2, 0]
    cobpe = pickle.loads(
        pickle.dumps(CoBPETokenizer.train(PAIRS, TokenizerConfig(1500, modifiers="en,fr"), progress=False))
    )
    (english,), (french,) = cobpe.encode_batch(["in the house", "dans la maison"])
    assert (cobpe.decode([french]), cobpe.pairs([english.base])[0][0]) == (
        "dans la maison",
        cobpe.pairs([french.base])[0][0],
    )
    unigram = GroupedTokenizer.train(
        config=TokenizerConfig(700, algorithm="unigram"), text=Source(SAMPLE, ["en"]), progress=False
    )
    assert unigram.nbest(" house", 2)[0][0] == unigram.encode(" house")


def test_a_path_in_the_wrong_place_is_named():
    with pytest.raises(ValueError, match="dictionary"):
        TokenizerConfig(dictionary="d.tsv")
    with pytest.raises(ValueError, match="names a file"):
        GroupedTokenizer.train(text=[__file__], progress=False)


def test_a_pickled_tokenizer_saves_the_same_folder(tok, tmp_path):
    def saved(own):
        own.save_pretrained(tmp_path)
        return {path.name: path.read_bytes() for path in tmp_path.iterdir()}

    assert "link-counts.json" in saved(tok) and saved(tok) == saved(pickle.loads(pickle.dumps(tok)))


def test_a_source_skips_only_its_own_bad_records(tmp_path):
    for name in "ab":
        (tmp_path / name).write_text("a king\tun roi\nbroken\na dog\tun chien\n")
    with pytest.raises(ValueError, match="b, line 2"):
        GroupedTokenizer.train(
            [Source(tmp_path / "a", skip_bad=True), Source(tmp_path / "b")], progress=False
        )


def test_cobpes_flat_arrays_hold_its_positions():
    cobpe = CoBPETokenizer.train(PAIRS, TokenizerConfig(1500, modifiers="en,fr"), progress=False)
    texts = ["", *(text for pair in PAIRS for text in pair)] * 3
    bases, modifiers, bounds = cobpe.encode_batch(texts, flat=True)
    positions = list(zip(bases.tolist(), map(tuple, modifiers.tolist()), strict=True))
    assert [
        positions[start:end] for start, end in zip(bounds, bounds[1:], strict=False)
    ] == cobpe.encode_batch(texts)
