//! Linking by what the corpus itself says: IBM Model 1, then an HMM, trained in both directions to agree.

mod decode;
mod estimate;
mod fit;
mod guess;
mod hmm;
mod model;
mod opinion;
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
use kintok_base::{files, output};
use kintok_corpus::language;
use rayon::prelude::*;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::stretches;
use crate::aligners::config::Symmetrize;
use crate::traits::{Batch, Link, Linked, Linker, Sample};
use fit::Examples;
use model::{Model, Pass, Workspace};
pub(super) use opinion::{Opinion, Prior};
use table::Table;
use word::{VIEWS, Word, pair_key, words_of};

const FORMAT_VERSION: u32 = 3;
const LONGEST_STRETCH: usize = 256;
/// So many batches of a sample are tokenized at once.
const WAVE: usize = 64;
/// A dictionary's entry counts as this many pairs, since the model distrusts what it has seen only once.
const ENTRY_WEIGHT: usize = 3;

/// A pair's languages and its words, with the lower language first, so that one table serves both orders.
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

    /// Two things in the order in which the pair was given.
    fn as_given<T>(&self, [first, second]: [T; 2]) -> [T; 2] {
        if self.is_flipped { [second, first] } else { [first, second] }
    }
}

/// The pairs to fit on, by language pair.
#[derive(Default)]
struct Gathered {
    examples: BTreeMap<[usize; 2], Examples>,
    /// How often each pair came, if they are whole words and so get a score.
    copies: FxHashMap<u64, u32>,
}

impl Gathered {
    fn add(&mut self, Ordered { languages, sides, .. }: Ordered<Vec<Word>>) {
        let examples = self.examples.entry(languages).or_default();
        for [first, second] in stretches(sides.each_ref().map(Vec::len), LONGEST_STRETCH) {
            examples.add([&sides[0][first], &sides[1][second]]);
        }
    }

    fn of_batch(sample: &dyn Sample, index: usize, folds: bool) -> Result<Vec<Ordered<Vec<Word>>>> {
        let mut pairs = Vec::new();
        sample.visit_batch(index, &mut |batch| {
            let words = words_of(&batch.sentences, folds);
            for pair in &batch.pairs {
                let languages = batch.sides(pair).map(|sentence| sentence.language);
                pairs.push(Ordered::new(languages, pair.sides.map(|side| words[side].clone())));
            }
        })?;
        Ok(pairs)
    }

    fn from(sample: &dyn Sample, asked: Asked) -> Result<Self> {
        let mut gathered = Self::default();
        for wave in Vec::from_iter(0..sample.batch_count()).chunks(WAVE) {
            let batches = wave.par_iter().map(|&index| Self::of_batch(sample, index, asked.is_judge));
            for pair in batches.collect::<Result<Vec<_>>>()?.into_iter().flatten() {
                if asked.whole_words {
                    let copies =
                        gathered.copies.entry(pair_key([&pair.sides[0], &pair.sides[1]])).or_default();
                    if *copies > 0 && asked.is_judge {
                        continue;
                    }
                    *copies += 1;
                }
                gathered.add(pair);
            }
        }
        // A dictionary that names no languages can only serve a single pair of them.
        let only_pair = gathered.examples.keys().next().copied().filter(|_| gathered.examples.len() == 1);
        for glossary in sample.glossaries()? {
            let Some(languages) = glossary.languages.or(only_pair) else { continue };
            for entry in &glossary.entries {
                let words = words_of(entry, asked.is_judge);
                for _ in 0..ENTRY_WEIGHT {
                    gathered.add(Ordered::new(languages, [0, 1].map(|side| words[side].clone())));
                }
            }
        }
        Ok(gathered)
    }
}

