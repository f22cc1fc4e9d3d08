import json

import kintok
import pytest
from conftest import PAIRS, SAMPLE, cli


def test_align_and_lexicon_give_what_the_commands_give():
    aligned = kintok.align(PAIRS, symmetrize="grow-diag-final-and")
    command = ["align", "--pairs", f"{SAMPLE}:en,fr", "--symmetrize", "grow-diag-final-and"]
    assert [pair.pharaoh() for pair in aligned] == cli(*command).splitlines()
    first = json.loads(cli(*command, "--json").splitlines()[0])
    assert first["offsets"] == [[list(span) for span in side] for side in aligned[0].offsets]
    assert first["score"] == pytest.approx(aligned[0].score, abs=1e-4)
    printed = [line.split("\t")[:3] for line in cli("lexicon", "--pairs", f"{SAMPLE}:en,fr").splitlines()]
    assert [[row.source, row.target, str(row.links)] for row in kintok.lexicon(PAIRS)] == printed[1:]


def test_an_aligner_is_fitted_once_and_used_many_times(tmp_path):
    fitted = kintok.WordAligner(PAIRS)
    fitted.save(tmp_path / "aligner.json")
    for aligner in (fitted, kintok.WordAligner(saved=tmp_path / "aligner.json")):
        true, empty, wrong = aligner.align(
            [("the old king", "le vieux roi"), ("alone", ""), ("the old king", "nous mangeons ici")]
        )
        assert true.pharaoh() == "0-0 1-1 2-2" and true.words[1] == ["le", "vieux", "roi"]
        assert empty.links == [] and wrong.score < 0.5 < true.score
    with pytest.raises(ValueError, match="either pairs"):
        kintok.WordAligner()
