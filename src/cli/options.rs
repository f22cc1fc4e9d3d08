//! Flags that several commands share. Each struct serialises to the configuration keys that it sets, which
//! is how flags override a `--config` file.

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Args;
use clap::builder::BoolishValueParser;
use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::aligners::{Device, Precision};
use crate::corpus::{Format, Reader};
use crate::linking::LinkRule;
use crate::vocab::Score;
use crate::{Algorithm, Corpus, Error, Progress, ReadOptions, Source, TokenizerConfig, Trainer, files};

/// Copies the values that `flags` sets into `settings`.
pub fn overlay(settings: &mut Value, flags: &impl Serialize) {
    let Value::Object(flags) = json!(flags) else { return };
    for (key, value) in flags.into_iter().filter(|(_, value)| !value.is_null()) {
        if !settings.is_object() {
            *settings = json!({});
        }
        settings[key] = value;
    }
}

#[derive(Args)]
#[command(next_help_heading = "Reading pairs")]
pub struct ReadFlags {
    /// The fields that hold the sentences, for sources without their own :A,B
    #[arg(long, value_delimiter = ',', value_name = "A,B")]
    columns: Vec<String>,
    /// The language of each column, where its name does not tell
    #[arg(long, value_delimiter = ',', value_name = "A,B")]
    languages: Vec<String>,
    /// Read the first N rows in all, source by source
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    limit: Option<u64>,
    /// Pair every column with this language only
    #[arg(long, value_name = "LANGUAGE")]
    pivot: Option<String>,
    /// Report each broken record and go on
    #[arg(long)]
    skip_bad: bool,
    /// The format, if the content does not tell
    #[arg(long)]
    format: Option<Format>,
    /// The text encoding, such as windows-1251 or shift_jis
    #[arg(long)]
    encoding: Option<String>,
    /// Whether a table has a header
    #[arg(long, value_name = "yes|no", value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    header: Option<bool>,
    /// Whether quotes enclose a table's fields
    #[arg(long, value_name = "yes|no", value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    quoted: Option<bool>,
    /// The character between a table's fields
    #[arg(long, value_name = "CHARACTER")]
    delimiter: Option<char>,
    /// A Hub dataset's subset, or a workbook's sheet
    #[arg(long)]
    subset: Option<String>,
    /// A Hub dataset's split [default: train]
    #[arg(long)]
    split: Option<String>,
    /// A JSON list of sources, or an object of settings with "sources"; flags override it
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

/// What to read, and the rest of a `--config` file.
pub struct Job {
    pub sources: Vec<Source>,
    pub texts: Vec<Source>,
    pub options: ReadOptions,
    pub settings: Value,
}

fn read_config(path: &Path) -> Result<Job, Error> {
    let refuse = |cause: &dyn std::fmt::Display| Error::Config(format!("{}: {cause}", path.display()));
    let mut settings: Map<String, Value> =
        match serde_json::from_str(&files::read_text(path)?).map_err(|error| refuse(&error))? {
            Value::Object(settings) => settings,
            sources => Map::from_iter([("sources".to_owned(), sources)]),
        };
    let mut take = |key: &str| settings.remove(key).unwrap_or_default();
    let mut sources = |key: &str| {
        let source = |item: Value| {
            item.as_str().map_or_else(|| serde_json::from_value(item.clone()), |text| Ok(Source::new(text)))
        };
        let items: Option<Vec<Value>> = serde_json::from_value(take(key))?;
        items
            .into_iter()
            .flatten()
            .map(|item| source(item).map(Source::or_hub_dataset))
            .collect::<serde_json::Result<Vec<_>>>()
    };
    let (sources, texts) = (
        sources("sources").map_err(|error| refuse(&error))?,
        sources("text").map_err(|error| refuse(&error))?,
    );
    let (limit, pivot, skip_bad): (_, _, Option<bool>) =
        serde_json::from_value(json!([take("limit"), take("pivot"), take("skip_bad")]))
            .map_err(|error| refuse(&error))?;
    TokenizerConfig::from_json(settings.clone().into()).map_err(|error| refuse(&error))?;
    Ok(Job {
        sources,
        texts,
        options: ReadOptions { limit, pivot, skip_bad: skip_bad == Some(true) },
        settings: settings.into(),
    })
}

impl ReadFlags {
    pub fn job(&self, pairs: &[Source]) -> Result<Job> {
        let blank = || {
            Ok(Job {
                sources: Vec::new(),
                texts: Vec::new(),
                options: ReadOptions::default(),
                settings: json!({}),
            })
        };
        let mut job = self.config.as_deref().map_or_else(blank, read_config)?;
        if !pairs.is_empty() {
            job.sources = pairs.to_vec();
        }
        for source in &mut job.sources {
            for (own, given) in
                [(&mut source.columns, &self.columns), (&mut source.languages, &self.languages)]
            {
                if own.is_empty() {
                    own.clone_from(given);
                }
            }
            let mut fields = json!(source);
            let Self { format, encoding, header, quoted, delimiter, subset, split, .. } = self;
            overlay(
                &mut fields,
                &json!({"format": format, "encoding": encoding, "header": header, "quoted": quoted, "delimiter": delimiter, "subset": subset, "split": split}),
            );
            *source = serde_json::from_value(fields)?;
        }
        job.options = ReadOptions {
            limit: self.limit.or(job.options.limit),
            skip_bad: self.skip_bad || job.options.skip_bad,
            pivot: self.pivot.clone().or(job.options.pivot),
        };
        Ok(job)
    }
}

impl Job {
    pub fn require_pairs(self) -> Result<Self, Error> {
        if self.sources.is_empty() {
            Err(Error::Config("there is nothing to read; name a source with --pairs or --config".into()))
        } else {
            Ok(self)
        }
    }

