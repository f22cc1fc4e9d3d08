//! Learns the language identification of a [`Gate`] from the counts.
//!
//! A word is judged by its odds: its relative frequency in the target text over that in source text. An n-gram is
//! judged by the number of distinct words that have it on each side. Every rule errs towards the source, since a
//! missed target word only loses its meaning, while a false one changes an output that was right.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use kintok_base::text::is_unspaced;
use kintok_vocab::gate::{Gate, WordClass, any_gate_ngram, is_optional_mark};
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};
use unicode_normalization::UnicodeNormalization;

use super::counts::{AlignmentCounts, Map, WordReader};
use super::lexicon::SourceLexicon;
use super::words::{lower_case, unbounded};

/// A word or an n-gram is evidence for a language if it is this many times as frequent there.
const ODDS: f64 = 20.0;
/// A source word of at most this rank is no evidence, whatever its odds. German's `die` is one.
pub const COMMON_RANK: usize = 4000;
/// A source word is a hint at most, unless it is in this last share of the vocabulary and not on the source side.
const RAREST_SHARE: f64 = 0.3;
/// The source is taken to write this share of a word's occurrences with the target's accents, as in `café`.
const ACCENTED_SHARE: f64 = 0.3;
/// A word that the target has this often, and the source side never, is no cognate.
const SEEN_OFTEN: u32 = 5;
/// A shorter word is never certain, since it may be an abbreviation or an identifier.
const SHORTEST_CERTAIN: usize = 5;
/// The fewest words that must have a telltale n-gram, and a source n-gram.
const TELLTALE_WORDS: u32 = 3;
const SOURCE_WORDS: u32 = 10;
/// A source n-gram has at most this many characters. A longer one may be missing from the target by chance.
const LONGEST_SOURCE_NGRAM: usize = 3;
/// The limits on the lists, which bound the size of the regexes. The first two are for each language.
const MOST_TARGET_WORDS: usize = 12_000;
const MOST_TELLTALE_NGRAMS: usize = 2000;
const MOST_SOURCE_WORDS: usize = 20_000;
/// A name is written into the tokenizer only if the pairs have it this often. A rarer one may be private.
pub const PUBLIC_COUNT: u32 = 3;
/// Names have prefixes in a language if at least this share of its words are such prefixes.
const PREFIX_SHARE: f64 = 0.002;
/// Capitals mark names if at least this share of the rare capitalised words are copied from the source.
const COPIED_CAPITALS: f64 = 0.4;
/// The source count of a word that must never be marked in source text.
pub const KEPT: u32 = u32::MAX / 2;

/// A target word in lower case, with its forms summed.
#[derive(Default)]
struct TargetWord {
    count: u32,
    copied: u32,
    has_capital: bool,
    is_listed: bool,
    language: usize,
}

impl TargetWord {
    fn is_copied(&self) -> bool {
        2 * self.copied >= self.count
    }
}

/// For each n-gram, the number of `words` that have it.
fn ngram_counts<'a>(words: impl Iterator<Item = &'a str>) -> (FxHashMap<String, u32>, f64) {
    let (mut counts, mut total) = (FxHashMap::<String, u32>::default(), 0.0);
    for word in words {
        total += 1.0;
        any_gate_ngram(word, |ngram| {
            match counts.get_mut(ngram) {
                Some(count) => *count += 1,
                None => _ = counts.insert(ngram.to_owned(), 1),
            }
            false
        });
    }
    (counts, total)
}

/// Leaves out each n-gram that contains another, which would always match first.
fn minimal(ngrams: FxHashSet<&str>) -> impl Iterator<Item = &str> {
    let is_minimal = |ngram: &&str| {
        let bounds = Vec::from_iter(ngram.char_indices().map(|(at, _)| at).chain([ngram.len()]));
        let mut parts =
            bounds.iter().flat_map(|&start| bounds.iter().filter_map(move |&end| ngram.get(start..end)));
        !parts.any(|part| part != *ngram && ngrams.contains(part))
    };
    Vec::from_iter(ngrams.iter().copied().filter(is_minimal)).into_iter()
}

