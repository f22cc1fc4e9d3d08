//! What a user gets who names no setting.

use crate::support::*;

#[test]
fn the_default_split_is_multilingual_and_languages_are_balanced() {
    let scratch = Scratch::trained();
    scratch.ok("train --pairs sample.tsv:en,fr --vocab-size 1500 --pretokenizer multilingual --balance 0.3 --out named");
    assert!(scratch.read("tok/tokenizer.json") == scratch.read("named/tokenizer.json"));
}

#[test]
fn a_group_has_room_for_every_language_unless_its_size_was_chosen() {
    let scratch = Scratch::new();
    let room = |line: &str| {
        scratch.ok(line);
        kintok::Grouping::load(scratch.path("t")).unwrap().max_group_size()
    };
    let rows = sample_rows()
        .into_iter()
        .map(|row| format!("{0}\t{1}\t{1}\t{1}\t{2}\t{2}\n", row[0], row[1], row[2]));
    scratch.write("six", String::from_iter(rows));
    let six = "--pairs six:en,fr,es,it,de,nl --pivot en --out t";
    assert_eq!(room("train --pairs sample.tsv:en,fr --vocab-size 900 --out t"), 8);
    assert_eq!(room(&format!("train --tokenizer t {six}")), 12);
    assert_eq!(room("regroup t --max-group-size 5"), 5);
    assert_eq!(room(&format!("train --tokenizer t {six}")), 5);
}

#[test]
fn cobpe_takes_the_lists_of_the_corpus() {
    let scratch = Scratch::new();
    scratch.ok("train --text sample.tsv:fr --algorithm cobpe --out t");
    let lists = scratch.read("t/modifiers.json");
    assert!(lists.contains("\"les\"") && !lists.contains("\"the\""));
}

#[test]
fn wordpiece_compresses_better_than_with_the_plain_ratio() {
    let scratch = Scratch::new();
    let tokens = |flags: &str| {
        scratch
            .ok(&format!("train --text sample.tsv:en --algorithm wordpiece --vocab-size 400 --out t{flags}"));
        scratch.json("stats t --text sample.tsv:en")[0]["tokens"].as_u64().unwrap()
    };
    assert!(tokens("") * 5 < tokens(" --score likelihood") * 4);
}

#[test]
fn weights_shuffle() {
    let scratch = Scratch::trained();
    let ids = |flags: &str| {
        scratch.ok(&format!("pack tok sample.tsv:en sample.tsv:fr --weights 3,1 --out p{flags}"));
        std::fs::read(scratch.path("p.ids.npy")).unwrap()
    };
    assert!(ids("") == ids(" --shuffle") && ids("") != ids(" --shuffle=no"));
}

#[test]
fn flags_override_a_config_file_and_their_defaults_do_not() {
    let scratch = Scratch::new();
    scratch.write("c.json", r#"{"text": ["sample.tsv:en"], "algorithm": "unigram", "vocab_size": 500}"#);
    assert_eq!(scratch.json("train --config c.json --out t")["vocab_size"], 500);
    assert_eq!(scratch.json("train --config c.json --vocab-size 450 --out t")["vocab_size"], 450);
    assert_has(scratch.read("t/tokenizer.json"), &["Unigram"]);
}
