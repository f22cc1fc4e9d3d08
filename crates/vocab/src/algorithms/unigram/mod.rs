//! The unigram language model (Kudo, 2018): start from many pieces, and prune those that matter least.

mod trainer;

use kintok_base::error::Result;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::space_mark::{self, Exact, MAX_PIECE_LENGTH};
use crate::file::Pipeline;
use crate::notation::{NEVER, SPACE_MARK, UNKNOWN};
use crate::tokenizer::{Recognise, Saved, Tokenizer, TokenizerModel};
use crate::training::trace::ReplayStep;
use crate::training::{CommonSettings, CountedWords, Method, Symbolic, Training, alphabet};
use trainer::UnigramTrainer;

const SEGMENTATIONS_SHOWN: usize = 5;

/// Unigram has only the common settings.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::Args))]
#[serde(default)]
#[non_exhaustive]
pub struct UnigramSettings {}

pub(crate) struct Unigram {
    /// Whether pieces stay inside words. SentencePiece style lets them cross.
    pub splits_words: bool,
    digits: Option<u8>,
    max_piece_length: usize,
}

impl Unigram {
    pub fn new(UnigramSettings {}: UnigramSettings, common: &mut CommonSettings) -> Self {
        let max_piece_length = common.max_piece_length.take().unwrap_or(MAX_PIECE_LENGTH);
        Self { splits_words: true, digits: common.split_digits.take(), max_piece_length }
    }

    fn pipeline(&self) -> Pipeline {
        let at_spaces =
            json!({"type": "Metaspace", "replacement": "▁", "prepend_scheme": "never", "split": true});
        space_mark::pipeline(if self.splits_words { at_spaces } else { Value::Null }, self.digits)
    }

    fn count_words(&self, training: &Training<'_>) -> Result<CountedWords> {
        if !self.splits_words || self.digits.is_some() {
            return space_mark::count_words(training, &self.pipeline());
        }
        // The common case, without the pipeline's cost.
        training.count_words(|text, visit| {
            for part in text.split(SPACE_MARK) {
                let mut words = part.split(' ');
                visit(words.next().unwrap_or_default());
                for word in words {
                    visit(&["▁", word].concat());
                }
            }
            Ok(())
        })
    }

    fn trainer(
        &self,
        training: &Training<'_>,
        words: &CountedWords,
        symbolic: &Symbolic,
    ) -> Result<UnigramTrainer> {
        // Include the characters of special and byte tokens, so that text which spells one has a better
        // segmentation than that token.
        let spelled_out = symbolic.tokens.iter().filter(|token| token.chars().nth(1).is_some());
        let texts = spelled_out.flat_map(|token| token.split(' ')).chain(["▁"]);
        let characters = alphabet(texts.chain(words.iter().map(|(word, _)| &**word)));
        let characters = symbolic.followed_by(characters, training.size)?.split_off(symbolic.tokens.len());

        let mut words = words.clone();
        words.extend(characters.into_iter().map(|character| (character.into(), 0)));
        let size = training.size - symbolic.tokens.len();
        let is_allowed = |piece: &str| !symbolic.tokens.contains(piece);
        Ok(UnigramTrainer::new(&words, training.weights.unit, size, self.max_piece_length, is_allowed))
    }
}

impl Method for Unigram {
    fn load(saved: &Saved<'_>) -> anyhow::Result<Option<Box<dyn TokenizerModel>>> {
        Exact::load(saved, "Unigram")
    }

    fn train(&self, training: &mut Training<'_>) -> Result<String> {
        let (words, symbolic) = (self.count_words(training)?, space_mark::symbolic(training.reserved));
        let mut trainer = self.trainer(training, &words, &symbolic)?;
        if let Some(trace) = &mut training.trace {
            trace.show_characters(&words);
        }
        let step = training.progress.step("pruning the vocabulary", "pieces", Some(trainer.excess() as u64));
        while let before @ 1.. = trainer.excess() {
            let verdicts = trainer.prune(training.trace.is_some());
            if let Some(trace) = &mut training.trace {
                trace.add_round(verdicts);
            }
            step.advance((before - trainer.excess()) as u64)?;
        }
        let never_matched = symbolic.tokens.iter().map(|token| (token.clone(), NEVER));
        let vocab: Vec<(String, f64)> = never_matched.chain(trainer.finish()).collect();
        let unk_id = symbolic.tokens.get_index_of(UNKNOWN);
        let model = json!({"type": "Unigram", "unk_id": unk_id, "vocab": vocab, "byte_fallback": true});
        Ok(self.pipeline().to_json(&symbolic.added, &model))
    }

    fn replay(&self, tokenizer: &Tokenizer, word: &str) -> Result<Vec<ReplayStep>> {
        let found = tokenizer.nbest(word, SEGMENTATIONS_SHOWN, Recognise::None)?.into_iter();
        Ok(found
            .map(|path| ReplayStep::new(format!("probability {:.4}", path.probability), tokenizer, &path.ids))
            .collect())
    }

    /// Half of the candidates go, so that there is pruning to see.
    fn size_to_explain(&self, training: &Training<'_>) -> Result<Option<usize>> {
        let symbolic = space_mark::symbolic(training.reserved);
        let pieces = self.trainer(training, &self.count_words(training)?, &symbolic)?.finish();
        let prunable = pieces.iter().filter(|(piece, _)| piece.chars().count() > 1).count();
        Ok(Some(symbolic.tokens.len() + pieces.len() - prunable / 2))
    }
}
