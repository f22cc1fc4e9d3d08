//! Word-level alignment, and scoring of sentence pairs by their links.

mod pair;
mod project;
mod scoring;
pub(crate) mod spelling;
mod view;

use std::path::Path;
use std::sync::Arc;

use kintok_base::error::{Error, Result};
use kintok_corpus::Corpus;
use rayon::prelude::*;

use crate::aligners::AlignerConfig;
use crate::context::{Context, Fitted, Linkers, Units};
use crate::linking::{
    Batched, Batcher, CorpusSample, Dictionary, FIT_BYTES, check_pairs, link_checked, warn_of_long_pairs,
    wave_size,
};
use crate::traits::Linker;
use crate::words::view::WordView;

pub use crate::segmenter::Segmenter;
pub use pair::AlignedPair;
pub use project::{Projection, Span};
pub use scoring::ScoreOptions;
#[cfg(feature = "cli")]
pub(crate) use view::unspaced_column;

/// With fewer pairs than this, `min_score` may drop at most `MOST_DROPPED_OF_FEW` of them on weak evidence, which is a
/// score over `SURELY_WRONG`.
const FEWEST_PAIRS_TO_SCORE: u64 = 1500;
const MOST_DROPPED_OF_FEW: f32 = 0.06;
const SURELY_WRONG: f32 = 0.2;

/// Links the words of sentence pairs. [`jobs::align::run`](crate::jobs::align::run) makes one.
#[derive(Clone)]
pub struct WordAligner {
    /// How sentences are split into words, and the score below which a pair gets no links.
    pub scoring: ScoreOptions,
    config: AlignerConfig,
    context: Context,
    /// What the linkers have learned. It is `None` if a neural model links on its own.
    fitted: Option<Fitted>,
    /// If the corpus that it was fitted on had to be repaired: that one's fingerprint, and the repaired copy.
    pub(crate) mended: Option<(String, Arc<Corpus>)>,
}

/// The state needed to align one corpus.
struct CorpusAlignment<'a> {
    view: WordView<'a>,
    /// The linker of each part.
    linkers: Vec<Option<Arc<dyn Linker>>>,
}

impl WordAligner {
    pub(crate) fn new(config: AlignerConfig, scoring: ScoreOptions, context: &Context) -> Result<Self> {
        scoring.validate()?;
        Ok(Self { scoring, config, context: context.clone(), fitted: None, mended: None })
    }

    fn linkers(&self, corpus: &Corpus) -> Result<Linkers> {
        let units = if self.scoring.min_score.is_some() { Units::FilteredWords } else { Units::Words };
        Linkers::choose(self.config.clone(), &corpus.parts, units, &self.context)
    }

    pub(crate) fn fit(&mut self, corpus: &Corpus, dictionaries: &[Dictionary]) -> Result<()> {
        let progress = &self.context.progress;
        let linkers = self.linkers(corpus)?;
        check_pairs(corpus, progress)?;
        if !linkers.needs_fitting() {
            return if dictionaries.is_empty() { Ok(()) } else { Err(needs_statistics("dictionary")) };
        }
        linkers.hint_at_model(corpus.rows());
        let view = WordView::new(corpus, self.scoring.words, &[])?;
        let sample = CorpusSample::new(corpus, &view, FIT_BYTES, dictionaries);
        self.fitted = Some(linkers.fit(&sample)?);
        self.check_scores(corpus)
    }

    /// Refuses `min_score` if it would drop much of a small corpus. Most words of such a corpus occur only once, so a
    /// low score there says that the aligner knows little, and not that the pair is wrong.
    fn check_scores(&self, corpus: &Corpus) -> Result<()> {
        if self.scoring.min_score.is_none() || corpus.rows() >= FEWEST_PAIRS_TO_SCORE {
            return Ok(());
        }
        let (mut quiet, mut pairs, mut dropped) = (self.clone(), 0, 0);
        quiet.context.progress = Default::default();
        quiet.for_each(corpus, |pair| {
            pairs += u64::from(pair.has_both_sides());
            dropped += u64::from(pair.is_dropped && pair.score > SURELY_WRONG);
            Result::<()>::Ok(())
        })?;
        if dropped as f32 > MOST_DROPPED_OF_FEW * pairs as f32 {
            let advice = format!(
                "give at least {FEWEST_PAIRS_TO_SCORE} pairs, or `load_aligner` with one that was fitted on more"
            );
            return Err(Error::Invalid(format!(
                "`min_score` would drop {dropped} of {pairs} pairs on weak evidence; they are too few to tell good from bad; {advice}"
            )));
        }
        Ok(())
    }

