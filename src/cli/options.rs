//! Flags that several commands share. Each struct serialises to the configuration keys that it sets, which
//! is how flags override a `--config` file.

use std::path::PathBuf;

use clap::Args;
use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::Algorithm;
use crate::aligners::{Device, Precision};
use crate::linking::{LinkRule, Symmetrize};
use crate::train::Words;
use crate::vocab::{NormalForm, Score};

pub type Settings = Map<String, Value>;

/// Copies the values that `flags` sets into `settings`.
pub fn overlay(settings: &mut Settings, flags: &impl Serialize) {
    if let Value::Object(flags) = json!(flags) {
        settings.extend(flags.into_iter().filter(|(_, value)| !value.is_null()));
    }
}

/// The settings under `key`, which are made if there are none.
pub fn section<'a>(settings: &'a mut Settings, key: &str) -> &'a mut Settings {
    let section = settings.entry(key).or_insert(Value::Null);
    if !section.is_object() {
        *section = json!({});
    }
    section.as_object_mut().expect("it is an object now")
}

fn parse_option(text: &str) -> Result<(String, Value), &'static str> {
    let (key, value) = text.split_once('=').ok_or("write it as KEY=VALUE")?;
    Ok((key.to_owned(), serde_json::from_str(value).unwrap_or_else(|_| value.into())))
}

#[derive(Args, Serialize)]
#[command(next_help_heading = "Aligner")]
pub struct AlignerFlags {
    /// statistical, mock, or a neural model: a Hub name, a folder, an .onnx or a TorchScript .pt file; A,B joins two [default: statistical]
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
    /// How vectors become links [default: joint for a neural model]
    #[arg(long)]
    link_rule: Option<LinkRule>,
    /// How the two directions become links [default: where both are sure enough]
    #[arg(long, value_name = "METHOD")]
    symmetrize: Option<Symmetrize>,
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
    pub fn apply(&self, settings: &mut Settings) {
        let aligner = section(settings, "aligner");
        overlay(aligner, self);
        if !self.options.is_empty() {
            section(aligner, "options").extend(self.options.clone());
        }
        if self.classic {
            settings.insert("classic".into(), true.into());
        }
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
#[command(next_help_heading = "Words and scores")]
pub struct WordFlags {
    /// How sentences are cut into words [default: whitespace]
    #[arg(long)]
    words: Option<Words>,
    /// Drop the pairs that score less, from 0 to 1: mismatched ones, slipped ones and untranslated copies
    #[arg(long, value_name = "SCORE", value_parser = finite::<f32>)]
    min_score: Option<f32>,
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
    /// Byte-level BPE: split text as gpt2, cl100k, o200k, qwen or multilingual does, or by a regular expression
    #[arg(long, value_name = "NAME|REGEX", allow_hyphen_values = true)]
    pretokenizer: Option<String>,
    /// Bring all text into this form of Unicode first
    #[arg(long, value_name = "FORM")]
    normalize: Option<NormalForm>,
    /// Byte-level BPE: give each merge to the language that costs most
    #[arg(long)]
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    fair: bool,
    /// With --fair: let a language cost this much more than the cheapest, for fewer tokens in all [default: 0]
    #[arg(long, value_name = "SHARE", value_parser = finite::<f64>)]
    fair_slack: Option<f64>,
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
