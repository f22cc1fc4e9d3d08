//! The sufficient statistics of the aligned pairs: expected link counts between source tokens and target words.
//!
//! Everything that `adapt` learns follows from these counts. They are saved with the model, so that a later run can
//! add pairs without being given the earlier ones.

use std::borrow::Cow;
use std::ops::Range;

use indexmap::IndexMap;
use kintok_base::text::trimmed;
use rayon::prelude::*;
use rustc_hash::{FxBuildHasher, FxHashMap};
use serde::{Deserialize, Serialize};

use super::align::AlignedTokens;
use super::words::{Folding, WordSplitter, bounded, lower_case};

/// A word of one or two letters, such as `a`, is in the source sentence by chance too often to count as copied.
const SHORTEST_COPY: usize = 3;
/// A longer run of letters is not a word, and gets no token.
const LONGEST_WORD_BYTES: usize = 120;
const LONGEST_PREFIX: usize = 6;
/// Monolingual text adds no more forms beyond this number.
const MOST_FORMS: usize = 1 << 20;
/// The pairs whose words are found in parallel before they are counted.
const PAIRS_AT_ONCE: usize = 4096;

pub type Map<V> = IndexMap<String, V, FxBuildHasher>;

/// Weights by key. Additions are appended, and summed whenever the list is full, which is faster and far smaller than
/// a hash map for the many words with a link or two.
#[derive(Clone, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Tally<K>(pub Vec<(K, f32)>);

impl<K> Default for Tally<K> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<K: Ord + Copy> Tally<K> {
    pub fn add(&mut self, key: K, weight: f32) {
        if self.0.len() == self.0.capacity() && self.0.len() >= 8 {
            self.compact();
            self.0.reserve(self.0.len());
        }
        self.0.push((key, weight));
    }

    /// Leaves one entry for each key, in order.
    pub fn compact(&mut self) {
        self.0.sort_by_key(|&(key, _)| key);
        self.0.dedup_by(|later, earlier| {
            earlier.1 += if later.0 == earlier.0 { later.1 } else { 0.0 };
            later.0 == earlier.0
        });
    }

    pub fn total(&self) -> f32 {
        self.0.iter().map(|(_, weight)| weight).sum()
    }

    pub fn strongest(&self) -> Option<(K, f32)> {
        self.0.iter().copied().max_by(|a, b| a.1.total_cmp(&b.1))
    }
}

/// The start and end of a span in a word's key, in bytes, and a source token that the span was linked to.
pub type SpanLink = (u8, u8, u32);

/// A target word, with all its forms pooled.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Word {
    /// Its occurrences in pairs.
    pub count: u32,
    pub links: Tally<SpanLink>,
}

fn is_zero(count: &u32) -> bool {
    *count == 0
}

/// One spelling of a target word.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Form {
    pub count: u32,
    /// The occurrences at which the source sentence has the word too.
    #[serde(skip_serializing_if = "is_zero")]
    pub copied: u32,
    /// The occurrences with a capital inside a sentence.
    #[serde(skip_serializing_if = "is_zero")]
    pub capitalised: u32,
    /// The occurrences in a dictionary or a glossary.
    #[serde(skip_serializing_if = "is_zero")]
    pub listed: u32,
    /// The index of the language that it was first seen in.
    pub language: usize,
    pub links: Tally<u32>,
    /// The index of its [`Word`].
    #[serde(skip)]
    pub word: usize,
}

impl Form {
    /// Whether it is a name or a foreign word, which the source's own tokens spell best.
    pub fn is_copied(&self) -> bool {
        2 * self.copied >= self.count
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct AlignmentCounts {
    pub forms: Map<Form>,
    /// By key, with the marks of the word's boundaries.
    pub words: Map<Word>,
    /// The words of the source side, in lower case.
    pub source_words: Map<u32>,
    /// The number of words in each language's text.
    pub totals: Vec<u64>,
    /// How often each lower-case word is a prefix of a name in the target, and in the source.
    pub prefixes: Map<[u32; 2]>,
    /// Without a gate, the links of each token of the extended vocabulary.
    #[serde(skip)]
    pub tokens: FxHashMap<u32, Tally<u32>>,
}

/// One word of a target sentence.
struct Occurrence<'a> {
    form: Cow<'a, str>,
    is_copied: bool,
    is_capitalised: bool,
}

/// What one pair adds to the counts.
struct PairWords<'a> {
    source: Vec<Cow<'a, str>>,
    target: Vec<Occurrence<'a>>,
    /// Each link of either segmentation, with the index of its word and whether it is of the fine one.
    links: Vec<(usize, SpanLink, f32, bool)>,
    prefixes: [Vec<&'a str>; 2],
}

/// The lower-case words of `text` that stand directly before a capital, or before a hyphen and a capital.
fn name_prefixes<'a>(text: &'a str, words: &[Range<usize>]) -> Vec<&'a str> {
    let prefixes = words.iter().filter(|word| {
        let rest = &text[word.end..];
        rest.strip_prefix('-').unwrap_or(rest).starts_with(char::is_uppercase)
    });
    let prefixes = prefixes.map(|word| &text[word.clone()]);
    prefixes
        .filter(|prefix| prefix.len() <= LONGEST_PREFIX && prefix.chars().all(char::is_lowercase))
        .collect()
}

