//! Tokenizes documents into the arrays that a training run reads.
//!
//! Each document is encoded once. It then goes to the validation files, or through mixing and shuffling to the
//! training files. All buffering is on disk, so memory does not grow with the text.

mod encoder;
mod layout;
mod megatron;
mod mix;
mod npy;
mod shuffle;
mod spill;
mod switch;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use clap::Args;
use clap::builder::BoolishValueParser;
use kintok_base::error::{Error, Result, fail};
use kintok_base::output::OutputFile;
use kintok_base::progress::Progress;
use kintok_base::settings;
use kintok_base::text::has_text;
use kintok_corpus::{Documents, ReadOptions, Source};
use serde::{Deserialize, Serialize};

use crate::grouping::Shard;
use crate::parallel::ordered_map;
use crate::tokenizer::GroupedTokenizer;
use encoder::{Block, DocumentEncoder};
use layout::Split;
use mix::Mix;
use shuffle::Shuffle;
use spill::Spill;

pub use layout::Layout;
pub use mix::Weight;

const FORMAT_VERSION: u32 = 1;
const BLOCK_BYTES: usize = 256 << 10;

/// How to pack.
#[derive(Debug, Clone, Default, Serialize, Deserialize, Args)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct PackOptions {
    /// Which files hold the ids
    #[arg(long, default_value = "npy")]
    pub layout: Layout,
    /// Write PREFIX.groups.npy and PREFIX.members.npy too
    #[arg(long)]
    pub pairs_out: bool,
    /// The token before each document, or "" for none [default: the one that the tokenizer starts its texts with]
    #[arg(long, value_name = "TOKEN")]
    pub start_token: Option<String>,
    /// The token after each document [default: the eos token]
    #[arg(long, value_name = "TOKEN")]
    pub end_token: Option<String>,
    /// The sources' shares of the tokens, in order or as FILE=SHARE; small sources are repeated
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    pub weights: Vec<Weight>,
    /// Sample each source in proportion to its size to the power ALPHA, from 0 (equal shares) to 1 (natural
    /// shares)
    #[arg(long, value_name = "ALPHA")]
    pub balance: Option<f64>,
    /// Write the documents in a random order [default: yes with --weights or --balance, else no]
    #[arg(long, value_name = "yes|no", num_args = 0..=1, require_equals = true, default_missing_value = "yes", value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    pub shuffle: Option<bool>,
    /// Set this share of the documents aside, under PREFIX.validation
    #[arg(long, value_name = "SHARE")]
    pub validation: Option<f64>,
    /// Code-switching: replace this share of the words that --lexicon lists with their translations
    #[arg(long, value_name = "RATE")]
    pub switch: Option<f64>,
    /// Words and their translations, the best first, as `kintok lexicon` prints them; give one file for each pair of languages
    #[arg(long, value_name = "FILE", num_args = 1..)]
    pub lexicon: Vec<Source>,
    /// Pack only this part of each source's documents
    #[arg(long, value_name = "I/N")]
    #[serde(deserialize_with = "shard_from_numbers")]
    pub shard: Option<Shard>,
    /// The seed for --shuffle, --validation and --switch
    #[arg(long, default_value_t)]
    pub seed: u64,
    /// How the documents are read.
    #[arg(skip)]
    #[serde(skip)]
    pub read: ReadOptions,
}

fn shard_from_numbers<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<Shard>, D::Error> {
    let numbers = Option::<(u32, u32)>::deserialize(deserializer)?;
    numbers.map(|(number, count)| Shard::new(number, count)).transpose().map_err(serde::de::Error::custom)
}

/// What was packed: the content of `PREFIX.json`.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Packed {
    format_version: u32,
    /// The number of documents, counting repetitions.
    pub documents: u64,
    /// The bytes of text, without repetitions.
    pub bytes: u64,
    /// The length of each array, end tokens included.
    pub tokens: u64,
    /// The id that precedes each document, if any does.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub start_id: Option<u32>,
    /// The id that follows each document.
    pub end_id: u32,
    vocab_size: usize,
    vocab_hash: String,
    num_groups: usize,
    max_group_size: usize,
    slot_sizes: Vec<usize>,
    /// Which files were written.
    pub layout: Layout,
    /// The file of each array, beside the metadata.
    pub arrays: BTreeMap<&'static str, String>,
    /// The file that says where the documents start.
    pub bounds: String,
    /// The contribution of each source.
    pub sources: Vec<PackedSource>,
    /// What was set aside for validation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub validation: Option<Box<Packed>>,
}

/// One source's contribution to the arrays.
#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct PackedSource {
    /// The source's path.
    pub source: String,
    /// The source's tokens, without repetitions.
    pub own_tokens: u64,
    /// The source's tokens in the arrays, counting repetitions.
    pub tokens: u64,
    /// The number of words that were replaced by a translation, without repetitions.
    pub swapped_words: u64,
}

impl PackOptions {
    /// Whether to shuffle. It is the default when sources are repeated, so that a document's copies are not
    /// adjacent.
    fn shuffles(&self) -> bool {
        self.shuffle.unwrap_or(!self.weights.is_empty() || self.balance.is_some())
    }

    fn check(&self) -> Result<()> {
        settings::check_share("balance", self.balance)?;
        settings::check_share("switch", self.switch)?;
        if self.seed != 0 && !self.shuffles() && self.validation.is_none() && self.switch.is_none() {
            fail!(Config, "`seed` has no effect without `shuffle`, `validation` or `switch`; remove it");
        }
        if self.validation.is_some_and(|share| !(share > 0.0 && share < 1.0)) {
            fail!(Config, "`validation` must be between 0 and 1, such as 0.01");
        }
        if self.switch.is_some() == self.lexicon.is_empty() {
            fail!(
                Config,
                "`switch` and `lexicon` go together; `kintok lexicon --pairs SOURCE` makes a lexicon"
            );
        }
        Ok(())
    }
}

