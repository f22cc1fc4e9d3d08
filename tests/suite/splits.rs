//! Today's splits, rank files, normal forms and fair vocabularies, each against an outside oracle if there is one.

use std::fmt::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use kintok::{Algorithm, Tokenizer};
use proptest::prelude::*;
use tiktoken_rs::CoreBPE;

use crate::support::{Recognise, Scratch, config, load, sample, sample_rows, seeded, train, tricky_text};

type Oracle = Box<dyn Fn(&str) -> Vec<u32>>;

fn from_tiktoken(name: &str, oracle: CoreBPE, tokens: u32) -> (Tokenizer, Oracle) {
    let (scratch, mut ranks) = (Scratch::new(), String::new());
    for id in 0..tokens {
        writeln!(ranks, "{} {id}", BASE64_STANDARD.encode(oracle.decode_bytes(&[id]).unwrap())).unwrap();
    }
    scratch.write(name, &ranks);
    let tokenizer = load(scratch.path(name)).unwrap();
    assert!(tokenizer.to_rank_file().unwrap().ranks == ranks);
    (tokenizer, Box::new(move |text| oracle.encode_ordinary(text)))
}

fn with_tokenizers(tokenizer: Tokenizer) -> (Tokenizer, Oracle) {
    let mut oracle: tokenizers::Tokenizer = tokenizer.to_json().parse().unwrap();
    oracle.set_encode_special_tokens(true);
    (tokenizer, Box::new(move |text| oracle.encode_fast(text, false).unwrap().get_ids().to_vec()))
}

fn every_split() -> Vec<(Tokenizer, Oracle)> {
    let mut all = vec![
        from_tiktoken("cl100k_base.tiktoken", tiktoken_rs::cl100k_base().unwrap(), 100_256),
        from_tiktoken("o200k_base.tiktoken", tiktoken_rs::o200k_base().unwrap(), 199_998),
    ];
    let (scratch, splits) = (
        Scratch::new(),
        ["gpt2", "qwen --normalize nfc", "multilingual", "multilingual --normalize nfkc", r"\S+|\s+"],
    );
    for split in splits {
        scratch.ok(&format!("train --text sample.tsv:fr --vocab-size 900 --out tok --pretokenizer {split}"));
        all.push(with_tokenizers(load(scratch.path("tok")).unwrap()));
    }
    all
}

#[test]
fn the_ids_are_the_oracles_on_any_text() {
    let splits = every_split();
    proptest!(seeded(), |(tricky in tricky_text(), any in prop::collection::vec(any::<char>(), 0..12))| {
        let text = tricky + &String::from_iter(any);
        for (number, (tokenizer, oracle)) in splits.iter().enumerate() {
            prop_assert_eq!(tokenizer.encode_ordinary(&text).unwrap(), oracle(&text), "split {}", number);
        }
    });
}

fn data_lines(folder: &str) -> Vec<String> {
    let files = std::fs::read_dir(crate::support::data_folder().join(folder));
    let texts = files.unwrap().map(|file| std::fs::read_to_string(file.unwrap().path()).unwrap());
    texts.flat_map(|text| Vec::from_iter(text.lines().map(String::from))).collect()
}

#[test]
#[ignore = "needs KINTOK_DATA and SmolLM2's tokenizer"]
fn the_ids_are_the_oracles_on_real_text_and_on_every_character() {
    let mut texts = [data_lines("mono"), data_lines("ntrex")].concat();
    // Planes 4 to 13 are unassigned, and the last two are private.
    let characters = Vec::from_iter(('\0'..'\u{40000}').chain('\u{e0000}'..'\u{e1000}'));
    texts.extend(
        characters.chunks(64).map(|some| String::from_iter(some.iter().map(|own| format!("a{own}B {own}1")))),
    );
    let mut splits = every_split();
    splits.push(with_tokenizers(load("HuggingFaceTB/SmolLM2-135M").unwrap()));
    for (number, (tokenizer, oracle)) in splits.iter().enumerate() {
        // The oracles are slow, so only the published vocabularies read everything each time.
        let every = if number < 2 || std::env::var_os("KINTOK_ALL_TEXT").is_some() { 1 } else { 7 };
        for text in texts.iter().skip(number % every).step_by(every) {
            assert_eq!(tokenizer.encode_ordinary(text).unwrap(), oracle(text), "split {number}: {text}");
        }
    }
}

