//! Aligns the target side of each pair with the model's own tokens on the source side.
//!
//! The target is segmented and aligned twice. The fine segmentation is into words, or without a gate into the new
//! tokens, and is precise for common words. The coarse one uses a small BPE vocabulary of stems and affixes, which
//! are frequent enough to be aligned even inside rare words.

use std::sync::Arc;

use kintok_base::error::{Result, fail};
use kintok_base::progress::Progress;
use kintok_corpus::Corpus;
use kintok_vocab::{Learner, Reserved, Token, Tokenizer, VocabOptions};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::data::{Origin, PairBlock, ParallelData};
use super::words::{Folding, bounded};
use super::{AdaptOptions, train};
use crate::aligners::AlignerConfig;
use crate::context::{Context, Linkers, Units};
use crate::counting::AlreadyCounted;
use crate::grouping::{LinkCounts, Portion, Shard};
use crate::linking::{LinkOptions, StatisticalLinker, link_checked, wave_size};
use crate::tokenizer::GroupedTokenizer;
use crate::traits::runtime::ModelKind;
use crate::traits::{Batch, Glossary, Link, Linker, Pair, Sample, Sentence};

/// The size of the coarse segmentation's vocabulary.
const COARSE_SIZE: usize = 2048;
/// The indices of the two segmentations in [`AlignedTokens::segmentations`].
const FINE: usize = 0;
const COARSE: usize = 1;

/// A sentence pair with its tokens and links. The source side has the original tokenizer's tokens.
pub struct AlignedTokens<'a> {
    pub target_text: &'a str,
    pub source_text: &'a str,
    pub source: Vec<Token>,
    /// The fine and the coarse segmentation of the target side.
    pub segmentations: [Segmentation; 2],
    pub languages: [usize; 2],
    /// Whether it is an entry of a word list.
    pub is_entry: bool,
}

/// One segmentation of the target side, with its links. A link's `first` is a source position.
#[derive(Default)]
pub struct Segmentation {
    pub tokens: Vec<Token>,
    pub links: Vec<Link>,
}

impl AlignedTokens<'_> {
    pub fn fine(&self) -> &Segmentation {
        &self.segmentations[FINE]
    }

    fn sentences(&self, segmentation: usize) -> [Sentence<'_>; 2] {
        [
            Sentence { text: self.source_text, tokens: self.source.clone(), language: self.languages[0] },
            Sentence {
                text: self.target_text,
                tokens: self.segmentations[segmentation].tokens.clone(),
                language: self.languages[1],
            },
        ]
    }
}

fn batch<'a>(pairs: &'a [AlignedTokens<'_>], segmentation: usize) -> Batch<'a> {
    Batch {
        sentences: pairs.iter().flat_map(|pair| pair.sentences(segmentation)).collect(),
        pairs: (0..pairs.len())
            .map(|index| Pair { number: index as u64, sides: [2 * index, 2 * index + 1] })
            .collect(),
    }
}

/// [`ParallelData`] with tokens and links, in the same blocks.
pub struct AlignedData<'a> {
    data: &'a ParallelData,
    training: Vec<Vec<AlignedTokens<'a>>>,
    held_out: Vec<Vec<AlignedTokens<'a>>>,
    entries: Vec<Vec<AlignedTokens<'a>>>,
}

/// The training pairs in one segmentation, as the sample that a linker is fitted on.
struct TrainingSample<'a>(&'a AlignedData<'a>, usize);

impl Sample for TrainingSample<'_> {
    fn languages(&self) -> &[String] {
        &self.0.data.languages
    }

    fn batch_count(&self) -> usize {
        self.0.training.len()
    }

    fn part_of(&self, index: usize) -> usize {
        self.0.data.training[index].part
    }

    fn visit_batch(&self, index: usize, visit: &mut dyn FnMut(&Batch<'_>)) -> Result<()> {
        visit(&batch(&self.0.training[index], self.1));
        Ok(())
    }

    fn glossaries(&self) -> Result<Vec<Glossary<'_>>> {
        let lists = self.0.data.dictionaries.iter().zip(&self.0.entries);
        Ok(lists
            .map(|(list, entries)| Glossary {
                languages: Some(list.languages),
                entries: entries.iter().map(|entry| entry.sentences(self.1)).collect(),
            })
            .collect())
    }
}

