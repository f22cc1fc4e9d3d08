//! Replaces a grouped tokenizer's vocabulary with an extended one, and updates its groups, counts and files to
//! match.

use std::path::Path;

use kintok_base::error::{Error, Result};
use kintok_base::files;
use kintok_vocab::{NewToken, Tokenizer};
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use super::GroupedTokenizer;
use super::saved::NEW_TOKENS_FILE;

#[derive(Serialize, Deserialize)]
struct NewTokensFile {
    format_version: u32,
    old_vocab_size: usize,
    tokens: Vec<NewToken>,
}

impl GroupedTokenizer {
    /// The tokens that `extend` added, with the old ids that spell each.
    pub fn new_tokens(&self) -> Result<Vec<NewToken>> {
        let Some(json) = &self.new_tokens else { return Ok(Vec::new()) };
        let file: NewTokensFile =
            serde_json::from_str(json).map_err(|cause| files::damaged(Path::new(NEW_TOKENS_FILE), cause))?;
        Ok(file.tokens)
    }

    /// Refuses a tokenizer that transformers would build differently from what kintok loaded.
    pub(crate) fn check_extensible(&self) -> Result<()> {
        let Some(class) = self.transformers.unknown_class() else { return Ok(()) };
        let advice = "load it in transformers and call save_pretrained, which writes one if the class has a fast tokenizer";
        Err(Error::Invalid(format!(
            "the model has no tokenizer.json, and kintok does not know how {class} builds its tokenizer; {advice}"
        )))
    }

    /// A copy that uses `tokenizer`, which is this one plus the `added` tokens. If a new token reuses an old id,
    /// that id leaves its group and loses its links.
    pub(crate) fn extended(&self, tokenizer: Tokenizer, added: &[NewToken]) -> Result<Self> {
        // The list may repeat the tokens of an earlier extension, which keep their groups.
        let is_new = |token: &&NewToken| self.id_to_token(token.id) != Some(&token.token);
        let new_ids: FxHashSet<u32> = added.iter().filter(is_new).map(|token| token.id).collect();
        let mut extended = Self { tokenizer, ..self.clone() };
        extended.grouping = self.grouping.extended(extended.vocab_size())?.setting_apart(&new_ids)?;
        for (id, language) in (0..).zip(&mut extended.token_language) {
            language.take_if(|_| new_ids.contains(&id));
        }

        // The other ids keep their meaning, so their counts stay valid.
        if let Some(mut counts) = self.counts()? {
            counts.forget(&new_ids);
            counts.vocab_hash = Some(extended.tokenizer.vocab_hash());
            extended.counts = Some(counts.to_json().into());
        }

        let list =
            NewTokensFile { format_version: 1, old_vocab_size: self.vocab_size(), tokens: added.to_vec() };
        extended.new_tokens = Some(files::to_json(&list).into());
        extended.transformers.drop_vocabulary_files();
        if !extended.tokenizer.splits_like(&self.tokenizer) {
            extended.transformers.drop_class(&extended.tokenizer, &self.special_tokens);
        }
        Ok(extended)
    }
}