/// The last stage for training documents: the optional shuffle, and then the files.
struct Training<'a> {
    split: Split<'a>,
    shuffle: Option<Shuffle>,
}

impl Training<'_> {
    fn push(&mut self, source: usize, document: &[u32]) -> Result<()> {
        self.split.count(source, document);
        match &mut self.shuffle {
            Some(shuffle) => shuffle.push(document),
            None => self.split.write(document),
        }
    }
}

/// Routes each encoded document to validation or to training, in input order.
struct Router<'a> {
    training: Training<'a>,
    validation: Option<Split<'a>>,
    /// When mixing, documents wait here until the sizes of all sources determine the repetitions.
    waiting: Option<Spill>,
}

impl Router<'_> {
    fn take(&mut self, block: &Block) -> Result<()> {
        for (facts, document) in block.documents() {
            if facts.is_validation
                && let Some(validation) = self.validation.as_mut()
            {
                validation.count_original(block.source, facts, document);
                validation.count(block.source, document);
                validation.write(document)?;
                continue;
            }
            self.training.split.count_original(block.source, facts, document);
            match &mut self.waiting {
                Some(waiting) => mix::hold(waiting, block.source, document, facts.original.as_deref())?,
                None => self.training.push(block.source, document)?,
            }
        }
        Ok(())
    }
}

fn encode_sources(
    sources: &[Source],
    encoder: &DocumentEncoder<'_>,
    options: &PackOptions,
    router: &mut Router<'_>,
    progress: &Progress,
) -> Result<()> {
    let step = progress.step("packing", "bytes", None);
    let mut source = 0;
    Documents::for_each_source(sources, &options.read, progress, |named, documents| {
        let mut read = 0;
        let mut has_any_text = false;
        let blocks = std::iter::from_fn(|| match documents.next_block(BLOCK_BYTES) {
            Ok(texts) if texts.is_empty() => None,
            Ok(texts) => {
                let first = read;
                read += texts.len();
                has_any_text = has_any_text || texts.iter().any(|text| has_text(text));
                Some(Ok((first, texts)))
            }
            Err(error) => Some(Err(error)),
        });
        ordered_map(
            blocks,
            |(first, texts)| encoder.encode(source, first, &texts),
            |block| router.take(&block).and_then(|()| step.advance(block.bytes)),
        )?;
        if !has_any_text {
            return Err(Error::in_file(&named.path, "has no text to pack; check the file, or leave it out"));
        }
        source += 1;
        Result::<()>::Ok(())
    })?;
    Ok(())
}

/// Encodes `sources`, on all cores, into `PREFIX.ids.npy` and its companions. Special and additional tokens in
/// the text are plain text.
pub fn run(
    tokenizer: &GroupedTokenizer,
    sources: &[Source],
    prefix: impl AsRef<Path>,
    options: &PackOptions,
    progress: &Progress,
) -> Result<Packed> {
    options.check()?;
    let prefix = prefix.as_ref();
    let mix = Mix::new(sources, options)?;
    // Open every file now, so that a mistake in the last one is not found after hours of work.
    let mut named = Vec::new();
    for source in sources {
        named.push((source, Documents::language_of(source, &options.read)?));
    }
    let encoder = DocumentEncoder::new(tokenizer, &named, options, progress)?;
    let inputs: Vec<PathBuf> = sources.iter().chain(&options.lexicon).flat_map(Source::files).collect();
    let open = |prefix: &Path| Split::create(prefix, &encoder, sources, options, &inputs);
    let validation_prefix = prefix.with_added_extension("validation");
    let mut router = Router {
        training: Training {
            split: open(prefix)?,
            shuffle: options.shuffles().then(|| Shuffle::new(options.seed, prefix)).transpose()?,
        },
        validation: options.validation.map(|_| open(&validation_prefix)).transpose()?,
        waiting: mix.as_ref().map(|_| Spill::beside(prefix)).transpose()?,
    };
    encode_sources(sources, &encoder, options, &mut router, progress)?;

    let Router { mut training, validation, waiting } = router;
    if let Some((mix, waiting)) = mix.zip(waiting) {
        let repetitions = mix.repetitions(&training.split.packed.sources)?;
        let step = progress.step("mixing", "documents", None);
        mix::repeat(waiting, &repetitions, &encoder, |source, document| {
            training.push(source, document).and_then(|()| step.advance(1))
        })?;
    }
    let Training { mut split, shuffle } = training;
    if let Some(shuffle) = shuffle {
        let step = progress.step("shuffling", "documents", Some(split.packed.documents));
        shuffle.drain(&mut |document| split.write(document).and_then(|()| step.advance(1)))?;
    }

    let (mut files, mut stale) = (Vec::new(), Vec::new());
    if let Some(validation) = validation {
        // An empty validation set is an error, except in a shard, since other shards may have drawn documents.
        if validation.packed.documents == 0 && options.shard.is_none() {
            fail!(Invalid, "no document was drawn for validation; raise `validation`");
        }
        split.packed.validation = Some(Box::new(validation.finish(&mut files, &mut stale)?));
    } else {
        // Remove an earlier run's validation files, whose documents may now be in the training set.
        stale.extend(split.earlier_validation_files());
    }
    let packed = split.finish(&mut files, &mut stale)?;
    OutputFile::commit_all(files, &stale)?;
    Ok(packed)
}
