//! Linking with no neural model: IBM Model 1, then an HMM, trained in both directions to agree.

mod fit;
mod hmm;
mod table;

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::text::is_fragment;
use crate::traits::{Batch, Link, Linked, Linker, Sentence};
use crate::{Error, Progress, Result, files};
use table::{Table, Workspace};

const FORMAT_VERSION: u32 = 1;
/// Longer pairs are linked in stretches along their diagonal, which keeps the work linear.
const MAX_STRETCH: usize = 256;
/// The geometric mean of the two directions' posteriors that makes a link.
const THRESHOLD: f32 = 0.4;
/// Words count as one if they share this many first characters, which pools most inflections.
const STEM_CHARACTERS: usize = 6;

/// What the model knows each token by: a hash of its stem, so that it needs no vocabulary of its own.
pub(crate) fn word_keys(sentence: &Sentence<'_>) -> Vec<u32> {
    let mut stem = String::new();

    let key = |token: &crate::traits::Token| {
        let Some(text) = sentence.text.get(token.span.clone()) else {
            return xxhash_rust::xxh3::xxh3_64(&sentence.text.as_bytes()[token.span.clone()]) as u32;
        };
        let word = Some(text.trim_matches(|c: char| !c.is_alphanumeric() && !crate::text::is_letter(c)))
            .filter(|word| !word.is_empty())
            .unwrap_or(text.trim());
        let length = if word.starts_with(char::is_numeric) { usize::MAX } else { STEM_CHARACTERS };
        stem.clear();
        stem.extend(word.chars().take(length).flat_map(char::to_lowercase));
        xxhash_rust::xxh3::xxh3_64_with_seed(
            stem.as_bytes(),
            u64::from(is_fragment(sentence.text, &token.span)),
        ) as u32
    };
    sentence.tokens.iter().map(key).collect()
}

fn stretches(lengths: [usize; 2]) -> impl Iterator<Item = [Range<usize>; 2]> {
    let count = lengths[0].max(lengths[1]).div_ceil(MAX_STRETCH);
    let stretch =
        move |index: usize| lengths.map(|length| length * index / count..length * (index + 1) / count);
    (0..count).map(stretch).filter(|[first, second]| !first.is_empty() && !second.is_empty())
}

/// The pairs to fit on, by language pair with the lower language first.
#[derive(Default)]
pub(crate) struct Sample(BTreeMap<[usize; 2], Vec<[Vec<u32>; 2]>>);

impl Sample {
    pub fn add(&mut self, languages: [usize; 2], keys: [&[u32]; 2]) {
        let flip = usize::from(languages[0] > languages[1]);
        let pairs = self.0.entry([languages[flip], languages[1 - flip]]).or_default();
        pairs.extend(
            stretches(keys.map(<[u32]>::len))
                .map(|spans| [flip, 1 - flip].map(|side| keys[side][spans[side].clone()].to_vec())),
        );
    }

    pub fn language_pairs(&self) -> Vec<[usize; 2]> {
        self.0.keys().copied().collect()
    }
}

/// A [`Linker`] that has learned which words translate each other from the pairs themselves.
#[derive(Serialize, Deserialize)]
pub struct StatisticalLinker {
    format_version: u32,
    languages: Vec<String>,
    tables: Vec<([usize; 2], Table)>,
}

impl StatisticalLinker {
    pub(crate) fn fit(sample: Sample, languages: Vec<String>, progress: &Progress) -> Result<Self> {
        let total = sample.0.values().map(|pairs| (pairs.len() * fit::PASSES) as u64).sum();
        let step = progress.step("fitting the aligner", "pairs", Some(total));
        let tables = sample
            .0
            .into_iter()
            .map(|(languages, pairs)| Ok((languages, fit::fit(pairs, &step)?)))
            .collect::<Result<_>>()?;
        Ok(Self { format_version: FORMAT_VERSION, languages, tables })
    }

    /// The languages that [`Sentence::language`] indexes.
    pub fn languages(&self) -> &[String] {
        &self.languages
    }

    pub(crate) fn table(&self, [first, second]: [usize; 2]) -> Option<&Table> {
        self.tables
            .iter()
            .find(|(own, _)| *own == [first.min(second), first.max(second)])
            .map(|(_, table)| table)
    }

    /// Writes what was learned, for use on new sentences.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        files::write_atomic(path.as_ref(), files::to_json(self))
    }

    /// Reads what [`save`](Self::save) wrote.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let linker: Self = files::read_json(path.as_ref())?;
        files::check_version(linker.format_version, FORMAT_VERSION)
            .map_err(|cause| Error::in_file(path, cause))?;
        Ok(linker)
    }
}

impl Linker for StatisticalLinker {
    fn link(&self, batch: &Batch<'_>) -> Result<Linked> {
        let keys: Vec<Vec<u32>> = batch.sentences.iter().map(word_keys).collect();
        let mut workspace = Workspace::default();

        let link_pair = |pair: &crate::traits::Pair| {
            let languages = batch.sides(pair).map(|sentence| sentence.language);
            let flip = usize::from(languages[0] > languages[1]);
            let sides = [flip, 1 - flip].map(|side| keys[pair.sides[side]].as_slice());
            let mut links = Vec::new();
            let Some(table) = self.table(languages) else { return links };
            for spans in stretches(sides.map(<[u32]>::len)) {
                let words = [0, 1].map(|side| table.words(side, &sides[side][spans[side].clone()]));
                table.infer([&words[0], &words[1]], true, None, &mut workspace);
                workspace.for_each_cell(THRESHOLD * THRESHOLD, |cell, _, agreement| {
                    let ends = [spans[0].start + cell[0], spans[1].start + cell[1]];
                    links.push(Link::new(ends[flip], ends[1 - flip], agreement.sqrt().min(1.0)));
                });
            }
            links.sort_by_key(|link| (link.first, link.second));
            links
        };
        Ok(batch.pairs.iter().map(link_pair).collect::<Vec<_>>().into())
    }

    fn fingerprint(&self) -> String {
        format!("statistical {:?}", Vec::from_iter(self.tables.iter().map(|(_, table)| table.fingerprint())))
    }
}
