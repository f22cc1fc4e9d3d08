//! The statistical aligner: IBM Model 1 followed by an HMM, trained with EM in both directions at once.
//!
//! - [`word`] maps a token to hashed keys: its stem, prefix and suffix, which are called its three views.
//! - [`initial`] builds the first translation table of each view from co-occurrence.
//! - [`fit`] runs EM, with [`model`] for the emissions, [`hmm`] for the E-step and [`estimate`] for the M-step.
//! - [`prior`] mixes in external aligners, [`decode`] turns posteriors into links, and [`score`] rates a pair.

mod decode;
mod estimate;
mod fit;
mod hmm;
mod initial;
mod model;
mod prior;
mod row;
mod score;
mod table;
mod word;

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use kintok_base::error::{Error, Result};
use kintok_base::progress::Progress;
use kintok_base::text::is_letter;
use kintok_base::{files, output};
use kintok_corpus::language;
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use xxhash_rust::xxh3::xxh3_64;

use super::windows;
use crate::aligners::config::Symmetrize;
use crate::traits::{Batch, Link, Linked, Linker, Sample};
use fit::Examples;
use model::{AlignmentModel, Iteration, Workspace};
pub(super) use prior::{ExternalScores, LinkPrior};
use table::TranslationTable;
use word::{VIEWS, Word, pair_key, words_of};

const FORMAT_VERSION: u32 = 3;
const LONGEST_WINDOW: usize = 256;
/// The number of the sample's batches that are tokenized in parallel.
const WAVE: usize = 64;
/// A dictionary entry counts as this many pairs, since the sparse prior discounts what is seen only once.
const ENTRY_WEIGHT: usize = 3;

/// A pair with its sides sorted by language index, so that one table serves both orders.
struct Ordered<Side> {
    languages: [usize; 2],
    sides: [Side; 2],
    is_flipped: bool,
}

impl<Side> Ordered<Side> {
    fn new(mut languages: [usize; 2], mut sides: [Side; 2]) -> Self {
        let is_flipped = languages[0] > languages[1];
        if is_flipped {
            languages.reverse();
            sides.reverse();
        }
        Self { languages, sides, is_flipped }
    }

    /// Puts two per-side values back into the order in which the pair was given.
    fn as_given<T>(&self, [first, second]: [T; 2]) -> [T; 2] {
        if self.is_flipped { [second, first] } else { [first, second] }
    }
}

/// The pairs to fit on, by language pair.
#[derive(Default)]
struct Gathered {
    examples: BTreeMap<[usize; 2], Examples>,
    /// The number of copies of each pair, by its hash. Scoring needs it, so it is kept only for whole words.
    copies: FxHashMap<u64, u32>,
}

impl Gathered {
    fn add(&mut self, Ordered { languages, sides, .. }: Ordered<Vec<Word>>) {
        let examples = self.examples.entry(languages).or_default();
        for [first, second] in windows(sides.each_ref().map(Vec::len), LONGEST_WINDOW) {
            examples.add([&sides[0][first], &sides[1][second]]);
        }
    }

    /// The pairs of one batch. With `folds`, each has a hash of its letters, by which its near copies are recognised.
    fn of_batch(sample: &dyn Sample, index: usize, folds: bool) -> Result<Vec<(Ordered<Vec<Word>>, u64)>> {
        let mut pairs = Vec::new();
        sample.visit_batch(index, &mut |batch| {
            let words = words_of(&batch.sentences, folds);
            for pair in &batch.pairs {
                let languages = batch.sides(pair).map(|sentence| sentence.language);
                let texts = batch.sides(pair).map(|sentence| if folds { sentence.text } else { "" });
                let letters = texts
                    .iter()
                    .flat_map(|text| text.chars())
                    .filter(|&letter| is_letter(letter))
                    .flat_map(char::to_lowercase);
                let hash = xxh3_64(String::from_iter(letters).as_bytes());
                pairs.push((Ordered::new(languages, pair.sides.map(|side| words[side].clone())), hash));
            }
        })?;
        Ok(pairs)
    }

    fn from(sample: &dyn Sample, options: LinkOptions) -> Result<Self> {
        let (mut gathered, mut seen) = (Self::default(), FxHashSet::default());
        for wave in Vec::from_iter(0..sample.batch_count()).chunks(WAVE) {
            let batches = wave.par_iter().map(|&index| Self::of_batch(sample, index, options.filters_pairs));
            for (pair, letters) in batches.collect::<Result<Vec<_>>>()?.into_iter().flatten() {
                if options.filters_pairs && !seen.insert(letters) {
                    continue;
                }
                if options.whole_words {
                    let copies =
                        gathered.copies.entry(pair_key([&pair.sides[0], &pair.sides[1]])).or_default();
                    if *copies > 0 && options.filters_pairs {
                        continue;
                    }
                    *copies += 1;
                }
                gathered.add(pair);
            }
        }
        // A dictionary that names no languages is used only if the corpus has a single language pair.
        let only_pair =
            if gathered.examples.len() == 1 { gathered.examples.keys().next().copied() } else { None };
        for glossary in sample.glossaries()? {
            let Some(languages) = glossary.languages.or(only_pair) else { continue };
            for entry in &glossary.entries {
                let words = words_of(entry, options.filters_pairs);
                for _ in 0..ENTRY_WEIGHT {
                    gathered.add(Ordered::new(languages, [0, 1].map(|side| words[side].clone())));
                }
            }
        }
        Ok(gathered)
    }
}

