//! The report of a run, which is also saved as `adaptation.json`.

use std::path::Path;

use kintok_base::error::Result;
use kintok_base::progress::Progress;
use kintok_base::settings;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::evaluate::Evaluation;
use super::extension::Extension;
use super::glossary::Unobeyed;
use super::model::Pretrained;
use super::state::AdaptationState;
use super::{AdaptOptions, AdaptTexts};
use crate::traits::runtime::{Change, ModelKind};

/// With fewer pairs and dictionary entries than this, most words get no link.
const FEWEST_OF_USE: usize = 1000;

/// The report of a run.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Adapted {
    /// The kind of model that was detected.
    pub kind: ModelKind,
    /// The model that was adapted. After several runs it is the one that the first run was given.
    #[serde(default)]
    pub base: BaseModel,
    /// The source language's code, or `und` and a suffix if it was not named.
    #[serde(default)]
    pub source: String,
    /// The target languages, with those of earlier runs.
    #[serde(default)]
    pub targets: Vec<Target>,
    /// The names of the files that were learned from, without their folders.
    #[serde(default)]
    pub data: Vec<String>,
    /// The settings that differ from the defaults.
    #[serde(default)]
    pub settings: Map<String, Value>,
    /// The number of tokens that this run added.
    pub added: usize,
    /// The size of the extended vocabulary.
    pub vocab_size: usize,
    /// Whether the target tokens are behind a gate, where source text cannot match them.
    #[serde(default)]
    pub is_gated: bool,
    /// The number of training steps.
    pub steps: u32,
    /// The number of pairs that had their sides swapped, and were turned.
    #[serde(default)]
    pub turned: usize,
    /// Whether retrieval was measured by running the model, and not by summing token embeddings.
    #[serde(default)]
    pub ran_model: bool,
    /// The effect on held-out source sentences, if there were enough.
    pub source_change: Option<SourceChange>,
    /// For a language model, the effect on held-out text in each language.
    pub changes: Vec<Change>,
    /// The glossary's entries that are not fully obeyed.
    #[serde(default)]
    pub unobeyed: Vec<Unobeyed>,
    /// The model's files and folders that were not copied.
    pub left_out: Vec<String>,
}

/// Identifies a pretrained model.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct BaseModel {
    /// Its name on the Hub, or the name of its folder.
    pub name: String,
    /// Its commit, if it came from the Hub.
    pub revision: Option<String>,
}

/// The last part of `path`, which says what a file is and not where its owner keeps it.
pub fn public_name(path: &str) -> String {
    match std::path::absolute(path).ok().as_deref().and_then(Path::file_name) {
        Some(name) if !path.starts_with("hf://") => name.to_string_lossy().into_owned(),
        _ => path.to_owned(),
    }
}

impl BaseModel {
    /// The model that the user called `name`, and whose files are in `folder`.
    pub(super) fn new(name: &Path, folder: &Path) -> Self {
        // The Hub's cache keeps a model in `models--OWNER--NAME/snapshots/COMMIT`.
        let parts = Vec::from_iter(folder.iter().rev().take(3).map(|part| part.to_string_lossy()));
        match &parts[..] {
            [commit, snapshots, model] if snapshots == "snapshots" && model.starts_with("models--") => Self {
                name: model["models--".len()..].replacen("--", "/", 1),
                revision: Some(commit.to_string()),
            },
            _ => Self { name: public_name(&name.to_string_lossy()), revision: None },
        }
    }
}

/// One target language.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Target {
    /// Its code, or `und` and a suffix if it was not named.
    pub language: String,
    /// The number of distinct pairs and dictionary entries, over all runs.
    pub pairs: usize,
    /// The results on this run's held-out pairs, if there were enough.
    pub held_out: Option<HeldOut>,
}

/// Results in percent, on pairs that the vocabulary and the embeddings were not learned from.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct HeldOut {
    /// The number of held-out pairs.
    pub pairs: usize,
    /// The top-1 accuracy of retrieving a target sentence's translation, with the model as it was given.
    pub found_before: f64,
    /// That accuracy with the initialised embeddings.
    pub found_after: f64,
    /// That accuracy after distillation, if there was any.
    pub found_after_training: Option<f64>,
    /// The share of the target side's tokens that are `[UNK]`.
    pub unknown_tokens: f64,
}

/// How the held-out source sentences changed.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SourceChange {
    /// The number of sentences.
    pub texts: usize,
    /// The number of them that get other token ids. The others have exactly the output that they had.
    pub changed: usize,
    /// The lowest cosine between a sentence's embeddings before and after.
    pub lowest_cosine: f64,
    /// The sentences that changed most. They are not saved with the model, since they are the user's data.
    #[serde(default)]
    pub worst: Vec<ChangedText>,
}

/// A source sentence that gets other token ids.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ChangedText {
    /// The sentence.
    pub text: String,
    /// The cosine between its embeddings before and after.
    pub cosine: f64,
}

/// What a message calls the language with this code.
pub fn language_name(code: &str) -> &str {
    match code {
        "und-old" | "" => "the source language",
        _ if code.starts_with("und") => "the target language",
        _ => code,
    }
}

pub(super) fn warn_of_few_pairs(targets: &[Target], has_glossary: bool, progress: &Progress) {
    if targets.iter().all(|target| target.pairs == 0) && !has_glossary {
        progress
            .note("without `pairs`, the new embeddings start from their spelling, which teaches no meaning");
    }
    for Target { language, pairs, .. } in
        targets.iter().filter(|target| (1..FEWEST_OF_USE).contains(&target.pairs))
    {
        let language = language_name(language);
        progress.warn(format!("{pairs} distinct pairs are too few to be of much use for {language}; give a few thousand, or add a `dictionary`"));
    }
}

