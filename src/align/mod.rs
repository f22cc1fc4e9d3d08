//! The jobs that link whole words: `align`, `lexicon`, and dropping the pairs that are no translations.

mod lexicon;
mod pair;
mod words;

use std::path::Path;
use std::sync::{Arc, OnceLock};

use rayon::prelude::*;

pub use lexicon::{Lexicon, Translation};
pub use pair::AlignedPair;
pub use words::Words;

use crate::corpus::Corpus;
use crate::error::fail;
use crate::linking::{
    Batched, Batcher, CorpusSample, Dictionary, FIT_BYTES, StatisticalLinker, link_checked,
    warn_of_long_pairs, wave_size,
};
use crate::registry::{Fitted, Linkers, Units};
use crate::text::lacks_spaces;
use crate::traits::Linker;
use crate::{Error, Progress, Result, output};
use words::WordView;

/// Finds word links in a corpus.
///
/// ```
/// use kintok::{Corpus, TokenizerConfig, Trainer};
///
/// let corpus = Corpus::from_pairs([("the king", "le roi"), ("the dog", "le chien")].repeat(5))?;
/// let aligner = Trainer::new(TokenizerConfig::default())?.word_aligner(&corpus, None)?;
/// aligner.for_each(|pair| {
///     assert_eq!(Vec::from_iter(pair.links.iter().map(|link| (link.first, link.second))), [(0, 0), (1, 1)]);
///     kintok::Result::<()>::Ok(())
/// })?;
/// # Ok::<(), kintok::Error>(())
/// ```
pub struct WordAligner<'a> {
    view: WordView<'a>,
    /// The linker of each part.
    linkers: Vec<Option<Arc<dyn Linker>>>,
    fitted: Fitted,
    statistical: OnceLock<Option<StatisticalLinker>>,
    progress: Progress,
}

fn warn_of_unspaced_text(corpus: &Corpus, progress: &Progress) -> Result<()> {
    for (number, part) in corpus.parts.iter().enumerate().filter(|(_, part)| part.has_pairs()) {
        let (texts, columns) = (corpus.first_texts(number)?, part.languages.len());
        for column in 0..columns {
            let own = || texts.iter().skip(column).step_by(columns);
            // Someone may have put spaces between its words already.
            let (words, characters) = (
                own().flat_map(|text| text.split_whitespace()).count(),
                own().flat_map(|text| text.chars()).count(),
            );
            if lacks_spaces(own()) && characters > 6 * words {
                let advice = "each run of it counts as one word; give --words unicode";
                progress.warn(format!(
                    "{}: column {} has no spaces between its words, so {advice}",
                    part.name,
                    column + 1
                ));
            }
        }
    }
    Ok(())
}

impl<'a> WordAligner<'a> {
    /// Fits the run's linker on `corpus` and the `dictionaries`, unless a `saved` one takes its place.
    pub(crate) fn new(
        corpus: &'a Corpus,
        words: Words,
        linkers: &Linkers,
        dictionaries: &[Dictionary],
        saved: Option<StatisticalLinker>,
        progress: &Progress,
    ) -> Result<Self> {
        let mut linkers = linkers.clone();
        linkers.units = Units::Words;
        if words == Words::Whitespace {
            warn_of_unspaced_text(corpus, progress)?;
        }
        let mut view = WordView::new(corpus, words, saved.as_ref().map_or(&[], StatisticalLinker::languages));
        let fitted = match &saved {
            Some(saved) => {
                view.match_up(saved, progress)?;
                Fitted::Here(linkers.configure(saved.clone()))
            }
            None => {
                corpus.warn_of_doubtful_pairs(progress)?;
                linkers.fit(
                    &corpus.parts,
                    &CorpusSample::new(corpus, &view, FIT_BYTES, dictionaries),
                    progress,
                )?
            }
        };
        let statistical = saved.map_or_else(OnceLock::new, |saved| Some(saved).into());
        Ok(Self {
            view,
            linkers: linkers.for_parts(&corpus.parts, &fitted, progress)?,
            fitted,
            statistical,
            progress: progress.clone(),
        })
    }

    /// The statistical linker, if the words are linked with one.
    pub fn statistical(&self) -> Option<&StatisticalLinker> {
        self.statistical.get_or_init(|| serde_json::from_str(&self.fitted.learned()?).ok()).as_ref()
    }

    /// Writes what the linker learned, for use on new sentences.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let Some(learned) = self.fitted.learned() else {
            fail!(Config, "this aligner learns nothing that could be saved")
        };
        output::write(path.as_ref(), learned)
    }

    /// Visits every pair in order, also those with an empty side, which have no links.
    pub fn for_each<E: From<Error>>(
        &self,
        mut visit: impl FnMut(AlignedPair) -> Result<(), E>,
    ) -> Result<(), E> {
        let (corpus, mut too_long) = (self.view.corpus, 0);
        let step = self.progress.step("aligning", "pairs", Some(corpus.pair_slots));
        for wave in corpus.pair_chunks().chunks(wave_size(self.linkers.iter().flatten().map(Arc::as_ref))) {
            let results: Vec<_> = wave.par_iter().with_max_len(1).map(|&index| self.align(index)).collect();
            for result in results {
                let (pairs, skipped) = result?;
                too_long += skipped;
                step.advance(pairs.len() as u64)?;
                pairs.into_iter().try_for_each(&mut visit)?;
            }
        }
        warn_of_long_pairs(too_long, &self.progress);
        Ok(())
    }

    /// The pairs of one chunk, and how many of them were too long to link.
    fn align(&self, index: usize) -> Result<(Vec<AlignedPair>, u64)> {
        let chunk = self.view.corpus.chunk(index)?;
        let (part, languages) =
            (&self.view.corpus.parts[chunk.part as usize], &self.view.columns[chunk.part as usize]);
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
            unlinked.spans = unlinked.texts.each_ref().map(|text| self.view.words.spans(text));
        }
        Ok((pairs, too_long))
    }

    /// The corpus without the pairs that score below `least`. Of a row in several languages it drops the
    /// sentences that are in no pair that stays. Rows keep their places.
    pub fn without_pairs_below(&self, least: f32) -> Result<Corpus> {
        let (mut is_kept, mut dropped) = (Vec::new(), 0);
        self.for_each(|pair| {
            is_kept.push(pair.score >= least);
            dropped += u64::from(pair.score < least && pair.spans.iter().all(|words| !words.is_empty()));
            Result::<()>::Ok(())
        })?;
        self.progress.note(format!("{dropped} pairs score below {least} and are dropped"));
        self.view.corpus.keeping(&is_kept)
    }

    /// The words that translate each other, from the pairs that score at least `least`.
    pub fn lexicon(&self, least: f32) -> Result<Lexicon> {
        let (mut counts, mut languages) = (lexicon::WordCounts::default(), None);
        self.for_each(|mut pair| {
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
            if pair.score >= least {
                counts.add(&pair);
            }
            Ok(())
        })?;
        Ok(counts.finish())
    }
}
