"""A tiny model of each common family goes through `adapt`, and then through the loaders that its users have."""

import io
import json
import os
import shutil
import subprocess
import sys

import kintok
import pytest
import sentencepiece
import tokenizers
import transformers
from conftest import PAIRS, ROOT, cli
from test_adapt import ENGLISH, FRENCH
from test_trainer import SIZES

BERT = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
ROBERTA = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
# For each model type: the class, and its vocabulary file with the special tokens or SentencePiece's settings.
FAMILIES = {
    "bert": ("Bert", "vocab.txt", BERT),
    "electra": ("Electra", "vocab.txt", BERT),
    "mpnet": ("MPNet", "vocab.txt", [*ROBERTA, "[UNK]"]),
    "roberta": ("Roberta", "vocab.json", ROBERTA),
    "bart": ("Bart", "vocab.json", ROBERTA),
    "gpt2": ("GPT2", "vocab.json", ["<|endoftext|>"]),
    "qwen2": ("Qwen2", "vocab.json", ["<|endoftext|>"]),
    "xlm-roberta": ("XLMRoberta", "sentencepiece.bpe.model", {}),
    "deberta-v2": (
        "DebertaV2",
        "spm.model",
        {
            "pad_id": 0,
            "bos_id": 1,
            "eos_id": 2,
            "unk_id": 3,
            "pad_piece": "[PAD]",
            "bos_piece": "[CLS]",
            "eos_piece": "[SEP]",
            "unk_piece": "[UNK]",
        },
    ),
    "albert": (
        "Albert",
        "spiece.model",
        {"pad_id": 0, "unk_id": 1, "bos_id": -1, "eos_id": -1, "control_symbols": BERT[2:]},
    ),
    "t5": ("T5", "spiece.model", {"pad_id": 0, "eos_id": 1, "unk_id": 2, "bos_id": -1}),
    "llama": ("Llama", "tokenizer.model", {"model_type": "bpe", "byte_fallback": True}),
    "gemma": (
        "Gemma",
        "tokenizer.model",
        {
            "model_type": "bpe",
            "byte_fallback": True,
            "add_dummy_prefix": False,
            "pad_id": 0,
            "eos_id": 1,
            "bos_id": 2,
            "unk_id": 3,
            "eos_piece": "<eos>",
            "bos_piece": "<bos>",
        },
    ),
    # ModernBERT was published with a `tokenizer.json` alone.
    "modernbert": (None, "vocab.json", BERT),
}
DECODERS = ("gpt2", "qwen2", "llama", "gemma")
SEQ2SEQ = {
    "d_model": 32,
    "d_ff": 32,
    "d_kv": 8,
    "num_layers": 1,
    "encoder_layers": 1,
    "decoder_layers": 1,
    "encoder_ffn_dim": 32,
    "decoder_ffn_dim": 32,
}
TEXTS = [["The king is old."], ["Where does the king live?", "His horse is tired."]]
# It runs under both versions of transformers. Given `save`, it first adds the `tokenizer.json` that each class makes.
ENCODE = """
import json, sys, transformers
command, texts, target, *folders = sys.argv[1:]
results = {}
for folder in folders:
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    if command == "save":
        tokenizer.backend_tokenizer.save(folder.replace("-older", "-json") + "/tokenizer.json")
    inputs = [dict(tokenizer(*text)) for text in json.loads(texts)]
    results[folder] = [inputs, tokenizer.special_tokens_map, tokenizer.encode(target, add_special_tokens=False)]
print(json.dumps(results))
"""


def write_vocabulary(folder, file, special):
    if file == "vocab.txt":
        tokenizer = tokenizers.BertWordPieceTokenizer()
        tokenizer.train_from_iterator(ENGLISH, 600, special_tokens=special, show_progress=False)
    elif file == "vocab.json":
        tokenizer = tokenizers.ByteLevelBPETokenizer()
        tokenizer.train_from_iterator(ENGLISH, 800, special_tokens=special, show_progress=False)
    else:
        model, is_bpe = io.BytesIO(), "byte_fallback" in special
        plain = {"normalization_rule_name": "identity", "remove_extra_whitespaces": False} if is_bpe else {}
        lines = iter(ENGLISH + [line.lower() for line in ENGLISH])
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=lines,
            model_writer=model,
            vocab_size=800 if is_bpe else 450,
            character_coverage=1.0,
            minloglevel=2,
            **plain,
            **special,
        )
        return (folder / file).write_bytes(model.getvalue())
    tokenizer.save_model(str(folder))
    return tokenizer


def encoded(command, folders, version):
    environment = dict(os.environ)
    if version == 4:
        packages = ROOT / "target/transformers-4"
        assert packages.is_dir(), f"install it: pip install --target {packages} 'transformers==4.57.*'"
        environment.update(PYTHONPATH=str(packages), USE_TORCH="0")
    arguments = [command, json.dumps(TEXTS), FRENCH[0], *map(str, folders)]
    done = subprocess.run(
        [sys.executable, "-c", ENCODE, *arguments], env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-3000:]
    return json.loads(done.stdout.splitlines()[-1])


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """For each family, a model with only the older files and one with a `tokenizer.json`, before and after."""
    root = tmp_path_factory.mktemp("families")
    for family, (name, file, special) in FAMILIES.items():
        folder = root / f"{family}-{'older' if name else 'json'}"
        folder.mkdir()
        vocabulary = write_vocabulary(folder, file, special)
        settings = {"tokenizer_class": f"{name}Tokenizer", "legacy": True}
        settings |= {"add_bos_token": True} if name in ("Llama", "Gemma") else {}
        if not name:
            vocabulary.post_processor = tokenizers.processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
            vocabulary.save(str(folder / "tokenizer.json"))
            settings = {
                "tokenizer_class": "PreTrainedTokenizerFast",
                "model_input_names": ["input_ids", "attention_mask"],
                "pad_token": "[PAD]",
            }
        (folder / "tokenizer_config.json").write_text(json.dumps(settings))
        sizes = SEQ2SEQ if family in ("t5", "bart") else {**SIZES, "head_dim": 8}
        config = transformers.AutoConfig.for_model(family, vocab_size=832, pad_token_id=0, **sizes)
        loader = transformers.AutoModelForCausalLM if family in DECODERS else transformers.AutoModel
        (
            transformers.T5EncoderModel(config) if family == "t5" else loader.from_config(config)
        ).save_pretrained(folder)
        if name:
            shutil.copytree(folder, root / f"{family}-json")
    encoded("save", root.glob("*-older"), 4)
    originals = sorted(root.iterdir())
    for folder in originals:
        few_tokens = {"fit_tokens": 300} if folder.name.startswith(DECODERS) else {}
        kintok.adapt(
            folder,
            kintok.InMemory(PAIRS, ("en", "fr")),
            f"{folder}-fr",
            no_eval=True,
            progress=False,
            **few_tokens,
        )
    return originals


