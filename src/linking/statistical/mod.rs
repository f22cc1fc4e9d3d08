//! Linking with no neural model: IBM Model 1, then an HMM, trained in both directions to agree.

mod fit;
mod hmm;
mod keys;
mod table;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::stretches;
use crate::aligners::SMALL_MODEL;
use crate::traits::{Batch, Link, Linked, Linker, Sample};
use crate::{Error, Progress, Result, files, output};
use keys::word_keys;
use table::{Pass, Table, Workspace};

const FORMAT_VERSION: u32 = 1;
const LONGEST_STRETCH: usize = 256;
/// The geometric mean of the two directions' posteriors that makes a link.
const THRESHOLD: f32 = 0.4;
/// Below this many pairs, statistics have too little to go on.
const FEW_PAIRS: usize = 3000;
/// So many batches of a sample are tokenized at once.
const WAVE: usize = 64;

/// A pair's languages and its words' keys, with the lower language first, so that one table serves both orders.
struct Keyed<Keys> {
    languages: [usize; 2],
    sides: [Keys; 2],
    is_flipped: bool,
}

impl<Keys> Keyed<Keys> {
    fn new(mut languages: [usize; 2], mut sides: [Keys; 2]) -> Self {
        let is_flipped = languages[0] > languages[1];
        if is_flipped {
            languages.reverse();
            sides.reverse();
        }
        Self { languages, sides, is_flipped }
    }
}

/// The pairs to fit on, by language pair.
#[derive(Default)]
struct Examples(BTreeMap<[usize; 2], Vec<fit::Pair>>);

impl Examples {
    fn add(&mut self, Keyed { languages, sides, .. }: Keyed<Vec<u32>>) {
        let pairs = self.0.entry(languages).or_default();
        for [first, second] in stretches(sides.each_ref().map(Vec::len), LONGEST_STRETCH) {
            pairs.push([sides[0][first].to_vec(), sides[1][second].to_vec()]);
        }
    }

    fn of_batch(sample: &dyn Sample, index: usize) -> Result<Vec<Keyed<Vec<u32>>>> {
        let mut keyed = Vec::new();
        sample.visit_batch(index, &mut |batch| {
            let keys: Vec<Vec<u32>> = batch.sentences.iter().map(word_keys).collect();
            for pair in &batch.pairs {
                let languages = batch.sides(pair).map(|sentence| sentence.language);
                keyed.push(Keyed::new(languages, pair.sides.map(|side| keys[side].clone())));
            }
        })?;
        Ok(keyed)
    }

    fn gather(sample: &dyn Sample, progress: &Progress) -> Result<Self> {
        let mut examples = Self::default();
        for wave in Vec::from_iter(0..sample.batch_count()).chunks(WAVE) {
            let batches = wave.par_iter().map(|&index| Self::of_batch(sample, index));
            for keyed in batches.collect::<Result<Vec<_>>>()?.into_iter().flatten() {
                examples.add(keyed);
            }
        }
        if examples.0.values().all(|pairs| pairs.len() < FEW_PAIRS) {
            progress.note(format!(
                "hint: with under {FEW_PAIRS} pairs, a neural model finds more: --aligner {SMALL_MODEL}"
            ));
        }
        // A dictionary that names no languages can only serve a single pair of them.
        let only_pair = examples.0.keys().next().copied().filter(|_| examples.0.len() == 1);
        for glossary in sample.glossaries()? {
            let Some(languages) = glossary.languages.or(only_pair) else { continue };
            for entry in &glossary.entries {
                examples.add(Keyed::new(languages, entry.each_ref().map(word_keys)));
            }
        }
        Ok(examples)
    }
}

/// A [`Linker`] that learns which words translate each other from the pairs themselves.
///
/// The default one has learned nothing yet, and is fitted by the run that it is given to.
#[derive(Serialize, Deserialize)]
pub struct StatisticalLinker {
    format_version: u32,
    languages: Vec<String>,
    tables: Vec<([usize; 2], Table)>,
}

impl Default for StatisticalLinker {
    fn default() -> Self {
        Self { format_version: FORMAT_VERSION, languages: Vec::new(), tables: Vec::new() }
    }
}

