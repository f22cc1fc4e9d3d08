//! Bilingual lexicon induction: a dictionary of whole words, from their alignment links.

use std::cmp::Reverse;
use std::num::NonZeroUsize;
use std::ops::Range;
use std::rc::Rc;

use clap::Args;
use indexmap::IndexMap;
use kintok_base::error::{Result, fail};
use kintok_base::settings;
use kintok_base::text::bare;
use kintok_corpus::Corpus;
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use crate::words::spelling::{Casing, is_in_word, with_edge_marks};
use crate::words::{AlignedPair, WordAligner};

/// An affix such as `l'` is treated as a clitic if it attaches to this many words that also occur alone.
const CLITIC_HOSTS: usize = 10;
/// A mark at the edge of a word is part of its spelling if the word occurs with it this many times as often as
/// without it, and at least twice.
const NEARLY_ALWAYS: u64 = 3;
/// The exponent of P(source | target) when a word's translations are ranked.
const SPECIFICITY: f64 = 0.3;
/// An example should have a link of this confidence, and about `EXAMPLE_WORDS` words in its first sentence.
const EXAMPLE_CONFIDENCE: f32 = 0.8;
const EXAMPLE_WORDS: usize = 7;

/// A word and one of its translations.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Translation {
    /// The word of the first language, in lower case.
    pub source: String,
    /// The word of the second.
    pub target: String,
    /// How often they were linked.
    pub links: u64,
    /// The share of the source's links that go to the target.
    pub target_given_source: f64,
    /// The share of the target's links that go to the source.
    pub source_given_target: f64,
    /// With the `examples` option, a short sentence pair in which the two words are confidently linked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub example: Option<[String; 2]>,
}

impl Translation {
    /// The geometric mean of the two conditional probabilities.
    pub fn confidence(&self) -> f64 {
        (self.target_given_source * self.source_given_target).sqrt()
    }

    /// The score that ranks a word's translations. It penalises a word such as `le`, which is occasionally linked
    /// to very many sources.
    fn merit(&self) -> f64 {
        self.target_given_source * self.source_given_target.powf(SPECIFICITY)
    }
}

/// Which translations are listed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Args)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct LexiconOptions {
    /// Leave out translations with fewer links
    #[arg(long, value_name = "N", default_value_t = Self::default().min_links)]
    pub min_links: u64,
    /// Leave out translations for which sqrt(P(target|source) * P(source|target)) is lower
    #[arg(long, value_name = "SHARE", default_value_t = Self::default().min_confidence)]
    pub min_confidence: f64,
    /// Add an example sentence pair for each entry
    #[arg(long)]
    pub examples: bool,
    /// At most this many translations for each word [default: all]
    #[arg(long, value_name = "N")]
    pub top: Option<NonZeroUsize>,
}

impl Default for LexiconOptions {
    fn default() -> Self {
        Self { min_links: 2, min_confidence: 0.1, examples: false, top: None }
    }
}

/// Returns the translations found in `corpus`, by descending frequency of the source word and then by rank. Words
/// whose best translation is the word itself, such as names, come last.
pub fn run(corpus: &Corpus, aligner: &WordAligner, options: &LexiconOptions) -> Result<Vec<Translation>> {
    settings::check_share("min_confidence", Some(options.min_confidence))?;
    let mended = aligner.mended.as_ref().filter(|(fingerprint, _)| *fingerprint == corpus.fingerprint());
    let corpus = mended.map_or(corpus, |(_, mended)| mended);
    let mut counts = WordCounts { keeps_examples: options.examples, ..WordCounts::default() };
    let names = aligner.languages(corpus)?;
    let mut languages = None;
    aligner.for_each(corpus, |mut pair| {
        let wanted = *languages.get_or_insert(pair.languages);
        if pair.languages != wanted {
            pair.swap_sides();
        }
        if pair.languages != wanted {
            fail!(
                Config,
                "a lexicon has two languages, and these pairs have more; name two, as in FILE:en,fr"
            );
        }
        if !pair.is_dropped {
            counts.add(&pair, wanted.map(|language| Casing::of(Some(&names[language]))));
        }
        Ok(())
    })?;

    let mut lexicon = counts.finish();
    lexicon.retain(|translation| {
        translation.links >= options.min_links && translation.confidence() >= options.min_confidence
    });
    let most = options.top.map_or(usize::MAX, usize::from);
    let mut words = Vec::from_iter(lexicon.chunk_by(|a, b| a.source == b.source));
    words.sort_by_key(|translations| translations[0].source == translations[0].target);
    Ok(words.into_iter().flat_map(|translations| translations.iter().take(most).cloned()).collect())
}

/// A candidate example for an entry. Better examples compare as smaller.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Example {
    is_doubtful: bool,
    /// How far its length is from [`EXAMPLE_WORDS`].
    misfit: usize,
    texts: Rc<[String; 2]>,
}

/// How often two words were linked, and the best example of that.
#[derive(Default)]
struct Tally {
    links: u64,
    example: Option<Example>,
}

impl Tally {
    fn add(&mut self, links: u64, example: Option<Example>) {
        self.links += links;
        self.example = self.example.take().into_iter().chain(example).min();
    }
}

#[derive(Default)]
struct WordCounts {
    /// Each side's words, with any marks at their edges, and how often they occur so.
    words: [IndexMap<String, u64>; 2],
    links: FxHashMap<[usize; 2], Tally>,
    keeps_examples: bool,
}

