//! Tests on the real corpora in `KINTOK_DATA`, and on the sample inputs and grouptok's outputs beside that folder.

use std::collections::BTreeSet;

use kintok::{GroupedTokenizer, Grouping};
use serde_json::Value;

use crate::support::*;

fn with_data() -> Scratch {
    let scratch = Scratch::new();
    let data = data_folder();
    for (name, folder) in [
        ("inputs", data.with_file_name("inputs")),
        ("reference", data.with_file_name("reference")),
        ("data", data),
    ] {
        #[cfg(unix)]
        std::os::unix::fs::symlink(folder, scratch.path(name)).unwrap();
        #[cfg(windows)]
        std::os::windows::fs::symlink_dir(folder, scratch.path(name)).unwrap();
    }
    scratch
}

fn f1(scratch: &Scratch, folder: &str, language: &str) -> f64 {
    scratch.json(&format!("eval groups {folder} --dictionary data/dictionaries/en-{language}.txt"))["f1"]
        .as_f64()
        .unwrap()
}

#[test]
#[ignore = "needs KINTOK_DATA"]
fn each_saved_form_reads_the_same_or_is_refused() {
    let scratch = with_data();
    for (source, result) in
        scratch.read("inputs/cases.tsv").lines().skip(1).map(|line| line.split_once('\t').unwrap())
    {
        match result {
            "same" => assert_eq!(
                scratch.ok(&format!("pairs inputs/{source}")),
                scratch.read("inputs/expected.jsonl"),
                "{source}"
            ),
            words => scratch.fails(&format!("pairs inputs/{source}"), 1, &Vec::from_iter(words.split(' '))),
        }
    }
}

#[test]
#[ignore = "needs KINTOK_DATA and mBERT"]
fn classic_gives_what_grouptok_gives() {
    let scratch = with_data();
    let expected = Grouping::load(scratch.path("reference/grouptok-0.5.0")).unwrap();
    for version in ["0.1.1", "0.5.0"] {
        let loaded =
            GroupedTokenizer::from_pretrained(scratch.path(format!("reference/grouptok-{version}"))).unwrap();
        assert_eq!(
            (loaded.eos_id(), loaded.additional_tokens().len(), loaded.grouping()),
            (Some(2), 2, &expected)
        );
    }
    scratch.ok("regroup reference/grouptok-0.5.0 --classic --counts reference/link-counts.json --out ruled");
    assert_eq!(Grouping::load(scratch.path("ruled")).unwrap(), expected);

    scratch.ok(&format!("train --classic --pairs reference/bible-1k.jsonl --vocab-size 4096 --additional-tokens <think> </think> --aligner {MBERT} --backend candle --out t"));
    let model = |folder: &str| {
        serde_json::to_value(
            tokenizers::Tokenizer::from_file(scratch.path(folder).join("tokenizer.json"))
                .unwrap()
                .get_model(),
        )
        .unwrap()
    };
    assert!(model("t") == model("reference/grouptok-0.5.0"));
    let together = |grouping: &Grouping| {
        BTreeSet::from_iter(grouping.groups().iter().flat_map(|ids| {
            ids.iter().flat_map(|&a| ids.iter().filter(move |&&b| a < b).map(move |&b| (a, b)))
        }))
    };
    let (ours, theirs) = (together(&Grouping::load(scratch.path("t")).unwrap()), together(&expected));
    assert!(ours.intersection(&theirs).count() * 100 >= ours.union(&theirs).count() * 98);
}

#[test]
#[ignore = "needs KINTOK_DATA and mBERT"]
fn mbert_aligns_the_gold_sets() {
    let scratch = with_data();
    for (name, bound) in [("enfr", 5.9), ("roen", 27.0), ("zhen", 18.2)] {
        let score = scratch.json(&format!(
            "eval alignment --gold data/gold/{name}.gold --pairs data/gold/{name}.src-tgt --aligner {MBERT}"
        ));
        assert!(score["aer"].as_f64().unwrap() <= bound, "{name}: {score}");
    }
}

