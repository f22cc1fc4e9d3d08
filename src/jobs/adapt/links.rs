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
/// The places of the two in [`LinkedPair::cuts`].
const FINE: usize = 0;
const COARSE: usize = 1;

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
    /// The new side in the new tokens.
    pub fn fine(&self) -> &Cut {
        &self.cuts[FINE]
    }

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

fn small_vocabulary(text: &Corpus) -> Result<Tokenizer> {
    let mut options = VocabOptions::default();
    options.common.balance = Some(1.0);

    Learner::new(&options, COARSE_SIZE, Reserved::default())?.learn(text, &Progress::default())
}

/// The pairs of each lesson, with the tokens of their old side alone.
fn with_old_tokens<'a>(lessons: &'a [Lesson], old: &Tokenizer) -> Result<Vec<Vec<LinkedPair<'a>>>> {
    let pairs_of = |lesson: &'a Lesson| {
        let pairs = lesson.pairs.par_iter().map(|[old_text, text]| {
            let old = old.units(old_text)?;
            Ok(LinkedPair { text, old_text, old, cuts: Default::default(), languages: lesson.languages })
        });
        pairs.collect()
    };
    lessons.iter().map(pairs_of).collect()
}

/// All of an entry means all of its translation. A phrase says less about each of its words.
fn link_entry(entry: &mut LinkedPair<'_>, cut: usize) {
    let words = entry.text.split_whitespace().count().max(1);
    let confidence = 1.0 / (words * entry.old.len()).max(1) as f32;
    let Cut { tokens, links } = &mut entry.cuts[cut];
    for second in 0..tokens.len() {
        links.extend((0..entry.old.len()).map(|first| Link::new(first, second, confidence)));
    }
}

impl<'a> LinkedLessons<'a> {
    /// Links the pairs by the pieces of a small vocabulary, which is learned from `text`.
    pub fn by_small_pieces(
        lessons: &'a Lessons,
        sources: usize,
        text: &Corpus,
        old: &Tokenizer,
        progress: &Progress,
    ) -> Result<Self> {
        let mut linked = Self {
            lessons,
            learned: with_old_tokens(&lessons.learned, old)?,
            held_back: with_old_tokens(&lessons.held_back, old)?,
            entries: with_old_tokens(&lessons.dictionaries, old)?,
        };
        if !lessons.is_empty() {
            linked.cut(COARSE, &small_vocabulary(text)?)?;
        }
        if !lessons.learned.is_empty() {
            // A model's vectors are slow to get, so they serve the other cut alone.
            let asked = Asked { stems_alone: true, ..Asked::default() };
            let linker = StatisticalLinker::default()
                .asked_for(asked)
                .fitted_on(&Offered(&linked, COARSE), progress)?;
            let linker: Arc<dyn Linker> = Arc::new(linker);
            linked.link(COARSE, &vec![Some(linker); sources], progress)?;
        }
        Ok(linked)
    }

    /// Links the pairs again, by the tokens of the extended `vocabulary`.
    pub fn link_new_tokens(
        &mut self,
        vocabulary: &Tokenizer,
        linkers: &Linkers,
        progress: &Progress,
    ) -> Result<()> {
        self.cut(FINE, vocabulary)?;
        if self.learned.is_empty() {
            return Ok(());
        }
        let fitted = linkers.for_parts(&linkers.fit(&Offered(self, FINE))?)?;
        self.link(FINE, &fitted, progress)
    }

    /// Cuts each new side. That is all it takes to link the entries of word lists.
    fn cut(&mut self, cut: usize, cutter: &Tokenizer) -> Result<()> {
        for lessons in [&mut self.learned, &mut self.held_back, &mut self.entries] {
            lessons
                .par_iter_mut()
                .flatten()
                .try_for_each(|pair| cutter.units(pair.text).map(|tokens| pair.cuts[cut].tokens = tokens))?;
        }
        self.entries.iter_mut().flatten().for_each(|entry| link_entry(entry, cut));
        Ok(())
    }

    /// Links each source's pairs with its own of `linkers`.
    fn link(&mut self, cut: usize, linkers: &[Option<Arc<dyn Linker>>], progress: &Progress) -> Result<()> {
        let lessons = self.lessons.learned.iter().chain(&self.lessons.held_back);
        let mut all = Vec::from_iter(lessons.zip(self.learned.iter_mut().chain(&mut self.held_back)));
        let step =
            progress.step("linking", "pairs", Some(all.iter().map(|(_, pairs)| pairs.len() as u64).sum()));
        for wave in all.chunks_mut(wave_size(linkers)) {
            wave.par_iter_mut().try_for_each(|(lesson, pairs)| {
                let linker = linkers[lesson.part].as_ref().expect("a part with pairs has a linker");
                let found = link_checked(linker.as_ref(), &batch(pairs, cut))?;
                for (pair, links) in pairs.iter_mut().zip(found.links) {
                    pair.cuts[cut].links = links;
                }
                step.advance(pairs.len() as u64)
            })?;
        }
        Ok(())
    }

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
                &batch(pairs, FINE),
                &Vec::from_iter(pairs.iter().map(|pair| pair.fine().links.clone())).into(),
            );
        }
        all.add_later(&counts)?;
        tokenizer.regroup_by(&all)
    }
}
