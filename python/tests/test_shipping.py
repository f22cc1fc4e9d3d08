"""From an adapted embedder to one that ships: evaluation, suggestions, a glossary, more data and an export."""

import csv
import json
import shutil
import subprocess
import sys

import kintok
import numpy as np
import pytest
import torch
from conftest import PAIRS, cli
from sentence_transformers import SentenceTransformer
from test_adapt import ENGLISH, FRENCH
from test_adapt_encoders import found

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
TRAINING, TEST = (
    [pair for index, pair in enumerate(PAIRS) if bool(index % 5) == wanted] for wanted in (True, False)
)


def adapt(model, pairs, out, **keywords):
    return kintok.adapt(model, kintok.InMemory(pairs, ("en", "fr")), out, progress=False, **keywords)


def write_rows(path, *rows):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(rows)
    return path


def refusal(*arguments):
    done = subprocess.run(
        [sys.executable, "-m", "kintok", *map(str, arguments)], capture_output=True, text=True
    )
    assert done.returncode == 1, done.stderr
    return done.stderr


def loaded(model):
    return SentenceTransformer(str(model), device="cpu")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shipping") / "model"
    adapt(MINILM, TRAINING, folder)
    return folder


def test_english_keeps_its_ids_and_the_folder_says_what_it_is(model):
    english = [
        *ENGLISH,
        "main menu",
        "EU law",
        "live chat support",
        "pain",
        "def f(x): return 2.5",
        "query: a chair",
    ]
    assert loaded(model).tokenizer(english).input_ids == loaded(MINILM).tokenizer(english).input_ids
    record, card = ((model / name).read_text("utf-8") for name in ("adaptation.json", "README.md"))
    assert json.loads(record)["base"]["name"] == MINILM and len(json.loads(record)["base"]["revision"]) == 40
    assert "apache-2.0" in card and MINILM in card and str(model.parent) not in record + card


def test_eval_agrees_with_sentence_transformers_and_leaves_out_what_was_learned(model, tmp_path):
    pairs = write_rows(tmp_path / "test.csv", ("en", "fr"), *TEST, *TRAINING[:7])
    (score,) = json.loads(cli("eval", "model", model, "--pairs", pairs, "--json"))["languages"]
    english, french = (list(side) for side in zip(*TEST, strict=True))
    before, after = (
        100 * float(found(loaded(name), loaded(MINILM), french, english)) for name in (MINILM, model)
    )
    assert (score["language"], score["left_out"], score["source_accuracy"]) == ("fr", 7, 100)
    assert [score["unadapted"], score["accuracy"]] == pytest.approx(
        [before, after], abs=1
    ) and after > before + 20


def test_an_answer_that_is_not_among_the_answers_is_an_error(model, tmp_path):
    (tmp_path / "faq.txt").write_text("The king is old.\nThe horse is tired.\n")
    rows = [("query", "answer"), ("Un vieux roi", "the king is old."), ("Un cheval", "The horse is tired.")]
    arguments = [
        "eval",
        "model",
        model,
        "--answers",
        tmp_path / "faq.txt",
        "--queries",
        tmp_path / "test.fr.csv",
    ]
    write_rows(arguments[-1], *rows)
    assert json.loads(cli(*arguments, "--json"))["languages"][0]["accuracy"] == 100
    write_rows(arguments[-1], *rows, ("Un chien", "A dog."))
    assert "line 4" in refusal(*arguments)


def test_a_sheet_of_missing_words_comes_back_as_a_glossary_that_is_obeyed(model, tmp_path):
    faq = [
        "What is the interest on my loan?",
        "=Set an alarm, please",
        "The king is old.",
        "My loan has interest.",
    ]
    (tmp_path / "faq.txt").write_text("\n".join(faq))
    assert cli("suggest", model, "--text", tmp_path / "faq.txt", "--sentences", 1).strip() == faq[0]
    cli("suggest", model, "--text", tmp_path / "faq.txt", "--words", 5, "--out", tmp_path / "sheet.csv")
    header, *rows = csv.reader((tmp_path / "sheet.csv").read_text("utf-8-sig").splitlines())
    assert {row[0] for row in rows[:2]} == {"interest", "loan"} and not any(
        cell.startswith("=") for row in rows for cell in row
    )

    # The last entry contradicts the pairs, and the others' rows stay blank.
    entries = {"interest": "intérêt", "loan": "prêt bancaire", "alarm": "cheval"}
    write_rows(tmp_path / "sheet.csv", header, *([row[0], entries.get(row[0], ""), *row[2:]] for row in rows))
    kintok.adapt(model, out=tmp_path / "fixed", glossary=[tmp_path / "sheet.csv"], progress=False)
    fixed = loaded(tmp_path / "fixed")
    assert fixed.similarity_pairwise(fixed.encode([*entries]), fixed.encode([*entries.values()])).min() >= 0.8
    assert "'interest'" in cli("inspect", tmp_path / "fixed", "--text", "Les intérêts sont grands.").replace(
        "' ", "'"
    )

    write_rows(tmp_path / "both.csv", ("en", "fr"), ("king", "roi"), ("dog", "roi"))
    assert "line 3" in refusal("adapt", model, "--glossary", tmp_path / "both.csv", "--out", tmp_path / "no")


def test_adding_pairs_gives_what_one_run_on_all_would(model, tmp_path):
    adapt(MINILM, TRAINING[::2], tmp_path / "half")
    adapt(tmp_path / "half", TRAINING[1::2], tmp_path / "both")
    english, french = (list(side) for side in zip(*TEST, strict=True))
    half, both, once = (
        float(
            torch.cosine_similarity(
                *(loaded(name).encode(side, convert_to_tensor=True) for side in (english, french))
            ).mean()
        )
        for name in (tmp_path / "half", tmp_path / "both", model)
    )
    assert half + 0.03 < both == pytest.approx(once, abs=0.03)


@pytest.mark.parametrize(("precision", "least_cosine"), [("f32", 0.9999), ("int8", 0.95)])
def test_fastembed_gives_the_vectors_of_sentence_transformers(model, tmp_path, precision, least_cosine):
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    folder = shutil.copytree(model, tmp_path / "model")
    cli("export", folder, "--onnx", folder / "model.onnx", "--precision", precision)
    TextEmbedding.add_custom_model(
        precision, PoolingType.MEAN, True, ModelSource(hf="local/model"), 384, "model.onnx"
    )
    texts = [*FRENCH[:10], *ENGLISH[:10]]
    vectors = np.stack(list(TextEmbedding(precision, specific_model_path=str(folder)).embed(texts)))
    assert (vectors * loaded(model).encode(texts)).sum(1).min() >= least_cosine


def test_documents_stand_wherever_pairs_do(tmp_path):
    for language, sentences in (("en", ENGLISH), ("fr", FRENCH)):
        (tmp_path / f"book.{language}.txt").write_text(" ".join(sentences), encoding="utf-8")
    documents = kintok.Documents(tmp_path / "book.en.txt", tmp_path / "book.fr.txt")
    first = kintok.sentence_pairs(documents, progress=False)[0]
    assert (first.first, first.second) == PAIRS[0] and first.confidence > 0.9
    assert " roi" in kintok.GroupedTokenizer.train(
        documents, kintok.TokenizerConfig(1500), progress=False
    ).group_of(" king")
    assert ("king", "roi") in {entry[:2] for entry in kintok.lexicon(documents, progress=False)}
    report = kintok.adapt(MINILM, documents, tmp_path / "model", no_eval=True, progress=False)
    assert [target["language"] for target in report["targets"]] == ["fr"]