#[test]
fn the_multilingual_split_keeps_a_word_whole() {
    let scratch = Scratch::new();
    let words = ["ng'ombe", "l’eau", "किताब", "o\u{323}\u{300}ro\u{323}\u{300}", "می\u{200c}خواهم"];
    scratch.write("text.txt", words.join("\n"));
    scratch.ok("train --text text.txt --vocab-size 400 --pretokenizer multilingual --out tok");
    let tokenizer = load(scratch.path("tok")).unwrap();
    assert_eq!(words.map(|word| tokenizer.encode(word).unwrap().len()), [1; 5]);
}

#[test]
fn a_bad_pattern_is_refused() {
    let scratch = Scratch::new();
    for (pattern, cause) in [
        ("(", "no regular expression"),
        (r"\w+", "drops text"),
        (r"(?:a+)+(?=b)\b|(?s:.)", "backtracks"),
        ("gpt5", "multilingual"),
    ] {
        scratch.fails(&format!("train --text sample.tsv:en --out tok --pretokenizer {pattern}"), 2, &[cause]);
    }
}

#[test]
fn normalising_makes_both_forms_one_and_offsets_stay_in_the_original() {
    let scratch = Scratch::new();
    scratch.write("text.txt", "un café noir\nun cafe\u{301} noir\n".repeat(50));
    scratch.warns("train --text text.txt --vocab-size 300 --out plain", &["--normalize nfc"]);
    scratch.ok("train --text text.txt --vocab-size 300 --normalize nfc --out tok");
    let tokenizer = load(scratch.path("tok")).unwrap();
    let text = "un cafe\u{301} noir";
    assert_eq!(tokenizer.encode(text).unwrap(), tokenizer.encode("un café noir").unwrap());
    let spans = tokenizer.tokens(text, Recognise::All).unwrap();
    assert_eq!(
        Vec::from_iter(spans.into_iter().map(|token| &text[token.span])),
        ["un", " cafe\u{301}", " noir"]
    );
}

#[test]
fn a_written_rank_file_gives_tiktoken_the_same_ids() {
    let tokenizer = train(&sample("en,fr"), &config(Algorithm::ByteBpe, 900));
    let file = tokenizer.to_rank_file().unwrap();
    let ranks = file.ranks.lines().map(|line| line.split_once(' ').unwrap());
    let ranks = ranks.map(|(token, id)| (BASE64_STANDARD.decode(token).unwrap(), id.parse().unwrap()));
    let oracle = CoreBPE::new(ranks.collect(), Default::default(), &file.pattern).unwrap();
    for text in sample_rows().concat() {
        assert_eq!(oracle.encode_ordinary(&text), tokenizer.encode(&text).unwrap());
    }
}

#[test]
fn fair_merges_even_out_the_costs() {
    let scratch = Scratch::new();
    // Much English makes French dear.
    scratch.write(
        "more.en",
        String::from_iter(sample_rows().iter().map(|row| format!("{}\n", row[0]))).repeat(20),
    );
    let cost = |flags: &str| {
        scratch
            .ok(&format!("train --pairs sample.tsv:en,fr --text more.en --vocab-size 600 --out tok{flags}"));
        let rows = scratch.json("stats tok --pairs sample.tsv:en,fr");
        rows[1]["tokens"].as_f64().unwrap() / rows[0]["tokens"].as_f64().unwrap()
    };
    let (plain, fair) = (cost(" --balance 1"), cost(" --fair"));
    assert!(plain > 1.4 && (fair - 1.0).abs() < 0.1, "{plain} {fair}");
    scratch.fails("train --text more.en --fair --out tok", 2, &["--pairs"]);
}
