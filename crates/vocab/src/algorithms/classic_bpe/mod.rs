//! BPE as first described (Sennrich, Haddow and Birch, 2016): characters, with `</w>` ending each word.

use kintok_base::error::Result;
use kintok_base::text::word_spans;
use serde::{Deserialize, Serialize};

use crate::file::{self, Pipeline};
use crate::merging::{FirstIds, MergeTrainer, Merges, Policy, Priority};
use crate::notation::UNKNOWN;
use crate::tokenizer::{Saved, Token, Tokenizer, TokenizerModel, Word};
use crate::training::trace::ReplayStep;
use crate::training::trace::replay_merges;
use crate::training::{Method, Symbolic, Training, alphabet};

const KIND: &str = "KintokClassicBPE";
const END_OF_WORD: &str = "</w>";

/// Classic BPE has only the common settings.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::Args))]
#[serde(default)]
#[non_exhaustive]
pub struct ClassicBpeSettings {}

pub(crate) struct ClassicBpe {
    min_pair_count: u64,
}

/// Whether a merge would spell the `end_of_word` symbol out of ordinary characters, which would make it
/// ambiguous.
pub(crate) fn forges_end(left: &str, right: &str, end_of_word: &str) -> bool {
    !right.ends_with(end_of_word) && [left, right].concat().contains(end_of_word)
}

impl ClassicBpe {
    pub fn new(ClassicBpeSettings {}: ClassicBpeSettings, min_pair_count: Option<u64>) -> Self {
        Self { min_pair_count: min_pair_count.unwrap_or(2) }
    }
}

impl Method for ClassicBpe {
    fn load(Saved { file, tokens, .. }: &Saved<'_>) -> anyhow::Result<Option<Box<dyn TokenizerModel>>> {
        if file.model.kind() != KIND {
            return Ok(None);
        }
        Ok(Some(Box::new(ClassicBpeModel(Merges::new(&file.model.merges(tokens)?)))))
    }

    fn train(&self, training: &mut Training<'_>) -> Result<String> {
        let words = training.count_words(|text, visit| {
            text.split_whitespace().for_each(visit);
            Ok(())
        })?;
        let mut symbolic = Symbolic::new(training.reserved);
        symbolic.tokens.insert(UNKNOWN.into());
        let mut characters = alphabet(words.iter().map(|(word, _)| &**word));
        characters.push(END_OF_WORD.into());
        let tokens = symbolic.followed_by(characters, training.size)?;

        let ids = FirstIds::new(&tokens);
        let end = [ids.of(END_OF_WORD)];
        let spelled =
            words.iter().map(|(word, count)| ([&ids.of_characters(word), &end[..]].concat(), *count));
        let policy = Policy {
            priority: Priority::FirstSeen,
            min_count: training.weighed(self.min_pair_count),
            join: &|left, right| {
                if forges_end(left, right, END_OF_WORD) { None } else { symbolic.join(left, right) }
            },
        };
        let mut trainer = MergeTrainer::new(tokens, spelled, policy);
        training.merge(&mut trainer, &words, training.size)?;

        let mut model = file::bpe_json(KIND, &trainer.tokens, &trainer.merges);
        model["unk_token"] = UNKNOWN.into();
        Ok(Pipeline::default().to_json(&symbolic.added, &model))
    }

    fn replay(&self, tokenizer: &Tokenizer, word: &str) -> Result<Vec<ReplayStep>> {
        replay_merges(tokenizer, word)
    }
}

struct ClassicBpeModel(Merges);

impl TokenizerModel for ClassicBpeModel {
    fn spell(&self, token: &str) -> Vec<u8> {
        token
            .strip_suffix(END_OF_WORD)
            .map_or_else(|| token.to_owned(), |word| format!("{word} "))
            .into_bytes()
    }

    fn visit_plain(&self, tokenizer: &Tokenizer, text: &str, visit: &mut dyn FnMut(Token)) -> Result<()> {
        for word in word_spans(text) {
            let mut symbols = tokenizer.symbols(Word::Spelled(&text[word.clone()]));
            self.0.apply(&mut symbols);
            let mut start = word.start;
            for id in symbols {
                let token = tokenizer.id_to_token(id).unwrap_or_default();
                // The unknown token stands for one character, whose end the next line finds.
                let is_unknown = Some(id) == tokenizer.unk_id();
                let length =
                    if is_unknown { 1 } else { token.strip_suffix(END_OF_WORD).unwrap_or(token).len() };
                let end = text.ceil_char_boundary(word.end.min(start + length));
                visit(Token { id, span: start..end });
                start = end;
            }
        }
        Ok(())
    }

    fn decode(&self, tokenizer: &Tokenizer, ids: &[u32]) -> Result<String> {
        Ok(tokenizer.spell_out(ids).trim_ascii_end().to_owned())
    }

    fn visit_words(&self, text: &str, visit: &mut dyn FnMut(Word<'_>)) -> Result<()> {
        text.split_whitespace().map(Word::Spelled).for_each(visit);
        Ok(())
    }

    fn end_of_word(&self) -> Option<&'static str> {
        Some(END_OF_WORD)
    }
}