/// Resolves the linkers and loads their models.
pub fn linkers(
    corpus: &Corpus,
    data: &ParallelData,
    options: &AdaptOptions,
    kind: ModelKind,
    context: &Context,
) -> Result<Linkers> {
    let mut config = options.aligner.clone();
    // The `device` setting is allowed without a neural aligner, since PyTorch uses it too.
    if train::is_needed(kind, options) && !config.names_one() {
        config.device = None;
    }
    if data.training.is_empty() && config != AlignerConfig::default() {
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

/// Tokenizes the source side of each block's pairs.
fn with_source_tokens<'a>(
    data: &'a [PairBlock],
    is_entry: bool,
    original: &Tokenizer,
) -> Result<Vec<Vec<AlignedTokens<'a>>>> {
    let pairs_of = |block: &'a PairBlock| {
        let pairs = block.pairs.par_iter().map(|[source_text, target_text]| {
            let source = original.units(source_text)?;
            Ok(AlignedTokens {
                target_text,
                source_text,
                source,
                segmentations: Default::default(),
                languages: block.languages,
                is_entry,
            })
        });
        pairs.collect()
    };
    data.iter().map(pairs_of).collect()
}

/// Links every token of a dictionary entry to every token of its translation, with less weight for longer
/// entries.
fn link_entry(entry: &mut AlignedTokens<'_>, segmentation: usize) {
    let words = entry.target_text.split_whitespace().count().max(1);
    let confidence = 1.0 / (words * entry.source.len()).max(1) as f32;
    let Segmentation { tokens, links } = &mut entry.segmentations[segmentation];
    for second in 0..tokens.len() {
        links.extend((0..entry.source.len()).map(|first| Link::new(first, second, confidence)));
    }
}

/// Gives each word of `target` the id of its token behind the gate, and drops the others with their `links`.
fn keep_whole_words(
    target: &mut Sentence<'_>,
    links: &mut Vec<Link>,
    ids: &FxHashMap<String, u32>,
    folding: Folding,
) {
    let (mut positions, mut kept) = (Vec::with_capacity(target.tokens.len()), 0);
    target.tokens.retain_mut(|token| {
        let form = folding.form(&target.text[token.span.clone()]);
        let id = ids.get(&bounded(&form)).or_else(|| ids.get(&bounded(&folding.unaccented(&form))));
        positions.push(id.map(|_| kept));
        kept += usize::from(id.is_some());
        id.map(|&id| token.id = id).is_some()
    });
    links.retain_mut(|link| positions[link.second].map(|position| link.second = position).is_some());
}

impl<'a> AlignedData<'a> {
    /// Learns the coarse vocabulary from `text`, and aligns the pairs in that segmentation.
    pub fn align_subwords(
        data: &'a ParallelData,
        sources: usize,
        text: &Corpus,
        original: &Tokenizer,
        progress: &Progress,
    ) -> Result<Self> {
        let mut linked = Self {
            data,
            training: with_source_tokens(&data.training, false, original)?,
            held_out: with_source_tokens(&data.held_out, false, original)?,
            entries: with_source_tokens(&data.dictionaries, true, original)?,
        };
        if !data.is_empty() {
            let vocabulary = small_vocabulary(text)?;
            linked.segment(COARSE, |text| vocabulary.units(text))?;
        }
        if !data.training.is_empty() {
            // Only the statistical aligner runs here. A neural one is slow, so it is used for the fine
            // segmentation alone.
            let options = LinkOptions { stems_only: true, ..LinkOptions::default() };
            let linker = StatisticalLinker::default()
                .with_options(options)
                .fitted_on(&TrainingSample(&linked, COARSE), progress)?;
            let linker: Arc<dyn Linker> = Arc::new(linker);
            linked.link(COARSE, &vec![Some(linker); sources], progress)?;
        }
        Ok(linked)
    }

    /// Aligns the pairs in the fine segmentation, which `tokenize` makes.
    pub fn align_fine(
        &mut self,
        tokenize: impl Fn(&str) -> Result<Vec<Token>> + Sync,
        linkers: &Linkers,
        progress: &Progress,
    ) -> Result<()> {
        self.segment(FINE, tokenize)?;
        if self.training.is_empty() {
            return Ok(());
        }
        let fitted = linkers.for_parts(&linkers.fit(&TrainingSample(self, FINE))?)?;
        self.link(FINE, &fitted, progress)
    }

