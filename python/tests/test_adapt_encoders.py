"""Encoders are adapted from pairs, and then run in the libraries that their users have."""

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
from kintok.torch._adapt.labels import LabelProjector
from safetensors.torch import load_file
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules
from test_adapt import ENGLISH, FRENCH, save_tiny

LOADERS = {
    "feature-extraction": transformers.AutoModel,
    "text-classification": transformers.AutoModelForSequenceClassification,
    "token-classification": transformers.AutoModelForTokenClassification,
}


def adapt(model, out, **keywords):
    return kintok.adapt(model, kintok.InMemory(PAIRS, ("en", "fr")), out, progress=False, **keywords)


def found(model, original, targets=FRENCH, sources=ENGLISH):
    cosines = model.similarity(model.encode(targets), original.encode(sources))
    return (cosines.argmax(1) == torch.arange(len(targets))).float().mean()


@pytest.mark.parametrize("task", LOADERS)
def test_training_changes_only_the_embeddings_and_a_pipeline_runs_it(tmp_path, task):
    save_tiny(tmp_path / "old", "bert", loader=LOADERS[task])
    for name, steps in (("start", 0), ("trained", 3), ("again", 3)):
        adapt(tmp_path / "old", tmp_path / name, steps=steps)
    old, start, trained, again = (
        load_file(tmp_path / name / "model.safetensors") for name in ("old", "start", "trained", "again")
    )
    for name, value in trained.items():
        assert torch.equal(value, again[name]) and value.isfinite().all()
        is_embedding = "word_embeddings" in name
        assert torch.equal(value, start[name]) == torch.equal(value, old[name]) == (not is_embedding), name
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


def projected(names, teacher_tags, links, length):
    sides = range(len(teacher_tags)), range(length)
    example = Example(*map(tuple, sides), links, tuple(map(list, sides)))
    logits = 10 * torch.eye(len(names))[[names.index(tag) for tag in teacher_tags]]
    _, targets, _ = LabelProjector(dict(enumerate(names))).targets(example, logits, length)
    assert torch.allclose(targets.sum(1), torch.ones(length))
    return [names[tag] for tag in targets.argmax(1)]


def test_a_name_that_is_turned_around_still_begins_with_its_first_word():
    # "in Lagos State , Accra" becomes "ni ipinle ti Eko Accra", in which "ti" has no link.
    links = [(0, 0, 1.0), (2, 1, 1.0), (1, 3, 1.0), (4, 4, 1.0)]
    names = ["O", "B-LOC", "I-LOC"]
    assert projected(names, ["O", "B-LOC", "I-LOC", "O", "B-LOC"], links, 5) == [
        "O",
        "B-LOC",
        "I-LOC",
        "I-LOC",
        "B-LOC",
    ]
    assert projected(names, ["O", "I-LOC", "I-LOC", "O", "I-LOC"], links, 5) == ["O", *["I-LOC"] * 4]
    parts = projected(["NOUN", "VERB", "ADP"], ["ADP", "NOUN", "VERB", "NOUN", "NOUN"], links, 5)
    assert parts[:2] + parts[3:] == ["ADP", "VERB", "NOUN", "NOUN"]


@pytest.mark.parametrize("marks", ["BIES", "BILU"])
def test_a_name_ends_where_its_translation_does(marks):
    begin, inside, end, single = names = [f"{mark}-LOC" for mark in marks]
    # A name of two words becomes one of three, turned around, one of one word becomes two, and one stays.
    links = [(1, 0, 1.0), (0, 2, 1.0), (2, 3, 1.0), (2, 4, 1.0), (3, 5, 1.0)]
    assert projected(["O", *names], [begin, end, single, single], links, 6) == [
        begin,
        inside,
        end,
        begin,
        end,
        single,
    ]


def sentence_model(folder, pooling):
    """A tiny embedder with the given pooling, and a Dense layer after it."""
    save_tiny(folder / "plain", "bert", loader=transformers.AutoModel)
    encoder = modules.Transformer(str(folder / "plain"))
    width = encoder.get_embedding_dimension()
    stages = [
        encoder,
        modules.Pooling(width, pooling),
        modules.Dense(width * len(pooling), 24),
        modules.Normalize(),
    ]
    model = SentenceTransformer(modules=stages, device="cpu")
    model.save(str(folder / "old"))
    return model


@pytest.mark.parametrize("pooling", [["mean"], ["max", "cls"]])
def test_distillation_brings_unseen_translations_closer(tmp_path, pooling):
    original = sentence_model(tmp_path, pooling)
    training = kintok.InMemory([pair for index, pair in enumerate(PAIRS) if index % 5], ("en", "fr"))
    cosines = []
    for steps in (0, 60):
        kintok.adapt(tmp_path / "old", training, tmp_path / "new", steps=steps, progress=False)
        adapted = SentenceTransformer(str(tmp_path / "new"), device="cpu")
        cosines.append(
            adapted.similarity_pairwise(adapted.encode(FRENCH[::5]), original.encode(ENGLISH[::5])).mean()
        )
    assert 1 - cosines[1] < 0.9 * (1 - cosines[0]), cosines


def test_adapting_the_real_minilm_raises_retrieval(data, tmp_path):
    name = "sentence-transformers/all-MiniLM-L6-v2"
    kintok.adapt(name, kintok.Source(data / "tasks/zu/pairs", ("en", "zu")), tmp_path / "zu", progress=False)
    english, zulu = (
        (data / f"tasks/{code}/flores.txt").read_text("utf-8").splitlines()[:200] for code in ("en", "zu")
    )
    original, adapted = (SentenceTransformer(model, device="cpu") for model in (name, str(tmp_path / "zu")))
    assert found(original, original, zulu, english) < 0.4 < 0.8 < found(adapted, original, zulu, english)
