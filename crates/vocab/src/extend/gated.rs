//! Adds a target vocabulary behind a [`Gate`], which leaves the ids of source text as they were.

use kintok_base::error::{Error, Result};
use kintok_base::progress::Progress;
use kintok_base::texts::PlainLines;
use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::{Value, json};
use tokenizers::{NormalizedString, Normalizer as _, NormalizerWrapper};

use super::kind::{ModelType, Vocabulary};
use super::learn::{Barred, Extender};
use super::mend;
use crate::gate::{self, Gate, Markers, WORD_END, WORD_START};
use crate::notation::{CONTINUES, SPACE_MARK};
use crate::tokenizer::{Tokenizer, Word};
use crate::training::WordCounts;

/// Under Unigram, a whole word's log-probability. It is above that of any two pieces together.
const WORD_SCORE: f64 = -1.0;
/// A piece's log-probability is between these, by its quality.
const PIECE_SCORES: [f64; 2] = [-8.0, -3.0];
/// Under BPE, the merges of the first words are made first, so that each of those becomes one token.
const REQUIRED_WEIGHT: u64 = 1 << 24;

/// A wanted token.
#[derive(Debug, Clone)]
pub struct TargetPiece {
    /// Its letters, after [`WORD_START`] if it starts a word and before [`WORD_END`] if it ends one.
    pub spelling: String,
    /// From 0 to 1: how much it says about the meaning of a word. Unigram prefers pieces that say more.
    pub quality: f32,
}

/// The target vocabulary that is wanted.
pub struct TargetVocabulary<'a> {
    /// WordPiece and Unigram get exactly these tokens, and BPE gets as many.
    pub pieces: &'a [TargetPiece],
    /// The most tokens to add, if not all are wanted. The first of `pieces` are taken.
    pub most: Option<usize>,
    /// The words that BPE learns its merges from, spelled as the pieces are, with their counts.
    pub words: &'a [(String, u32)],
    /// How many of the first `words` must each become one token.
    pub required_words: usize,
}

/// Runs the normalizers that follow the gate on marked text, one letter at a time.
struct LetterNormalizer {
    normalizer: NormalizerWrapper,
    letters: FxHashMap<[char; 2], String>,
}

impl LetterNormalizer {
    fn new(file: &Value) -> Result<Self> {
        let steps = &file["normalizer"]["normalizers"];
        let rest = json!({"type": "Sequence", "normalizers": [steps[1], steps[2]]});
        let normalizer =
            serde_json::from_str(&rest.to_string()).map_err(|error| Error::Invalid(error.to_string()))?;
        Ok(Self { normalizer, letters: FxHashMap::default() })
    }

    fn normalize(&mut self, marked: &str) -> String {
        let (mut characters, mut normalized) = (marked.chars(), String::with_capacity(marked.len()));
        while let Some(pair) = characters.next().zip(characters.next()) {
            normalized += self.letters.entry(pair.into()).or_insert_with_key(|pair| {
                let mut text = NormalizedString::from(String::from_iter(pair));
                // None of the library's normalizers fails on a letter.
                let _ = self.normalizer.normalize(&mut text);
                text.get().trim_matches([' ', SPACE_MARK]).to_owned()
            });
        }
        normalized
    }
}

impl Tokenizer {
    /// Whether it has a [`Gate`].
    pub fn has_gate(&self) -> bool {
        self.0.markers.is_some()
    }

    /// Whether its normalizer removes combining marks from source text.
    pub fn strips_accents(&self) -> bool {
        gate::strips_accents(&self.file().normalizer)
    }

    /// A copy without the gate. No target token can match in it, so it encodes as the tokenizer did before.
    pub fn without_gate(&self) -> Result<Self> {
        if !self.has_gate() {
            return Ok(self.clone());
        }
        let mut file: Value = serde_json::from_str(self.to_json()).expect("it was parsed when it was loaded");
        file["normalizer"] = gate::without_gate(&file["normalizer"]);
        file["decoder"] = file["decoder"]["decoders"][0].take();
        Self::from_json(file.to_string())
    }