/// The saved form.
#[derive(Default, Serialize, Deserialize)]
struct Tables {
    format_version: u32,
    languages: Vec<String>,
    /// Each language pair's table of stems.
    tables: Vec<([usize; 2], Table)>,
    /// Its tables of starts and ends, in the same order.
    #[serde(default)]
    pieces: Vec<Vec<Table>>,
    /// How often each pair that it was fitted on more than once came.
    #[serde(default)]
    copies: BTreeMap<u64, u32>,
    /// Whether it knows each word under one spelling.
    #[serde(default)]
    folds: bool,
}

/// What a job asks of the linker. It is not saved with what was learned.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Asked {
    pub symmetrize: Option<Symmetrize>,
    /// Whether it links whole words, which also gives each pair its evidence.
    pub whole_words: bool,
    /// Whether tokens are so short that their starts and ends say nothing more.
    pub stems_alone: bool,
    /// Whether pairs are dropped by their score. Then it learns from only the first of a pair's copies, and takes
    /// all spellings of a word for one.
    pub is_judge: bool,
}

/// A [`Linker`] that learns which words translate each other from the pairs themselves.
///
/// The default one has learned nothing yet, and is fitted by the run that it is given to. Cloning is cheap.
#[derive(Clone, Default)]
pub struct StatisticalLinker {
    learned: Arc<Tables>,
    asked: Asked,
}

impl Serialize for StatisticalLinker {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.learned.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for StatisticalLinker {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut learned = Tables::deserialize(deserializer)?;
        language::respell_saved(&mut learned.languages);
        Ok(Self { learned: Arc::new(learned), asked: Asked::default() })
    }
}

impl StatisticalLinker {
    pub(crate) fn asked_for(self, asked: Asked) -> Self {
        Self { asked, ..self }
    }

    /// One that has learned nothing of these `languages`.
    pub(crate) fn naming(languages: &[String]) -> Self {
        let learned =
            Tables { format_version: FORMAT_VERSION, languages: languages.to_vec(), ..Tables::default() };
        Self { learned: Arc::new(learned), asked: Asked::default() }
    }

    pub(crate) fn has_learned(&self) -> bool {
        !self.learned.tables.is_empty()
    }

    pub(crate) fn fitted_on(&self, sample: &dyn Sample, progress: &Progress) -> Result<Self> {
        let Gathered { examples: gathered, copies } = Gathered::from(sample, self.asked)?;
        let total =
            gathered.values().map(|examples| (examples.pairs.len() * examples.passes().len()) as u64).sum();
        let step = progress.step("fitting the aligner", "pairs", Some(total));
        let mut learned = Tables {
            format_version: FORMAT_VERSION,
            languages: sample.languages().to_vec(),
            copies: copies.into_iter().filter(|&(_, count)| count > 1).collect(),
            folds: self.asked.is_judge,
            ..Tables::default()
        };
        for (languages, examples) in gathered {
            // Among many tokens, each is seen often enough without its start and end.
            let has_pieces = !self.asked.stems_alone && (self.asked.whole_words || !examples.are_many());
            let views = if has_pieces { VIEWS } else { 1 };
            let mut tables = fit::fit(&examples, views, &step)?;
            learned.tables.push((languages, tables.remove(0)));
            learned.pieces.push(tables);
        }
        Ok(Self { learned: Arc::new(learned), asked: self.asked })
    }

    /// The languages that [`Sentence::language`](crate::traits::Sentence::language) indexes.
    pub fn languages(&self) -> &[String] {
        &self.learned.languages
    }

