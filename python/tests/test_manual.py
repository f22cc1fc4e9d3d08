"""Every shell and Python example in the README and the manual runs, on small stand-ins for its files and models."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest
import transformers
from conftest import PAIRS, ROOT, SAMPLE, cli
from test_adapt import save_tiny

PAGES = ["README.md", *(f"docs/{page.name}" for page in sorted((ROOT / "docs").glob("*.md")))]
BLOCK = re.compile(r"^```(sh|console|python|rust)\n(.*?)^```", re.M | re.S)
# These install kintok, need a cluster, or take an hour.
NOT_RUN = ("pip install", "ray job submit", "python -m examples.experiment")
MODELS = {
    "openai-community/gpt2": "llama",
    "HuggingFaceTB/SmolLM2-135M": "llama",
    "FacebookAI/xlm-roberta-base": "bert",
}
# What the repository's own build has made already is not built again.
CARGO = f"""#!/bin/sh
case "$*" in
  "run --release -- "*) shift 3; exec kintok "$@" ;;
  *kintok-word-vectors) cp {ROOT}/target/release/libword_vectors.so target/release/ ;;
  *kintok-diagonal) mkdir -p target/release; cp {ROOT}/target/release/libdiagonal.so target/release/ ;;
  *) exec {shutil.which("cargo")} "$@" ;;
esac
"""


def write_texts(folder):
    rows = [line.split("\t") for line in SAMPLE.read_text(encoding="utf-8").splitlines()[1:]]
    columns = {"en": 0, "fr": 1, "de": 2, "zu": 2, "sw": 1, "yo": 2, "hi": 2}
    texts = {language: [row[column] for row in rows] for language, column in columns.items()}
    files = {
        f"{prefix}.{language}": lines
        for prefix in ("corpus", "europarl", "pairs", "news", "test")
        for language, lines in texts.items()
    }
    files |= {"web.en.txt": texts["en"][:99], "news.zu.txt": texts["zu"][:60]}
    files |= {name: texts["en"] for name in ("english.txt", "text.txt", "docs.txt")}
    files |= {"new.tsv": ["\t".join(pair) for pair in PAIRS[:9]], "never.txt": ["king\troi"]}
    files["crawl.tsv"] = ["en\tyo", *("\t".join(pair) for pair in PAIRS * 3)]
    files |= {"wiki.multi.en.vec": ["1 2", "king 1 0"], "wiki.multi.fr.vec": ["1 2", "roi 1 0"]}
    files["web.en.jsonl.gz"] = [json.dumps({"text": text}) for text in texts["en"]]
    unit = '<tu><tuv xml:lang="en"><seg>a king</seg></tuv><tuv xml:lang="fr"><seg>un roi</seg></tuv></tu>'
    files["corpus.tmx"] = [f"<tmx><body>{unit}</body></tmx>"]
    files |= {f"{language}/book.txt": [" ".join(texts[language])] for language in ("en", "zu")}
    files |= {
        "faq.txt": texts["en"][::20],
        "filled.csv": ["source (en),target (zu)", "interest,inzalo", "alarm,"],
    }
    files |= {"more.en": ["The interest is high."], "more.zu": ["Die Zinsen sind hoch."]}
    for language in ("en", "zu"):
        questions = zip(texts[language][::20], texts["en"][::20], strict=True)
        files[f"questions.{language}.csv"] = [
            "query,answer",
            *(f'"So: {query}","{answer}"' for query, answer in questions),
        ]
    for name, lines in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")


@pytest.fixture(scope="module")
def fixtures(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fixtures")
    write_texts(folder)
    for name, kind in MODELS.items():
        save_tiny(folder / name, kind)
    save_tiny(folder / "sentence-transformers/all-MiniLM-L6-v2", "bert", loader=transformers.AutoModel)
    cli("train", "--pairs", f"{SAMPLE}:en,fr,de", "--vocab-size", 2048, "--out", folder / "tok")
    shutil.copytree(folder / "tok", folder / "my-tokenizer")
    cli("train", "--text", f"{SAMPLE}:en", "--algorithm", "unigram", "--out", folder / "unigram-tok")
    (folder / "bin").mkdir()
    for name, script in {
        "kintok": f'#!/bin/sh\nexec {sys.executable} -m kintok "$@"\n',
        "cargo": CARGO,
    }.items():
        (folder / "bin" / name).write_text(script)
        (folder / "bin" / name).chmod(0o755)
    return folder


def run(command, folder):
    environment = {**os.environ, "PATH": f"{folder / 'bin'}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, f"{command[-1]}\n{done.stderr[-3000:]}"
    return done.stdout


def shell(script, folder):
    return run(["bash", "-e", "-o", "pipefail", "-c", script], folder)


def replay(session, folder):
    """Runs each command of a console block. What the block shows of its output must be in it."""
    for command, shown in re.findall(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", session, re.M):
        printed = shell(command, folder)
        for part in re.split(r"\.\.\.|…|\n", shown):
            assert part.strip() in printed, printed


@pytest.mark.parametrize("page", [page for page in PAGES if page != "docs/rust.md"])
def test_the_examples_run(page, fixtures, tmp_path):
    folder = shutil.copytree(fixtures, tmp_path / "work")
    (tmp_path / "kintok").symlink_to(ROOT)
    for name in ("tests", "plugins"):
        (folder / name).symlink_to(ROOT / name)
    blocks = BLOCK.findall((ROOT / page).read_text(encoding="utf-8"))
    for language, code in blocks:
        if code.startswith(NOT_RUN):
            continue
        if language == "sh":
            shell(code, folder)
        elif language == "console":
            replay(code, folder)
        elif language == "python":
            run([sys.executable, "-c", code], folder)
        else:
            (folder / "src/lib.rs").write_text(code)
