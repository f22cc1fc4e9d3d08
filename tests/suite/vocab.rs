use std::sync::LazyLock;

use kintok::vocab::{Score, SpecialTokens};
use kintok::{Algorithm::*, RegexTokenizer, Tokenizer};
use proptest::prelude::*;

use crate::support::*;

/// Every split of byte-level BPE, then the other kinds that lose nothing.
static EXACT: LazyLock<Vec<(Tokenizer, tokenizers::Tokenizer)>> = LazyLock::new(|| {
    let mut corpus = sample("en,fr,de");
    corpus
        .add_texts(
            None,
            [kintok::Result::<_>::Ok("12345 किताब 国王 <0x41> <unk> <|im_end|> ▁a \t\t  ".repeat(9))],
        )
        .unwrap();
    let splits = [false, true]
        .into_iter()
        .flat_map(|classic| [None, Some(1), Some(3)].map(|digits| (ByteBpe, classic, digits)));
    let kinds = splits.chain([Unigram, SpBpe, SpUnigram].map(|algorithm| (algorithm, false, None)));
    let make = |(algorithm, classic, digits)| {
        let mut config = config(algorithm, 1200);
        (config.linking.classic, config.vocabulary.common.split_digits) = (classic, digits);
        let tokenizer = train(&corpus, &config);
        (tokenizer.clone(), tokenizer.to_json().parse().unwrap())
    };
    kinds.map(make).collect()
});

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_string_comes_back_and_has_the_ids_of_the_tokenizers_crate(text in tricky_text()) {
        for (index, (tokenizer, oracle)) in EXACT.iter().enumerate() {
            let ordinary = tokenizer.encode_ordinary(&text).unwrap();
            prop_assert_eq!(&tokenizer.decode(&ordinary).unwrap(), &text);
            prop_assert!(!ordinary.iter().any(|&id| tokenizer.is_reserved(id)));
            if index < 6 || !text.contains('▁') {
                prop_assert_eq!(tokenizer.encode_special(&text).unwrap(), oracle.encode(text.as_str(), false).unwrap().get_ids().to_vec());
            }
            for token in tokenizer.tokens(&text, Recognise::All).unwrap() {
                prop_assert_eq!(tokenizer.token_bytes(token.id).unwrap(), &text.as_bytes()[token.span]);
            }
        }
    }

    #[test]
    fn drawn_segmentations_spell_the_text(text in tricky_text(), seed: u64) {
        for (tokenizer, is_unigram) in [(&EXACT[3].0, false), (&EXACT[6].0, true), (&EXACT[7].0, false)] {
            let ids = if is_unigram { tokenizer.encode_drawn(&text, Draw::Sample(0.2), seed, Recognise::None) } else { tokenizer.encode_drawn(&text, Draw::Dropout(0.3), seed, Recognise::None) };
            prop_assert_eq!(&tokenizer.decode(&ids.unwrap()).unwrap(), &text);
        }
    }
}

#[test]
fn drawn_segmentations_vary_with_the_seed_alone() {
    let text = "the king is in the old house";
    let draws: [&dyn Fn(u64) -> Vec<u32>; 3] = [
        &|seed| EXACT[3].0.encode_drawn(text, Draw::Dropout(0.3), seed, Recognise::None).unwrap(),
        &|seed| EXACT[6].0.encode_drawn(text, Draw::Sample(0.2), seed, Recognise::None).unwrap(),
        &|seed| EXACT[7].0.encode_drawn(text, Draw::Dropout(0.3), seed, Recognise::None).unwrap(),
    ];
    for draw in draws {
        assert!(std::collections::BTreeSet::from_iter((0..20).map(draw)).len() > 10);
        assert_eq!(draw(5), draw(5));
    }
    assert_eq!(
        EXACT[3].0.encode_drawn(text, Draw::Dropout(0.0), 1, Recognise::None).unwrap(),
        EXACT[3].0.encode(text).unwrap()
    );
    assert_eq!(
        EXACT[3].0.encode_drawn(text, Draw::Dropout(1.0), 1, Recognise::None).unwrap().len(),
        text.len()
    );
}

