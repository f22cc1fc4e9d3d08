//! BPE over bytes, inside words: GPT-2's algorithm, and kintok's default.

mod bytes;
mod cache;
mod encoder;
mod split;

use serde_json::{Value, json};

pub(super) use bytes::{spell, to_bytes, to_token};
pub(super) use encoder::WordEncoder;
pub(super) use split::digits_pattern;

use super::explain::{self, ReplayStep};
use super::file::{self, Pipeline};
use super::merging::{FirstIds, Merge, MergeTrainer, Policy, Priority};
use super::method::{Method, Model, Options, Saved, Word};
use super::training::{Reserved, Symbolic, Training, alphabet};
use super::words::Words;
use super::{Recognise, Tokenizer};
use crate::Result;
use crate::traits::Token;
use split::Split;

pub(super) struct ByteBpe {
    split: Split,
    min_pair_count: u64,
}

/// The reserved tokens, then one for each byte.
pub(super) fn first_tokens(size: usize, reserved: &Reserved) -> Result<Vec<String>> {
    let every_byte = to_token(&Vec::from_iter(0..=255));
    Symbolic::new(reserved).followed_by(alphabet([every_byte.as_str()]), size)
}

/// Learns merges over the bytes of `words`, up to `size` tokens. Returns the tokens and the merges.
pub(super) fn learn(
    training: &mut Training<'_>,
    words: &Words,
    min_pair_count: u64,
    size: usize,
) -> Result<(Vec<String>, Vec<Merge>)> {
    let (symbolic, tokens) =
        (Symbolic::new(training.reserved), first_tokens(training.size, training.reserved)?);
    let ids = FirstIds::new(&tokens);
    let byte_ids: Vec<u32> = (0..=255).map(|byte| ids.of(&to_token(&[byte]))).collect();
    let spelled = words
        .iter()
        .map(|(word, count)| (word.bytes().map(|byte| byte_ids[usize::from(byte)]).collect(), *count));
    let policy = Policy {
        priority: Priority::Frequency,
        min_count: training.weighed(min_pair_count),
        join: &|left, right| symbolic.join(left, right),
    };
    let mut trainer = MergeTrainer::new(tokens, spelled, policy);
    training.merge(&mut trainer, words, size)?;
    if let Some(trace) = &mut training.trace {
        trace.show_bytes(&trainer.tokens[symbolic.tokens.len()..]);
    }
    Ok((trainer.tokens, trainer.merges))
}

impl Method for ByteBpe {
    fn configure(options: &mut Options) -> Result<Self> {
        let split = Split { keeps_marks: !options.cuts_at_marks, digits: options.split_digits.take() };
        Ok(Self { split, min_pair_count: options.min_pair_count.take().unwrap_or(1) })
    }

    fn load(Saved { file, tokens, .. }: &Saved<'_>) -> anyhow::Result<Option<Box<dyn Model>>> {
        let is_plain_bpe = file.model.kind() == "BPE" && file.is_plain();
        let Some(split) = Split::from_json(&file.pre_tokenizer).filter(|_| is_plain_bpe) else {
            return Ok(None);
        };
        let words = WordEncoder::new(tokens, &file.model.merges(tokens)?);
        Ok(words.map(|words| Box::new(Encoder { split, words }) as _))
    }

    fn fixed_tokens(&self, size: usize, reserved: &Reserved) -> Result<Vec<String>> {
        first_tokens(size, reserved)
    }

    fn train(&self, training: &mut Training<'_>) -> Result<String> {
        let words = training.count_words(|text, visit| {
            self.split.for_each_word(text, visit);
            Ok(())
        })?;
        let (tokens, merges) = learn(training, &words, self.min_pair_count, training.size)?;
        let pipeline =
            Pipeline { normalizer: Value::Null, pre_tokenizer: self.split.to_json(), decoder: decoder() };
        Ok(pipeline
            .to_json(&Symbolic::new(training.reserved).added, &file::bpe_json("BPE", &tokens, &merges)))
    }

    fn replay(&self, tokenizer: &Tokenizer, word: &str) -> Result<Vec<ReplayStep>> {
        explain::replay_merges(tokenizer, word)
    }
}

fn decoder() -> Value {
    json!({"type": "ByteLevel", "add_prefix_space": true, "trim_offsets": true, "use_regex": true})
}

/// GPT-2's stages, for a vocabulary that comes without any.
pub(super) fn gpt2_pipeline() -> Pipeline {
    let pre_tokenizer = Split { keeps_marks: false, digits: None }.to_json();
    Pipeline { normalizer: Value::Null, pre_tokenizer, decoder: decoder() }
}

/// Fast for two reasons: words are split off without a regex engine, and nearly all of them are then found
/// in a cache and never merged.
struct Encoder {
    split: Split,
    words: WordEncoder,
}

impl Model for Encoder {
    fn spell(&self, token: &str) -> Vec<u8> {
        spell(token)
    }

    fn visit_plain(&self, tokenizer: &Tokenizer, text: &str, visit: &mut dyn FnMut(Token)) -> Result<()> {
        let mut ids = Vec::with_capacity(text.len() / 3 + 4);
        self.words.encode_text(self.split, text, &mut ids);
        tokenizer.visit_in_place(&ids, 0..text.len(), visit);
        Ok(())
    }

    fn encode(
        &self,
        tokenizer: &Tokenizer,
        text: &str,
        recognise: Recognise,
        ids: &mut Vec<u32>,
    ) -> Result<()> {
        for segment in tokenizer.segments(text, recognise) {
            match segment.reserved {
                Some(id) => ids.push(id),
                None => self.words.encode_text(self.split, &text[segment.span], ids),
            }
        }
        Ok(())
    }

    fn visit_words(&self, text: &str, visit: &mut dyn FnMut(Word<'_>)) -> Result<()> {
        self.split.for_each_word(text, |word| visit(Word::Spelled(&to_token(word.as_bytes()))));
        Ok(())
    }
}