    pub(crate) fn load(&mut self, path: &Path, corpus: &Corpus) -> Result<()> {
        // From Python, a saved aligner is loaded before any pairs are given.
        if corpus.rows() > 0 && !self.linkers(corpus)?.needs_fitting() {
            return Err(needs_statistics("load_aligner"));
        }
        self.fitted = Some(Fitted::load(path)?);
        Ok(())
    }

    /// Writes what was learned from the corpus, for use on new sentences.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        self.fitted.as_ref().ok_or_else(|| needs_statistics("save_aligner"))?.save(path.as_ref())
    }

    /// Visits every pair of `corpus` in order. One with an empty side or too low a score has no links.
    pub fn for_each<E: From<Error>>(
        &self,
        corpus: &Corpus,
        mut visit: impl FnMut(AlignedPair) -> Result<(), E>,
    ) -> Result<(), E> {
        let progress = &self.context.progress;
        let alignment = self.start(corpus)?;
        let least = self.scoring.min_score.unwrap_or(0.0);
        let step = progress.step("aligning", "pairs", Some(corpus.pair_slots));
        let mut too_long = 0;
        for wave in corpus.pair_chunks().chunks(wave_size(&alignment.linkers)) {
            let results: Vec<_> =
                wave.par_iter().with_max_len(1).map(|&index| alignment.align(index)).collect();
            for result in results {
                let (pairs, skipped) = result?;
                too_long += skipped;
                step.advance(pairs.len() as u64)?;
                for mut pair in pairs {
                    pair.is_dropped = pair.score < least;
                    pair.links.retain(|_| !pair.is_dropped);
                    visit(pair)?;
                }
            }
        }
        warn_of_long_pairs(too_long, progress);
        Ok(())
    }

    /// The language names that the pairs of `corpus` refer to by index.
    pub(crate) fn languages(&self, corpus: &Corpus) -> Result<Vec<String>> {
        let known = self.fitted.as_ref().map_or(&[][..], Fitted::languages);
        Ok(WordView::new(corpus, self.scoring.words, known)?.languages().to_vec())
    }

    fn start<'a>(&self, corpus: &'a Corpus) -> Result<CorpusAlignment<'a>> {
        let mut fitted = self.fitted.clone().unwrap_or_default();
        let mut view = WordView::new(corpus, self.scoring.words, fitted.languages())?;
        if self.fitted.is_some() {
            view.match_up(&fitted.statistical, &self.context.progress)?;
        }
        let linkers = self.linkers(corpus)?;
        // A saved aligner may be combined with a model whose trust it has not estimated yet.
        linkers.draw_probes(&CorpusSample::new(corpus, &view, FIT_BYTES, &[]), &mut fitted)?;
        linkers.make_ready(&mut fitted)?;
        Ok(CorpusAlignment { view, linkers: linkers.for_parts(&fitted)? })
    }
}

fn needs_statistics(setting: &str) -> Error {
    Error::Config(format!(
        "`{setting}` applies only to the statistical aligner, to a plugin that links, or with `link_rule` joint"
    ))
}

impl CorpusAlignment<'_> {
    /// The pairs of one chunk, and how many of them were too long to link.
    fn align(&self, index: usize) -> Result<(Vec<AlignedPair>, u64)> {
        let chunk = self.view.corpus.chunk(index)?;
        let part = &self.view.corpus.parts[chunk.part as usize];
        let languages = &self.view.columns[chunk.part as usize];
        let mut pairs = Vec::new();
        for row in chunk.texts.chunks(part.languages.len()) {
            for columns in &part.pairs {
                pairs.push(AlignedPair::unlinked(
                    columns.map(|column| row[column].clone()),
                    columns.map(|column| languages[column]),
                ));
            }
        }

        let linker = self.linkers[chunk.part as usize].as_deref().expect("a part with pairs has a linker");
        let Batched { batch, too_long } = self.view.batch(&chunk, &|_| true)?;
        let linked = link_checked(linker, &batch)?;
        for (index, (pair, links)) in batch.pairs.iter().zip(linked.links).enumerate() {
            let aligned = &mut pairs[(pair.number - chunk.first_pair) as usize];
            aligned.spans = batch
                .sides(pair)
                .map(|sentence| sentence.tokens.iter().map(|word| word.span.clone()).collect());
            aligned.links = links;
            aligned.score = aligned.judge(linked.evidence.get(index).copied().flatten());
        }
        for unlinked in pairs.iter_mut().filter(|pair| pair.spans[0].is_empty()) {
            unlinked.spans = unlinked.texts.each_ref().map(|text| self.view.spans(text));
        }
        Ok((pairs, too_long))
    }
}