impl WordCounts {
    fn count(&mut self, side: usize, text: &str, span: &Range<usize>, casing: Casing) -> Option<usize> {
        let word = Some(bare(&text[span.clone()])).filter(|word| word.contains(char::is_alphabetic))?;
        let start = span.start + text[span.clone()].find(is_in_word)?;
        let entry =
            self.words[side].entry(casing.fold(&text[with_edge_marks(text, &(start..start + word.len()))]));
        let number = entry.index();
        *entry.or_default() += 1;
        Some(number)
    }

    fn add(&mut self, pair: &AlignedPair, casings: [Casing; 2]) {
        let numbers = [0, 1].map(|side| {
            Vec::from_iter(
                pair.spans[side].iter().map(|span| self.count(side, &pair.texts[side], span, casings[side])),
            )
        });
        let texts = self.keeps_examples.then(|| Rc::new(pair.texts.clone()));
        for link in &pair.links {
            if let (Some(first), Some(second)) = (numbers[0][link.first], numbers[1][link.second]) {
                let example = texts.clone().map(|texts| Example {
                    is_doubtful: link.confidence < EXAMPLE_CONFIDENCE,
                    misfit: pair.spans[0].len().abs_diff(EXAMPLE_WORDS),
                    texts,
                });
                self.links.entry([first, second]).or_default().add(1, example);
            }
        }
    }

    /// For each word form of one side, the headword that it is counted under.
    fn headwords(&self, side: usize) -> Vec<&str> {
        without_clitics(&without_stray_marks(&self.words[side]))
    }

    fn finish(self) -> Vec<Translation> {
        let forms = [0, 1].map(|side| self.headwords(side));
        let mut occurrences = FxHashMap::<&str, u64>::default();
        for (word, count) in without_stray_marks(&self.words[0]).into_iter().zip(self.words[0].values()) {
            *occurrences.entry(word).or_default() += count;
        }

        let (mut pooled, mut totals) =
            (FxHashMap::<[&str; 2], Tally>::default(), [FxHashMap::default(), FxHashMap::default()]);
        for (numbers, &Tally { links, ref example }) in &self.links {
            let words = [0, 1].map(|side| forms[side][numbers[side]]);
            pooled.entry(words).or_default().add(links, example.clone());
            for (totals, word) in totals.iter_mut().zip(words) {
                *totals.entry(word).or_insert(0) += links;
            }
        }
        let mut ranked = Vec::new();
        for (words @ [source, target], Tally { links, example }) in pooled {
            let [target_given_source, source_given_target] =
                [0, 1].map(|side| links as f64 / totals[side][words[side]] as f64);
            let translation = Translation {
                source: source.into(),
                target: target.into(),
                links,
                target_given_source,
                source_given_target,
                example: example.map(|example| Rc::unwrap_or_clone(example.texts)),
            };
            // Non-negative floats sort in the same order as their bit patterns.
            let rank =
                (Reverse(occurrences.get(source)), source, Reverse(translation.merit().to_bits()), target);
            ranked.push((rank, translation));
        }
        ranked.sort_unstable_by_key(|&(rank, _)| rank);
        ranked.into_iter().map(|(_, translation)| translation).collect()
    }
}

/// Strips the marks at the edges of word forms, except where the corpus shows a mark to be a letter. That is so
/// if the word nearly always has it, and it is an apostrophe or also occurs inside words, as in Uzbek `tog'`.
fn without_stray_marks(forms: &IndexMap<String, u64>) -> Vec<&str> {
    let inner =
        forms.keys().flat_map(|form| bare(form).chars()).filter(|&mark| !is_in_word(mark) && mark != '-');
    let letters: FxHashSet<char> = inner.chain(['\'']).collect();
    let mut totals = FxHashMap::<&str, u64>::default();
    for (form, count) in forms {
        *totals.entry(bare(form)).or_default() += count;
    }

    let words = forms.iter().map(|(form, &count)| {
        let is_usual = count > 1 && count >= NEARLY_ALWAYS * (totals[bare(form)] - count);
        if is_usual {
            form.trim_matches(|mark| !is_in_word(mark) && !letters.contains(&mark))
        } else {
            bare(form)
        }
    });
    words.collect()
}

/// `l'homme` is `homme` and `avez-vous` is `avez`, while `ng'ombe` and `dix-huit` stay whole.
fn without_clitics<'a>(forms: &[&'a str]) -> Vec<&'a str> {
    let words: FxHashSet<&str> = forms.iter().copied().collect();
    let mut hosts = FxHashMap::default();
    for (clitic, host) in words.iter().filter_map(|word| cut_clitic(word)) {
        *hosts.entry(clitic).or_insert(0) += usize::from(words.contains(host));
    }
    let host_of =
        |word| cut_clitic(word).filter(|(clitic, _)| hosts[clitic] >= CLITIC_HOSTS).map(|(_, host)| host);
    forms.iter().map(|&word| host_of(word).unwrap_or(word)).collect()
}

/// Splits a word into a possible clitic, with its apostrophe or hyphen, and its host.
fn cut_clitic(word: &str) -> Option<(&str, &str)> {
    let before = word.find('\'').filter(|&at| at > 0).map(|at| word.split_at(at + 1));
    let after = word.rfind('-').map(|at| (&word[at..], &word[..at]));
    before.or(after).filter(|(_, host)| host.chars().count() > 1)
}
