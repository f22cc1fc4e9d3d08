//! A tokenizer's link counts are never dropped and never doubled.

use kintok::{GroupedTokenizer, Progress};

use crate::support::{Scratch, sample_rows};

/// With a tokenizer `none` that has no counts, and the corpora `a`, `b` and `c` of 40, 60 and 80 pairs.
fn with_corpora() -> Scratch {
    let (scratch, rows) = (Scratch::new(), sample_rows());
    scratch.ok("train --text sample.tsv:en sample.tsv:fr --vocab-size 1200 --out none");
    for (name, range) in
        [("a", 0..40), ("b", 40..100), ("c", 100..180), ("ab", 0..100), ("most-of-b", 45..100)]
    {
        let lines = rows[range].iter().map(|row| format!("{}\t{}\n", row[0], row[1]));
        scratch.write(name, format!("en\tfr\n{}", String::from_iter(lines)));
    }
    scratch
}

/// Trains `tok` on each of `runs` in turn.
fn train(scratch: &Scratch, runs: &[&str]) -> GroupedTokenizer {
    for (index, sources) in runs.iter().enumerate() {
        let start = if index == 0 { "none" } else { "tok" };
        scratch.ok(&format!("train --tokenizer {start} --pairs {sources} --out tok"));
    }
    GroupedTokenizer::from_pretrained(scratch.path("tok")).unwrap()
}

#[test]
fn each_pair_counts_once() {
    let scratch = with_corpora();
    for runs in [&["a", "b", "a"][..], &["a", "a b"], &["a", "ab"], &["a", "b", "ab"], &["b", "a", "b:fr,en"]]
    {
        assert_eq!(train(&scratch, runs).counts().unwrap().unwrap().pairs(), 100, "{runs:?}");
    }
    scratch.fails("train --tokenizer tok --pairs most-of-b --out tok", 1, &["counted before"]);
}

#[test]
fn every_order_of_adding_corpora_gives_the_same_counts() {
    let scratch = with_corpora();
    let sections = ["a b c", "a c b", "b a c", "b c a", "c a b", "c b a c a"].map(|order| {
        train(&scratch, &Vec::from_iter(order.split(' ')));
        serde_json::from_str::<serde_json::Value>(&scratch.read("tok/link-counts.json")).unwrap()["sections"]
            .take()
    });
    assert!(sections[0].is_array() && sections.iter().all(|own| *own == sections[0]));
}

#[test]
fn a_tokenizer_that_is_loaded_or_copied_saves_the_same_folder() {
    let scratch = with_corpora();
    let loaded = train(&scratch, &["a", "b"]);
    let saved = Vec::from_iter(
        loaded.snapshot().into_iter().map(|(name, _)| (scratch.read(&format!("tok/{name}")), name)),
    );
    std::fs::remove_dir_all(scratch.path("tok")).unwrap();
    for copy in [GroupedTokenizer::from_snapshot(&loaded.snapshot()).unwrap(), loaded.clone(), loaded] {
        copy.save_pretrained(scratch.path("again")).unwrap();
        assert!(saved.iter().all(|(text, name)| scratch.read(&format!("again/{name}")) == *text));
        assert!(
            GroupedTokenizer::open(scratch.path("again"), &Progress::default()).unwrap().sharing().is_ok()
        );
    }
}
