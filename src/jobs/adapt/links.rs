//! Linking the new language's pieces to the model's own tokens.
//!
//! The pairs are linked twice: with the new tokens, most of which are whole words, and with a small vocabulary
//! whose pieces are stems and affixes. The first is precise for common words, and the second finds rare ones.

use std::sync::Arc;

use kintok_base::error::{Result, fail};
use kintok_base::progress::Progress;
use kintok_corpus::Corpus;
use kintok_vocab::{Learner, Reserved, Token, Tokenizer, VocabOptions};
use rayon::prelude::*;

use super::lessons::{Lesson, Lessons};
use super::model::Kind;
use super::{AdaptOptions, refine};
use crate::aligners::AlignerConfig;
use crate::context::{Context, Linkers, Units};
use crate::counting::Known;
use crate::grouping::{LinkCounts, Portion, Shard};
use crate::linking::{Asked, StatisticalLinker, link_checked, wave_size};
use crate::tokenizer::GroupedTokenizer;
use crate::traits::{Batch, Glossary, Link, Linker, Pair, Sample, Sentence};

/// The size of that small vocabulary.
const COARSE_SIZE: usize = 2048;

/// A pair with its tokens. The old side is in the model's own tokens.
pub struct LinkedPair<'a> {
    pub text: &'a str,
    pub old_text: &'a str,
    pub old: Vec<Token>,
    /// The new side in the new tokens, and in the pieces of the small vocabulary.
    pub cuts: [Cut; 2],
    languages: [usize; 2],
}

/// One way to cut the new side, with its links: `first` is an old token, and `second` one of these.
#[derive(Default)]
pub struct Cut {
    pub tokens: Vec<Token>,
    pub links: Vec<Link>,
}

impl LinkedPair<'_> {
    fn sentences(&self, cut: usize) -> [Sentence<'_>; 2] {
        [
            Sentence { text: self.old_text, tokens: self.old.clone(), language: self.languages[0] },
            Sentence { text: self.text, tokens: self.cuts[cut].tokens.clone(), language: self.languages[1] },
        ]
    }
}

fn batch<'a>(pairs: &'a [LinkedPair<'_>], cut: usize) -> Batch<'a> {
    Batch {
        sentences: pairs.iter().flat_map(|pair| pair.sentences(cut)).collect(),
        pairs: (0..pairs.len())
            .map(|index| Pair { number: index as u64, sides: [2 * index, 2 * index + 1] })
            .collect(),
    }
}

/// The pairs of each lesson.
pub struct LinkedLessons<'a> {
    lessons: &'a Lessons,
    learned: Vec<Vec<LinkedPair<'a>>>,
    held_back: Vec<Vec<LinkedPair<'a>>>,
    entries: Vec<Vec<LinkedPair<'a>>>,
}

/// What a linker is fitted on, for one of the cuts.
struct Offered<'a>(&'a LinkedLessons<'a>, usize);

impl Sample for Offered<'_> {
    fn languages(&self) -> &[String] {
        &self.0.lessons.languages
    }

    fn batch_count(&self) -> usize {
        self.0.learned.len()
    }

    fn part_of(&self, index: usize) -> usize {
        self.0.lessons.learned[index].part
    }

    fn visit_batch(&self, index: usize, visit: &mut dyn FnMut(&Batch<'_>)) -> Result<()> {
        visit(&batch(&self.0.learned[index], self.1));
        Ok(())
    }

    fn glossaries(&self) -> Result<Vec<Glossary<'_>>> {
        let lists = self.0.lessons.dictionaries.iter().zip(&self.0.entries);
        Ok(lists
            .map(|(list, entries)| Glossary {
                languages: Some(list.languages),
                entries: entries.iter().map(|entry| entry.sentences(self.1)).collect(),
            })
            .collect())
    }
}

/// Settles the linkers and loads their models.
pub fn linkers(
    corpus: &Corpus,
    lessons: &Lessons,
    options: &AdaptOptions,
    kind: Kind,
    context: &Context,
) -> Result<Linkers> {
    let mut config = options.aligner.clone();
    // PyTorch has a use for the device even if no aligner has.
    if refine::is_needed(kind, options) && !config.names_one() {
        config.device = None;
    }
    if lessons.learned.is_empty() && config != AlignerConfig::default() {
        fail!(Config, "`aligner` and its settings have no effect without `pairs`; remove them");
    }
    let linkers = Linkers::choose(config, &corpus.parts, Units::Tokens, context)?;
    linkers.load()?;
    Ok(linkers)
}

/// The vocabulary of the second cut, if there is anything to link.
pub fn small_vocabulary(text: &Corpus, lessons: &Lessons) -> Result<Option<Tokenizer>> {
    if lessons.is_empty() {
        return Ok(None);
    }
    let mut options = VocabOptions::default();
    options.common.balance = Some(1.0);

    Learner::new(&options, COARSE_SIZE, Reserved::default())?.learn(text, &Progress::default()).map(Some)
}