#[test]
#[ignore = "needs KINTOK_DATA"]
fn the_default_rule_beats_the_classic_one() {
    let scratch = with_data();
    for (source, language, least) in
        [("bible/bible", "fr", 76.0), ("bible/bible", "de", 71.0), ("tatoeba/tatoeba", "fr", 83.0)]
    {
        scratch.ok(&format!("train --pairs data/{source}:en,{language} --out ours"));
        scratch.ok(&format!(
            "train --pairs data/{source}:en,{language} --out classic --classic --aligner statistical"
        ));
        let (ours, classic) = (f1(&scratch, "ours", language), f1(&scratch, "classic", language));
        assert!(ours >= least && ours >= classic + 3.0, "{source} {language}: {ours} against {classic}");
    }
}

#[test]
#[ignore = "needs KINTOK_DATA"]
fn twelve_languages_all_get_groups() {
    let (scratch, languages) = (with_data(), "en,fr,ar,de,es,hi,id,ja,ru,sw,th,zh");
    scratch.ok(&format!(
        "train --pairs data/ntrex/ntrex:{languages} --vocab-size 32000 --max-group-size 16 --out all"
    ));
    scratch.ok("train --pairs data/ntrex/ntrex:en,fr --tokenizer all --max-group-size 16 --out two");
    assert!(f1(&scratch, "all", "fr") >= f1(&scratch, "two", "fr") - 5.0);
    let tokenizer = GroupedTokenizer::from_pretrained(scratch.path("all")).unwrap();
    let with_english = || {
        tokenizer
            .grouping()
            .groups()
            .iter()
            .filter(|ids| ids.iter().any(|&id| tokenizer.token_language(id) == Some("en")))
            .flatten()
    };
    for language in languages.split(',') {
        assert!(
            with_english().filter(|&&id| tokenizer.token_language(id) == Some(language)).count() >= 150,
            "{language}"
        );
    }
}

#[test]
#[ignore = "needs KINTOK_DATA"]
fn cobpe_saves_positions_and_restores_every_file() {
    let scratch = with_data();
    for (language, modifiers, least) in [
        ("en", "en", 0.295),
        ("en", "auto", 0.35),
        ("es", "auto", 0.25),
        ("de", "auto", 0.25),
        ("id", "auto", 0.25),
        ("hi", "auto", 0.25),
    ] {
        let train = format!("train --text data/mono/{language}.train.txt --vocab-size 32768");
        scratch.ok(&format!("{train} --out bpe{}", if language == "hi" { "" } else { " --classic" }));
        scratch.ok(&format!("{train} --out {modifiers} --algorithm cobpe --modifiers {modifiers}"));
        let rows: Value =
            scratch.json(&format!("stats bpe {modifiers} --text data/mono/{language}.test.txt"));
        let saved = 1.0 - rows[1]["tokens"].as_f64().unwrap() / rows[0]["tokens"].as_f64().unwrap();
        assert!(saved >= least, "{language} with {modifiers}: {saved}");
    }
    let tokenizers = ["en", "auto"].map(|name| load(scratch.path(name)).unwrap());
    // The tasks are more text of the same languages.
    for name in
        kintok_base::files::under(&scratch.path("data")).iter().filter(|name| !name.starts_with("tasks"))
    {
        let text = scratch.read(&format!("data/{name}"));
        assert!(tokenizers.iter().all(|tokenizer| {
            tokenizer.decode_positions(&tokenizer.positions(&text, Recognise::None).unwrap()).unwrap() == text
        }));
    }
}

#[test]
#[ignore = "needs KINTOK_DATA"]
fn groups_reach_languages_with_many_forms() {
    let scratch = with_data();
    for (language, least) in [("zu", 22.0), ("yo", 17.0)] {
        let data = format!("data/distant/news-{language}");
        scratch.ok(&format!("train --pairs {data}:en,{language} --out t"));
        let score = scratch.json(&format!("eval groups t --pairs {data}-test:en,{language}"));
        assert!(score["reach"].as_f64().unwrap() >= least, "{score}");
    }
}
