//! Shows what an adapted model was taught: the meaning of each token of a text, and of each target word.

use std::path::Path;

use kintok_base::error::Result;
use kintok_base::progress::Progress;
use kintok_base::text::{is_letter, is_unspaced};
use kintok_corpus::hub;
use kintok_vocab::gate::{WORD_END, WORD_START};
use kintok_vocab::{NewToken, Tokenizer};
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::adapt::Adapted;
use super::adapt::model::read_record;
use super::adapt::state::AdaptationState;
use super::adapt::words::{Folding, bounded};
use crate::tokenizer::GroupedTokenizer;

/// Where a token's embedding comes from.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Origin {
    /// The original model had it.
    Source,
    /// It is a mean of aligned source tokens.
    Aligned,
    /// It was added, and the data gave it no meaning.
    Unaligned,
    /// It is the token for unknown text.
    Unknown,
}

/// One token, explained.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Gloss {
    /// The token's id.
    pub id: u32,
    /// What it spells.
    pub text: String,
    /// Where its embedding comes from.
    pub origin: Origin,
    /// The source tokens with the most weight in its embedding, each with that weight.
    pub meanings: Vec<(String, f32)>,
    /// For an added token, from 0 to 1: how well the data determine its meaning.
    pub confidence: Option<f32>,
}

/// A target word that has a token.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct GlossedWord {
    /// Its token.
    #[serde(flatten)]
    pub gloss: Gloss,
    /// Its occurrences in the data, or 0 if the model does not record them.
    pub count: u32,
}

/// The tokenizer of an adapted model, with what `adapt` recorded.
pub struct Glosser {
    /// The model's tokenizer.
    pub tokenizer: Tokenizer,
    /// The report of the last run of `adapt`, if there was one.
    pub report: Option<Adapted>,
    pub(crate) state: AdaptationState,
    pub(crate) folding: Folding,
    added: FxHashMap<u32, NewToken>,
    /// The added tokens that are whole words, by their [`bounded`] spelling.
    words: FxHashMap<String, u32>,
}

impl Glosser {
    /// Opens a folder or a Hub model. Its weights are not read.
    pub fn open(name: &Path, progress: &Progress) -> Result<Self> {
        let (folder, grouped) = (hub::find(name, progress)?, GroupedTokenizer::open(name, progress)?);
        let tokenizer = grouped.tokenizer().clone();
        let folding = Folding::of(&tokenizer, tokenizer.has_gate());
        let state = AdaptationState::read(folder.as_ref(), folding)?;
        let added: FxHashMap<u32, NewToken> =
            grouped.new_tokens()?.into_iter().map(|token| (token.id, token)).collect();

        let mut ids = Vec::from_iter(added.keys().copied());
        ids.sort_unstable_by(|a, b| b.cmp(a));
        let words = ids.into_iter().filter_map(|id| {
            let text = tokenizer.unit_text(id)?;
            let is_word = match tokenizer.target_spelling(id) {
                // A tagger's tokens do not show where a word ends, and no token does in a script without spaces.
                Some(spelling) if !spelling.ends_with(WORD_END) => {
                    (spelling.starts_with(WORD_START) || text.starts_with(is_unspaced))
                        && state.counts.forms.contains_key(text.trim())
                }
                _ => text.starts_with(' ') && text.contains(is_letter),
            };
            is_word.then(|| {
                (
                    bounded(text.trim()),
                    id,
                    tokenizer.target_spelling(id).is_some_and(|spelling| spelling.ends_with(WORD_END)),
                )
            })
        });
        let mut words = Vec::from_iter(words);
        words.sort_by_key(|&(.., has_end)| has_end);
        let words = words.into_iter().map(|(word, id, _)| (word, id)).collect();
        Ok(Self { report: read_record(folder.as_ref())?, tokenizer, state, folding, added, words })
    }

    /// Whether the token `id` was added.
    pub fn is_added(&self, id: u32) -> bool {
        self.added.contains_key(&id)
    }

    /// The added token that is the whole of `word`, if there is one.
    pub fn token_of(&self, word: &str) -> Option<u32> {
        let form = self.folding.form(word.trim());
        self.words
            .get(&bounded(&form))
            .or_else(|| self.words.get(&bounded(&self.folding.unaccented(&form))))
            .copied()
    }

    /// Explains the token `id`.
    pub fn token(&self, id: u32) -> Gloss {
        let text = |id: u32| self.tokenizer.token_text(id).unwrap_or_default();
        let added = self.added.get(&id);
        let origin = match added {
            Some(token) if token.taught.is_empty() => Origin::Unaligned,
            Some(_) => Origin::Aligned,
            None if Some(id) == self.tokenizer.unk_id() => Origin::Unknown,
            None => Origin::Source,
        };
        let meanings =
            added.iter().flat_map(|token| &token.taught).map(|&(source, weight)| (text(source), weight));
        Gloss {
            id,
            text: text(id),
            origin,
            meanings: meanings.collect(),
            confidence: added.and_then(|token| token.confidence),
        }
    }

    /// Explains each token of `text`, as the model reads it.
    pub fn text(&self, text: &str) -> Result<Vec<Gloss>> {
        Ok(self.tokenizer.encode_ordinary(text)?.into_iter().map(|id| self.token(id)).collect())
    }

    /// Every target word that has a token, by count × (1 − confidence)⁴, so that the doubtful common words come first.
    pub fn words(&self) -> Vec<GlossedWord> {
        let mut counts: FxHashMap<u32, u32> = FxHashMap::default();
        for (text, form) in &self.state.counts.forms {
            self.token_of(text).into_iter().for_each(|id| *counts.entry(id).or_default() += form.count);
        }
        let words = self
            .words
            .values()
            .map(|&id| GlossedWord { gloss: self.token(id), count: counts.get(&id).copied().unwrap_or(0) });
        let mut words = Vec::from_iter(words);
        let doubt =
            |word: &GlossedWord| word.count as f32 * (1.0 - word.gloss.confidence.unwrap_or(0.0)).powi(4);
        words.sort_by(|a, b| doubt(b).total_cmp(&doubt(a)).then(a.gloss.id.cmp(&b.gloss.id)));
        words
    }
}
