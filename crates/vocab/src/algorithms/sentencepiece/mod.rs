//! SentencePiece style: BPE and Unigram over raw characters, with no split into words first.

use kintok_base::error::Result;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::classic_bpe::ClassicBpe;
use super::space_mark::{self, Exact, MAX_PIECE_LENGTH};
use super::unigram::Unigram;
use crate::file;
use crate::merging::{FirstIds, MergeTrainer, Policy, Priority};
use crate::notation::UNKNOWN;
use crate::tokenizer::{Saved, Tokenizer, TokenizerModel};
use crate::training::trace::ReplayStep;
use crate::training::trace::replay_merges;
use crate::training::{CommonSettings, Method, Training, alphabet};

pub(crate) struct SpBpe {
    digits: Option<u8>,
    min_pair_count: Option<u64>,
    max_piece_length: usize,
}

/// SentencePiece-style BPE has only the common settings.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::Args))]
#[serde(default)]
#[non_exhaustive]
pub struct SpBpeSettings {}

impl SpBpe {
    pub fn new(SpBpeSettings {}: SpBpeSettings, common: &mut CommonSettings) -> Self {
        Self {
            digits: common.split_digits.take(),
            min_pair_count: common.min_pair_count.take(),
            max_piece_length: common.max_piece_length.take().unwrap_or(MAX_PIECE_LENGTH),
        }
    }
}

impl Method for SpBpe {
    fn load(saved: &Saved<'_>) -> anyhow::Result<Option<Box<dyn TokenizerModel>>> {
        Exact::load(saved, "BPE")
    }

    fn train(&self, training: &mut Training<'_>) -> Result<String> {
        let pipeline = space_mark::pipeline(Value::Null, self.digits);
        let words = space_mark::count_words(training, &pipeline)?;
        let symbolic = space_mark::symbolic(training.reserved);
        let characters = alphabet(words.iter().map(|(word, _)| &**word).chain(["▁"]));
        let tokens = symbolic.followed_by(characters, training.size)?;

        let ids = FirstIds::new(&tokens);
        let policy = Policy {
            priority: Priority::Frequency,
            min_count: training.weighed(self.min_pair_count.unwrap_or(1)),
            join: &|left, right| {
                symbolic.join(left, right).filter(|token| token.chars().count() <= self.max_piece_length)
            },
        };
        let spelled = words.iter().map(|(word, count)| (ids.of_characters(word), *count));
        let mut trainer = MergeTrainer::new(tokens, spelled, policy);
        training.merge(&mut trainer, &words, training.size)?;

        let mut model = file::bpe_json("BPE", &trainer.tokens, &trainer.merges);
        model["unk_token"] = UNKNOWN.into();
        model["byte_fallback"] = true.into();
        Ok(pipeline.to_json(&symbolic.added, &model))
    }

    fn replay(&self, tokenizer: &Tokenizer, word: &str) -> Result<Vec<ReplayStep>> {
        replay_merges(tokenizer, word)
    }

    fn splitting_first(
        &self,
        trained: &Tokenizer,
        merges: usize,
        _: usize,
    ) -> Option<(Box<dyn Method>, usize)> {
        Some((
            Box::new(ClassicBpe::new(Default::default(), self.min_pair_count)),
            merges + trained.vocab_size(),
        ))
    }
}

pub(crate) struct SpUnigram(Unigram);

impl SpUnigram {
    pub fn new(mut unigram: Unigram) -> Self {
        unigram.splits_words = false;
        Self(unigram)
    }
}

impl Method for SpUnigram {
    fn load(saved: &Saved<'_>) -> anyhow::Result<Option<Box<dyn TokenizerModel>>> {
        Unigram::load(saved)
    }

    fn train(&self, training: &mut Training<'_>) -> Result<String> {
        self.0.train(training)
    }

    fn replay(&self, tokenizer: &Tokenizer, word: &str) -> Result<Vec<ReplayStep>> {
        self.0.replay(tokenizer, word)
    }

    fn size_to_explain(&self, training: &Training<'_>) -> Result<Option<usize>> {
        self.0.size_to_explain(training)
    }

    fn splitting_first(
        &self,
        _: &Tokenizer,
        _merges: usize,
        size: usize,
    ) -> Option<(Box<dyn Method>, usize)> {
        Some((Box::new(Unigram::new(Default::default(), &mut Default::default())), size))
    }
}