fn tokenize<'a>(
    lessons: &'a [Lesson],
    old: &Tokenizer,
    cutters: [&Tokenizer; 2],
) -> Result<Vec<Vec<LinkedPair<'a>>>> {
    let mut all = Vec::new();
    for lesson in lessons {
        let pairs = lesson.pairs.par_iter().map(|[old_text, text]| {
            let [fine, coarse] =
                cutters.map(|cutter| cutter.units(text).map(|tokens| Cut { tokens, links: Vec::new() }));
            Ok(LinkedPair {
                text,
                old_text,
                old: old.units(old_text)?,
                cuts: [fine?, coarse?],
                languages: lesson.languages,
            })
        });
        all.push(pairs.collect::<Result<_>>()?);
    }
    Ok(all)
}

pub fn link<'a>(
    lessons: &'a Lessons,
    new: &Tokenizer,
    old: &Tokenizer,
    linkers: &Linkers,
    small: Option<&Tokenizer>,
    progress: &Progress,
) -> Result<LinkedLessons<'a>> {
    let mut linked =
        LinkedLessons { lessons, learned: Vec::new(), held_back: Vec::new(), entries: Vec::new() };
    let Some(small) = small else { return Ok(linked) };
    let cutters = [new, small];
    linked.learned = tokenize(&lessons.learned, old, cutters)?;
    linked.held_back = tokenize(&lessons.held_back, old, cutters)?;
    linked.entries = tokenize(&lessons.dictionaries, old, cutters)?;
    linked.entries.iter_mut().flatten().for_each(link_entry);

    for cut in (0..2).filter(|_| !lessons.learned.is_empty()) {
        // A model's vectors are slow to get, so they serve the first cut alone.
        let own = if cut == 0 {
            linkers.for_parts(&linkers.fit(&Offered(&linked, cut))?)?
        } else {
            let coarse =
                StatisticalLinker::default().asked_for(Asked { stems_alone: true, ..Asked::default() });
            vec![Some(Arc::new(coarse.fitted_on(&Offered(&linked, cut), progress)?) as Arc<dyn Linker>)]
        };

        let all = lessons
            .learned
            .iter()
            .chain(&lessons.held_back)
            .zip(linked.learned.iter_mut().chain(&mut linked.held_back));
        let mut all = Vec::from_iter(all);
        let step =
            progress.step("linking", "pairs", Some(all.iter().map(|(_, pairs)| pairs.len() as u64).sum()));
        for wave in all.chunks_mut(wave_size(&own)) {
            wave.par_iter_mut().try_for_each(|(lesson, pairs)| {
                let linker = own[if cut == 0 { lesson.part } else { 0 }]
                    .as_ref()
                    .expect("a part with pairs has a linker");
                let found = link_checked(linker.as_ref(), &batch(pairs, cut))?;
                for (pair, links) in pairs.iter_mut().zip(found.links) {
                    pair.cuts[cut].links = links;
                }
                step.advance(pairs.len() as u64)
            })?;
        }
    }
    Ok(linked)
}

/// All of an entry means all of its translation. A phrase says less about each of its words.
fn link_entry(entry: &mut LinkedPair<'_>) {
    let words = entry.text.split_whitespace().count().max(1);
    let confidence = 1.0 / (words * entry.old.len()).max(1) as f32;
    for cut in &mut entry.cuts {
        for second in 0..cut.tokens.len() {
            cut.links.extend((0..entry.old.len()).map(|first| Link::new(first, second, confidence)));
        }
    }
}

impl<'a> LinkedLessons<'a> {
    pub fn learned(&self) -> impl Iterator<Item = &LinkedPair<'a>> {
        self.learned.iter().chain(&self.entries).flatten()
    }

    pub fn held_back(&self) -> impl Iterator<Item = &LinkedPair<'a>> {
        self.held_back.iter().flatten()
    }

    /// Every token on the model's own side.
    pub fn old_ids(&self) -> impl Iterator<Item = u32> {
        self.learned().chain(self.held_back()).flat_map(|pair| &pair.old).map(|token| token.id)
    }

    /// Gives `tokenizer` the pairs' link counts and the groups that follow, as `train` would.
    pub fn add_counts(&self, corpus: &Corpus, tokenizer: &mut GroupedTokenizer) -> Result<()> {
        let mut all = tokenizer.counts()?.unwrap_or_default();
        // Rows need no counts. So where some of the pairs were counted before, the earlier counts just stay.
        let known = Known::compare(corpus, &mut all).ok().filter(|known| !known.skips_any());
        let Some(known) = known.filter(|_| !self.learned.is_empty()) else { return Ok(()) };

        let mut counts = LinkCounts::default();
        counts.vocab_hash = Some(tokenizer.tokenizer().vocab_hash());
        counts.languages.clone_from(&self.lessons.languages);
        counts.portions.push(Portion {
            corpus: corpus.fingerprint(),
            shard: Shard::ALL,
            linking: None,
            runs: known.runs,
        });
        let given = self.learned.iter().zip(&self.lessons.learned).filter(|(_, lesson)| !lesson.is_retyped);
        for pairs in given.map(|(pairs, _)| pairs).chain(&self.held_back) {
            counts.record(
                &batch(pairs, 0),
                &Vec::from_iter(pairs.iter().map(|pair| pair.cuts[0].links.clone())).into(),
            );
        }
        all.add_later(&counts)?;
        tokenizer.regroup_by(&all)
    }
}
