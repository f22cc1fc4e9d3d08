//! Adding tokens to every kind of tokenizer.

use kintok::jobs::extend::{self, ExtendOptions, ExtendTexts, Extension};
use kintok::{Algorithm, Corpus, Progress, Tokenizer};

use crate::support::{config, sample_rows, texts, train};

const KINDS: [Algorithm; 5] =
    [Algorithm::ByteBpe, Algorithm::SpBpe, Algorithm::Unigram, Algorithm::SpUnigram, Algorithm::Wordpiece];

fn column(number: usize) -> String {
    String::from_iter(sample_rows().iter().map(|row| format!("{}\n", row[number])))
}

pub fn adding(count: usize) -> ExtendOptions {
    let mut options = ExtendOptions::default();
    options.add = Some(count);
    options
}

pub fn extend(
    base: &Tokenizer,
    text: &str,
    keep: Option<&Corpus>,
    options: &ExtendOptions,
) -> (Tokenizer, Extension) {
    let texts = ExtendTexts { new: &texts(text), keep: keep.map(|keep| keep as _), old: None };
    let (extended, extension) =
        extend::run(&kintok::GroupedTokenizer::new(base.clone()), texts, options, &Progress::default())
            .unwrap();
    (extended.tokenizer().clone(), extension)
}

fn assert_tokenizers_agrees(tokenizer: &Tokenizer, text: &str) {
    let oracle: tokenizers::Tokenizer = tokenizer.to_json().parse().unwrap();
    for line in text.lines() {
        assert_eq!(oracle.encode(line, false).unwrap().get_ids(), tokenizer.encode(line).unwrap(), "{line}");
    }
}

#[test]
fn every_kind_gets_shorter_and_keeps_the_old_text() {
    let (english, german) = (column(0), column(2));
    let kept = texts(&english);
    for algorithm in KINDS {
        let (base, options) = (train(&kept, &config(algorithm, 600)), adding(150));

        let (extended, extension) = extend(&base, &german, Some(&kept), &options);
        assert_eq!(extended.vocab_size(), base.vocab_size() + 150, "{algorithm:?}");
        assert!(extension.new_text.tokens_after * 10 < extension.new_text.tokens_before * 9, "{algorithm:?}");
        for line in english.lines() {
            assert_eq!(extended.encode(line).unwrap(), base.encode(line).unwrap(), "{algorithm:?}");
        }
        for token in &extension.tokens {
            assert!(!token.token.chars().skip(1).any(|own| "▁Ġ".contains(own)), "{token:?} spans two words");
            assert!(token.pieces.iter().all(|&piece| (piece as usize) < base.vocab_size()));
        }
        assert_tokenizers_agrees(&extended, &german);
    }
}

#[test]
fn replacing_reuses_the_ids_of_a_third_language() {
    let (english, french, german) = (column(0), column(1), column(2));
    let kept = texts(&english);
    for algorithm in KINDS {
        let (base, mut options) =
            (train(&texts(&(english.clone() + &french)), &config(algorithm, 1100)), adding(40));
        options.replace = true;
        let (extended, extension) = extend(&base, &german, Some(&kept), &options);
        assert_eq!((extended.vocab_size(), extension.tokens.len()), (base.vocab_size(), 40), "{algorithm:?}");
        assert_eq!(extension.old_text.unwrap().changed, 0);
        assert!(extension.new_text.tokens_after < extension.new_text.tokens_before);
        assert_tokenizers_agrees(&extended, &(french.clone() + &german));
    }
}

#[test]
fn the_split_is_mended_for_the_new_script_alone() {
    let mut settings = config(Algorithm::ByteBpe, 600);
    settings.linking.classic = true;
    let (base, hindi) = (train(&texts(&column(0)), &settings), "किताब किताब\n".repeat(20));
    let mut options = adding(40);
    let (mended, _) = extend(&base, &hindi, None, &options);
    assert_eq!(mended.encode("किताब").unwrap().len(), 1);
    assert_eq!(mended.encode("cafe\u{301}s กิน").unwrap(), base.encode("cafe\u{301}s กิน").unwrap());
    assert_tokenizers_agrees(&mended, &hindi);
    options.keep_split = true;
    assert_eq!(extend(&base, &hindi, None, &options).0.encode("किताब").unwrap().len(), 5);
}