@pytest.mark.parametrize("version", [4, 5])
def test_english_keeps_its_inputs_and_the_target_gets_kintoks_ids(models, version):
    results = encoded("encode", [f"{folder}{suffix}" for folder in models for suffix in ("", "-fr")], version)
    wrong = {}
    for folder in models:
        (*before, target_before), (*after, target) = results[str(folder)], results[f"{folder}-fr"]
        ours = kintok.GroupedTokenizer.from_pretrained(f"{folder}-fr").encode(FRENCH[0])
        if after != before or target != ours or target == target_before:
            wrong[folder.name] = [before, after, target, ours]
    assert len(models) == 27 and not wrong, json.dumps(wrong)


def test_plain_tokenizers_agrees(models):
    for folder in models:
        saved = folder.with_name(folder.name.replace("-older", "-json")) / "tokenizer.json"
        old, new = (
            tokenizers.Tokenizer.from_file(str(file)) for file in (saved, f"{folder}-fr/tokenizer.json")
        )
        assert [new.encode(*text).ids for text in TEXTS] == [old.encode(*text).ids for text in TEXTS], (
            folder.name
        )
        ours = kintok.GroupedTokenizer.from_pretrained(f"{folder}-fr").encode(FRENCH[0])
        assert new.encode(FRENCH[0], add_special_tokens=False).ids == ours, folder.name


def copied(models, name, tmp_path, **settings):
    folder = shutil.copytree(models[0].with_name(name), tmp_path / "old")
    config = folder / "tokenizer_config.json"
    config.write_text(json.dumps({**json.loads(config.read_text()), **settings}))
    return folder


def extend(folder, text):
    (folder.parent / "text").write_text(f"{text}\n" * 500, encoding="utf-8")
    cli("extend", folder, "--text", folder.parent / "text", "--add", 30, "--out", folder.parent / "new")
    return transformers.AutoTokenizer.from_pretrained(folder.parent / "new")


def test_settings_added_tokens_and_named_templates_are_kept(models, tmp_path):
    folder = copied(models, "bert-json", tmp_path, strip_accents=False)
    size = len(transformers.AutoTokenizer.from_pretrained(folder))
    (folder / "added_tokens.json").write_text(json.dumps({"[e1]": size}))
    (folder / "additional_chat_templates").mkdir()
    (folder / "additional_chat_templates/tool_use.jinja").write_text("with tools")
    (folder / "chat_template.jinja").write_text("plain")
    extended = extend(folder, "tiếng việt")
    assert (
        extended.tokenize("tiếng [e1]") == ["tiếng", "[e1]"]
        and extended.convert_tokens_to_ids("[e1]") == size
    )
    assert extended.chat_template == {"default": "plain", "tool_use": "with tools"}


@pytest.mark.parametrize("has_prefix", [False, True])
def test_marks_join_their_letters_wherever_the_byte_level_split_stands(models, tmp_path, has_prefix):
    folder = copied(models, "modernbert-json", tmp_path)
    tokenizer, splits = (
        tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json")),
        tokenizers.pre_tokenizers,
    )
    tokenizer.pre_tokenizer = splits.Sequence(
        [splits.Punctuation("contiguous"), splits.ByteLevel(has_prefix), splits.Digits()]
    )
    tokenizer.save(str(folder / "tokenizer.json"))
    extended = extend(folder, "किताब")
    assert (
        len(extended.tokenize("किताब")) == 1
        and extended.encode(ENGLISH[0]) == tokenizer.encode(ENGLISH[0]).ids
    )


def test_a_class_that_kintok_cannot_rebuild_is_refused(models, tmp_path):
    folder = copied(models, "albert-older", tmp_path, tokenizer_class="ReformerTokenizer")
    with pytest.raises(ValueError, match="ReformerTokenizer"):
        kintok.adapt(folder, kintok.InMemory(PAIRS, ("en", "fr")), tmp_path / "new", progress=False)


@pytest.mark.parametrize("model_type", ["unigram", "bpe"])
def test_a_user_defined_piece_is_matched_as_sentencepiece_does(tmp_path, model_type):
    write_vocabulary(tmp_path, "own.model", {"user_defined_symbols": ["[DOC]"], "model_type": model_type})
    theirs = sentencepiece.SentencePieceProcessor(str(tmp_path / "own.model"))
    ours = kintok.GroupedTokenizer.from_pretrained(tmp_path / "own.model", require_groups=False)
    for text in ("a[DOC]dog", "a [DOC] dog", "[DOC]the king"):
        assert ours.encode(text) == theirs.encode(text), text
