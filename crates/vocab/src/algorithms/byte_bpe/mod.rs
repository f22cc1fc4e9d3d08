//! Byte-level BPE: GPT-2's algorithm, and kintok's default.
//!
//! # The path of one word
//!
//! Take `" kingdoms"` in `"two kingdoms, 2 kings"`.
//!
//! 1. **Pre-tokenization.** [`split`] defines the word boundaries as a regular expression, which is what
//!    `tokenizer.json` stores. No regex engine runs for the named patterns. [`prose`] finds the boundaries of
//!    plain ASCII with SIMD, a [`block`] of 64 bytes at a time, and [`scripts`] does so for other scripts. At the
//!    digit they hand over to [`scanner`], which follows the whole pattern. Only a user's own [`pattern`] needs
//!    the engine.
//! 2. **The cache.** [`encoder`] collects about 1,500 words and looks them all up in its thread's [`cache`].
//!    Nearly every word is found there, and is done.
//! 3. **A miss.** The first time, `" kingdoms"` goes to [`merger`]. It asks [`whole_words`] whether the word is a
//!    single token. If not, [`characters`] turns it into initial symbols, and `merging/short.rs` applies the
//!    merges in order of rank until `" kingdom"` and `"s"` are left. Those ids go into the cache.
//! 4. **Output.** The encoder copies the cached ids of all its words to one flat array.
//!
//! # Performance
//!
//! Encoding is bound by memory latency and by mispredicted branches, not by arithmetic. That is why each stage
//! works on many words at once and prefetches for later ones, and why copies have a fixed size.
//!
//! This file has the settings and the trainer, and [`rank_file`] reads and writes tiktoken's format.

mod characters;
mod encoder;
mod merger;
mod pattern;
mod prose;
mod rank_file;
mod scanner;
mod scripts;
mod split;
mod whole_words;

use kintok_base::error::{Result, fail};
use kintok_base::{memory, settings};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::file::{self, Pipeline};
use crate::merging::{FirstIds, Merge, MergeTrainer, Policy, Priority};
use crate::notation::{spell_bytes, to_token};
use crate::tokenizer::{Recognise, Saved, Token, Tokenizer, TokenizerModel, Word};
use crate::training::trace::ReplayStep;
use crate::training::trace::replay_merges;
use crate::training::{
    CommonSettings, CountedWords, DEFAULT_BALANCE, Languages, Method, Reserved, Symbolic, Training, alphabet,
};
use pattern::Pattern;
use split::{Digits, Family};

pub(crate) use encoder::{WordEncoder, Writer};
pub use rank_file::RankFile;
pub(crate) use rank_file::{is_rank_file, rank_file_json};
pub(crate) use split::is_split;
pub(crate) use split::{Marks, Split};

/// Byte-level BPE's own settings.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::Args))]
#[serde(default)]
#[non_exhaustive]
pub struct ByteBpeSettings {
    /// Byte-level BPE: the pre-tokenizer, as multilingual, gpt2, gpt2-marks, cl100k, o200k, qwen or a regular
    /// expression [default: multilingual]
    #[cfg_attr(feature = "cli", arg(long, value_name = "NAME|REGEX", allow_hyphen_values = true))]
    pub pretokenizer: Option<String>,
    /// Byte-level BPE: parity-aware training, which gives each merge to the language that needs the most tokens
    #[cfg_attr(feature = "cli", arg(long))]
    pub fair: bool,
    /// With --fair: let a language need this share more tokens than the cheapest, for fewer tokens overall
    /// [default: 0]
    #[cfg_attr(feature = "cli", arg(long, value_name = "SHARE"))]
    pub fair_slack: Option<f64>,
}

pub(crate) struct ByteBpe {
    splitter: Splitter,
    min_pair_count: u64,
    /// For parity-aware training, how much more than the cheapest language another may cost.
    slack: Option<f64>,
}

enum Splitter {
    Known(Split),
    Custom(Pattern),
}