pub struct GateLearner<'a> {
    counts: &'a AlignmentCounts,
    lexicon: &'a SourceLexicon,
    reader: WordReader<'a>,
    source_total: f64,
    words: Map<TargetWord>,
    is_for_tagger: bool,
}

impl<'a> GateLearner<'a> {
    pub fn new(
        counts: &'a AlignmentCounts,
        lexicon: &'a SourceLexicon,
        reader: WordReader<'a>,
        is_for_tagger: bool,
    ) -> Self {
        let mut words = Map::<TargetWord>::default();
        for (text, form) in &counts.forms {
            let word = words.entry(lower_case(text).into_owned()).or_default();
            word.count += form.count;
            word.copied += form.copied;
            word.has_capital |= form.capitalised > 0 || text.starts_with(char::is_uppercase);
            word.is_listed |= form.listed > 0;
            word.language = form.language;
        }
        words.sort_by_cached_key(|_, word| (Reverse(word.is_listed), Reverse(word.count)));
        let source_total = counts.totals.first().map_or(1.0, |&total| total.max(1) as f64);
        Self { counts, lexicon, reader, source_total, words, is_for_tagger }
    }

    fn source_count(&self, word: &str) -> u32 {
        self.counts.source_words.get(word).copied().unwrap_or(0)
    }

    fn own_words(&self) -> impl Iterator<Item = (&str, &TargetWord)> {
        self.words.iter().filter(|(_, word)| !word.is_copied()).map(|(text, word)| (text.as_str(), word))
    }

    /// The lexicon's words, and those of the source side that are not quoted from the target.
    fn source_words(&self) -> impl Iterator<Item = &str> {
        let from_text = self.counts.source_words.iter().filter(|&(text, &count)| {
            self.lexicon.rank(text).is_none()
                && self.words.get(text).is_none_or(|word| word.count / 2 <= count)
        });
        self.lexicon.words.keys().chain(from_text.map(|(text, _)| text)).map(String::as_str)
    }

    /// Learns the gate's alphabet and n-grams, and returns the number of source words that have each n-gram.
    fn learn_spelling(&self, gate: &mut Gate, languages: usize) -> FxHashMap<String, u32> {
        let ((source, source_total), (target, target_total)) = rayon::join(
            || ngram_counts(self.source_words()),
            || ngram_counts(self.own_words().map(|(text, _)| text)),
        );
        let count = |counts: &FxHashMap<String, u32>, ngram: &str| counts.get(ngram).copied().unwrap_or(0);

        let letters: BTreeSet<char> = self.own_words().flat_map(|(text, _)| text.chars()).collect();
        // A few Latin words in a text of another script are foreign, even where the source sentence lacks them.
        let has_ascii = |text: &str| text.contains(|letter: char| letter.is_ascii());
        let latin_words = self.own_words().filter(|(text, _)| has_ascii(text)).count();
        let has_latin = ODDS * latin_words as f64 >= target_total
            || self.own_words().any(|(text, word)| has_ascii(text) && word.is_listed);
        for letter in letters.into_iter().filter(|letter| has_latin || !letter.is_ascii()) {
            let capital =
                Some(letter.to_uppercase()).filter(|capital| capital.len() == 1).into_iter().flatten();
            gate.alphabet
                .extend(capital.filter(|capital| capital.is_ascii() == letter.is_ascii()).chain([letter]));

            let text = letter.to_string();
            let is_accented_latin = is_optional_mark(letter) || text.nfd().any(|part| part.is_ascii());
            let shares = [
                f64::from(count(&source, &text)) / source_total,
                f64::from(count(&target, &text)) / target_total,
            ];
            if !is_accented_latin && ODDS * shares[0] < shares[1] {
                gate.target_letters.insert(letter);
            }
        }

        let is_usable = |ngram: &str| {
            let letters = unbounded(ngram);
            !letters.is_empty()
                && letters.chars().all(|letter| gate.alphabet.contains(&letter) && !is_unspaced(letter))
        };
        let source_ngrams = source.iter().filter(|&(ngram, &words)| {
            let in_target = (f64::from(count(&target, ngram)) + 0.5) / target_total;
            let is_short = ngram.chars().count() <= LONGEST_SOURCE_NGRAM;
            words >= SOURCE_WORDS
                && is_short
                && f64::from(words) / source_total > ODDS * in_target
                && is_usable(ngram)
        });
        let source_ngrams =
            minimal(source_ngrams.map(|(ngram, _)| ngram.as_str()).collect()).map(String::from).collect();

        let telltales = target.iter().filter(|&(ngram, &words)| {
            words >= TELLTALE_WORDS && self.is_absent(ngram, &source) && is_usable(ngram)
        });
        let mut telltales = Vec::from_iter(minimal(telltales.map(|(ngram, _)| ngram.as_str()).collect()));
        telltales.sort_by_key(|&ngram| (Reverse(target[ngram]), ngram));
        gate.telltale_ngrams =
            telltales.into_iter().take(languages * MOST_TELLTALE_NGRAMS).map(String::from).collect();
        gate.source_ngrams = source_ngrams;
        source
    }