fn pieces(tokenizer: &Tokenizer, text: &str) -> Vec<String> {
    tokenizer
        .encode_ordinary(text)
        .unwrap()
        .iter()
        .map(|&id| tokenizer.id_to_token(id).unwrap().to_owned())
        .collect()
}

fn merges(tokenizer: &Tokenizer) -> serde_json::Value {
    serde_json::from_str::<serde_json::Value>(tokenizer.to_json()).unwrap()["model"]["merges"].take()
}

#[test]
fn classic_bpe_follows_the_textbook_example() {
    let tokenizer = train(&texts("there is a van in the fog"), &config(ClassicBpe, 100));
    assert_eq!(merges(&tokenizer), serde_json::json!(["t h", "th e", "n </w>"]));
    assert_eq!(pieces(&tokenizer, "theater"), ["the", "a", "t", "e", "r", "</w>"]);
    assert_eq!(tokenizer.decode(&tokenizer.encode(" the  van ").unwrap()).unwrap(), "the van");
}

#[test]
fn markers_in_the_text_stay_text() {
    let text = "a</w>b a</w>b </w> </w> ## ##x ##x";
    let classic = train(&texts(text), &config(ClassicBpe, 100));
    assert_eq!(classic.decode(&classic.encode(text).unwrap()).unwrap(), text);
    assert_eq!(pieces(&train(&texts(text), &config(Wordpiece, 100)), "##x"), ["#", "#", "x"]);
}

#[test]
fn wordpiece_prefers_the_pair_that_belongs_together() {
    let corpus = texts("quit quiz quote the the the that this then hot hat tot oh ah it at");
    let first_merge = |score| {
        let mut config = config(Wordpiece, 1000);
        config.vocabulary.wordpiece.score = Some(score);
        let tokenizer = train(&corpus, &config);
        let position = |token| tokenizer.token_to_id(token).unwrap_or(u32::MAX);
        assert_eq!(pieces(&tokenizer, "xyz"), ["[UNK]"]);
        ["qu", "th"].into_iter().min_by_key(|token| position(token)).unwrap()
    };
    assert_eq!([Score::Likelihood, Score::Frequency].map(first_merge), ["qu", "th"]);
}

#[test]
fn nbest_probabilities_fall_and_add_up_to_one() {
    let tokenizer = &EXACT[6].0;
    let found = tokenizer.nbest(" house", 1000, Recognise::None).unwrap();
    assert_eq!(found[0].ids, tokenizer.encode(" house").unwrap());
    assert!(found.len() > 2 && found.is_sorted_by(|a, b| a.probability >= b.probability));
    assert!((found.iter().map(|path| path.probability).sum::<f64>() - 1.0).abs() < 1e-9);
}

#[test]
fn digits_split_from_the_right() {
    assert_eq!(pieces(&EXACT[5].0, "12345"), ["12", "345"]);
    assert_eq!(pieces(&EXACT[4].0, "123"), ["1", "2", "3"]);
}

#[test]
fn a_word_of_a_megabyte_trains_and_comes_back() {
    let word = "abracadabra".repeat(100_000);
    for algorithm in [ByteBpe, ClassicBpe, Unigram, SpBpe, Cobpe] {
        let tokenizer = train(&texts(&word), &config(algorithm, 400));
        assert!(
            tokenizer.decode_positions(&tokenizer.positions(&word, Recognise::All).unwrap()).unwrap() == word,
            "{algorithm}"
        );
    }
}

#[test]
fn balance_gives_a_small_language_its_share() {
    let cost = |balance| {
        let mut corpus = sample("en,fr");
        corpus.add_texts(Some("hi"), [kintok::Result::<_>::Ok("राजा किताब पढ़ता है".to_owned())]).unwrap();
        let mut config = config(ByteBpe, 400);
        config.vocabulary.common.balance = balance;
        train(&corpus, &config).encode("राजा किताब").unwrap().len()
    };
    assert!(cost(Some(0.0)) * 2 < cost(Some(1.0)));
    assert_eq!(cost(None), cost(Some(0.3)));
}