impl Splitter {
    fn new(name: &str, digits: Option<u8>) -> Result<Self> {
        let mut split = match Split::named(name) {
            Some(named) => named,
            None if digits.is_some() => {
                fail!(
                    Config,
                    "`split_digits` cannot change a pattern of your own; put the digits in the pattern"
                )
            }
            None => return Pattern::new(name).map(Self::Custom),
        };
        split.digits = match (digits, split.family) {
            (None, _) => split.digits,
            (Some(1), Family::Cl100k | Family::O200k) => Digits::FromLeft(1),
            (Some(digits), _) => Digits::FromRight(digits),
        };
        Ok(Self::Known(split))
    }

    fn for_each_word(&self, text: &str, visit: &mut dyn FnMut(&str)) -> Result<()> {
        match self {
            Self::Known(split) => split.for_each_word(text, visit),
            Self::Custom(pattern) => pattern.for_each_word(text, visit)?,
        }
        Ok(())
    }

    fn to_json(&self) -> Value {
        match self {
            Self::Known(split) => split.to_json(),
            Self::Custom(pattern) => pattern.to_json(),
        }
    }
}

/// The reserved tokens, then one for each byte.
pub(crate) fn first_tokens(size: usize, reserved: &Reserved) -> Result<Vec<String>> {
    let every_byte = to_token(&Vec::from_iter(0..=255));
    Symbolic::new(reserved).followed_by(alphabet([every_byte.as_str()]), size)
}

/// Learns merges over the bytes of `words`, up to `size` tokens. Returns the tokens and the merges.
pub(crate) fn learn(
    training: &mut Training<'_>,
    words: &CountedWords,
    min_pair_count: u64,
    size: usize,
    languages: Option<&Languages>,
) -> Result<(Vec<String>, Vec<Merge>)> {
    let (symbolic, tokens) =
        (Symbolic::new(training.reserved), first_tokens(training.size, training.reserved)?);
    let ids = FirstIds::new(&tokens);
    let byte_ids: Vec<u32> = (0..=255).map(|byte| ids.of(&to_token(&[byte]))).collect();
    let ids_of = |word: &str| word.bytes().map(|byte| byte_ids[usize::from(byte)]).collect();
    let spelled = words.iter().map(|(word, count)| (ids_of(word), *count));
    let policy = Policy {
        priority: Priority::Frequency,
        min_count: training.weighed(min_pair_count),
        join: &|left, right| symbolic.join(left, right),
    };
    let mut trainer = MergeTrainer::new(tokens, spelled, policy);
    match languages {
        Some(languages) => languages.merge(&mut trainer, &ids_of, size, training.progress)?,
        None => training.merge(&mut trainer, words, size)?,
    }
    if let Some(trace) = &mut training.trace {
        trace.show_bytes(&trainer.tokens[symbolic.tokens.len()..]);
    }
    Ok((trainer.tokens, trainer.merges))
}

impl ByteBpe {
    pub fn new(given: ByteBpeSettings, common: &mut CommonSettings) -> Result<Self> {
        settings::check_share("fair_slack", given.fair_slack)?;
        if given.fair_slack.is_some() && !given.fair {
            fail!(Config, "`fair_slack` needs `fair`");
        }
        Ok(Self {
            splitter: Splitter::new(
                given.pretokenizer.as_deref().unwrap_or("multilingual"),
                common.split_digits.take(),
            )?,
            min_pair_count: common.min_pair_count.take().unwrap_or(1),
            slack: given.fair.then(|| given.fair_slack.unwrap_or(0.0)),
        })
    }
}

impl Method for ByteBpe {
    fn load(Saved { file, tokens, .. }: &Saved<'_>) -> anyhow::Result<Option<Box<dyn TokenizerModel>>> {
        let is_plain_bpe = file.model.kind() == "BPE" && file.is_plain();
        let Some(split) = is_plain_bpe.then(|| Split::from_json(&file.pre_tokenizer)).flatten() else {
            return Ok(None);
        };
        let kept_whole = file.model.ignore_merges.then_some(file.added_tokens.as_slice());
        let words = WordEncoder::new(tokens, &file.model.merges(tokens)?, kept_whole);
        if words.lacks_bytes() && (file.model.unk_token.is_some() || file.model.byte_fallback) {
            return Ok(None);
        }

        Ok(Some(Box::new(ByteBpeModel { split, words })))
    }

    fn fixed_tokens(&self, size: usize, reserved: &Reserved) -> Result<Vec<String>> {
        first_tokens(size, reserved)
    }