/// Reads words as one model's tokenizer sees them.
#[derive(Clone, Copy)]
pub struct WordReader<'a> {
    pub splitter: &'a WordSplitter,
    pub folding: Folding,
}

impl WordReader<'_> {
    /// The words of `text` in lower case, as the gate's lists have them.
    pub fn lower_words<'t>(self, text: &'t str) -> Vec<Cow<'t, str>> {
        self.lower_forms(text, &self.splitter.words(text))
    }

    fn lower_forms<'t>(self, text: &'t str, words: &[Range<usize>]) -> Vec<Cow<'t, str>> {
        let folding = Folding { lowercases: true, ..self.folding };
        words.iter().map(|word| folding.form(&text[word.clone()])).collect()
    }

    /// The offset in a word's key that corresponds to the offset `at` in its text.
    fn key_offset(self, word: &str, at: usize) -> u8 {
        let has_bounds = !word.starts_with(kintok_base::text::is_unspaced);
        let length =
            if word.is_ascii() { at } else { self.folding.key(&self.folding.form(&word[..at])).len() };
        // A span at either end of the word includes the mark there.
        let marks = usize::from(has_bounds && at > 0) + usize::from(has_bounds && at == word.len());
        u8::try_from(length + marks).unwrap_or(u8::MAX)
    }

    fn read<'a>(self, pair: &AlignedTokens<'a>) -> PairWords<'a> {
        let (text, source_spans) = (pair.target_text, self.splitter.words(pair.source_text));
        let mut spans = self.splitter.words(text);
        spans.retain(|span| span.len() <= LONGEST_WORD_BYTES);
        let source = self.lower_forms(pair.source_text, &source_spans);
        let target = spans.iter().map(|span| {
            let word = &text[span.clone()];
            let (form, has_capital) = (self.folding.form(word), word.starts_with(char::is_uppercase));
            let is_long = form.chars().nth(SHORTEST_COPY - 1).is_some()
                || word.chars().filter(|letter| letter.is_uppercase()).count() > 1;
            let is_inside = text[..span.start]
                .trim_end()
                .ends_with(|last: char| last.is_alphabetic() || ",-".contains(last));
            Occurrence {
                is_copied: is_long && source.contains(&lower_case(&form)),
                is_capitalised: has_capital && is_inside,
                form,
            }
        });
        let target = target.collect();

        let mut links = Vec::new();
        for (index, segmentation) in pair.segmentations.iter().enumerate() {
            for link in &segmentation.links {
                let span = trimmed(text, &segmentation.tokens[link.second].span);
                let place = spans.partition_point(|word| word.end <= span.start);
                let Some(word) = spans.get(place).filter(|word| word.start < span.end) else { continue };
                let [start, end] = [span.start.max(word.start), span.end.min(word.end)]
                    .map(|at| self.key_offset(&text[word.clone()], at - word.start));
                links.push((place, (start, end, pair.source[link.first].id), link.confidence, index == 0));
            }
        }
        let prefixes = [name_prefixes(text, &spans), name_prefixes(pair.source_text, &source_spans)];
        PairWords { source, target, links, prefixes }
    }
}

/// The value for `key`, which is copied only if it is new.
fn entry<'m, V: Default>(map: &'m mut Map<V>, key: &str) -> &'m mut V {
    let index = map.get_index_of(key).unwrap_or_else(|| map.insert_full(key.to_owned(), V::default()).0);
    &mut map[index]
}

