//! A bilingual dictionary of whole words, from their links.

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

/// A part of a word is a clitic if it is joined to this many words that also stand alone.
const CLITIC_HOSTS: usize = 10;
/// A mark at the edge of a word belongs to it if the word has it this many times as often as not, and at least twice.
const NEARLY_ALWAYS: u64 = 3;
/// How much a translation's rank owes to its target's preference for the source.
const SPECIFICITY: f64 = 0.3;
/// The best example has a link this sure, and this many words in its first sentence.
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
    /// If `examples` are asked for: a short pair of sentences in which the two are surely linked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub example: Option<[String; 2]>,
}

impl Translation {
    /// The geometric mean of the two shares.
    pub fn confidence(&self) -> f64 {
        (self.target_given_source * self.source_given_target).sqrt()
    }

    /// A word such as `le` is linked to many sources now and then, and is the best translation of few.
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
    /// Leave out translations whose two shares have a lower geometric mean
    #[arg(long, value_name = "SHARE", default_value_t = Self::default().min_confidence)]
    pub min_confidence: f64,
    /// Add a pair of sentences that shows each entry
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

/// The words of `corpus` that translate each other: the commonest first, and for each its best translation first.
/// Words that are their own best translation, as names are, come last.
pub fn run(corpus: &Corpus, aligner: &WordAligner, options: &LexiconOptions) -> Result<Vec<Translation>> {
    settings::check_share("min_confidence", Some(options.min_confidence))?;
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
    words.sort_by_key(|own| own[0].source == own[0].target);
    Ok(words.into_iter().flat_map(|own| own.iter().take(most).cloned()).collect())
}

/// A pair of sentences that shows a link. The least is the best.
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

    /// The word that each form of one side counts for.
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
            // Merits are never negative, so they order as their bits do.
            let rank =
                (Reverse(occurrences.get(source)), source, Reverse(translation.merit().to_bits()), target);
            ranked.push((rank, translation));
        }
        ranked.sort_unstable_by_key(|&(rank, _)| rank);
        ranked.into_iter().map(|(_, translation)| translation).collect()
    }
}

/// The forms without the marks at their edges, except where the corpus shows those to be letters: the mark stands
/// inside words too, or is an apostrophe, and the word nearly always has it, as Uzbek's `tog'` does.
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

/// What may be a clitic, with its apostrophe or hyphen, and the word that it is joined to.
fn cut_clitic(word: &str) -> Option<(&str, &str)> {
    let before = word.find('\'').filter(|&at| at > 0).map(|at| word.split_at(at + 1));
    let after = word.rfind('-').map(|at| (&word[at..], &word[..at]));
    before.or(after).filter(|(_, host)| host.chars().count() > 1)
}