    pub fn config(&self) -> Result<TokenizerConfig, Error> {
        TokenizerConfig::from_json(self.settings.clone())
    }

    /// Makes the cheap checks first: that the sources open, then that the aligner loads. Then reads all.
    pub fn read(&self, trainer: &Trainer, progress: &Progress) -> Result<Corpus> {
        let can_reopen = |source: &&Source| {
            Path::new(&source.path).is_file()
                || !(Path::new(&source.path).exists()
                    || source.path == "-"
                    || source.path.starts_with("hf://"))
        };
        for source in self.sources.iter().filter(can_reopen) {
            Reader::open(source, &self.options, &Progress::default())?;
        }
        if self.sources.iter().any(|source| source.aligner.is_none()) {
            trainer.load_aligner()?;
        }
        let mut corpus = Corpus::read(&self.sources, &self.options, progress)?;
        self.texts.iter().try_for_each(|source| corpus.add_text_file(source, progress))?;
        Ok(corpus)
    }
}

fn parse_option(text: &str) -> Result<(String, Value), &'static str> {
    let (key, value) = text.split_once('=').ok_or("write it as KEY=VALUE")?;
    Ok((key.to_owned(), serde_json::from_str(value).unwrap_or_else(|_| value.into())))
}

#[derive(Args, Serialize)]
#[command(next_help_heading = "Aligner")]
pub struct AlignerFlags {
    /// statistical, mock, or a neural model: a Hub name, a folder, an .onnx or a TorchScript .pt file [default: statistical]
    #[arg(long = "aligner", value_name = "NAME")]
    model: Option<String>,
    /// What runs the model; `kintok backends` lists them [default: auto]
    #[arg(long)]
    backend: Option<String>,
    /// Load a plugin, by path or by name from KINTOK_PLUGIN_PATH
    #[arg(long, value_name = "PATH")]
    plugin: Option<String>,
    /// An option for a plugin or another crate's backend; VALUE is JSON or plain text
    #[arg(long = "option", value_name = "KEY=VALUE", value_parser = parse_option)]
    #[serde(skip)]
    options: Vec<(String, Value)>,
    /// The layer whose vectors are compared [default: the model's best known one]
    #[arg(long)]
    layer: Option<usize>,
    /// How vectors become links
    #[arg(long)]
    link_rule: Option<LinkRule>,
    /// What a link's softmax must pass, or with --link-rule cosine its cosine
    #[arg(long, value_parser = finite::<f32>)]
    threshold: Option<f32>,
    /// The word pieces of one window [default: 512]
    #[arg(long, value_name = "N")]
    max_length: Option<usize>,
    /// The most sentences in one batch
    #[arg(long, value_name = "N")]
    batch_size: Option<usize>,
    /// The most tokens in one batch
    #[arg(long, value_name = "N")]
    batch_tokens: Option<usize>,
    /// auto, cpu, cuda, cuda:N or metal [default: auto]
    #[arg(long)]
    device: Option<Device>,
    /// [default: f32 on the CPU, f16 on a GPU]
    #[arg(long)]
    precision: Option<Precision>,
    /// The ONNX Runtime library to load
    #[arg(long, value_name = "PATH")]
    onnx_runtime: Option<PathBuf>,
    /// Do as grouptok does: its split, default model, scores and rule
    #[arg(long)]
    #[serde(skip)]
    classic: bool,
}

