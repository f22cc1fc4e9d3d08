//! Adding tokens to a BPE tokenizer without moving the old ones.

use indexmap::IndexMap;
use serde::Serialize;
use serde_json::Value;

use super::classic_bpe::forges_end;
use super::merging::{Merge, MergeTrainer, Policy, Priority};
use super::method::Word;
use super::space_mark::fallback_byte;
use super::words::{WordCounts, Words};
use super::{Recognise, Tokenizer, file};
use crate::corpus::Corpus;
use crate::{Progress, Result};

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
        let (merges, old_size) = (self.require_merges()?, self.vocab_size());
        let words = self.count_words(corpus, progress)?;

        // Characters that the vocabulary lacks come first, since no merge can start without them.
        let missing = self.missing_characters(&words, count);
        let mut pieces: Vec<Vec<u32>> = missing.iter().map(|&character| self.fallback(character)).collect();
        let mut tokens: Vec<String> = self.0.tokens.iter().map(String::from).collect();
        tokens.extend(missing.iter().map(char::to_string));
        let widened = self.with_tokens(&tokens, &[])?;

        // New merges rank after the old ones, so they are learned from what those leave.
        let encoded = words.iter().map(|(word, occurrences)| {
            let mut symbols = widened.symbols(Word::Spelled(word));
            merges.apply(&mut symbols);
            (symbols, *occurrences)
        });
        let policy = Policy {
            priority: Priority::Frequency,
            min_count: 1,
            join: &|left, right| self.new_token(left, right),
        };
        let mut trainer = MergeTrainer::new(tokens, encoded, policy);
        trainer.run(old_size.saturating_add(count).min(file::MAX_VOCAB_SIZE), progress)?;

        for merge in &trainer.merges {
            // A token that a later merge spells again keeps its first pieces.
            if merge.result as usize == old_size + pieces.len() {
                let sides = [merge.left, merge.right].map(|id| match (id as usize).checked_sub(old_size) {
                    Some(new) => pieces[new].clone(),
                    None => vec![id],
                });
                pieces.push(sides.concat());
            }
        }
        if pieces.len() < count {
            progress
                .warn(format!("the text gives only {} new tokens of the {count} asked for", pieces.len()));
        }
        let added = (old_size as u32..).zip(pieces);
        let added =
            added.map(|(id, pieces)| NewToken { id, token: trainer.tokens[id as usize].clone(), pieces });
        Ok((self.with_tokens(&trainer.tokens, &trainer.merges)?, added.collect()))
    }

    fn count_words(&self, corpus: &Corpus, progress: &Progress) -> Result<Words> {
        let mut counts = WordCounts::default();
        corpus.for_each_text(progress, |_, _, text| {
            for segment in self.segments(text, Recognise::All).filter(|segment| segment.reserved.is_none()) {
                self.0.model.visit_words(&text[segment.span], &mut |word| {
                    if let Word::Spelled(word) = word {
                        counts.add(word, 1);
                    }
                })?;
            }
            Ok(())
        })?;
        Ok(counts.finish(progress))
    }

    /// The most frequent characters of `words` that have no token, at most `count`.
    fn missing_characters(&self, words: &Words, count: usize) -> Vec<char> {
        let mut missing: IndexMap<char, u64> = IndexMap::new();
        for (word, occurrences) in words {
            for character in word.chars() {
                if self.token_to_id(character.encode_utf8(&mut [0; 4])).is_none() {
                    *missing.entry(character).or_default() += occurrences;
                }
            }
        }
        missing.sort_by(|_, a, _, b| b.cmp(a));
        missing.into_keys().take(count).collect()
    }

    /// The token that two others form, if the vocabulary can take it.
    fn new_token(&self, left: &str, right: &str) -> Option<String> {
        let unknown = self.unk_id().and_then(|id| self.id_to_token(id));
        if [left, right].iter().any(|&token| fallback_byte(token).is_some() || Some(token) == unknown) {
            return None;
        }
        if self.0.model.end_of_word().is_some_and(|end| forges_end(left, right, end)) {
            return None;
        }
        Some([left, right].concat()).filter(|joined| self.token_to_id(joined).is_none())
    }

    fn with_tokens(&self, tokens: &[String], new_merges: &[Merge]) -> Result<Self> {
        let mut json: Value = serde_json::from_str(self.to_json()).expect("it was parsed when it was loaded");
        json["model"]["vocab"] = file::vocab_json(tokens);
        if let Some(merges) = json["model"]["merges"].as_array_mut() {
            let in_pairs = merges.first().is_some_and(Value::is_array);
            for merge in new_merges {
                let sides = [merge.left, merge.right].map(|id| tokens[id as usize].as_str());
                merges.push(if in_pairs { Value::from(&sides[..]) } else { sides.join(" ").into() });
            }
        }
        Self::from_json(format!("{json:#}"))
    }
}
