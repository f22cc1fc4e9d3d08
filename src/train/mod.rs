//! The pipeline: corpus, vocabulary, links, groups.

mod checkpoint;
mod counter;
mod held_back;
mod lists;
mod plan;
mod regroup;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

pub use counter::Counter;
pub(crate) use lists::ListFiles;
pub use plan::Plan;

pub use crate::align::{AlignedPair, Lexicon, Translation, WordAligner, Words};
use crate::corpus::Corpus;
use crate::error::fail;
use crate::eval::Reach;
use crate::grouping::{GROUPS_FILE, Grouping, GroupingConfig, LinkCounts, Rule, Shard};
use crate::linking::{ImportedLinker, StatisticalLinker};
use crate::registry::{Linkers, Units};
use crate::tokenizer::{FolderSettings, GroupedTokenizer};
use crate::traits::{Aligner, Linker};
use crate::vocab::{Tokenizer, VocabSettings};
use crate::{Progress, Result};
use checkpoint::Checkpoint;
use lists::Lists;

/// Where the vocabulary comes from.
pub(crate) enum Vocabulary {
    New(VocabSettings),
    Existing(PathBuf),
}

impl Vocabulary {
    pub fn obtain(&self, corpus: &Corpus, progress: &Progress) -> Result<Tokenizer> {
        match self {
            Self::New(settings) => settings.learn(corpus, progress),
            Self::Existing(name) => Tokenizer::load(name, progress),
        }
    }
}

/// The settings of each stage, in the order that they run.
pub(crate) struct Stages {
    pub vocabulary: Vocabulary,
    pub folder: FolderSettings,
    pub lists: ListFiles,
    /// How many rows are linked, if not all, and the seed that draws them.
    pub sample: Option<u64>,
    pub seed: u64,
    pub linkers: Linkers,
    /// A file of word links, which takes the linkers' place.
    pub links: Option<PathBuf>,
    pub words: Words,
    /// Pairs that score less are dropped first.
    pub min_score: Option<f32>,
    pub grouping: GroupingConfig,
    pub rule: Rule,
}

/// Trains a [`GroupedTokenizer`], whole or one stage at a time.
///
/// ```
/// use kintok::{Corpus, Progress, ReadOptions, Source, TokenizerConfig, Trainer};
///
/// let sources = [Source::new("tests/data/sample.tsv:en,fr")];
/// let corpus = Corpus::read(&sources, &ReadOptions::default(), &Progress::default())?;
/// let tokenizer = Trainer::new(TokenizerConfig::default())?.train(&corpus)?;
/// assert!(tokenizer.group_of(" king")?.contains(&" roi".to_owned()));
/// # Ok::<(), kintok::Error>(())
/// ```
pub struct Trainer {
    pub(crate) stages: Stages,
    progress: Progress,
    checkpoint: Option<(PathBuf, Duration)>,
}

impl Trainer {
    pub(crate) fn of(stages: Stages) -> Self {
        Self { stages, progress: Progress::default(), checkpoint: None }
    }

    /// Uses the caller's aligner for every source that names none of its own.
    pub fn with_aligner(mut self, aligner: impl Aligner + 'static) -> Self {
        self.stages.linkers.aligner = Some(Arc::new(aligner));
        self
    }

    /// Uses the caller's linker in place of any aligner.
    pub fn with_linker(mut self, linker: impl Linker + 'static) -> Self {
        self.stages.linkers.linker = Some(Arc::new(linker));
        self
    }

    /// Reports to `progress`.
    pub fn with_progress(self, progress: Progress) -> Self {
        Self { progress, ..self }
    }

    /// Saves the counts to `path` every so often. The same run resumes from there, and removes it when done.
    pub fn with_checkpoint(self, path: impl Into<PathBuf>, every: Duration) -> Self {
        Self { checkpoint: Some((path.into(), every)), ..self }
    }

    /// Loads the aligner now, so that a wrong model, layer or device is found before a corpus is read.
    pub fn load_aligner(&self) -> Result<()> {
        if self.stages.links.is_some() { Ok(()) } else { self.stages.linkers.load(None, &self.progress) }
    }

