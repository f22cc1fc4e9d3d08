//! `pack` for a training run: mixing, shuffling, validation, shards and swapped words.

use serde_json::Value;

use crate::support::{Scratch, sample_rows};

/// With the tokenizer `tok`, all the sample's English in `text.en`, and a tenth of its French in `text.fr`.
fn with_texts() -> Scratch {
    let (scratch, rows) = (Scratch::trained(), sample_rows());
    for (name, column, every) in [("text.en", 0, 1), ("text.fr", 1, 10)] {
        scratch.write(
            name,
            String::from_iter(rows.iter().step_by(every).map(|row| format!("{}\n", row[column]))),
        );
    }
    scratch
}

fn pack(scratch: &Scratch, flags: &str) -> Vec<String> {
    scratch.ok(format!("pack tok text.en text.fr --layout megatron --out p {flags}").trim_end());
    scratch.documents("p")
}

fn sorted(mut documents: Vec<String>) -> Vec<String> {
    documents.sort();
    documents
}

fn share_of_first(packed: &Value) -> f64 {
    packed["sources"][0]["tokens"].as_f64().unwrap() / packed["tokens"].as_f64().unwrap()
}

#[test]
fn weights_are_met_by_repeating_and_no_document_is_dropped() {
    let scratch = with_texts();
    for (flags, share) in
        [("--weights 3,1", 0.75), ("--weights text.fr=0.6,text.en=0.4", 0.4), ("--balance 0", 0.5)]
    {
        let packed = scratch.json(&format!("pack tok text.en text.fr --out p {flags}"));
        assert!((share_of_first(&packed) - share).abs() < 0.005, "{flags}: {packed}");
    }
    let [mut plain, mut mixed] = ["", "--balance 0"].map(|flags| sorted(pack(&scratch, flags)));
    plain.dedup();
    mixed.dedup();
    assert_eq!(plain, mixed);
}

#[test]
fn a_shuffle_keeps_the_documents_and_follows_its_seed_alone() {
    let scratch = with_texts();
    let (plain, shuffled) = (pack(&scratch, ""), pack(&scratch, "--shuffle --threads 1"));
    assert_ne!(shuffled, plain);
    assert_eq!(shuffled, pack(&scratch, "--shuffle --threads 3"));
    assert_ne!(shuffled, pack(&scratch, "--shuffle --seed 1"));
    assert_eq!(sorted(shuffled), sorted(plain));
}

#[test]
fn no_validation_document_is_trained_on_even_with_repetition() {
    let scratch = with_texts();
    let total = pack(&scratch, "").len();
    let training = pack(&scratch, "--validation 0.2 --balance 0");
    let validation = scratch.documents("p.validation");
    assert!((total / 8..total / 3).contains(&validation.len()));
    assert!(validation.iter().all(|document| !training.contains(document)));
}

#[test]
fn the_shards_together_are_the_whole() {
    let scratch = with_texts();
    let shards = (1..=3).flat_map(|number| pack(&scratch, &format!("--shard {number}/3")));
    assert_eq!(sorted(shards.collect()), sorted(pack(&scratch, "")));
}

#[test]
fn switching_swaps_whole_words_and_counts_them() {
    let scratch = Scratch::trained();
    scratch.write("text.en", "The king likes kingdoms.\n".repeat(400));
    scratch.write("words.tsv", "king\troi\n");
    let switch = |rate: f64| {
        let flags = format!("--layout megatron --out p --lexicon words.tsv words.tsv --switch {rate}");
        let packed = scratch.json(&format!("pack tok text.en {flags}"));
        let swapped = scratch.documents("p").iter().filter(|text| *text == "The roi likes kingdoms.").count();
        assert_eq!(packed["sources"][0]["swapped_words"], swapped);
        swapped
    };
    assert_eq!([switch(0.0), switch(1.0)], [0, 400]);
    assert!((70..130).contains(&switch(0.25)));
}

#[test]
fn bad_settings_name_their_fix() {
    let scratch = with_texts();
    for (arguments, words) in [
        ("text.en:0.3 text.fr:0.7", &["--weights"][..]),
        ("text.en text.fr --weights 1,2,3", &["the weight 3 has no source"]),
        ("text.en --weights text.de=1", &["text.de"]),
        ("text.en --validation 1", &["--validation", "between"]),
        ("text.en --switch 0.1", &["--lexicon"]),
    ] {
        scratch.fails(&format!("pack tok {arguments} --out p"), 2, words);
        assert!(!scratch.path("p.json").exists());
    }
}