#[test]
fn extending_keeps_old_ids_and_lists_old_pieces() {
    for old in [&EXACT[3].0, &EXACT[7].0] {
        let (new, added) =
            crate::extending::extend(old, &"привет мир ".repeat(5), None, &crate::extending::adding(12));
        assert_eq!(new.vocab_size(), old.vocab_size() + 12);
        assert_eq!(new.encode("the king").unwrap(), old.encode("the king").unwrap());
        assert!(new.encode(" привет").unwrap().len() < old.encode(" привет").unwrap().len());
        for token in added.tokens {
            let spelled: Vec<&[u8]> = token.pieces.iter().map(|&id| old.token_bytes(id).unwrap()).collect();
            assert_eq!(spelled.concat(), new.token_bytes(token.id).unwrap());
        }
    }
}

#[test]
fn the_regex_tokenizer_numbers_saves_and_refuses() {
    let mut tokenizer = RegexTokenizer::new(r"\w+").unwrap();
    tokenizer.train(["hello world hello"], 30_000).unwrap();
    assert_eq!(tokenizer.encode("hello, new world").unwrap(), [0, 1]);
    assert_eq!(tokenizer.decode(&[0, 1]).unwrap(), "hello world");

    let (scratch, mut special) = (Scratch::new(), SpecialTokens::default());
    special.unk = Some("<unk>".into());
    let odd = RegexTokenizer::new(r"(?<!x)\S+|\n")
        .unwrap()
        .with_vocab(["\n", r#""\n""#, "a\\b"])
        .unwrap()
        .with_special_tokens(special);
    odd.save(scratch.path("regex")).unwrap();
    let loaded = RegexTokenizer::from_file(scratch.path("regex")).unwrap();
    assert_eq!((loaded.get_vocab(), loaded.encode("a\\b new\n").unwrap()), (odd.get_vocab(), vec![2, 3, 0]));
    ["vocab.txt", "special_tokens_map.json"]
        .iter()
        .for_each(|name| std::fs::remove_file(scratch.path("regex").join(name)).unwrap());
    assert_eq!(RegexTokenizer::from_file(scratch.path("regex")).unwrap().vocab_size(), 0);

    assert_has(RegexTokenizer::new("ab(c").unwrap_err(), &["position"]);
    assert_has(
        RegexTokenizer::new(r"((?=a)a+)+\1b").unwrap().encode(&"a".repeat(60)).unwrap_err(),
        &["stopped"],
    );
}

#[test]
fn explain_shows_what_train_learns() {
    let scratch = Scratch::new();
    scratch.write("text.txt", "there is a van in the fog then\n");
    for algorithm in ["classic-bpe", "byte-bpe", "sp-bpe", "wordpiece", "unigram"] {
        let options = format!(
            "--algorithm {algorithm} --vocab-size {}",
            if algorithm == "unigram" { 300 } else { 280 }
        );
        let explained = scratch.json(&format!("explain there~is~a~van~in~the~fog~then {options}"));
        scratch.ok(&format!("train --text text.txt --out t {options}"));
        let trained = load(scratch.path("t")).unwrap();
        let list = |value: &serde_json::Value| value.as_array().cloned().unwrap_or_default();
        let learned: Vec<_> = list(&explained["merges"])
            .iter()
            .map(|merge| merge["token"].as_str().unwrap().to_owned())
            .collect();
        let last = (trained.vocab_size() - learned.len()..trained.vocab_size())
            .map(|id| trained.id_to_token(id as u32).unwrap());
        assert_eq!(learned, Vec::from_iter(last));
        let pieces =
            list(&explained["rounds"]).last().map(|round| list(&round["pieces"])).unwrap_or_default();
        assert!(pieces.iter().all(
            |piece| trained.token_to_id(piece["text"].as_str().unwrap()).is_none() == piece["is_pruned"]
        ));
        assert!(learned.len() + pieces.len() >= 2, "{algorithm}");
    }
}