/// The settings of `options` that are not the defaults, with no folder's name in them.
fn changed_settings(options: &AdaptOptions) -> Map<String, Value> {
    let mut changed = Map::new();
    let [given, default] = [options, &AdaptOptions::default()].map(|options| {
        let mut fields = settings::fields(&AdaptOptions {
            dictionary: Vec::new(),
            glossary: Vec::new(),
            ..options.clone()
        });
        fields.shift_remove("aligner");
        fields.extend(
            settings::fields(&options.aligner)
                .into_iter()
                .map(|(key, value)| (format!("aligner.{key}"), value)),
        );
        fields
    });
    for (key, value) in given.into_iter().filter(|(key, value)| default.get(key) != Some(value)) {
        let is_local = |text: &&str| Path::new(text).exists();
        match value.as_str().filter(is_local) {
            Some(path) => changed.insert(key, public_name(path).into()),
            None if value.is_object() || value.is_array() => None,
            None => changed.insert(key, value),
        };
    }
    changed
}

impl Adapted {
    pub(super) fn new(
        name: &Path,
        model: &Pretrained,
        given: AdaptTexts<'_>,
        options: &AdaptOptions,
        state: &AdaptationState,
        extension: &Extension,
        evaluation: Option<Evaluation>,
    ) -> Result<Self> {
        let earlier = model.record()?.filter(|earlier| !earlier.base.name.is_empty());
        let (base, mut data) = earlier.map_or_else(
            || (BaseModel::new(name, &model.path), Vec::new()),
            |earlier| (earlier.base, earlier.data),
        );
        let lists = options.dictionary.iter().chain(&options.glossary).map(|source| &source.path);
        data.extend(given.new.parts.iter().map(|part| &part.name).chain(lists).map(|path| public_name(path)));

        let (results, source_change) =
            evaluation.map(|evaluation| (evaluation.targets, evaluation.source)).unzip();
        let targets = state.languages.iter().zip(&state.pairs).enumerate().skip(1).map(
            |(index, (language, &pairs))| {
                let held_out = results
                    .iter()
                    .flatten()
                    .find(|(other, _)| *other == index)
                    .map(|(_, held_out)| held_out.clone());
                Target { language: language.clone(), pairs, held_out }
            },
        );
        let (vocab_size, is_gated) = (extension.tokenizer.vocab_size(), extension.tokenizer.has_gate());
        Ok(Self {
            kind: model.kind,
            base,
            source: state.languages[0].clone(),
            targets: targets
                .enumerate()
                .filter(|(index, target)| *index == 0 || target.pairs > 0)
                .map(|(_, target)| target)
                .collect(),
            data,
            settings: changed_settings(options),
            added: if is_gated { vocab_size - model.tokenizer.vocab_size() } else { extension.inits.len() },
            vocab_size,
            is_gated,
            steps: options.steps,
            turned: 0,
            ran_model: false,
            source_change,
            changes: Vec::new(),
            unobeyed: extension.unobeyed.clone(),
            left_out: Vec::new(),
        })
    }

    /// Adds the results after distillation.
    pub(super) fn add_training(&mut self, languages: &[String], evaluation: Evaluation) {
        for (index, trained) in evaluation.targets {
            let target = self.targets.iter_mut().find(|target| target.language == languages[index]);
            if let Some(held_out) = target.and_then(|target| target.held_out.as_mut()) {
                held_out.found_after_training = Some(trained.found_after);
            }
        }
        self.source_change = Some(evaluation.source);
    }

    /// The report as lines of text for people.
    pub fn summary(&self) -> Vec<String> {
        let source = language_name(&self.source);
        let mut lines = vec![format!("added {} tokens: the vocabulary has {}", self.added, self.vocab_size)];
        if self.turned > 0 {
            lines.push(format!("turned {} pairs whose sides were swapped", self.turned));
        }
        for Target { language, held_out, .. } in &self.targets {
            let Some(HeldOut { pairs, found_before, found_after, found_after_training, unknown_tokens }) =
                held_out
            else {
                continue;
            };
            let trained = found_after_training
                .map(|found| format!(" → {found:.1}% after distillation"))
                .unwrap_or_default();
            lines.push(format!(
                "{} → {source} retrieval, top 1 of {pairs} held-out pairs: {found_before:.1}% → {found_after:.1}%{trained}; [UNK] tokens: {unknown_tokens:.1}%",
                language_name(language)
            ));
        }
        if let Some(SourceChange { texts, changed, lowest_cosine, worst }) = &self.source_change {
            let method = if self.ran_model {
                "running the model"
            } else {
                "summing token embeddings, without running the model"
            };
            lines.push(format!(
                "  measured by {method}. It holds for text like the pairs, and other text will score lower"
            ));
            let lowest = if *changed > 0 {
                format!(", and the lowest cosine with the old embedding is {lowest_cosine:.3}")
            } else {
                String::new()
            };
            lines.push(format!(
                "held-out sentences in {source}: {changed} of {texts} get other token ids{lowest}"
            ));
            lines.extend(worst.iter().map(|changed| {
                format!("  {:.3}  {}", changed.cosine, kintok_base::text::quoted(&changed.text))
            }));
        }
        lines
    }
}
