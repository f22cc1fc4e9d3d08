//! The job of `kintok align`: links between whole words, split at white space.

use std::path::Path;
use std::sync::{Arc, OnceLock};

use indexmap::IndexSet;
use rayon::prelude::*;

use crate::corpus::{Chunk, Corpus, Part};
use crate::error::fail;
use crate::linking::{
    Batched, Batcher, CorpusSample, FIT_BYTES, StatisticalLinker, link_checked, tokenize_rows,
    warn_of_long_pairs, wave_size,
};
use crate::registry::{Fitted, Linkers, Units};
use crate::text::word_spans;
use crate::traits::{Link, Linker, Token};
use crate::{Error, Progress, Result, output};

/// Unnamed columns are taken to be in the other order if a saved aligner then knows this many times the words.
const SURELY_SWAPPED: f64 = 1.5;

/// A pair of sentences, and the links between their words.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct AlignedPair {
    /// The two sentences.
    pub texts: [String; 2],
    /// The links, by words counted from 0.
    pub links: Vec<Link>,
}

/// Sees a corpus as words.
struct Words<'a> {
    corpus: &'a Corpus,
    languages: Vec<String>,
    /// The language of each column of each part.
    columns: Vec<Vec<usize>>,
}

/// Each column's index in `names`. A column without a language, or one in a model that knows none, goes by
/// its position, so that `a ||| b` lines and named files of the same languages can be mixed.
fn column_languages(part: &Part, names: &mut IndexSet<String>) -> Vec<usize> {
    if part.languages.len() == 2 && names.len() == 2 && (part.is_unnamed() || names[0] == "und-1") {
        return vec![0, 1];
    }
    let own = (1..)
        .zip(&part.languages)
        .map(|(column, name)| name.clone().unwrap_or_else(|| format!("und-{column}")));
    own.map(|name| names.insert_full(name).0).collect()
}

impl<'a> Words<'a> {
    fn new(corpus: &'a Corpus, known: &[String]) -> Self {
        let (mut names, mut columns) =
            (IndexSet::from_iter(known.iter().cloned()), vec![Vec::new(); corpus.parts.len()]);
        // Parts that name their languages go first, so that the others can take those.
        let mut order: Vec<usize> = (0..corpus.parts.len()).collect();
        order.sort_by_key(|&part| corpus.parts[part].languages.contains(&None));
        for part in order {
            columns[part] = column_languages(&corpus.parts[part], &mut names);
        }
        Self { corpus, languages: names.into_iter().collect(), columns }
    }

    /// Checks that a saved linker knows each part's languages, and finds the order of columns that go by position.
    fn match_up(&mut self, saved: &StatisticalLinker, progress: &Progress) -> Result<()> {
        for (index, part) in self.corpus.parts.iter().enumerate().filter(|(_, part)| part.rows > 0) {
            let known = saved.languages();
            if !part
                .pairs
                .iter()
                .any(|pair| pair.iter().all(|&column| self.columns[index][column] < known.len()))
            {
                fail!(
                    Config,
                    "the saved aligner knows {}, not the languages of {}; fit one on them",
                    known.join(", "),
                    part.name
                );
            }
            let Some(first_chunk) = self.corpus.chunk_parts.iter().position(|&own| own == index) else {
                continue;
            };
            if self.columns[index] == [0, 1] && (part.is_unnamed() || known[0] == "und-1") {
                let chunk = self.corpus.chunk(first_chunk)?;
                let batch = self.batch(&chunk, &|_| true)?.batch;
                let [as_given, swapped] =
                    [[0, 1], [1, 0]].map(|order| saved.known_share(&batch, order).unwrap_or(0.0));
                if swapped > SURELY_SWAPPED * as_given {
                    progress.warn(format!(
                        "{}: the columns are in the other order than the saved aligner's, and are linked so",
                        part.name
                    ));
                    self.columns[index].reverse();
                }
            }
        }
        Ok(())
    }
}

impl Batcher for Words<'_> {
    fn languages(&self) -> &[String] {
        &self.languages
    }

    fn tokenize(&self, text: &str) -> Result<Vec<Token>> {
        Ok(word_spans(text).map(|span| Token { id: 0, span }).collect())
    }

    fn batch<'c>(&self, chunk: &'c Chunk, wants: &dyn Fn(u64) -> bool) -> Result<Batched<'c>> {
        let mut batched = tokenize_rows(self, chunk, &self.corpus.parts[chunk.part as usize], wants)?;
        batched.name_columns(&self.columns[chunk.part as usize]);
        Ok(batched)
    }
}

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
    words: Words<'a>,
    /// The linker of each part.
    linkers: Vec<Option<Arc<dyn Linker>>>,
    fitted: Fitted,
    statistical: OnceLock<Option<StatisticalLinker>>,
    progress: Progress,
}

impl<'a> WordAligner<'a> {
    /// Fits the run's linker on `corpus`, unless a `saved` one takes its place.
    pub(crate) fn new(
        corpus: &'a Corpus,
        linkers: &Linkers,
        saved: Option<StatisticalLinker>,
        progress: &Progress,
    ) -> Result<Self> {
        let mut words = Words::new(corpus, saved.as_ref().map_or(&[], StatisticalLinker::languages));
        let fitted = match saved {
            Some(saved) => {
                words.match_up(&saved, progress)?;
                Fitted::Here(Arc::new(saved))
            }
            None => {
                linkers.fit(&corpus.parts, &CorpusSample::new(corpus, &words, FIT_BYTES, &[]), progress)?
            }
        };
        let linkers = linkers.for_parts(&corpus.parts, &fitted, Units::Words, progress)?;
        Ok(Self { words, linkers, fitted, statistical: OnceLock::new(), progress: progress.clone() })
    }

    /// The statistical linker, if that is what links the words.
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
        let (corpus, mut too_long) = (self.words.corpus, 0);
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
        let chunk = self.words.corpus.chunk(index)?;
        let part = &self.words.corpus.parts[chunk.part as usize];
        let mut pairs = Vec::new();
        for row in chunk.texts.chunks(part.languages.len()) {
            for columns in &part.pairs {
                pairs.push(AlignedPair {
                    texts: columns.map(|column| row[column].clone()),
                    links: Vec::new(),
                });
            }
        }
        let linker = self.linkers[chunk.part as usize].as_deref().expect("a part with pairs has a linker");
        let Batched { batch, too_long } = self.words.batch(&chunk, &|_| true)?;
        for (pair, links) in batch.pairs.iter().zip(link_checked(linker, &batch)?.links) {
            pairs[(pair.number - chunk.first_pair) as usize].links = links;
        }
        Ok((pairs, too_long))
    }
}
