//! The format of a `--config` file: what to read, and what to train on it.

use std::path::{Path, PathBuf};

use kintok_base::error::{Error, Result};
use kintok_base::progress::Progress;
use kintok_base::texts::Part;
use kintok_base::{files, settings};
use kintok_corpus::{Corpus, Documents, ReadOptions, Reader, Source};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{TokenizerConfig, Trainer};
use crate::context::{Context, Linkers, Units};
use crate::counting::CountOptions;
use crate::sentences::{Resources, TranslatedDocuments};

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
    /// Translated documents, whose sentence pairs follow those of `sources`.
    pub documents: Option<TranslatedDocuments>,
    /// Monolingual text.
    pub texts: Vec<Source>,
    /// How they are read. The limit counts pairs, or documents if there are no pairs.
    pub options: ReadOptions,
    /// What to train.
    pub config: TokenizerConfig,
    /// Whether the file gives the size, which otherwise follows the algorithm.
    pub has_vocab_size: bool,
}

#[derive(Deserialize)]
struct JobFile {
    sources: Option<Vec<Source>>,
    documents: Option<TranslatedDocuments>,
    text: Option<Vec<Source>>,
    limit: Option<u64>,
    pivot: Option<String>,
    skip_bad: Option<bool>,
    #[serde(flatten)]
    settings: Map<String, Value>,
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
            settings::from_json(if json.is_object() { json } else { json!({"sources": json}) })?;
        let mut options = ReadOptions::default();
        options.limit = file.limit;
        options.pivot = file.pivot;
        options.skip_bad = file.skip_bad == Some(true);
        Ok(Self {
            sources: file.sources.unwrap_or_default(),
            documents: file.documents,
            texts: file.text.unwrap_or_default(),
            options,
            has_vocab_size: file.settings.contains_key("vocab_size"),
            config: TokenizerConfig::from_json(file.settings.into())?,
        })
    }

    /// A trainer with these settings.
    pub fn trainer(&self) -> Result<Trainer> {
        Trainer::new(self.config.clone())
    }

    /// The files that the run reads, which no output may replace.
    pub fn inputs(&self) -> Vec<PathBuf> {
        let CountOptions { lists, links, aligner, .. } = &self.config.linking;
        let sources = self.sources.iter().chain(&self.texts).chain(lists.sources());
        let mut inputs: Vec<PathBuf> = sources.flat_map(Source::files).collect();
        inputs.extend(self.documents.iter().flat_map(TranslatedDocuments::files));
        inputs.extend(links.clone());
        inputs.extend(aligner.model.iter().chain(&aligner.plugin).map(PathBuf::from));
        inputs
    }

    /// Reads the corpus. It first checks that all sources open and that the `trainer`'s aligner loads, since
    /// those fail quickly.
    pub fn read(&self, trainer: &Trainer, progress: &Progress) -> Result<Corpus> {
        self.read_for(&trainer.context, None, progress)
    }

    /// Whether the run has sentence pairs, or documents to find them in.
    pub fn has_pairs(&self) -> bool {
        !self.sources.is_empty() || self.documents.is_some()
    }

    /// `saved` is an aligner that helps to align the documents.
    pub(crate) fn read_for(
        &self,
        context: &Context,
        saved: Option<&Path>,
        progress: &Progress,
    ) -> Result<Corpus> {
        let mut text_options = self.options.clone();
        text_options.limit.take_if(|_| self.has_pairs());
        for source in self.sources.iter().filter(|source| source.can_be_reopened()) {
            Reader::open(source, &self.options, &Progress::default())?;
        }
        for source in self.texts.iter().filter(|source| source.can_be_reopened()) {
            Documents::open(source, &text_options, &Progress::default())?;
        }
        if self.config.linking.links.is_none() && !self.sources.is_empty() {
            // The sources have not been read yet, so these placeholders hold only their aligner settings.
            let parts = self.sources.iter().map(|source| Part {
                pairs: vec![[0, 1]],
                aligner: source.aligner.clone(),
                ..Part::default()
            });
            Linkers::choose(self.config.linking.aligner(), &Vec::from_iter(parts), Units::Tokens, context)?
                .load()?;
        }

        let mut corpus = Corpus::read(&self.sources, &self.options, progress)?;
        if let Some(documents) = &self.documents {
            let mut context = context.clone();
            context.progress = progress.clone();
            let resources =
                Resources { load_aligner: saved.map(PathBuf::from), ..self.config.linking.resources() };
            documents.add_to(&mut corpus, &resources, &context)?;
        }
        corpus.add_text_sources(&self.texts, &text_options, progress)?;
        Ok(corpus)
    }
}
