//! SentencePiece style: BPE and Unigram over raw characters, with no split into words first.

mod model_file;

use serde_json::Value;

pub(super) use model_file::{Numbering, to_json, to_model_file};

use super::Tokenizer;
use super::classic_bpe::ClassicBpe;
use super::explain::{self, Explanation, ReplayStep};
use super::file;
use super::merging::{FirstIds, MergeTrainer, Policy, Priority};
use super::method::{Method, Model, Options, Saved};
use super::space_mark::{self, Exact, MAX_PIECE_LENGTH, UNKNOWN};
use super::training::{Training, alphabet};
use super::unigram::Unigram;
use crate::Result;

pub(super) struct SpBpe {
    digits: Option<u8>,
    min_pair_count: Option<u64>,
    max_piece_length: usize,
}

impl Method for SpBpe {
    fn configure(options: &mut Options) -> Result<Self> {
        Ok(Self {
            digits: options.split_digits.take(),
            min_pair_count: options.min_pair_count.take(),
            max_piece_length: options.max_piece_length.take().unwrap_or(MAX_PIECE_LENGTH),
        })
    }

    fn load(saved: &Saved<'_>) -> anyhow::Result<Option<Box<dyn Model>>> {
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
        explain::replay_merges(tokenizer, word)
    }

    fn splitting_first(&self, own: &Explanation, _: usize) -> Option<(Box<dyn Method>, usize)> {
        Some((Box::new(ClassicBpe::new(self.min_pair_count)), own.merges.len() + own.tokenizer.vocab_size()))
    }
}

pub(super) struct SpUnigram(Unigram);

impl Method for SpUnigram {
    fn configure(options: &mut Options) -> Result<Self> {
        let mut unigram = Unigram::configure(options)?;
        unigram.splits_words = false;
        Ok(Self(unigram))
    }

    fn load(saved: &Saved<'_>) -> anyhow::Result<Option<Box<dyn Model>>> {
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

    fn splitting_first(&self, _: &Explanation, size: usize) -> Option<(Box<dyn Method>, usize)> {
        Some((Box::new(Unigram::configure(&mut Options::default()).ok()?), size))
    }
}