impl StatisticalLinker {
    /// The languages that [`Sentence::language`](crate::traits::Sentence::language) indexes.
    pub fn languages(&self) -> &[String] {
        &self.languages
    }

    fn table(&self, [first, second]: [usize; 2]) -> Option<&Table> {
        let languages = [first.min(second), first.max(second)];
        self.tables.iter().find(|(own, _)| *own == languages).map(|(_, table)| table)
    }

    /// The share of the words of two texts that were seen in those two `languages`, if it knows that pair.
    pub(crate) fn known_share(&self, batch: &Batch<'_>, languages: [usize; 2]) -> Option<f64> {
        let (table, mut known, mut all) = (self.table(languages)?, 0, 0);
        for pair in &batch.pairs {
            let keyed = Keyed::new(languages, batch.sides(pair).map(word_keys));
            for (side, keys) in keyed.sides.iter().enumerate() {
                known += keys.iter().filter(|&&key| table.knows(side, key)).count();
                all += keys.len();
            }
        }
        Some(known as f64 / all.max(1) as f64)
    }

    /// Writes what was learned, for use on new sentences.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        output::write(path.as_ref(), files::to_json(self))
    }

    /// Reads what [`save`](Self::save) wrote.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        files::read_versioned(path.as_ref(), FORMAT_VERSION)
    }

    fn link_pair(&self, keyed: &Keyed<&[u32]>, workspace: &mut Workspace) -> Vec<Link> {
        let mut links = Vec::new();
        let Some(table) = self.table(keyed.languages) else { return links };
        for spans in stretches(keyed.sides.map(<[u32]>::len), LONGEST_STRETCH) {
            let words = [0, 1].map(|side| table.words(side, &keyed.sides[side][spans[side].clone()]));
            table.infer([&words[0], &words[1]], Pass::Hmm, None, workspace);
            workspace.for_each_cell(THRESHOLD * THRESHOLD, |[row, column], _, agreement| {
                let (first, second) = (spans[0].start + row, spans[1].start + column);
                let (first, second) = if keyed.is_flipped { (second, first) } else { (first, second) };
                links.push(Link::new(first, second, agreement.sqrt().min(1.0)));
            });
        }
        links.sort_by_key(|link| (link.first, link.second));
        links
    }
}

impl Linker for StatisticalLinker {
    fn link(&self, batch: &Batch<'_>) -> Result<Linked> {
        let keys: Vec<Vec<u32>> = batch.sentences.iter().map(word_keys).collect();
        let (mut workspace, mut links) = (Workspace::default(), Vec::new());
        for pair in &batch.pairs {
            let languages = batch.sides(pair).map(|sentence| sentence.language);
            let keyed = Keyed::new(languages, pair.sides.map(|side| keys[side].as_slice()));
            links.push(self.link_pair(&keyed, &mut workspace));
        }
        Ok(links.into())
    }

    fn fingerprint(&self) -> String {
        format!("statistical {:?}", Vec::from_iter(self.tables.iter().map(|(_, table)| table.fingerprint())))
    }

    fn fit(&self, sample: &dyn Sample, progress: &Progress) -> Result<Option<Arc<dyn Linker>>> {
        // One that was loaded stays as it was saved.
        if !self.languages.is_empty() {
            return Ok(None);
        }
        let examples = Examples::gather(sample, progress)?.0;
        let total = examples.values().map(|pairs| (pairs.len() * fit::PASSES.len()) as u64).sum();
        let step = progress.step("fitting the aligner", "pairs", Some(total));
        let mut fitted = Self { languages: sample.languages().to_vec(), ..Self::default() };
        for (languages, pairs) in examples {
            fitted.tables.push((languages, fit::fit(pairs, &step)?));
        }
        Ok(Some(Arc::new(fitted)))
    }

    fn learned(&self) -> Option<String> {
        Some(files::to_json(self))
    }

    fn with_learned(&self, learned: &str) -> Result<Arc<dyn Linker>> {
        let linker: Self =
            serde_json::from_str(learned).map_err(|error| Error::Invalid(error.to_string()))?;
        Ok(Arc::new(linker))
    }
}
