//! Adding tokens, while the groups and the folder's other files stay true.

use std::sync::Arc;

use rustc_hash::FxHashSet;
use serde_json::json;

use super::{Counts, GroupedTokenizer};
use crate::corpus::Corpus;
use crate::vocab::{ExtendOptions, Extension, NewToken};
use crate::{Progress, Result};

impl GroupedTokenizer {
    /// Adds up to `count` tokens learned from `corpus`. Old ids, (group, member) pairs and link counts stay. Saving the
    /// result lists the new tokens in `new-tokens.json`.
    pub fn extend(
        &self,
        corpus: &Corpus,
        count: usize,
        progress: &Progress,
    ) -> Result<(Self, Vec<NewToken>)> {
        let (extended, extension) = self.extend_with(corpus, &ExtendOptions::new(count), progress)?;
        Ok((extended, extension.tokens))
    }

    /// Adds tokens as `options` says. One that is replaced leaves its group, and its links are dropped.
    pub fn extend_with(
        &self,
        corpus: &Corpus,
        options: &ExtendOptions<'_>,
        progress: &Progress,
    ) -> Result<(Self, Extension)> {
        let (tokenizer, extension) = self.tokenizer.extend_with(corpus, options, progress)?;
        let list =
            json!({"format_version": 1, "old_vocab_size": self.vocab_size(), "tokens": extension.tokens});
        let new_ids: FxHashSet<u32> = extension.tokens.iter().map(|token| token.id).collect();
        // The other ids mean what they did, so their counts hold for the new vocabulary too.
        let counts = self.counts()?.map_or(Counts::None, |counts| {
            let mut counts = counts.into_owned();
            counts.forget(&new_ids);
            counts.vocab_hash = Some(tokenizer.vocab_hash());
            Counts::Held(Arc::new(counts))
        });
        let mut extended = Self {
            new_tokens: Some(list.to_string()),
            grouping: self.grouping.clone().extended(tokenizer.vocab_size()).setting_apart(&new_ids)?,
            tokenizer,
            counts,
            ..self.clone()
        };
        for (id, language) in (0..).zip(&mut extended.token_language) {
            language.take_if(|_| new_ids.contains(&id));
        }
        extended.transformers.drop_vocabulary_files();
        if !extended.tokenizer.splits_like(&self.tokenizer) {
            extended.transformers.drop_class(&extended.tokenizer, &self.special_tokens);
        }
        Ok((extended, extension))
    }
}