/// Everything that the aligner has learned, as it is saved.
#[derive(Default, Serialize, Deserialize)]
struct SavedTables {
    format_version: u32,
    languages: Vec<String>,
    /// Each language pair's table of stems.
    tables: Vec<([usize; 2], TranslationTable)>,
    /// Each language pair's tables of prefixes and suffixes, in the same order.
    #[serde(default)]
    pieces: Vec<Vec<TranslationTable>>,
    /// The number of copies of each training pair that occurred more than once, by its hash.
    #[serde(default)]
    copies: BTreeMap<u64, u32>,
    /// Whether words were normalised to NFC with straight apostrophes before hashing.
    #[serde(default)]
    folds: bool,
}

/// The settings that a job gives the linker. They are not saved with the tables.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct LinkOptions {
    pub symmetrize: Option<Symmetrize>,
    /// Whether the tokens are whole words. If so, each pair also gets a score.
    pub whole_words: bool,
    /// Whether to use only the stem view, for tokens too short to have a useful prefix or suffix.
    pub stems_only: bool,
    /// Whether the scores will be used to filter pairs. If so, training ignores repeated pairs and normalises
    /// spelling, so that copies cannot raise a pair's score.
    pub filters_pairs: bool,
}

/// A [`Linker`] that learns which words translate each other from the pairs themselves.
///
/// The default one has learned nothing yet, and is fitted by the run that it is given to. Cloning is cheap.
#[derive(Clone, Default)]
pub struct StatisticalLinker {
    learned: Arc<SavedTables>,
    options: LinkOptions,
}

impl Serialize for StatisticalLinker {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.learned.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for StatisticalLinker {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut learned = SavedTables::deserialize(deserializer)?;
        language::respell_saved(&mut learned.languages);
        Ok(Self { learned: Arc::new(learned), options: LinkOptions::default() })
    }
}

impl StatisticalLinker {
    pub(crate) fn with_options(self, options: LinkOptions) -> Self {
        Self { options, ..self }
    }

    /// An untrained linker that only records the names of these `languages`.
    pub(crate) fn naming(languages: &[String]) -> Self {
        let learned = SavedTables {
            format_version: FORMAT_VERSION,
            languages: languages.to_vec(),
            ..SavedTables::default()
        };
        Self { learned: Arc::new(learned), options: LinkOptions::default() }
    }

    pub(crate) fn has_learned(&self) -> bool {
        !self.learned.tables.is_empty()
    }

    pub(crate) fn fitted_on(&self, sample: &dyn Sample, progress: &Progress) -> Result<Self> {
        let Gathered { examples: gathered, copies } = Gathered::from(sample, self.options)?;
        let total = gathered
            .values()
            .map(|examples| {
                (examples.pairs.len() * examples.iterations(self.options.stems_only).len()) as u64
            })
            .sum();
        let step = progress.step("fitting the aligner", "pairs", Some(total));
        let mut learned = SavedTables {
            format_version: FORMAT_VERSION,
            languages: sample.languages().to_vec(),
            copies: copies.into_iter().filter(|&(_, count)| count > 1).collect(),
            folds: self.options.filters_pairs,
            ..SavedTables::default()
        };
        for (languages, examples) in gathered {
            // In a large corpus of subword tokens each is frequent enough without its prefix and suffix.
            let has_pieces = !self.options.stems_only && (self.options.whole_words || !examples.is_large());
            let views = if has_pieces { VIEWS } else { 1 };
            let mut tables = fit::fit(&examples, views, examples.iterations(self.options.stems_only), &step)?;
            learned.tables.push((languages, tables.remove(0)));
            learned.pieces.push(tables);
        }
        Ok(Self { learned: Arc::new(learned), options: self.options })
    }

    /// The languages that [`Sentence::language`](crate::traits::Sentence::language) indexes.
    pub fn languages(&self) -> &[String] {
        &self.learned.languages
    }

