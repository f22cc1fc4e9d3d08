"""What `kintok adapt` changes in English.

    python3 benches/keeping_english.py

A text with the same token ids has the same output, since no original weight changes. So a classifier's or a tagger's
answers can change only on the texts that are counted here.
"""

from __future__ import annotations

import tempfile
from pathlib import Path

from common import data_folder, kintok, lines_of, measure, use_peers

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
MODELS = [MINILM, "distilbert/distilbert-base-uncased-finetuned-sst-2-english", "dslim/bert-base-NER"]
PAIRS = {"French": "tatoeba/tatoeba:en,fr", "German": "news/news:en,de", "Twi": "tasks/tw/pairs:en,tw"}
# Model-written queries, made of words that are also French, German or Twi.
LOOK_ALIKES = """main menu|EU law|live chat support|It will die.|pain|car rental|coin|chair|a fort|place an order|son|pays
war|hat|gift|fast|die|bad|kind|rat|boot|bald man|an angel|also|me|no|so|won|Essen|De La Soul|a la carte menu|den|sale
the pain in my back|chat|four|figure|lit|or|on par|des moines weather|pour|store location|mine|fin|tag|wand|see""".replace(
    "\n", "|"
).split("|")


def english_texts() -> dict[str, list[str]]:
    from task_scores import labelled

    code = [
        line for path in sorted(Path(__file__).parent.glob("*.py")) for line in lines_of(path) if line.strip()
    ]
    return {
        "intents": labelled(data_folder() / "tasks/en/intents.jsonl")[0],
        "web text": lines_of(data_folder() / "mono/en.test.txt")[:2000],
        "news": lines_of(data_folder() / "ntrex/ntrex.en"),
        "look-alikes": LOOK_ALIKES,
        "code": code,
    }


def main(folder: Path) -> None:
    from sentence_transformers import SentenceTransformer
    from transformers import AutoTokenizer

    for model in MODELS:
        for language, pairs in PAIRS.items() if model == MINILM else [("German", PAIRS["German"])]:
            measure(
                kintok(), "-q", "adapt", model, "--pairs", data_folder() / pairs, "--no-eval", "--out", folder
            )
            old, new = (AutoTokenizer.from_pretrained(name) for name in (model, folder))
            embedder = SentenceTransformer(str(folder)) if model == MINILM else None
            cells = []
            for name, texts in english_texts().items():
                changed = [
                    text
                    for text, before, after in zip(
                        texts, old(texts).input_ids, new(texts).input_ids, strict=True
                    )
                    if before != after
                ]
                cells.append(f"{name} {len(changed)} of {len(texts)}")
                if embedder and changed:
                    cosines = embedder.similarity_pairwise(
                        embedder.encode(changed), SentenceTransformer(model).encode(changed)
                    )
                    cells[-1] += f" (lowest cosine {cosines.min():.2f}: {changed[cosines.argmin()][:40]!r})"
            print(f"{model} with {language}, texts with other ids: {', '.join(cells)}", flush=True)


if __name__ == "__main__":
    use_peers("sentence-transformers")
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch) / "model")