impl AlignerFlags {
    pub fn apply(&self, settings: &mut Value) {
        overlay(&mut settings["aligner"], self);
        overlay(&mut settings["aligner"], &Map::from_iter(self.options.clone()));
        settings
            .as_object_mut()
            .into_iter()
            .for_each(|settings| settings.retain(|_, value| !value.is_null()));
        overlay(settings, &json!({"classic": self.classic.then_some(true)}));
    }
}

#[derive(Args, Serialize)]
#[command(next_help_heading = "Linking")]
pub struct LinkFlags {
    /// Take Pharaoh word links from FILE in place of an aligner
    #[arg(long, value_name = "FILE")]
    links: Option<PathBuf>,
    /// Link only N rows, drawn at random; the vocabulary still sees all
    #[arg(long, value_name = "N")]
    sample: Option<u64>,
    /// The seed of that draw [default: 0]
    #[arg(long)]
    seed: Option<u64>,
}

#[derive(Args, Serialize)]
#[command(next_help_heading = "Your own knowledge")]
pub struct ListFlags {
    /// Add a word list as evidence; FILE:en,fr names its languages
    #[arg(long, value_name = "FILE", num_args = 1..)]
    dictionary: Option<Vec<String>>,
    /// A list of token pairs that must share a group
    #[arg(long, value_name = "FILE")]
    always: Option<PathBuf>,
    /// A list of token pairs that must not
    #[arg(long, value_name = "FILE")]
    never: Option<PathBuf>,
}

#[derive(Args, Serialize)]
#[command(next_help_heading = "Groups")]
pub struct GroupFlags {
    /// The most members of a group [default: 8]
    #[arg(long, value_name = "N")]
    max_group_size: Option<usize>,
    /// How often two tokens must be linked [default: 5]
    #[arg(long, value_name = "N")]
    min_link_count: Option<u64>,
    /// The lowest Dice score [default: 0.1]
    #[arg(long, value_name = "SCORE", value_parser = finite::<f64>)]
    min_dice: Option<f64>,
}

/// JSON has no NaN, so one would pass for a flag that is not set.
fn finite<T: std::str::FromStr + Into<f64> + Copy>(text: &str) -> Result<T, &'static str> {
    text.parse().ok().filter(|&number: &T| number.into().is_finite()).ok_or("it must be a number")
}

#[derive(Args, Serialize)]
#[command(next_help_heading = "Vocabulary")]
pub struct VocabFlags {
    /// The kind of tokenizer [default: byte-bpe]
    #[arg(long)]
    pub algorithm: Option<Algorithm>,
    /// The number of tokens, reserved ones included [default: 8192; regex: 30000]
    #[arg(long, value_name = "N")]
    pub vocab_size: Option<usize>,
    /// Split numbers into single digits, or into threes from the right
    #[arg(long, value_name = "1|3")]
    split_digits: Option<u8>,
    /// Weigh each language by its share to the power ALPHA
    #[arg(long, value_name = "ALPHA", value_parser = finite::<f64>)]
    balance: Option<f64>,
    /// WordPiece: how pairs are ranked
    #[arg(long)]
    score: Option<Score>,
    /// BPE, WordPiece: how often a pair must occur to be merged
    #[arg(long, value_name = "N")]
    min_pair_count: Option<u64>,
    /// Unigram, SentencePiece style: the characters of the longest piece [default: 16]
    #[arg(long, value_name = "N")]
    max_piece_length: Option<usize>,
    /// Regex: what a token is
    #[arg(long, allow_hyphen_values = true)]
    pattern: Option<String>,
    /// Regex: the token for unknown chunks, which are dropped otherwise
    #[arg(long, value_name = "TOKEN")]
    unk_token: Option<String>,
    /// CoBPE: auto, presets from en,fr,es,de,hi,id, or a file [default: en]
    #[arg(long)]
    modifiers: Option<String>,
    /// CoBPE with auto: the number of slots [default: 12]
    #[arg(long, value_name = "N")]
    max_slots: Option<usize>,
    /// CoBPE with auto: the values for each language [default: 128]
    #[arg(long, value_name = "N")]
    max_values: Option<usize>,
}