    /// Runs every stage. If an existing tokenizer has link counts, the new ones are added to them, and its
    /// groups keep their numbers.
    pub fn train(&self, corpus: &Corpus) -> Result<GroupedTokenizer> {
        self.train_then(corpus, None).map(|(grouped, _)| grouped)
    }

    /// Runs every stage and saves the result in `folder`. The checkpoint stays until that has worked. Also
    /// returns each language's reach on pairs that were held back, if there are enough for that.
    pub fn train_into(
        &self,
        corpus: &Corpus,
        folder: impl AsRef<Path>,
    ) -> Result<(GroupedTokenizer, Vec<Reach>)> {
        self.train_then(corpus, Some(folder.as_ref()))
    }

    fn train_then(&self, corpus: &Corpus, folder: Option<&Path>) -> Result<(GroupedTokenizer, Vec<Reach>)> {
        // What can fail quickly goes before what takes long.
        for part in corpus.parts.iter().filter(|part| part.has_pairs() && self.stages.links.is_none()) {
            self.stages.linkers.load(part.aligner.as_ref(), &self.progress)?;
        }
        let (lists, earlier) = (self.stages.lists.read(&self.progress)?, self.earlier_run()?);
        let filtered = self.filtered(corpus)?;
        let corpus = filtered.as_ref().unwrap_or(corpus);
        let (mut grouped, mut reach) = (self.vocabulary(corpus)?, Vec::new());
        if !corpus.has_pair_sources() && lists.is_empty() {
            folder.map(|folder| grouped.save_pretrained(folder)).transpose()?;
            return Ok((grouped, reach));
        }
        let tokenizer = grouped.tokenizer().clone();
        self.count_then(corpus, &tokenizer, Shard::ALL, &lists, |counter, counts| {
            let (old_groups, old_counts) = earlier.unzip();
            let counts = old_counts.map_or(Ok(counts.clone()), |old| counts.build_on(old).map(Arc::new))?;
            grouped.group_by(counts.clone(), &self.stages.grouping, self.stages.rule)?;
            if let Some(old) = old_groups {
                grouped.set_grouping(grouped.grouping().numbered_like(&old)?)?;
            }
            if let Some(folder) = folder {
                grouped.save_pretrained(folder)?;
                reach = counter.reach_when_held_back(corpus, &counts, &grouped, &self.stages)?;
            }
            Ok(())
        })?;
        Ok((grouped, reach))
    }

    /// The groups and link counts that an existing tokenizer's folder has.
    fn earlier_run(&self) -> Result<Option<(Grouping, LinkCounts)>> {
        let Vocabulary::Existing(name) = &self.stages.vocabulary else { return Ok(None) };
        if !name.join(GROUPS_FILE).is_file() {
            return Ok(None);
        }
        let earlier = GroupedTokenizer::open(name, &self.progress)?;
        let Some(counts) = earlier.counts()? else { return Ok(None) };
        self.progress.note(format!("adding to the links of {} pairs in {}", counts.pairs(), name.display()));
        Ok(Some((earlier.grouping().clone(), counts.into_owned())))
    }

    /// The first stage alone: a tokenizer in which each token is a group of its own.
    pub fn vocabulary(&self, corpus: &Corpus) -> Result<GroupedTokenizer> {
        let tokenizer = self.stages.vocabulary.obtain(corpus, &self.progress)?;
        GroupedTokenizer::ungrouped(tokenizer, &self.stages.folder, &self.progress)
    }

    /// Links and counts one shard of `corpus`. The counts of all shards add up to those of one run.
    pub fn count(&self, corpus: &Corpus, tokenizer: &Tokenizer, shard: Shard) -> Result<LinkCounts> {
        let (lists, filtered) = (self.stages.lists.read(&self.progress)?, self.filtered(corpus)?);
        self.count_then(filtered.as_ref().unwrap_or(corpus), tokenizer, shard, &lists, |_, _| Ok(()))
            .map(Arc::unwrap_or_clone)
    }

    /// Counts one shard and saves the counts at `path`. The checkpoint stays until that has worked.
    pub fn count_into(
        &self,
        corpus: &Corpus,
        tokenizer: &Tokenizer,
        shard: Shard,
        path: impl AsRef<Path>,
    ) -> Result<LinkCounts> {
        let (lists, filtered) = (self.stages.lists.read(&self.progress)?, self.filtered(corpus)?);
        self.count_then(filtered.as_ref().unwrap_or(corpus), tokenizer, shard, &lists, |_, counts| {
            counts.save(path)
        })
        .map(Arc::unwrap_or_clone)
    }

