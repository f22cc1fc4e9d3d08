//! Mixed text: words are swapped for their translations, so that a model meets those in the same contexts.

use kintok_base::error::Result;
use kintok_base::progress::Progress;
use kintok_base::random::Random;
use kintok_base::text::{composed, is_letter};
use kintok_corpus::PairList;
use rustc_hash::FxHashMap;

use super::PackOptions;

pub struct Switch {
    rate: f64,
    lexicons: Vec<Lexicon>,
}

struct Lexicon {
    /// The language of the words that it swaps, if that was named.
    language: Option<String>,
    /// The best translation of each word in lower case.
    best: FxHashMap<String, String>,
}

impl Lexicon {
    fn new(list: PairList) -> Self {
        let mut best = FxHashMap::default();
        for entry in list.entries {
            let [word, translation] = entry.words;
            best.entry(key(word.trim())).or_insert_with(|| translation.trim().to_owned());
        }
        best.retain(|word, translation| *word != key(translation));
        Self { language: list.languages.map(|[first, _]| first), best }
    }

    /// English "a" is a French word too, which must not be swapped in French text.
    fn applies_to(&self, language: Option<&str>) -> bool {
        self.language.as_deref().zip(language).is_none_or(|(own, other)| own == other)
    }
}

pub struct Switched {
    pub text: String,
    pub swaps: u64,
}

fn key(word: &str) -> String {
    let lower = word.to_lowercase();
    if lower.is_ascii() { lower } else { composed(&lower).replace('’', "'") }
}

/// The length of the word that `text` starts with. An apostrophe between letters is a part of it.
fn word_length(text: &str) -> usize {
    let is_inside = |at: usize, character: char| {
        matches!(character, '\'' | '’') && text[at + character.len_utf8()..].starts_with(is_letter)
    };
    let end = text.char_indices().find(|&(at, character)| !is_letter(character) && !is_inside(at, character));
    end.map_or(text.len(), |(at, _)| at)
}

impl Switch {
    pub fn read(rate: f64, options: &PackOptions, progress: &Progress) -> Result<Self> {
        let mut lexicons = Vec::new();
        for source in &options.lexicon {
            lexicons.push(Lexicon::new(PairList::read(source, progress)?));
        }
        Ok(Self { rate, lexicons })
    }

    /// Whether a lexicon would be used on text in `language` for want of knowing better.
    pub fn has_to_guess(&self, language: Option<&str>) -> bool {
        language.is_none() || self.lexicons.iter().any(|lexicon| lexicon.language.is_none())
    }

    pub fn apply(&self, text: &str, language: Option<&str>, random: &mut Random) -> Switched {
        let (mut switched, mut rest) = (Switched { text: String::with_capacity(text.len()), swaps: 0 }, text);
        while let Some(start) = rest.find(is_letter) {
            let end = start + word_length(&rest[start..]);
            let word = &rest[start..end];
            switched.text.push_str(&rest[..start]);
            match self.draw(word, language, random) {
                Some(translation) => switched.push_in_place_of(word, translation),
                None => switched.text.push_str(word),
            }
            rest = &rest[end..];
        }
        switched.text.push_str(rest);
        switched
    }

    /// The translation from one of the lexicons that list `word`, or none if it is to stay.
    fn draw(&self, word: &str, language: Option<&str>, random: &mut Random) -> Option<&str> {
        if random.unit() >= self.rate {
            return None;
        }
        let (word, lexicons) = (key(word), self.lexicons.iter().filter(|own| own.applies_to(language)));
        let translations: Vec<&String> = lexicons.filter_map(|lexicon| lexicon.best.get(&word)).collect();
        let drawn = (random.bits() as usize).checked_rem(translations.len())?;
        Some(translations[drawn])
    }
}

impl Switched {
    fn push_in_place_of(&mut self, word: &str, translation: &str) {
        let mut letters = translation.chars();
        if word.starts_with(char::is_uppercase) {
            self.text.extend(letters.next().into_iter().flat_map(char::to_uppercase));
        }
        self.text.extend(letters);
        self.swaps += 1;
    }
}