    /// Whether no source word has `ngram`, with or without its accents.
    fn is_absent(&self, ngram: &str, source: &FxHashMap<String, u32>) -> bool {
        if ngram.is_ascii() {
            return !source.contains_key(ngram);
        }
        let unaccented = String::from_iter(ngram.nfd().filter(|&mark| !is_optional_mark(mark)));
        !unaccented.is_empty() && !source.contains_key(ngram) && !source.contains_key(&unaccented)
    }

    fn class_of(&self, text: &str, word: &TargetWord, source_ngrams: &FxHashMap<String, u32>) -> WordClass {
        let in_source = self.source_count(text);
        let unaccented = String::from_iter(text.nfd().filter(|&mark| !is_optional_mark(mark)));
        let by_rank = self.lexicon.frequency(text).max(ACCENTED_SHARE * self.lexicon.frequency(&unaccented));
        let source_frequency = by_rank.max(f64::from(in_source) / self.source_total);
        let target_frequency = f64::from(word.count) / self.counts.totals[word.language] as f64;
        if target_frequency < ODDS * source_frequency || text.len() == 1 || in_source >= KEPT {
            return WordClass::Shared;
        }
        let is_often_seen = word.count >= SEEN_OFTEN && in_source == 0;
        match self.lexicon.rank(text) {
            Some(..=COMMON_RANK) => WordClass::Shared,
            // A tagger may get each word alone, where a telltale would be taken for the target's.
            Some(_) if self.is_for_tagger => WordClass::Hint,
            Some(rank)
                if is_often_seen && rank as f64 > (1.0 - RAREST_SHARE) * self.lexicon.words.len() as f64 =>
            {
                WordClass::Telltale
            }
            Some(_) => WordClass::Hint,
            None if source_frequency > 0.0 => WordClass::Telltale,
            None => {
                let looks_foreign = any_gate_ngram(text, |ngram| self.is_absent(ngram, source_ngrams));
                let is_repeated = word.count > 1 || word.is_listed;
                let is_long = text.chars().count() >= SHORTEST_CERTAIN || !text.is_ascii();
                match () {
                    _ if is_long && (is_often_seen || (looks_foreign && is_repeated)) => WordClass::Certain,
                    _ if looks_foreign || is_repeated => WordClass::Telltale,
                    _ => WordClass::Shared,
                }
            }
        }
    }