    fn default_balance(&self) -> f64 {
        // Parity-aware training balances the languages itself, so their counts are not reweighted.
        if self.slack.is_some() { 1.0 } else { DEFAULT_BALANCE }
    }

    fn train(&self, training: &mut Training<'_>) -> Result<String> {
        let split = |text: &str, visit: &mut dyn FnMut(&str)| self.splitter.for_each_word(text, visit);
        let words = training.count_words(split)?;
        let languages = self.slack.map(|slack| Languages::count(training, slack, &split)).transpose()?;
        let (tokens, merges) =
            learn(training, &words, self.min_pair_count, training.size, languages.as_ref())?;
        let pipeline = Pipeline { pre_tokenizer: self.splitter.to_json(), ..gpt2_pipeline() };
        Ok(pipeline
            .to_json(&Symbolic::new(training.reserved).added, &file::bpe_json("BPE", &tokens, &merges)))
    }

    fn replay(&self, tokenizer: &Tokenizer, word: &str) -> Result<Vec<ReplayStep>> {
        replay_merges(tokenizer, word)
    }
}

fn decoder() -> Value {
    json!({"type": "ByteLevel", "add_prefix_space": true, "trim_offsets": true, "use_regex": true})
}

/// GPT-2's pre-tokenizer and decoder, for a vocabulary that comes without any.
pub(crate) fn gpt2_pipeline() -> Pipeline {
    Pipeline { normalizer: Value::Null, pre_tokenizer: Split::GPT2.to_json(), decoder: decoder() }
}

/// The encoder of byte-level BPE. The module's documentation follows a word through it.
struct ByteBpeModel {
    split: Split,
    words: WordEncoder,
}

impl ByteBpeModel {
    fn write(&self, tokenizer: &Tokenizer, text: &str, recognise: Recognise, writer: &mut Writer<'_>) {
        for segment in tokenizer.segments(text, recognise) {
            match segment.reserved {
                Some(id) => writer.reserved(id),
                None => writer.text(&self.split, &text[segment.span]),
            }
        }
    }
}

impl TokenizerModel for ByteBpeModel {
    fn spell(&self, token: &str) -> Vec<u8> {
        spell_bytes(token)
    }

    fn visit_plain(&self, tokenizer: &Tokenizer, text: &str, visit: &mut dyn FnMut(Token)) -> Result<()> {
        let mut ids = Vec::with_capacity(text.len() / 3 + 4);
        if !self.words.lacks_bytes() {
            self.words.encode_text(&self.split, text, &mut ids);
            tokenizer.visit_in_place(&ids, 0..text.len(), visit);
            return Ok(());
        }
        // Compute offsets word by word, so that a dropped byte does not shift those of other words.
        let mut start = 0;
        self.split.for_each_word(text, |word| {
            ids.clear();
            self.words.encode_word(word.as_bytes(), &mut ids);
            tokenizer.visit_in_place(&ids, start..start + word.len(), visit);
            start += word.len();
        });
        Ok(())
    }

    fn encode(
        &self,
        tokenizer: &Tokenizer,
        text: &str,
        recognise: Recognise,
        ids: &mut Vec<u32>,
    ) -> Result<()> {
        self.words.encode(ids, &mut Vec::new(), |writer| self.write(tokenizer, text, recognise, writer));
        Ok(())
    }

    fn encode_all(
        &self,
        tokenizer: &Tokenizer,
        texts: &[&str],
        recognise: Recognise,
        ids: &mut Vec<u32>,
        ends: &mut Vec<usize>,
    ) -> Result<()> {
        self.words.encode(ids, ends, |writer| {
            for (index, text) in texts.iter().enumerate() {
                // The texts are separate allocations, so the hardware prefetcher cannot predict the next one.
                if let Some(next) = texts.get(index + 1) {
                    memory::prefetch_start(next.as_bytes());
                }
                self.write(tokenizer, text, recognise, writer);
                writer.end_text();
            }
        });
        Ok(())
    }

    fn visit_words(&self, text: &str, visit: &mut dyn FnMut(Word<'_>)) -> Result<()> {
        self.split.for_each_word(text, |word| visit(Word::Spelled(&to_token(word.as_bytes()))));
        Ok(())
    }
}
