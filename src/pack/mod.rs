//! Documents in, a training run's arrays out.
//!
//! Each document is encoded once. It then goes to the validation files, or through the mix and the shuffle to
//! the training files. Whatever has to wait does so on disk, so memory does not grow with the text.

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

use serde::Serialize;

pub use layout::Layout;
pub use mix::Weight;

use crate::corpus::{Documents, ReadOptions, Source};
use crate::error::fail;
use crate::grouping::Shard;
use crate::output::OutputFile;
use crate::parallel::ordered_map;
use crate::tokenizer::GroupedTokenizer;
use crate::{Progress, Result};
use encoder::{Block, Encoder};
use layout::Split;
use mix::Mix;
use shuffle::Shuffle;
use spill::Spill;

const FORMAT_VERSION: u32 = 1;
const BLOCK_BYTES: usize = 256 << 10;

/// What to pack.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct PackOptions {
    /// Writes each token's group and member too.
    pub pairs: bool,
    /// The token after each document, as it is stored. The eos token if unset.
    pub end_token: Option<String>,
    /// How the documents are read.
    pub read: ReadOptions,
    /// Which files are written.
    pub layout: Layout,
    /// The sources' shares of the tokens. Those that have too few are repeated.
    pub weights: Vec<Weight>,
    /// Weighs each source by its tokens to this power, from 0 (all alike) to 1 (as they are).
    pub balance: Option<f64>,
    /// Writes the documents in a random order.
    pub shuffle: bool,
    /// The share of the documents that go to `PREFIX.validation`, and not into training.
    pub validation: Option<f64>,
    /// The share of the words in `lexicons` that are swapped for a translation.
    pub switch: Option<f64>,
    /// Lists of words and their translations, the best first, as `kintok lexicon` prints them.
    pub lexicons: Vec<Source>,
    /// Packs only this part of each source's documents.
    pub shard: Option<Shard>,
    /// The seed of all that is drawn.
    pub seed: u64,
}

/// What was packed: the content of `PREFIX.json`.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Packed {
    format_version: u32,
    /// The number of documents, repeated ones each time.
    pub documents: u64,
    /// The bytes of their text, each counted once.
    pub bytes: u64,
    /// The length of each array, end tokens included.
    pub tokens: u64,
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
    /// What each source gave.
    pub sources: Vec<PackedSource>,
    /// What was set aside for validation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub validation: Option<Box<Packed>>,
}

/// One source's part of what was packed.
#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct PackedSource {
    /// Its path.
    pub source: String,
    /// Its tokens, each counted once.
    pub own_tokens: u64,
    /// Its tokens in the arrays, with repetition.
    pub tokens: u64,
    /// Its words that were swapped for a translation, each counted once.
    pub swapped_words: u64,
}

impl PackOptions {
    fn check(&self) -> Result<()> {
        for (flag, share) in [("--balance", self.balance), ("--switch", self.switch)] {
            if share.is_some_and(|share| !(0.0..=1.0).contains(&share)) {
                fail!(Config, "{flag} must be from 0 to 1");
            }
        }
        if self.validation.is_some_and(|share| !(share > 0.0 && share < 1.0)) {
            fail!(Config, "--validation must be between 0 and 1, such as 0.01");
        }
        if self.switch.is_some() == self.lexicons.is_empty() {
            fail!(
                Config,
                "--switch and --lexicon go together; `kintok lexicon --pairs SOURCE` makes a lexicon"
            );
        }
        Ok(())
    }
}

/// The training documents' last stretch: through the shuffle, if there is one, into the files.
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

/// Takes the encoded documents in the order that they were read.
struct Router<'a> {
    training: Training<'a>,
    validation: Option<Split<'a>>,
    /// With a mix, documents wait here, since its repetitions follow from the sizes of all sources.
    waiting: Option<Spill>,
}

