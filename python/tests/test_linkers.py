"""A Python object that links, and labels across the links."""

import json
from collections import Counter

import kintok
import pytest

PAIRS = [("the king", "le roi"), ("a king", "un roi"), ("the dog", "le chien"), ("a dog", "un chien")] * 5


class Company:
    """Links each word to the one that it stands with most often."""

    def fit(self, pairs):
        self.languages = {side.language for pair in pairs for side in pair}
        counts = Counter(f"{a}|{b}" for first, second in pairs for a in first.tokens for b in second.tokens)
        self.load(learned := json.dumps(counts).encode())
        return learned

    def load(self, learned):
        self.counts = Counter(json.loads(learned))

    def link(self, pairs):
        def best(word, others):
            return max(range(len(others)), key=lambda at: self.counts[f"{word}|{others[at]}"])

        return [[(at, best(word, b.tokens), 0.9) for at, word in enumerate(a.tokens)] for a, b in pairs]


def test_an_object_is_fitted_and_saved_and_makes_groups(tmp_path):
    linker = Company()
    aligner = kintok.WordAligner(kintok.InMemory(PAIRS, ("en", "fr")), aligner=linker)
    assert linker.languages == {"en", "fr"}
    aligner.save(tmp_path / "saved")
    loaded = kintok.WordAligner(saved=tmp_path / "saved", aligner=Company())
    assert loaded.align([("the king", "roi le")])[0].pharaoh() == "0-1 1-0"
    with pytest.raises(ValueError, match="Company alone"):
        kintok.WordAligner(saved=tmp_path / "saved").align(PAIRS)

    assert kintok.align(PAIRS, aligner=Company(), link_rule="joint")[0].pharaoh() == "0-0 1-1"
    assert kintok.GroupedTokenizer.train(PAIRS, aligner=Company()).group_of(" king") == [" king", " roi"]


def test_one_that_keeps_what_it_learns_to_itself_is_not_saved(tmp_path):
    class Quiet(Company):
        def fit(self, pairs):
            super().fit(pairs)

    aligner = kintok.WordAligner(PAIRS, aligner=Quiet())
    assert aligner.align()[0].pharaoh() == "0-0 1-1"
    with pytest.raises(ValueError, match="Quiet cannot be saved"):
        aligner.save(tmp_path / "saved")


@pytest.mark.parametrize(
    ("links", "cause"),
    [
        ([[(0, 7)]], "out of range"),
        ([[(-1, 0)]], "out of range"),
        ([[(0, 0, float("nan"))]], "NaN"),
        ([[], []], "2 pairs of 1"),
        ([[(0.5, 0)]], "each link must be"),
        (None, "must return a list"),
    ],
)
def test_faulty_links_name_their_maker(links, cause):
    class Faulty:
        def link(self, pairs):
            return links

    with pytest.raises(ValueError, match=f"Faulty.*{cause}"):
        kintok.align(PAIRS[:1], aligner=Faulty())


def test_spans_are_carried_to_the_translation():
    links = [kintok.Link(0, 2, 0.9), kintok.Link(1, 1, 0.9), kintok.Link(2, 0, 0.2)]
    pair = kintok.Alignment([["United", "Nations", "staff"], ["les", "Nations", "unies"]], [], links, 1.0)
    assert pair.project([(0, 2, "ORG"), (2, 3, "ROLE")]) == ([(1, 3, "ORG")], [(2, 3, "ROLE")])
    for outside in [(2, 4, "X"), (-1, 1, "X"), (1, 1, "X")]:
        with pytest.raises(IndexError):
            pair.project([outside])


def test_a_lexicon_shows_its_entries():
    shown = {row.source: row.example for row in kintok.lexicon(PAIRS, examples=True)}
    assert shown["king"] == ("a king", "un roi")
