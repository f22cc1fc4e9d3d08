"""Models that only read are adapted from pairs, and then run in the libraries that their users have."""

import signal
import subprocess
import sys
import time

import kintok
import pytest
import torch
import transformers
from conftest import PAIRS, SAMPLE
from kintok.torch._adapt.examples import Example
from kintok.torch._adapt.labels import Labels
from safetensors.torch import load_file
from sentence_transformers import SentenceTransformer
from test_adapt import ENGLISH, FRENCH, save_tiny

LOADERS = {
    "feature-extraction": transformers.AutoModel,
    "text-classification": transformers.AutoModelForSequenceClassification,
    "token-classification": transformers.AutoModelForTokenClassification,
}


def adapt(model, out, **keywords):
    return kintok.adapt(model, kintok.InMemory(PAIRS, ("en", "fr")), out, progress=False, **keywords)


def found(model, original):
    cosines = model.similarity(model.encode(FRENCH), original.encode(ENGLISH))
    return (cosines.argmax(1) == torch.arange(len(FRENCH))).float().mean()


@pytest.mark.parametrize("task", LOADERS)
def test_training_changes_the_table_alone_and_a_pipeline_runs_it(tmp_path, task):
    save_tiny(tmp_path / "old", "bert", loader=LOADERS[task])
    for name, steps in (("start", 0), ("trained", 3), ("again", 3)):
        adapt(tmp_path / "old", tmp_path / name, steps=steps)
    old, start, trained, again = (
        load_file(tmp_path / name / "model.safetensors") for name in ("old", "start", "trained", "again")
    )
    for name, value in trained.items():
        assert torch.equal(value, again[name]) and value.isfinite().all()
        is_table = "word_embeddings" in name
        assert torch.equal(value, start[name]) == torch.equal(value, old[name]) == (not is_table), name
    assert transformers.pipeline(task, str(tmp_path / "trained"), device="cpu")(FRENCH[0])


def test_sentence_transformers_finds_translations(tmp_path):
    save_tiny(tmp_path / "plain", "bert", loader=transformers.AutoModel)
    original = SentenceTransformer(str(tmp_path / "plain"), prompts={"query": "find: "}, device="cpu")
    original.save(str(tmp_path / "old"))
    report = adapt(tmp_path / "old", tmp_path / "new")
    adapted = SentenceTransformer(str(tmp_path / "new"), device="cpu")
    assert report["kind"] == "embedder" and adapted.prompts["query"] == "find: "
    assert found(adapted, original) > found(original, original) + 0.1


def test_steps_need_pairs(tmp_path):
    save_tiny(tmp_path / "old", "bert", loader=transformers.AutoModel)
    with pytest.raises(ValueError, match="give `pairs`"):
        kintok.adapt(tmp_path / "old", out=tmp_path / "new", text=FRENCH, steps=1, progress=False)
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_run_keeps_the_earlier_result_and_leaves_no_hidden_folder(tmp_path, stop):
    save_tiny(tmp_path / "old", "bert", loader=transformers.AutoModel)
    adapt(tmp_path / "old", tmp_path / "new")
    before = (tmp_path / "new/model.safetensors").read_bytes()
    command = f"-m kintok adapt old --pairs {SAMPLE}:en,de --steps 1000000 --out new -q".split()
    with subprocess.Popen([sys.executable, *command], cwd=tmp_path, stderr=subprocess.PIPE, text=True) as run:
        while run.poll() is None and not any(tmp_path.glob(".kintok-*/model.safetensors")):
            time.sleep(0.05)
        run.send_signal(stop)
        assert "Traceback" not in run.communicate(timeout=60)[1]
    assert run.returncode not in (0, 1, 2) and (tmp_path / "new/model.safetensors").read_bytes() == before
    if stop == signal.SIGKILL:
        adapt(tmp_path / "old", tmp_path / "new")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["new", "old"]


def test_a_name_that_is_turned_around_still_begins_with_its_first_word():
    labels = Labels({0: "O", 1: "B-LOC", 2: "I-LOC"})
    # "in Lagos State , Accra" becomes "ni ipinle ti Eko Accra", in which "ti" has no link.
    links = [(0, 0, 1.0), (2, 1, 1.0), (1, 3, 1.0), (4, 4, 1.0)]
    example = Example((0,) * 5, (0,) * 5, links, [list(range(5))] * 2)
    _, targets, _ = labels.carried(example, 10 * torch.eye(3)[[0, 1, 2, 0, 1]], 5)
    assert targets.argmax(1).tolist() == [0, 1, 2, 2, 1]
    _, targets, _ = Labels({0: "NOUN", 1: "VERB", 2: "ADP"}).carried(
        example, torch.eye(3)[[2, 0, 1, 0, 0]], 5
    )
    assert targets.argmax(1).tolist() == [2, 1, 0, 0, 0]


@pytest.mark.parametrize("marks", ["BIES", "BILU"])
def test_a_name_ends_where_its_translation_does(marks):
    labels = Labels(dict(enumerate(["O", *(f"{mark}-LOC" for mark in marks)])))
    # A name of two words becomes one of three, turned around, one of one word becomes two, and one stays.
    links = [(1, 0, 1.0), (0, 2, 1.0), (2, 3, 1.0), (2, 4, 1.0), (3, 5, 1.0)]
    example = Example((0,) * 4, (0,) * 6, links, [list(range(4)), list(range(6))])
    _, targets, _ = labels.carried(example, 10 * torch.eye(5)[[1, 3, 4, 4]], 6)
    assert targets.argmax(1).tolist() == [1, 2, 3, 1, 3, 4]
    assert torch.allclose(targets.sum(1), torch.ones(6))
