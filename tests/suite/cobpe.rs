use std::sync::LazyLock;

use kintok::Algorithm::Cobpe;
use kintok::Tokenizer;
use kintok_vocab::Position;
use proptest::prelude::*;

use crate::support::*;

static ENGLISH: LazyLock<Tokenizer> = LazyLock::new(|| {
    let mut config = config(Cobpe, 1000);
    config.vocabulary.cobpe.modifiers = Some("en".into());
    train(
        &texts("ground hole there lived hobbit not dirty wet cat box dog's it's he's dog the in her for"),
        &config,
    )
});

static ALL: LazyLock<[Tokenizer; 3]> = LazyLock::new(|| {
    ["en", "en,fr,es,de,hi,id", "auto"].map(|modifiers| {
        let mut config = config(Cobpe, 900);
        config.vocabulary.cobpe.modifiers = Some(modifiers.into());
        train(&sample("en,fr,de"), &config)
    })
});

fn shown(tokenizer: &Tokenizer, text: &str) -> Vec<String> {
    tokenizer
        .positions(text, Recognise::All)
        .unwrap()
        .iter()
        .map(|position| tokenizer.describe(position))
        .collect()
}

#[test]
fn the_papers_examples() {
    assert_eq!(
        ENGLISH.modifiers().unwrap().slots().iter().map(|slot| slot.size()).collect::<Vec<_>>(),
        [2, 2, 11, 2, 10, 2, 30, 62]
    );
    assert_eq!(shown(&ENGLISH, "(in the ground)"), ["ground{det=the, prep=in, prefix='(', suffix=')'}"]);
    let expected = [
        "hole{det=a, prep=in, prep cap}",
        "ground{space, det=the, prep=in, suffix=','}",
        "there{space}",
        "lived{space}",
        "hobbit{space, det=a, suffix='.'}",
        "not{space, cap}",
        "dirty{space, det=a, suffix=','}",
        "wet{space}",
        "hole{space}",
    ];
    assert_eq!(
        shown(&ENGLISH, "In a hole in the ground, there lived a hobbit. Not a dirty, wet hole"),
        expected
    );
    let mut small = config(Cobpe, 300);
    small.vocabulary.cobpe.modifiers = Some("en".into());
    assert_eq!(
        shown(&train(&texts("hob bit"), &small), "The Hobbit!"),
        ["hob{cap, det=the, det cap}", "bit{suffix='!'}"]
    );
    assert_eq!(shown(&ENGLISH, "the the cat"), ["the", "cat{space, det=the}"]);
    assert_eq!(shown(&ENGLISH, "the in box"), ["the", "box{space, prep=in}"]);
    assert_eq!(shown(&ENGLISH, "for her."), ["for", "her{space, suffix='.'}"]);
    assert_eq!(shown(&ENGLISH, "cat's"), ["cat{suffix=\"'s\"}"]);
}

#[test]
fn only_a_plain_first_capital_becomes_a_modifier() {
    for text in ["NASA", "THE END", "McDonald", "iPhone", "ß", "ẞ", "İ", "ǅ", "É", "DOG'S"] {
        assert!(!shown(&ENGLISH, text).concat().contains("cap"), "{text}");
    }
    assert!(!shown(&ENGLISH, "the\u{a0}cat\tbox\ncat").concat().contains('{'));
}

#[test]
fn elisions_and_spaced_punctuation_attach() {
    assert_eq!(shown(&ALL[1], "Dans l'eau ;"), ["eau{det=\"l'\", prep=dans, prep cap, suffix=' ;'}"]);
}

#[test]
fn learned_modifiers_keep_to_the_budget_and_save_positions() {
    let slots = ALL[2].modifiers().unwrap().slots();
    assert!(slots.len() <= 12 && slots.iter().map(|slot| slot.values().len()).sum::<usize>() <= 3 * 128);
    let count = |tokenizer: &Tokenizer| {
        sample_rows()
            .iter()
            .map(|row| tokenizer.positions(&row[2], Recognise::All).unwrap().len())
            .sum::<usize>()
    };
    assert!(count(&ALL[2]) * 10 < count(&ALL[0]) * 8);
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_string_comes_back(text in tricky_text()) {
        for tokenizer in &*ALL {
            let positions = tokenizer.positions(&text, Recognise::None).unwrap();
            prop_assert_eq!(positions.iter().try_fold(0, |end, position| (position.span.start == end).then_some(position.span.end)), Some(text.len()));
            let reread: Vec<Position> = positions.iter().map(|position| position.to_string().parse().unwrap()).collect();
            prop_assert_eq!(&tokenizer.decode_positions(&reread).unwrap(), &text);
        }
    }

    #[test]
    fn anything_in_range_decodes(base in 0..900u32, values: [u16; 16]) {
        for tokenizer in &*ALL {
            let values: Vec<u16> = tokenizer.modifiers().unwrap().slots().iter().zip(values).map(|(slot, value)| value % slot.size() as u16).collect();
            prop_assert!(!tokenizer.decode_positions(&[Position::new(base, &values).unwrap()]).unwrap().is_empty());
        }
    }
}

#[test]
fn the_commands_round_trip_group_and_refuse() {
    let scratch = Scratch::new();
    assert_has(
        scratch.ok("train --algorithm cobpe --modifiers en,fr --pairs sample.tsv:en,fr --out t"),
        &["'in' = 'dans'"],
    );
    assert_has(scratch.ok("inspect t --word house"), &["'maison'"]);
    assert_eq!(
        scratch.ok(&format!("decode t {}", scratch.ok("encode t --ids In~the~house.").trim())),
        "In the house.\n"
    );
    assert!(scratch.read("t/tokenizer.json").parse::<tokenizers::Tokenizer>().is_err());
    scratch.ok("train --algorithm cobpe --modifiers t/modifiers.json --text sample.tsv:en --out u");
    scratch.fails("decode t 5 5:0,0,999", 1, &["position 1", "det"]);
    scratch.write(
        "bad.json",
        r#"{"slots": [{"name": "det", "kind": "text", "side": "before", "values": ["the", "", "the"]}]}"#,
    );
    scratch.fails(
        "train --algorithm cobpe --modifiers bad.json --text sample.tsv:en --out u",
        1,
        &["bad.json", "value 2", "duplicate value \"the\""],
    );
}