    /// For a token behind the gate, its spelling as in [`TargetPiece`]. It is empty for a part of a character.
    pub fn target_spelling(&self, id: u32) -> Option<String> {
        let (markers, marked) = (self.0.markers.as_ref()?, self.0.model.spell(self.id_to_token(id)?));
        if !markers.are_in(&marked) || self.is_reserved(id) {
            return None;
        }
        let mut spelling = String::from_utf8(markers.removed_from(&marked)).unwrap_or_default();
        if spelling.starts_with(' ') {
            spelling.replace_range(..1, WORD_START.encode_utf8(&mut [0; 4]));
        }
        spelling.extend(markers.end_word(&marked).then_some(WORD_END));
        Some(spelling)
    }

    /// A copy with `gate`, in place of any earlier one, and with the `wanted` tokens that it lacks appended.
    pub fn with_gate(&self, gate: &Gate, wanted: &TargetVocabulary<'_>) -> Result<Self> {
        let kind = ModelType::of(self)?;
        let gated = |tokenizer: &Self, vocabulary: &Vocabulary| {
            let mut file = vocabulary.file_like(tokenizer, kind);
            gate.add_to(&mut file, kind == ModelType::WordPiece);
            Self::from_json(format!("{file:#}"))
        };
        let mut pipeline =
            json!({"normalizer": self.file().normalizer, "decoder": self.file().decoder, "model": {}});
        gate.add_to(&mut pipeline, kind == ModelType::WordPiece);
        if kind == ModelType::Bpe {
            let markers = Markers::of(&crate::file::File {
                normalizer: pipeline["normalizer"].take(),
                decoder: pipeline["decoder"].take(),
                ..Default::default()
            });
            let merged = self.with_marked_merges(gate, wanted, &markers.expect("the gate was just added"))?;
            return gated(&merged, &Vocabulary::of(&merged));
        }

        let (mut vocabulary, mut letters) = (Vocabulary::of(self), LetterNormalizer::new(&pipeline)?);
        let mut added = FxHashSet::default();
        for TargetPiece { spelling, quality } in wanted.pieces {
            let mut token = match (kind, spelling.starts_with(WORD_START)) {
                (ModelType::WordPiece, false) => CONTINUES.to_owned(),
                (ModelType::Unigram, true) => SPACE_MARK.to_string(),
                _ => String::new(),
            };
            token += &letters.normalize(&gate.marked(spelling));
            let has_room = wanted.most.is_none_or(|most| added.len() < most);
            if has_room && self.token_to_id(&token).is_none() && added.insert(token.clone()) {
                let is_word = spelling.starts_with(WORD_START) && spelling.ends_with(WORD_END);
                let [worst, best] = PIECE_SCORES;
                vocabulary.scores.push(if is_word {
                    WORD_SCORE
                } else {
                    worst + f64::from(*quality) * (best - worst)
                });
                vocabulary.tokens.push(token);
            }
        }
        gated(self, &vocabulary)
    }

    /// A copy without a gate, with BPE merges that are learned from the marked words.
    fn with_marked_merges(
        &self,
        gate: &Gate,
        wanted: &TargetVocabulary<'_>,
        markers: &Markers,
    ) -> Result<Self> {
        let (plain, quiet) = (self.without_gate()?, Progress::default());
        let marked = Vec::from_iter(wanted.words.iter().map(|(word, _)| format!(" {}", gate.marked(word))));
        let base = mend::mended(&plain, &PlainLines::new(&marked.join("\n")), None, &quiet)?.unwrap_or(plain);

        let mut counts = WordCounts::default();
        for (index, (text, (_, count))) in marked.iter().zip(wanted.words).enumerate() {
            // The root of the count favours pieces that many words share, which is what an unseen word needs.
            let weight = if index < wanted.required_words { REQUIRED_WEIGHT } else { count.isqrt().into() };
            base.visit_words(&gate::with_syllable_ends(text), &mut |word| {
                if let Word::Spelled(word) = word {
                    counts.add(word, weight);
                }
            })?;
        }
        let earlier = (0..self.vocab_size() as u32).filter(|&id| self.target_spelling(id).is_some()).count();
        let spell = |token: &str| base.0.model.spell(token);
        let learner = Extender {
            base: &base,
            kind: ModelType::Bpe,
            words: &counts.finish(&quiet),
            count: wanted
                .most
                .unwrap_or(wanted.pieces.len().saturating_sub(earlier).max(wanted.pieces.len() / 8)),
            may_join: &|left, right| markers.may_join(&spell(left), &spell(right)),
            progress: &quiet,
        };
        Ok(learner.learn(&Barred::default())?.0)
    }
}