    fn model(&self, [first, second]: [usize; 2]) -> Option<AlignmentModel<'_>> {
        let SavedTables { tables, pieces, .. } = &*self.learned;
        let index = tables.iter().position(|(pair, _)| *pair == [first.min(second), first.max(second)])?;
        let pieces = pieces.get(index).filter(|pieces| pieces.len() == VIEWS - 1);
        Some(AlignmentModel { stems: &tables[index].1, pieces: pieces.map_or(&[], Vec::as_slice) })
    }

    /// The share of the batch's words that occurred in training, if its sides are read as these `languages`.
    /// `None` if there is no table for that language pair.
    pub(crate) fn known_share(&self, batch: &Batch<'_>, languages: [usize; 2]) -> Option<f64> {
        let (stems, mut known, mut all) = (self.model(languages)?.stems, 0, 0);
        let words = words_of(&batch.sentences, self.learned.folds);
        for pair in &batch.pairs {
            let sides = Ordered::new(languages, pair.sides.map(|side| &words[side])).sides;
            for (side, words) in sides.into_iter().enumerate() {
                known += words.iter().filter(|word| stems.knows(side, word.keys[0])).count();
                all += words.len();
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

    /// Like [`load`](Self::load), but also deserialises the file's other keys.
    pub(crate) fn load_with<Others: serde::de::DeserializeOwned>(path: &Path) -> Result<(Self, Others)> {
        // The file may be a pipe, so it is read only once.
        let json: Box<RawValue> = files::read_versioned(path, FORMAT_VERSION)?;
        let both = serde_json::from_str(json.get())
            .and_then(|linker| Ok((linker, serde_json::from_str(json.get())?)));
        both.map_err(|error| files::damaged(path, error))
    }

    /// Returns a pair's links and, for whole words, its score. `prior` takes spans in the pair's original order.
    fn link_pair(
        &self,
        pair: &Ordered<&[Word]>,
        prior: &dyn Fn([Range<usize>; 2]) -> Option<ExternalScores>,
        workspace: &mut Workspace,
    ) -> (Vec<Link>, Option<f32>) {
        let (mut links, mut evidence) = (Vec::new(), Vec::new());
        let Some(model) = self.model(pair.languages) else { return (links, None) };
        for spans in windows(pair.sides.map(<[Word]>::len), LONGEST_WINDOW) {
            let words = [0, 1].map(|side| &pair.sides[side][spans[side].clone()]);
            workspace
                .set_words([0, 1].map(|side| words[side].iter().map(move |&word| model.index(side, word))));
            model.look_up(workspace);
            if let Some(scores) = prior(pair.as_given(spans.clone())) {
                let [_, columns] = pair.as_given(workspace.lengths());
                let place = |cell| {
                    let [row, column] = pair.as_given(cell);
                    row * columns + column
                };
                prior::apply(&scores, place, model.stems, self.options.whole_words, workspace);
            }
            model.infer(Iteration::Hmm, None, workspace);

            let cells = match self.options.symmetrize {
                Some(method) => decode::symmetrized(workspace, method, usize::from(!pair.is_flipped)),
                // One-to-many links are for words only. Between subword tokens they lower the groups' precision.
                None if self.options.whole_words && !model.is_first_format() => {
                    decode::one_to_several(workspace)
                }
                None => decode::agreed(workspace),
            };
            for [row, column] in cells {
                let [first, second] = pair.as_given([spans[0].start + row, spans[1].start + column]);
                let agreement = workspace.agreement([row, column]);
                links.push(Link::new(first, second, agreement.sqrt().clamp(f32::MIN_POSITIVE, 1.0)));
            }
            if self.options.whole_words && !model.is_first_format() {
                let copies =
                    self.learned.copies.get(&pair_key(pair.sides)).map_or(1.0, |&count| count as f32);
                // An aligner saved in format 2 was trained for more iterations, so it needs no such correction.
                let stray = if self.learned.format_version > 2 { score::STRAY_LINKS } else { 0.0 };
                evidence.push(score::evidence(model, words, copies, stray, workspace));
            }
        }
        links.sort_by_key(|link| (link.first, link.second));
        (links, (!evidence.is_empty()).then(|| evidence.iter().sum::<f32>() / evidence.len() as f32))
    }

    pub(super) fn link_all(&self, batch: &Batch<'_>, prior: Option<&dyn LinkPrior>) -> Linked {
        let words = words_of(&batch.sentences, self.learned.folds);
        let (mut workspace, mut linked) = (Workspace::default(), Linked::default());
        for pair in &batch.pairs {
            let ordered = Ordered::new(
                batch.sides(pair).map(|sentence| sentence.language),
                pair.sides.map(|side| words[side].as_slice()),
            );
            let (links, evidence) =
                self.link_pair(&ordered, &|spans| prior?.scores(pair, spans), &mut workspace);
            linked.links.push(links);
            linked.evidence.push(evidence);
        }
        linked
    }
}

impl Linker for StatisticalLinker {
    fn link(&self, batch: &Batch<'_>) -> Result<Linked> {
        Ok(self.link_all(batch, None))
    }

    fn fingerprint(&self) -> String {
        let tables = self.learned.tables.iter().map(|(_, table)| table.fingerprint());
        format!("statistical {FORMAT_VERSION} {:?} {:?}", self.options, Vec::from_iter(tables))
    }

    fn fit(&self, sample: &dyn Sample, progress: &Progress) -> Result<Option<Arc<dyn Linker>>> {
        // A loaded aligner is not fitted again.
        if !self.languages().is_empty() {
            return Ok(None);
        }
        Ok(Some(Arc::new(self.fitted_on(sample, progress)?)))
    }

    fn learned(&self) -> Option<String> {
        Some(files::to_json(self))
    }

    fn with_learned(&self, learned: &str) -> Result<Arc<dyn Linker>> {
        let linker: Self =
            serde_json::from_str(learned).map_err(|error| Error::Invalid(error.to_string()))?;
        Ok(Arc::new(linker.with_options(self.options)))
    }
}