impl Router<'_> {
    fn take(&mut self, block: &Block) -> Result<()> {
        for (facts, document) in block.documents() {
            if let Some(validation) = self.validation.as_mut().filter(|_| facts.is_validation) {
                validation.count_original(block.source, facts, document);
                validation.count(block.source, document);
                validation.write(document)?;
                continue;
            }
            self.training.split.count_original(block.source, facts, document);
            match &mut self.waiting {
                Some(waiting) => waiting.push(block.source as u64, document)?,
                None => self.training.push(block.source, document)?,
            }
        }
        Ok(())
    }
}

fn encode_sources(
    sources: &[Source],
    encoder: &Encoder<'_>,
    options: &PackOptions,
    router: &mut Router<'_>,
    progress: &Progress,
) -> Result<()> {
    let (step, mut source) = (progress.step("packing", "bytes", None), 0);
    Documents::for_each_source(sources, &options.read, progress, |named, documents| {
        let language = documents.language().map(str::to_owned);
        let guesses = encoder.switch.as_ref().is_some_and(|switch| switch.has_to_guess(language.as_deref()));
        if guesses && sources.len() > 1 {
            progress.warn(format!(
                "words in {} are swapped whatever its language; to swap one language's alone, name the \
                 languages, as in --lexicon words.tsv:en,fr and text.en.txt",
                named.path
            ));
        }
        let mut read = 0;
        let blocks = std::iter::from_fn(|| match documents.next_block(BLOCK_BYTES) {
            Ok(texts) if texts.is_empty() => None,
            Ok(texts) => {
                let first = read;
                read += texts.len();
                Some(Ok((first, texts)))
            }
            Err(error) => Some(Err(error)),
        });
        ordered_map(
            blocks,
            |(first, texts)| encoder.encode(source, language.as_deref(), first, &texts),
            |block| router.take(&block).and_then(|()| step.advance(block.bytes)),
        )?;
        source += 1;
        Result::<()>::Ok(())
    })?;
    Ok(())
}

/// Encodes `sources`, on all cores, into `PREFIX.ids.npy` and its companions. Special and additional tokens in
/// the text are plain text.
pub fn pack(
    tokenizer: &GroupedTokenizer,
    sources: &[Source],
    prefix: impl AsRef<Path>,
    options: &PackOptions,
    progress: &Progress,
) -> Result<Packed> {
    options.check()?;
    let (prefix, encoder) = (prefix.as_ref(), Encoder::new(tokenizer, options, progress)?);
    let mix = Mix::new(sources, options)?;
    // A mistake in the last file must not show only after hours.
    for source in sources.iter().skip(1).filter(|source| source.can_be_reopened()) {
        Documents::open_with(source, &options.read, &Progress::default())?;
    }
    let inputs: Vec<PathBuf> = sources.iter().chain(&options.lexicons).flat_map(Source::files).collect();
    let open = |prefix: &Path| Split::create(prefix, &encoder, sources, options, &inputs);
    let validation_prefix = prefix.with_added_extension("validation");
    let mut router = Router {
        training: Training {
            split: open(prefix)?,
            shuffle: options.shuffle.then(|| Shuffle::new(options.seed, prefix)).transpose()?,
        },
        validation: options.validation.map(|_| open(&validation_prefix)).transpose()?,
        waiting: mix.as_ref().map(|_| Spill::beside(prefix)).transpose()?,
    };
    encode_sources(sources, &encoder, options, &mut router, progress)?;

    let Router { mut training, validation, waiting } = router;
    if let Some((mix, waiting)) = mix.zip(waiting) {
        let repetitions = mix.repetitions(&training.split.packed.sources)?;
        let step = progress.step("mixing", "documents", None);
        mix::repeat(waiting, &repetitions, |source, document| {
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
        if validation.packed.documents == 0 {
            progress.warn("no document was drawn for validation; raise --validation");
        }
        split.packed.validation = Some(Box::new(validation.finish(&mut files, &mut stale)?));
    } else if split.had_validation() {
        progress.warn(format!(
            "{}.* are from an earlier run, and their documents may now be in training",
            validation_prefix.display()
        ));
    }
    let packed = split.finish(&mut files, &mut stale)?;
    OutputFile::commit_all(files)?;
    for path in stale {
        // It would not match the new ids. The user may have removed it already.
        let _ = std::fs::remove_file(path);
    }
    Ok(packed)
}
