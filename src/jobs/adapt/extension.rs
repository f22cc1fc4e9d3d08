//! Turns the counts into an extended tokenizer and the embeddings of its new tokens.

use kintok_base::error::{Result, fail};
use kintok_vocab::gate::WORD_START;
use kintok_vocab::{NewToken, TargetPiece, TargetVocabulary, Tokenizer};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::counts::{AlignmentCounts, WordReader};
use super::embeddings::Embeddings;
use super::gating::GateLearner;
use super::glossary::{Glossary, Unobeyed, stem_spellings};
use super::init::{EmbeddingInit, EmbeddingInitializer, EmbeddingInits};
use super::lexicon::SourceLexicon;
use super::model::Pretrained;
use super::selection::{Recipe, Selection};
use super::state::AdaptationState;
use super::weights::Accumulator;
use super::words::{bounded, unbounded};
use crate::embedder::Embedder;
use crate::traits::runtime::{EmbeddingOverrides, ModelKind};

/// A tokenizer with target tokens, and how to compute their embeddings.
pub struct Extension {
    pub tokenizer: Tokenizer,
    pub inits: EmbeddingInits,
    /// The input embeddings of the source tokens that `inits` refer to.
    pub sources: Embeddings,
    /// It is empty without a gate.
    pub neutral: Vec<f32>,
    /// The tokens of the glossary's entries.
    pub fixed: Vec<u32>,
    pub unobeyed: Vec<Unobeyed>,
    /// Whether the recipe's choice about accents made a difference.
    pub has_accented_forms: bool,
}

impl Extension {
    pub fn input_embedding(&self, id: u32) -> Option<Vec<f32>> {
        Some(self.inits.get(&id)?.input_embedding(&self.sources, &self.neutral))
    }

    /// The embeddings of the target tokens among `ids`.
    pub fn overrides(&self, ids: impl Iterator<Item = u32>) -> EmbeddingOverrides {
        let ids = std::collections::BTreeSet::from_iter(ids);
        ids.into_par_iter().filter_map(|id| Some((id, self.input_embedding(id)?))).collect()
    }

    /// Sets the input embedding of the token `id`.
    fn set(&mut self, id: u32, wanted: &[f32]) {
        let Some(init) = self.inits.get_mut(&id) else { return };
        init.offset = None;
        let found = init.input_embedding(&self.sources, &self.neutral);
        init.offset = Some(wanted.iter().zip(found).map(|(wanted, found)| wanted - found).collect());
    }
}

/// The inputs that stay the same for every [`Extension`] of a run.
pub struct Extender<'a> {
    pub model: &'a Pretrained,
    /// The model's tokenizer without any gate.
    pub original: &'a Tokenizer,
    pub lexicon: &'a SourceLexicon,
    pub reader: WordReader<'a>,
    pub glossary: &'a Glossary,
    pub earlier: &'a AdaptationState,
    pub embedder: Option<&'a Embedder<'a>>,
    pub neutral: Vec<f32>,
    /// The most tokens to add, if the user set that.
    pub add: Option<usize>,
    /// Without a gate, the extended tokenizer and its new tokens, which are learned before the alignment.
    pub plain: Option<&'a (Tokenizer, Vec<NewToken>)>,
}