impl AlignmentCounts {
    /// Counts one occurrence of `form`, and returns the form's index.
    pub fn add_form(&mut self, form: &str, language: usize, folding: Folding) -> usize {
        let index = self.forms.get_index_of(form).unwrap_or_else(|| {
            let word = self.words.entry(bounded(&folding.key(form)));
            let new = Form { language, word: word.index(), ..Form::default() };
            word.or_default();
            self.forms.insert_full(form.to_owned(), new).0
        });
        self.forms[index].count += 1;
        self.add_to_total(language, 1);
        index
    }

    fn add_to_total(&mut self, language: usize, words: usize) {
        self.totals.resize(self.totals.len().max(language + 1), 0);
        self.totals[language] += words as u64;
    }

    /// Restores each form's index of its word, after the counts were loaded.
    pub fn index_words(&mut self, folding: Folding) {
        for (text, form) in &mut self.forms {
            let word = self.words.entry(bounded(&folding.key(text)));
            form.word = word.index();
            word.or_default();
        }
    }

    pub fn add<'a>(&mut self, pairs: impl Iterator<Item = &'a AlignedTokens<'a>>, reader: WordReader<'_>) {
        for pairs in Vec::from_iter(pairs).chunks(PAIRS_AT_ONCE) {
            let read: Vec<PairWords<'_>> = pairs.par_iter().map(|pair| reader.read(pair)).collect();
            for (pair, words) in pairs.iter().zip(read) {
                self.add_pair(pair, words, reader.folding);
            }
        }
        self.forms.par_values_mut().for_each(|form| form.links.compact());
        self.words.par_values_mut().for_each(|word| word.links.compact());
        self.tokens.values_mut().for_each(Tally::compact);
    }

    fn add_pair(&mut self, pair: &AlignedTokens<'_>, words: PairWords<'_>, folding: Folding) {
        let [source_language, language] = pair.languages;
        self.add_to_total(source_language, words.source.len());
        words.source.iter().for_each(|word| *entry(&mut self.source_words, word) += 1);
        for (side, prefixes) in words.prefixes.iter().enumerate() {
            prefixes.iter().for_each(|prefix| entry(&mut self.prefixes, prefix)[side] += 1);
        }

        let indices = Vec::from_iter(words.target.iter().map(|word| {
            let index = self.add_form(&word.form, language, folding);
            let form = &mut self.forms[index];
            form.copied += u32::from(word.is_copied);
            form.capitalised += u32::from(word.is_capitalised);
            form.listed += u32::from(pair.is_entry);
            self.words[form.word].count += 1;
            index
        }));
        for (place, link, confidence, is_fine) in words.links {
            let form = &mut self.forms[indices[place]];
            self.words[form.word].links.add(link, confidence / pair.segmentations.len() as f32);
            if is_fine {
                form.links.add(link.2, confidence);
            }
        }
        if !folding.is_gated {
            let fine = pair.fine();
            for link in &fine.links {
                self.tokens
                    .entry(fine.tokens[link.second].id)
                    .or_default()
                    .add(pair.source[link.first].id, link.confidence);
            }
        }
    }

    /// Counts the words of monolingual target `text`. Without a translation to show which are names or foreign words,
    /// a new form counts only if it has no capital and `is_source_word` rejects it.
    pub fn add_text(
        &mut self,
        text: &str,
        language: usize,
        reader: WordReader<'_>,
        is_source_word: impl Fn(&str) -> bool,
    ) {
        for word in reader.splitter.words(text).into_iter().map(|span| &text[span]) {
            let form = reader.folding.form(word);
            let is_wanted = match self.forms.get(form.as_ref()) {
                Some(known) => !known.is_copied(),
                None => {
                    let has_room = self.forms.len() < MOST_FORMS && word.len() <= LONGEST_WORD_BYTES;
                    has_room && !word.starts_with(char::is_uppercase) && !is_source_word(&form)
                }
            };
            if is_wanted {
                self.add_form(&form, language, reader.folding);
            }
        }
    }

    /// The id of every source token that has a link.
    pub fn source_ids(&self) -> impl Iterator<Item = u32> {
        let of_words = self.words.values().flat_map(|word| &word.links.0).map(|((.., source), _)| *source);
        let tallies = self.tokens.values().chain(self.forms.values().map(|form| &form.links));
        of_words.chain(tallies.flat_map(|links| &links.0).map(|(source, _)| *source))
    }
}