    /// Counts, and hands the counts to `finish`. If that fails, the next run need not link again.
    fn count_then(
        &self,
        corpus: &Corpus,
        tokenizer: &Tokenizer,
        shard: Shard,
        lists: &Lists,
        finish: impl FnOnce(&Counter, &Arc<LinkCounts>) -> Result<()>,
    ) -> Result<Arc<LinkCounts>> {
        let linkers = self.linkers_for(corpus)?;
        let plan = Plan::fit(corpus, tokenizer, &self.stages, &linkers, lists, &self.progress)?;
        let counter = self.counter_with(plan, &linkers)?;
        let mut checkpoint = self
            .checkpoint
            .as_ref()
            .map(|(path, every)| Checkpoint::new(path, *every, counter.fingerprint(shard)));
        let counts = Arc::new(counter.count_shard(corpus, shard, checkpoint.as_mut(), &self.progress)?);
        let finished = finish(&counter, &counts);
        match (checkpoint, &finished) {
            (Some(checkpoint), Ok(())) => checkpoint.remove(),
            (Some(mut checkpoint), Err(_)) => {
                checkpoint.save(counter::chunks_of(corpus, shard).len(), &counts, &self.progress)
            }
            (None, _) => {}
        }
        finished.map(|()| counts)
    }

    fn linkers_for(&self, corpus: &Corpus) -> Result<Linkers> {
        let mut linkers = self.stages.linkers.clone();
        if let Some(path) = &self.stages.links {
            linkers.linker = Some(Arc::new(ImportedLinker::read(path, corpus)?));
        }
        Ok(linkers)
    }

    /// Learns all that workers must share in order to link alike: the languages, and what the linker fits.
    /// With a `min_score`, give it the [`filtered`](Self::filtered) corpus.
    pub fn plan(&self, corpus: &Corpus, tokenizer: &Tokenizer) -> Result<Plan> {
        let lists = self.stages.lists.read(&self.progress)?;
        Plan::fit(corpus, tokenizer, &self.stages, &self.linkers_for(corpus)?, &lists, &self.progress)
    }

    /// Loads the aligners that `plan` needs, to count chunks of its corpus anywhere.
    pub fn counter(&self, plan: Plan) -> Result<Counter> {
        if self.stages.links.is_some() {
            fail!(Config, "imported links cannot be counted on a cluster; count them in one process");
        }
        self.counter_with(plan, &self.stages.linkers)
    }

    fn counter_with(&self, plan: Plan, linkers: &Linkers) -> Result<Counter> {
        let linkers = linkers.for_parts(&plan.shared.parts, &plan.fitted, &self.progress)?;
        Ok(Counter::new(plan, linkers))
    }

    /// Prepares to link the words of `corpus`. A `saved` statistical linker is used in place of fitting one.
    pub fn word_aligner<'a>(
        &self,
        corpus: &'a Corpus,
        saved: Option<StatisticalLinker>,
    ) -> Result<WordAligner<'a>> {
        let dictionaries = self.stages.lists.read(&self.progress)?.dictionaries();
        WordAligner::new(
            corpus,
            self.stages.words,
            &self.stages.linkers,
            &dictionaries,
            saved,
            &self.progress,
        )
    }

    /// What scores pairs for `min_score`: the statistical aligner, whichever links them afterwards.
    pub(crate) fn judge<'a>(&self, corpus: &'a Corpus) -> Result<WordAligner<'a>> {
        let mut linkers = Linkers::new(Default::default());
        linkers.units = Units::Words;
        linkers.linker = Some(linkers.configure(StatisticalLinker::default()));
        WordAligner::new(corpus, self.stages.words, &linkers, &[], None, &self.progress)
    }

    /// With a `min_score`, the corpus without the pairs that score less.
    pub fn filtered(&self, corpus: &Corpus) -> Result<Option<Corpus>> {
        let least = self.stages.min_score.filter(|_| corpus.has_pair_sources());
        least.map(|least| self.judge(corpus)?.without_pairs_below(least)).transpose()
    }
}