impl Extender<'_> {
    fn source_embeddings(
        &self,
        counts: &AlignmentCounts,
        stems: &FxHashMap<String, Vec<u32>>,
    ) -> Result<Embeddings> {
        let mut ids = Vec::from_iter(stems.values().flatten().copied());
        ids.extend(self.plain.iter().flat_map(|(_, added)| added).flat_map(|token| &token.pieces));
        for entry in &self.glossary.entries {
            ids.extend(entry.translation_ids(self.original)?);
        }
        self.model.weights.input_matrix().read(counts.source_ids().chain(ids))
    }

    /// Builds the extension from `counts`. The lines of `source_side` keep their ids.
    pub fn extend(
        &self,
        counts: &AlignmentCounts,
        recipe: Recipe,
        source_side: &[&String],
    ) -> Result<Extension> {
        let stems = self.glossary.stems(self.original, self.reader.folding)?;
        let sources = self.source_embeddings(counts, &stems)?;
        let (initializer, gate) = rayon::join(
            || EmbeddingInitializer::new(counts, &sources, self.reader.folding, &stems),
            || {
                let learner = || {
                    GateLearner::new(counts, self.lexicon, self.reader, self.model.kind == ModelKind::Tagger)
                };
                self.plain
                    .is_none()
                    .then(|| learner().learn(counts.totals.len().saturating_sub(1), source_side))
            },
        );

        let (mut unobeyed, mut has_accented_forms) = (Vec::new(), false);
        let (tokenizer, inits) = match (self.plain, gate) {
            (Some((tokenizer, added)), _) => {
                let inits = added.par_iter().map_init(Accumulator::default, |sums, token| {
                    (
                        token.id,
                        initializer.plain(token, tokenizer.unit_text(token.id).unwrap_or_default(), sums),
                    )
                });
                (tokenizer.clone(), inits.collect())
            }
            (None, gate) => {
                let mut gate = gate.unwrap_or_default();
                unobeyed = self.glossary.add_to_gate(&mut gate, counts, self.lexicon, self.reader.folding);
                let mut selection =
                    Selection::new(counts, &initializer.ngrams, &gate, self.reader.folding, recipe);
                has_accented_forms = !selection.accented.is_empty();
                gate.accented = std::mem::take(&mut selection.accented);
                let pieces = self.wanted_pieces(&mut selection, &stems)?;
                let wanted = TargetVocabulary {
                    pieces: &pieces,
                    most: self.add,
                    words: &selection.words,
                    required_words: selection.listed_words,
                };
                let tokenizer = self.model.tokenizer.tokenizer().with_gate(&gate, &wanted)?;
                let inits = self.gated_inits(&tokenizer, &initializer);
                (tokenizer, inits)
            }
        };
        drop(initializer);

        let neutral = self.neutral.clone();
        let mut extension =
            Extension { tokenizer, inits, sources, neutral, fixed: Vec::new(), unobeyed, has_accented_forms };
        if self.earlier.is_trained && self.plain.is_none() {
            self.keep_training(&mut extension)?;
        }
        self.obey_glossary(&mut extension)?;
        Ok(extension)
    }

    /// The selected tokens, with those for the glossary right after the letters.
    fn wanted_pieces(
        &self,
        selection: &mut Selection,
        stems: &FxHashMap<String, Vec<u32>>,
    ) -> Result<Vec<TargetPiece>> {
        if selection.words.is_empty() {
            fail!(
                Invalid,
                "the target side has no words of its own, only copies of the source's; give pairs with a new language"
            );
        }
        if let Some(add) =
            self.add.filter(|&add| add < selection.letters && !self.model.tokenizer.tokenizer().has_gate())
        {
            let letters = selection.letters;
            fail!(
                Config,
                "the target's letters alone need {letters} tokens, and `add` is {add}; raise it, or set `keep_split`"
            );
        }
        let folding = self.reader.folding;
        let forms = self.glossary.entries.iter().flat_map(|entry| entry.forms(folding));
        let mut spellings = Vec::from_iter(forms.map(|form| bounded(&folding.unaccented(&form))));
        spellings.extend(
            std::collections::BTreeSet::from_iter(stems.keys())
                .into_iter()
                .flat_map(|stem| stem_spellings(stem)),
        );
        let mut pieces = std::mem::take(&mut selection.pieces);
        let at = selection.letters;
        pieces.splice(at..at, spellings.into_iter().map(|spelling| TargetPiece { spelling, quality: 1.0 }));
        Ok(pieces)
    }

    /// The initialisation of every token behind the gate of `tokenizer`.
    fn gated_inits(&self, tokenizer: &Tokenizer, initializer: &EmbeddingInitializer<'_>) -> EmbeddingInits {
        let has_ends = self.model.kind != ModelKind::Tagger;
        let ids = (0..tokenizer.vocab_size() as u32).into_par_iter();
        let inits = ids.map_init(Accumulator::default, |sums, id| {
            Some((id, initializer.gated(&tokenizer.target_spelling(id)?, has_ends, sums)))
        });
        inits.flatten().collect()
    }

    /// Carries over what an earlier run's training added to each embedding: e = e(all counts) + e(saved) − e(earlier counts).
    fn keep_training(&self, extension: &mut Extension) -> Result<()> {
        let earlier_glossary = Glossary { entries: self.earlier.glossary.clone() };
        let stems = earlier_glossary.stems(self.original, self.reader.folding)?;
        let sources = self.source_embeddings(&self.earlier.counts, &stems)?;
        let initializer =
            EmbeddingInitializer::new(&self.earlier.counts, &sources, self.reader.folding, &stems);
        let untrained = self.gated_inits(self.model.tokenizer.tokenizer(), &initializer);
        let trained = self.model.weights.input_matrix().read(untrained.keys().copied())?;
        for (id, init) in extension.inits.iter_mut() {
            init.offset = untrained.get(id).map(|untrained| {
                let untrained = untrained.input_embedding(&sources, &self.neutral);
                trained
                    .get(*id)
                    .iter()
                    .zip(untrained)
                    .map(|(trained, untrained)| trained - untrained)
                    .collect()
            });
        }
        Ok(())
    }

    /// Gives each glossary entry's token the meaning of its translation.
    fn obey_glossary(&self, extension: &mut Extension) -> Result<()> {
        if self.glossary.entries.is_empty() {
            return Ok(());
        }
        let (tokenizer, folding) = (extension.tokenizer.clone(), self.reader.folding);
        let by_spelling: FxHashMap<String, u32> =
            extension.inits.keys().filter_map(|&id| Some((tokenizer.target_spelling(id)?, id))).collect();
        let mut translations = Vec::new();
        for entry in &self.glossary.entries {
            let translation = entry.translation_ids(self.original)?;
            let mut ids = Vec::new();
            for form in entry.forms(folding) {
                // A form has a token with its accents only if another form of the word has other accents.
                let tokens_of = |form: &str| {
                    let spellings = [bounded(form), format!("{WORD_START}{}", unbounded(form))];
                    let count = if form.starts_with(kintok_base::text::is_unspaced) { 2 } else { 1 };
                    Vec::from_iter(
                        spellings
                            .iter()
                            .filter_map(|spelling| by_spelling.get(spelling).copied())
                            .take(count),
                    )
                };
                let own = tokens_of(&form);
                ids.extend(if own.is_empty() { tokens_of(&folding.unaccented(&form)) } else { own });
            }
            if let [id] = tokenizer.encode_ordinary(&format!(" {}", entry.target))?[..] {
                ids.extend(Some(id).filter(|id| extension.inits.contains_key(id) && !ids.contains(id)));
            }

            let is_named = extension.unobeyed.iter().any(|other| other.entry == entry.target);
            let reason = if translation.is_empty()
                || translation.iter().any(|&id| Some(id) == self.original.unk_id())
            {
                "the model cannot read its translation"
            } else if ids.is_empty() {
                "it could not be given a token of its own without changing source text"
            } else {
                translations.extend(ids.into_iter().map(|id| (id, translation.clone())));
                continue;
            };
            extension.unobeyed.extend((!is_named).then(|| entry.unobeyed(reason)));
        }

        for (id, translation) in &translations {
            extension.inits.insert(*id, EmbeddingInit::translation(translation));
            extension.fixed.push(*id);
        }
        // The mean of several tokens is not yet the meaning of the phrase that they form.
        let phrases = Vec::from_iter(
            translations.iter().filter(|(_, ids)| ids.len() > 1).map(|(id, ids)| (*id, ids.as_slice())),
        );
        if let Some(embedder) = self.embedder {
            let mut embeddings = extension.overrides(phrases.iter().map(|(id, _)| *id));
            embedder.match_translations(&mut embeddings, &phrases)?;
            embeddings.iter().for_each(|(&id, embedding)| extension.set(id, embedding));
        }
        Ok(())
    }

    /// The list of new tokens that is saved with the model.
    pub fn new_tokens(&self, extension: &Extension) -> Result<Vec<NewToken>> {
        let tokenizer = &extension.tokenizer;
        let plain_pieces: FxHashMap<u32, &Vec<u32>> =
            self.plain.iter().flat_map(|(_, added)| added).map(|token| (token.id, &token.pieces)).collect();
        let tokens = extension.inits.par_iter().map(|(&id, init)| {
            let pieces = match plain_pieces.get(&id) {
                Some(&pieces) => pieces.clone(),
                None => self.original.encode_ordinary(tokenizer.unit_text(id).unwrap_or_default())?,
            };
            let mut token =
                NewToken::new(id, tokenizer.id_to_token(id).unwrap_or_default().to_owned(), pieces);
            (token.taught, token.confidence) =
                (init.strongest(), Some((init.confidence * 100.0).round() / 100.0));
            Ok(token)
        });
        tokens.collect()
    }
}