    /// Lists the words whose spelling gives the wrong class.
    fn list_words(&self, gate: &mut Gate, source_ngrams: &FxHashMap<String, u32>) {
        let has_list =
            |text: &str| text.chars().all(|letter| gate.alphabet.contains(&letter) && !is_unspaced(letter));
        let classes: Vec<_> = (self.words.par_iter().filter(|(text, _)| has_list(text)))
            .map(|(text, word)| {
                (text, word, gate.class_by_spelling(text), self.class_of(text, word, source_ngrams))
            })
            .collect();
        let (mut listed, mut words) = (vec![0; self.counts.totals.len()], Vec::new());
        for (text, word, by_spelling, class) in classes {
            if word.is_copied() {
                let is_needed = by_spelling != WordClass::Source && word.count >= PUBLIC_COUNT;
                words.extend(is_needed.then_some((text.as_str(), WordClass::Source)));
                continue;
            }
            let must_be_weaker = class < by_spelling && self.source_count(text) > 0;
            let has_room = listed[word.language] < MOST_TARGET_WORDS;
            if must_be_weaker
                || by_spelling == WordClass::Source
                || (has_room && (class > by_spelling || word.has_capital))
            {
                listed[word.language] += 1;
                words.push((text.as_str(), if must_be_weaker { class } else { class.max(by_spelling) }));
            }
        }

        // A source word inside a target sentence keeps its meaning, unless the target has the word too.
        let others = |text: &&String| !self.words.contains_key(*text) && has_list(text);
        let from_lexicon = self
            .lexicon
            .words
            .keys()
            .filter(others)
            .filter(|text| gate.class_by_spelling(text) != WordClass::Source);
        let from_text = self
            .counts
            .source_words
            .keys()
            .filter(others)
            .filter(|text| gate.class_by_spelling(text) > WordClass::Shared);
        words.extend(
            from_lexicon
                .take(MOST_SOURCE_WORDS)
                .chain(from_text)
                .map(|text| (text.as_str(), WordClass::Source)),
        );
        gate.words = words.into_iter().map(|(text, class)| (text.to_owned(), class)).collect();
    }

    /// Turns telltales into hints where a source sentence quotes enough target words to be taken for a target one.
    fn protect(&self, gate: &mut Gate, source_side: &[&String]) {
        let quoted: FxHashSet<&str> = (gate.words.iter())
            .filter(|&(text, &class)| class >= WordClass::Hint && self.source_count(text) > 0)
            .map(|(text, _)| text.as_str())
            .collect();
        let demoted: Vec<String> = (source_side.par_iter())
            .flat_map_iter(|line| {
                let spans = self.reader.splitter.words(line);
                let words = self.reader.lower_words(line).into_iter().zip(&spans);
                // The gate takes a capitalised word inside a sentence for a name.
                let is_name = |span: &std::ops::Range<usize>| {
                    line[span.start..].starts_with(char::is_uppercase)
                        && line[..span.start]
                            .trim_end()
                            .ends_with(|last: char| last.is_alphabetic() || last == ',')
                };
                let evidence = Vec::from_iter(
                    words.filter(|(word, span)| quoted.contains(word.as_ref()) && !is_name(span)),
                );
                // A line that is mostly in the target language is a mistake of the corpus, and is not protected.
                let is_at_risk = evidence.len() > 1 && 3 * evidence.len() <= spans.len();
                if is_at_risk {
                    evidence.into_iter().map(|(word, _)| word.into_owned()).collect()
                } else {
                    Vec::new()
                }
            })
            .collect();
        gate.words.extend(demoted.into_iter().map(|word| (word, WordClass::Hint)));
    }

    /// Learns the gate of so many target `languages`. The lines of `source_side` keep their ids under it.
    pub fn learn(&self, languages: usize, source_side: &[&String]) -> Gate {
        let mut gate = Gate { is_for_tagger: self.is_for_tagger, ..Gate::default() };
        let source_ngrams = self.learn_spelling(&mut gate, languages);
        self.list_words(&mut gate, &source_ngrams);
        self.protect(&mut gate, source_side);

        let rare_capitals = Vec::from_iter(
            self.counts.forms.values().filter(|form| form.count == 1 && form.capitalised == 1),
        );
        let copied = rare_capitals.iter().filter(|form| form.is_copied()).count();
        gate.capitals_are_names = copied as f64 > COPIED_CAPITALS * rare_capitals.len() as f64;

        let prefixes = self.counts.prefixes.iter().filter(|(_, [target, source])| {
            *target >= PUBLIC_COUNT && f64::from(*target) > ODDS * f64::from(*source)
        });
        let uses: f64 = prefixes.clone().map(|(_, [target, _])| f64::from(*target)).sum();
        let smallest_language =
            self.counts.totals.iter().copied().filter(|&total| total > 0).min().unwrap_or(0);
        if uses >= PREFIX_SHARE * smallest_language as f64 {
            gate.name_prefixes =
                prefixes.map(|(prefix, _)| self.reader.folding.form(prefix).into_owned()).collect();
            gate.not_prefixed = self.lexicon.camel_case.iter().cloned().collect();
        }
        gate
    }
}
