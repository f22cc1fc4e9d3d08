//! Learning the new tokens.

use indexmap::IndexMap;
use kintok_base::error::Result;
use kintok_base::progress::Progress;
use rustc_hash::{FxHashMap, FxHashSet};

use super::NewToken;
use super::kind::{ModelType, Vocabulary, WordModel};
use crate::file;
use crate::merging::{MergeTrainer, Policy, Priority};
use crate::notation::{NEVER, fallback_byte};
use crate::tokenizer::Tokenizer;
use crate::training::CountedWords;

/// Unigram: the least margin by which a new piece's log-probability exceeds the sum of its two parts', so that it
/// is chosen.
const LEAST_GAIN: f64 = 0.1;

/// Strings that must not become tokens, because they would change the encoding of protected text.
#[derive(Default)]
pub struct Barred {
    pub tokens: FxHashSet<String>,
}

impl Barred {
    /// Bars a protected word, its characters, and the concatenation of each two adjacent tokens in it.
    pub fn add_word(&mut self, word: &str, ids: &[u32], tokenizer: &Tokenizer, kind: ModelType) {
        self.tokens.insert(word.to_owned());
        self.tokens.extend(word.char_indices().map(|(at, character)| kind.character(character, at == 0)));
        for pair in ids.windows(2) {
            self.tokens.extend(kind.join(&tokenizer.0.tokens[pair[0]], &tokenizer.0.tokens[pair[1]], None));
        }
    }
}

pub struct Extender<'a> {
    pub base: &'a Tokenizer,
    pub kind: ModelType,
    pub words: &'a CountedWords,
    pub count: usize,
    /// Whether two tokens, as they are stored, may form a new one.
    pub may_join: &'a (dyn Fn(&str, &str) -> bool + Sync),
    pub progress: &'a Progress,
}

impl Extender<'_> {
    pub fn learn(&self, barred: &Barred) -> Result<(Tokenizer, Vec<NewToken>)> {
        let (mut vocabulary, old_size) = (Vocabulary::of(self.base), self.base.vocab_size());

        // Characters that the vocabulary lacks come first, since no merge can start without them.
        let rarest = vocabulary.scores.iter().copied().filter(|&score| score > NEVER).fold(0.0, f64::min);
        let mut pieces: Vec<Vec<u32>> = Vec::new();
        for (token, character) in self.missing_characters(barred) {
            vocabulary.tokens.push(token);
            vocabulary.scores.push(rarest);
            pieces.push(self.base.fallback(character));
        }
        let widened =
            if pieces.is_empty() { self.base.clone() } else { vocabulary.write(self.base, self.kind)? };

        // New merges rank after the old ones, so they are learned from the old tokenizer's output.
        let model = WordModel::new(&widened, self.kind)?;
        let encoded = self.words.iter().map(|(word, occurrences)| (model.encode(word), *occurrences));
        let policy = Policy {
            priority: Priority::Frequency,
            min_count: 1,
            join: &|left, right| self.new_token(left, right).filter(|token| !barred.tokens.contains(token)),
        };
        let mut trainer = MergeTrainer::new(vocabulary.tokens, encoded, policy);
        let (size, mut uses) =
            (old_size.saturating_add(self.count).min(file::MAX_VOCAB_SIZE), FxHashMap::default());
        trainer.run_with(size, self.progress, |trainer| {
            let before = trainer.length(0);
            let merge = trainer.merge_next()?;
            uses.entry(merge.result).or_insert(before - trainer.length(0));
            Some(merge)
        })?;

        for merge in &trainer.merges {
            // A token that a later merge spells again keeps its first pieces.
            if merge.result as usize != old_size + pieces.len() {
                continue;
            }
            let sides = [merge.left, merge.right].map(|id| id as usize);
            let old_ids =
                |id: usize| id.checked_sub(old_size).map_or(vec![id as u32], |new| pieces[new].clone());
            pieces.push(sides.map(old_ids).concat());
            // A Unigram piece's score is its log frequency in the new text. It is capped by its parts' scores,
            // since a higher one could change how source words are segmented.
            let [left, right] = sides.map(|id| vocabulary.scores[id]);
            let frequency = (uses[&merge.result] as f64 / trainer.length(0) as f64).ln();
            vocabulary.scores.push(frequency.min(left.min(right)).max(left + right + LEAST_GAIN));
        }
        let added = (old_size as u32..).zip(pieces);
        let added = added
            .map(|(id, pieces)| NewToken::new(id, trainer.tokens[id as usize].clone(), pieces))
            .collect();
        vocabulary.merges.extend(trainer.merges);
        vocabulary.tokens = trainer.tokens;
        Ok((vocabulary.write(self.base, self.kind)?, added))
    }

    /// The tokens for the most frequent characters that have none, each with its character.
    fn missing_characters(&self, barred: &Barred) -> Vec<(String, char)> {
        let mut counts: IndexMap<(char, bool), u64> = IndexMap::new();
        for (word, occurrences) in self.words {
            for (at, character) in word.char_indices() {
                *counts.entry((character, at == 0 && self.kind == ModelType::WordPiece)).or_default() +=
                    occurrences;
            }
        }
        counts.sort_by(|_, a, _, b| b.cmp(a));
        let tokens = counts
            .into_keys()
            .map(|(character, starts_word)| (self.kind.character(character, starts_word), character));
        tokens
            .filter(|(token, _)| self.base.token_to_id(token).is_none() && !barred.tokens.contains(token))
            .take(self.count)
            .collect()
    }

    /// The token that two others form, if the vocabulary can take it.
    fn new_token(&self, left: &str, right: &str) -> Option<String> {
        let unknown = self.base.unk_id().and_then(|id| self.base.id_to_token(id));
        if [left, right].iter().any(|&token| fallback_byte(token).is_some() || Some(token) == unknown) {
            return None;
        }
        let joined = self.kind.join(left, right, self.base.0.model.end_of_word())?;
        (self.base.token_to_id(&joined).is_none() && (self.may_join)(left, right)).then_some(joined)
    }
}
