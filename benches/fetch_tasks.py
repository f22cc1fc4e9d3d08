"""Downloads the pairs and tasks of `adapting.py` from their public repositories into $KINTOK_DATA/tasks.

    KINTOK_DATA=data python3 benches/fetch_tasks.py [LANGUAGE...]

docs/benchmarks.md credits each data set. Some are licensed for non-commercial use only.
"""

from __future__ import annotations

import argparse
import csv
import io
import json
import urllib.error
import urllib.request
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from common import data_folder

LAFAND = "masakhane-io/lafand-mt/HEAD/data"
SEED = "openlanguagedata/seed/4584967/seed"
FLORES = "Helsinki-NLP/OPUS-MT-testsets/HEAD/testsets/flores200_dataset/devtest"
SIB = "dadelani/sib-200/HEAD/data/annotated"
INJONGO = "masakhane-io/masakhane-nlu/HEAD/InjongoIntent"
MASAKHANER = "masakhane-io/masakhane-ner/HEAD/MasakhaNER2.0/data"


class Language(NamedTuple):
    code: str
    """The three-letter code in Masakhane's repositories, or "" for a language that they lack."""
    flores: str
    """The code and script in FLORES-200."""


LANGUAGES = {
    "en": Language("eng", "eng_Latn"),
    "sw": Language("swa", "swh_Latn"),
    "zu": Language("zul", "zul_Latn"),
    "yo": Language("yor", "yor_Latn"),
    "tw": Language("twi", "twi_Latn"),
    "dz": Language("", "dzo_Tibt"),
    "mni": Language("", "mni_Beng"),
}


class Downloader(NamedTuple):
    server: str

    def text(self, path: str) -> str:
        with urllib.request.urlopen(f"{self.server}/{path}", timeout=60) as response:
            return response.read().decode("utf-8-sig").replace("\r\n", "\n")

    def lines(self, *paths: str) -> list[str]:
        return [line for path in paths for line in self.text(path).removesuffix("\n").split("\n")]

    def pairs(self, language: Language) -> list[list[str]]:
        """The English sentences, and their translations."""
        code, splits = language.code, ("train", "dev")
        if not code:
            return [self.lines(f"{SEED}/{name}") for name in ("eng_Latn", language.flores)]
        try:
            rows = self.lines(*(f"{LAFAND}/json_files/en-{code}/{split}.json" for split in splits))
        except urllib.error.HTTPError as error:
            if error.code != 404:
                raise
            folder = f"{LAFAND}/text_files/en-{code}"
            return [self.lines(*(f"{folder}/{split}.{side}" for split in splits)) for side in ("en", code)]
        translations = [json.loads(row)["translation"] for row in rows if row.strip()]
        return [[" ".join(pair[side].splitlines()) for pair in translations] for side in ("en", code)]

    def topics(self, language: Language) -> list[str]:
        tables = (self.text(f"{SIB}/{language.flores}/{split}.tsv") for split in ("train", "dev", "test"))
        rows = [row for table in tables for row in csv.DictReader(io.StringIO(table), delimiter="\t")]
        return [
            as_json(row["text"], row["category"])
            for row in sorted(rows, key=lambda row: int(row["index_id"]))
        ]

    def intents(self, language: Language, split: str) -> list[str]:
        rows = [
            json.loads(line)
            for line in self.lines(f"{INJONGO}/{language.code}/{split}.jsonl")
            if line.strip()
        ]
        return [as_json(row["text"], row["intent"]) for row in rows]

    def files(self, name: str) -> dict[str, list[str]]:
        """The lines of each file in a language's folder."""
        language = LANGUAGES[name]
        files = {
            "flores.txt": self.lines(f"{FLORES}/{language.flores[:3]}.devtest"),
            "topics.jsonl": self.topics(language),
        }
        if language.code:
            files["intents.jsonl"] = self.intents(language, "train" if name == "en" else "test")
        if name != "en":
            files["pairs.en"], files[f"pairs.{name}"] = self.pairs(language)
        if name != "en" and language.code:
            files["names.conll"] = self.lines(f"{MASAKHANER}/{language.code}/test.txt")
        return files


def as_json(text: str, label: str) -> str:
    return json.dumps({"text": text, "label": label}, ensure_ascii=False)


def fetch(downloader: Downloader, names: Iterable[str], tasks: Path) -> None:
    for name in dict.fromkeys(["en", *names]):
        files = downloader.files(name)
        (tasks / name).mkdir(parents=True, exist_ok=True)
        for file, lines in files.items():
            (tasks / name / file).write_bytes("".join(f"{line}\n" for line in lines).encode())
            print(f"{name}/{file}: {len(lines)} lines")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "languages", nargs="*", metavar="LANGUAGE", help=f"from {' '.join(LANGUAGES)} [default: all]"
    )
    parser.add_argument(
        "--server", default="https://raw.githubusercontent.com", help="a mirror of GitHub's raw files"
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.languages) - LANGUAGES.keys():
        parser.error(f"there are no tasks for {min(unknown)}")
    fetch(Downloader(arguments.server), arguments.languages or LANGUAGES, data_folder() / "tasks")