    fn model(&self, [first, second]: [usize; 2]) -> Option<Model<'_>> {
        let Tables { tables, pieces, .. } = &*self.learned;
        let index = tables.iter().position(|(own, _)| *own == [first.min(second), first.max(second)])?;
        let pieces = pieces.get(index).filter(|pieces| pieces.len() == VIEWS - 1);
        Some(Model { stems: &tables[index].1, pieces: pieces.map_or(&[], Vec::as_slice) })
    }

    /// The share of the words of two texts that were seen in those two `languages`, if it knows that pair.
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

    /// The same, and what the file's other keys hold.
    pub(crate) fn load_with<Others: serde::de::DeserializeOwned>(path: &Path) -> Result<(Self, Others)> {
        // The file may be a pipe, so it is read only once.
        let json: Box<RawValue> = files::read_versioned(path, FORMAT_VERSION)?;
        let both =
            serde_json::from_str(json.get()).and_then(|own| Ok((own, serde_json::from_str(json.get())?)));
        both.map_err(|error| files::damaged(path, error))
    }

    /// A pair's links, and if it was asked for, its evidence. `opinion` takes spans in the pair's own order.
    fn link_pair(
        &self,
        pair: &Ordered<&[Word]>,
        opinion: &dyn Fn([Range<usize>; 2]) -> Option<Opinion>,
        workspace: &mut Workspace,
    ) -> (Vec<Link>, Option<f32>) {
        let (mut links, mut evidence) = (Vec::new(), Vec::new());
        let Some(model) = self.model(pair.languages) else { return (links, None) };
        for spans in stretches(pair.sides.map(<[Word]>::len), LONGEST_STRETCH) {
            let words = [0, 1].map(|side| &pair.sides[side][spans[side].clone()]);
            workspace
                .set_words([0, 1].map(|side| words[side].iter().map(move |&word| model.know(side, word))));
            model.look_up(workspace);
            if let Some(opinion) = opinion(pair.as_given(spans.clone())) {
                let [_, columns] = pair.as_given(workspace.lengths());
                let place = |cell| {
                    let [row, column] = pair.as_given(cell);
                    row * columns + column
                };
                opinion::weigh_in(&opinion, place, model.stems, self.asked.whole_words, workspace);
            }
            model.infer(Pass::Hmm, None, workspace);

            let cells = match self.asked.symmetrize {
                Some(method) => decode::symmetrized(workspace, method, usize::from(!pair.is_flipped)),
                // Among tokens, those further links make groups less often right.
                None if self.asked.whole_words && !model.knows_stems_alone() => {
                    decode::one_to_several(workspace)
                }
                None => decode::agreed(workspace),
            };
            for [row, column] in cells {
                let [first, second] = pair.as_given([spans[0].start + row, spans[1].start + column]);
                let agreement = workspace.agreement([row, column]);
                links.push(Link::new(first, second, agreement.sqrt().clamp(f32::MIN_POSITIVE, 1.0)));
            }
            if self.asked.whole_words && !model.knows_stems_alone() {
                let copies =
                    self.learned.copies.get(&pair_key(pair.sides)).map_or(1.0, |&count| count as f32);
                // One that was saved in format 2 was fitted for longer, and scores as it did.
                let stray = if self.learned.format_version > 2 { score::STRAY_LINKS } else { 0.0 };
                evidence.push(score::evidence(model, words, copies, stray, workspace));
            }
        }
        links.sort_by_key(|link| (link.first, link.second));
        (links, (!evidence.is_empty()).then(|| evidence.iter().sum::<f32>() / evidence.len() as f32))
    }

    pub(super) fn link_all(&self, batch: &Batch<'_>, prior: Option<&dyn Prior>) -> Linked {
        let words = words_of(&batch.sentences, self.learned.folds);
        let (mut workspace, mut linked) = (Workspace::default(), Linked::default());
        for pair in &batch.pairs {
            let ordered = Ordered::new(
                batch.sides(pair).map(|sentence| sentence.language),
                pair.sides.map(|side| words[side].as_slice()),
            );
            let (links, evidence) =
                self.link_pair(&ordered, &|spans| prior?.opinion(pair, spans), &mut workspace);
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
        format!("statistical {FORMAT_VERSION} {:?} {:?}", self.asked, Vec::from_iter(tables))
    }

    fn fit(&self, sample: &dyn Sample, progress: &Progress) -> Result<Option<Arc<dyn Linker>>> {
        // One that was loaded stays as it was saved.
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
        Ok(Arc::new(linker.asked_for(self.asked)))
    }
}