    /// Segments each target side with `tokenize`. Dictionary entries need no aligner, so they are linked here.
    fn segment(
        &mut self,
        segmentation: usize,
        tokenize: impl Fn(&str) -> Result<Vec<Token>> + Sync,
    ) -> Result<()> {
        for data in [&mut self.training, &mut self.held_out, &mut self.entries] {
            data.par_iter_mut().flatten().try_for_each(|pair| {
                tokenize(pair.target_text).map(|tokens| pair.segmentations[segmentation].tokens = tokens)
            })?;
        }
        self.entries.iter_mut().flatten().for_each(|entry| link_entry(entry, segmentation));
        Ok(())
    }

    /// Links each block with its source's linker.
    fn link(
        &mut self,
        segmentation: usize,
        linkers: &[Option<Arc<dyn Linker>>],
        progress: &Progress,
    ) -> Result<()> {
        let data = self.data.training.iter().chain(&self.data.held_out);
        let mut all = Vec::from_iter(data.zip(self.training.iter_mut().chain(&mut self.held_out)));
        let step =
            progress.step("linking", "pairs", Some(all.iter().map(|(_, pairs)| pairs.len() as u64).sum()));
        for wave in all.chunks_mut(wave_size(linkers)) {
            wave.par_iter_mut().try_for_each(|(block, pairs)| {
                let linker = linkers[block.part].as_ref().expect("a part with pairs has a linker");
                let found = link_checked(linker.as_ref(), &batch(pairs, segmentation))?;
                for (pair, links) in pairs.iter_mut().zip(found.links) {
                    pair.segmentations[segmentation].links = links;
                }
                step.advance(pairs.len() as u64)
            })?;
        }
        Ok(())
    }

    pub fn training(&self) -> impl Iterator<Item = &AlignedTokens<'a>> {
        let lists = self
            .entries
            .iter()
            .zip(&self.data.dictionaries)
            .filter(|(_, list)| list.origin != Origin::Remembered);
        self.training.iter().chain(lists.map(|(entries, _)| entries)).flatten()
    }

    pub fn held_out(&self) -> impl Iterator<Item = &AlignedTokens<'a>> {
        self.held_out.iter().flatten()
    }

    /// Adds the pairs' link counts to `tokenizer` and regroups it, as `train` would.
    pub fn add_counts(
        &self,
        corpus: &Corpus,
        tokenizer: &mut GroupedTokenizer,
        folding: Folding,
    ) -> Result<()> {
        let mut all = tokenizer.counts()?.unwrap_or_default();
        // The embeddings do not depend on these counts. So if some pairs were counted before, leave the counts as
        // they are.
        let Ok(counted_before) = AlreadyCounted::compare(corpus, &mut all) else { return Ok(()) };
        if counted_before.skips_any() || self.training.is_empty() {
            return Ok(());
        }

        let mut counts = LinkCounts::default();
        counts.vocab_hash = Some(tokenizer.tokenizer().vocab_hash());
        counts.languages.clone_from(&self.data.languages);
        counts.portions.push(Portion {
            corpus: corpus.fingerprint(),
            shard: Shard::ALL,
            linking: None,
            runs: counted_before.runs,
        });
        let vocabulary = tokenizer.tokenizer();
        let word_ids: FxHashMap<String, u32> = (0..vocabulary.vocab_size() as u32)
            .filter_map(|id| Some((vocabulary.target_spelling(id)?, id)))
            .collect();
        let given =
            self.training.iter().zip(&self.data.training).filter(|(_, block)| block.origin == Origin::Given);
        for pairs in given.map(|(pairs, _)| pairs).chain(&self.held_out) {
            let mut batch = batch(pairs, FINE);
            let mut links = Vec::from_iter(pairs.iter().map(|pair| pair.fine().links.clone()));
            if folding.is_gated {
                for (target, links) in batch.sentences.iter_mut().skip(1).step_by(2).zip(&mut links) {
                    keep_whole_words(target, links, &word_ids, folding);
                }
            }
            counts.record(&batch, &links.into());
        }
        all.add_later(&counts)?;
        tokenizer.regroup_by(&all)
    }
}
