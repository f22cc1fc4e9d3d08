//! The format of a `--config` file: what to read, and what to train on it.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::{Map, Value};

use super::TokenizerConfig;
use crate::corpus::{Corpus, Documents, ReadOptions, Reader, Source};
use crate::train::Trainer;
use crate::{Error, Progress, Result, files};

/// A whole run, as a `--config` file describes it.
///
/// ```
/// use kintok::{Job, Progress};
///
/// let job = Job::from_json(serde_json::json!({"sources": ["tests/data/sample.tsv:en,fr"], "vocab_size": 500}))?;
/// let trainer = job.trainer()?;
/// let tokenizer = trainer.train(&job.read(&trainer, &Progress::default())?)?;
/// assert_eq!(tokenizer.vocab_size(), 500);
/// # Ok::<(), kintok::Error>(())
/// ```
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Job {
    /// Sentence pairs.
    pub sources: Vec<Source>,
    /// Monolingual text.
    pub texts: Vec<Source>,
    /// How they are read. The limit counts pairs, or documents if there are no pairs.
    pub options: ReadOptions,
    /// The fields of [`TokenizerConfig`] that are set.
    pub settings: Map<String, Value>,
}

#[derive(Deserialize)]
struct JobFile {
    sources: Option<Vec<Value>>,
    text: Option<Vec<Value>>,
    limit: Option<u64>,
    pivot: Option<String>,
    skip_bad: Option<bool>,
    #[serde(flatten)]
    settings: Map<String, Value>,
}

/// Each source is written as on the command line, or as an object with the fields of [`Source`].
fn sources(key: &str, items: Option<Vec<Value>>) -> Result<Vec<Source>> {
    let mut sources = Vec::new();
    for (index, item) in items.into_iter().flatten().enumerate() {
        let source = match item {
            Value::String(text) => Source::new(&text),
            fields => files::from_settings(fields)
                .map_err(|error| Error::Config(format!("{key}[{index}]: {error}")))?,
        };
        sources.push(source.or_hub_dataset());
    }
    Ok(sources)
}

impl Job {
    /// Reads a `--config` file.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let json =
            serde_json::from_str(&files::read_text(path)?).map_err(|error| Error::Config(error.to_string()));
        json.and_then(Self::from_json).map_err(|cause| Error::Config(format!("{}: {cause}", path.display())))
    }

    /// Reads a list of sources, or an object of settings with the keys `sources` and `text`.
    pub fn from_json(json: Value) -> Result<Self> {
        let file: JobFile =
            files::from_settings(if json.is_object() { json } else { serde_json::json!({"sources": json}) })?;
        let job = Self {
            sources: sources("sources", file.sources)?,
            texts: sources("text", file.text)?,
            options: ReadOptions {
                limit: file.limit,
                pivot: file.pivot,
                skip_bad: file.skip_bad == Some(true),
            },
            settings: file.settings,
        };
        job.config()?;
        Ok(job)
    }

    /// The settings, with the defaults for those that are not set.
    pub fn config(&self) -> Result<TokenizerConfig> {
        TokenizerConfig::from_json(self.settings.clone().into())
    }

    /// A trainer with these settings.
    pub fn trainer(&self) -> Result<Trainer> {
        let mut stages = self.config()?.resolve()?;
        stages.lists.options.skip_bad = self.options.skip_bad;
        // Only here can a length that is given be told from the default of the same value.
        if let Some(length) = self.settings.get("model_max_length") {
            stages.folder.model_max_length = length.as_u64();
        }
        Ok(Trainer::of(stages))
    }

    /// The files that the run reads, which no output may replace.
    pub(crate) fn inputs(&self) -> Result<Vec<PathBuf>> {
        let TokenizerConfig { dictionary, always, never, links, aligner, .. } = self.config()?;
        let mut sources = [&self.sources[..], &self.texts].concat();
        sources.extend(dictionary.iter().map(|name| Source::new(name)));
        let mut inputs: Vec<PathBuf> = sources.iter().flat_map(Source::files).collect();
        inputs.extend(
            [always, never, links, aligner.model.map(PathBuf::from), aligner.plugin.map(PathBuf::from)]
                .into_iter()
                .flatten(),
        );
        Ok(inputs)
    }

    /// Makes the cheap checks first: that the sources open, then that the aligner loads. Then reads all.
    pub fn read(&self, trainer: &Trainer, progress: &Progress) -> Result<Corpus> {
        let text_options = ReadOptions {
            limit: self.options.limit.filter(|_| self.sources.is_empty()),
            ..self.options.clone()
        };
        for source in self.sources.iter().filter(|source| source.can_be_reopened()) {
            Reader::open(source, &self.options, &Progress::default())?;
        }
        for source in self.texts.iter().filter(|source| source.can_be_reopened()) {
            Documents::open_with(source, &text_options, &Progress::default())?;
        }
        if self.sources.iter().any(|source| source.aligner.is_none()) {
            trainer.load_aligner()?;
        }
        let mut corpus = Corpus::read(&self.sources, &self.options, progress)?;
        corpus.add_text_sources(&self.texts, &text_options, progress)?;
        Ok(corpus)
    }
}
