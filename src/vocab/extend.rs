//! Adding tokens to a BPE tokenizer without moving the old ones.

use indexmap::IndexMap;
use serde::Serialize;
use serde_json::Value;

use super::train::{MergeTrainer, Priority, WordCounts};
use super::{END_OF_WORD, Tokenizer, fallback_byte, file};
use crate::{Corpus, Progress, Result};

/// A token that was added to a vocabulary.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct NewToken {
    /// Its id.
    pub id: u32,
    /// The token as it is stored.
    pub token: String,
    /// The old ids that spell it. A model can start the new embedding from their mean.
    pub pieces: Vec<u32>,
}

impl Tokenizer {
    /// Learns up to `count` more tokens from `corpus`. All old ids stay.
    pub fn extend(
        &self,
        corpus: &Corpus,
        count: usize,
        progress: &Progress,
    ) -> Result<(Self, Vec<NewToken>)> {
        let merges = self.merges()?;
        let mut words = WordCounts::default();
        corpus.for_each_text(progress, |_, _, text| {
            self.for_each_word(text, |word| word.into_iter().for_each(|word| words.add(word, 1)))
        })?;
        let words = words.finish(progress);

        // Characters that the vocabulary lacks come first, the most frequent before the others.
        let mut missing: IndexMap<char, u64> = IndexMap::new();
        for (word, occurrences) in &words {
            let is_missing =
                |character: &char| self.token_to_id(character.encode_utf8(&mut [0; 4])).is_none();
            word.chars()
                .filter(is_missing)
                .for_each(|character| *missing.entry(character).or_default() += occurrences);
        }
        missing.sort_by(|_, a, _, b| b.cmp(a));
        missing.truncate(count);
        let old_size = self.vocab_size();
        let mut pieces: Vec<Vec<u32>> =
            missing.keys().map(|&character| self.fallback(character).collect()).collect();
        let tokens: Vec<String> =
            self.0.tokens.iter().map(String::from).chain(missing.keys().map(char::to_string)).collect();
        let widened = self.with_tokens(&tokens, &[])?;

        let is_classic = self.file().model.kind() == file::CLASSIC_BPE;
        let stands_alone = |token: &str| {
            fallback_byte(token).is_some()
                || (self.unk_id().is_some() && self.token_to_id(token) == self.unk_id())
        };
        let join = |left: &str, right: &str| {
            let joined = format!("{left}{right}");
            let is_barred = stands_alone(left) || stands_alone(right) || self.token_to_id(&joined).is_some();
            (!is_barred && (!is_classic || right.ends_with(END_OF_WORD) || !joined.contains(END_OF_WORD)))
                .then_some(joined)
        };
        let encoded = words.iter().map(|(word, occurrences)| {
            let mut symbols = widened.symbols(word);
            merges.apply(&mut symbols);
            (symbols, *occurrences)
        });
        let mut trainer = MergeTrainer::new(tokens, encoded, Priority::Frequency, 1, Box::new(join));
        trainer.run(old_size.saturating_add(count).min(file::MAX_VOCAB_SIZE), progress)?;
        for &[left, right, result] in &trainer.merges {
            if result as usize == old_size + pieces.len() {
                let old_ids =
                    |id: u32| (id as usize).checked_sub(old_size).map_or(vec![id], |new| pieces[new].clone());
                pieces.push([old_ids(left), old_ids(right)].concat());
            }
        }
        if pieces.len() < count {
            progress
                .warn(format!("the text gives only {} new tokens of the {count} asked for", pieces.len()));
        }
        let added = (old_size as u32..).zip(pieces).map(|(id, pieces)| NewToken {
            id,
            token: trainer.tokens[id as usize].clone(),
            pieces,
        });
        Ok((self.with_tokens(&trainer.tokens, &trainer.merges)?, added.collect()))
    }

    fn with_tokens(&self, tokens: &[String], new_merges: &[[u32; 3]]) -> Result<Self> {
        let mut json: Value = serde_json::from_str(self.to_json()).expect("it was parsed when it was loaded");
        json["model"]["vocab"] = file::vocab_json(tokens);
        if let Some(merges) = json["model"]["merges"].as_array_mut() {
            let in_pairs = merges.first().is_some_and(Value::is_array);
            let sides = new_merges
                .iter()
                .map(|&[left, right, _]| [left, right].map(|id| tokens[id as usize].as_str()));
            merges.extend(
                sides.map(|sides| if in_pairs { Value::from(&sides[..]) } else { sides.join(" ").into() }),
            );
        }
        Self::from_json(format!("{json:#}"))
    }
}
