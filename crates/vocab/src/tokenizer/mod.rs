//! The one interface to every kind of tokenizer: loading one, and looking its tokens up.

mod bert_words;
mod encode;
mod lattice;
mod model;
mod normal_form;
mod position;
mod quick;
mod standard;

use std::any::Any;
use std::sync::{Arc, OnceLock};

use aho_corasick::{AhoCorasick, MatchKind};
use anyhow::ensure;
use kintok_base::error::{Result, fail};
use kintok_base::files;
use serde_json::{Map, Value, json};

use crate::file::{self, AddedToken, File, Tokens};
use crate::gate::Markers;
use crate::merging::Merges;
use crate::notation::fallback_byte;
use standard::Foreign;

pub(crate) use encode::Segment;
pub use encode::{Draw, Recognise};
pub use lattice::Segmentation;
pub use model::Token;
pub(crate) use model::{Saved, TokenizerModel, Word};
pub use normal_form::NormalForm;
pub(crate) use normal_form::normalized;
pub use position::{MAX_SLOTS, Position};
pub use standard::parse_with_crate;
pub(crate) use standard::{Standard, stretches};

/// The size of a block that holds a short token's bytes, and in its last byte their number.
pub(crate) const SHORT_SPELLING: usize = 16;

pub(crate) struct Inner {
    json: String,
    pub model: Box<dyn TokenizerModel>,
    /// The Unicode normal form that is applied before the model.
    pub normal_form: Option<NormalForm>,
    /// The markers of its gate, if it has one.
    pub markers: Option<Markers>,
    pub tokens: Tokens,
    pub added: Vec<AddedToken>,
    pub added_matcher: AhoCorasick,
    is_added: Vec<bool>,
    unk_id: Option<u32>,
    pub byte_fallback: bool,
    slot_sizes: Option<Vec<usize>>,
    // This and the following tables are built lazily, since plain encoding does not need them.
    spellings: OnceLock<Vec<Vec<u8>>>,
    short_spellings: OnceLock<Vec<[u8; SHORT_SPELLING]>>,
    merges: OnceLock<Option<Merges>>,
    scores: OnceLock<Option<Vec<f64>>>,
}

/// A tokenizer of any kind, without groups. Cloning is cheap.
#[derive(Clone)]
pub struct Tokenizer(pub(crate) Arc<Inner>);

impl std::fmt::Debug for Tokenizer {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "Tokenizer({} tokens)", self.vocab_size())
    }
}

impl Tokenizer {
    /// Loads the text of a `tokenizer.json` with the encoder that `own_model` finds for it, if any.
    pub(crate) fn parse(
        json: String,
        own_model: impl FnOnce(&Saved<'_>) -> anyhow::Result<Option<Box<dyn TokenizerModel>>>,
    ) -> anyhow::Result<Self> {
        let parsed = serde_json::from_str::<File>(&json);
        // A later format may have any shape, so its version is looked for even if the rest does not parse.
        let version = parsed.as_ref().map_or_else(|_| file::version_of(&json), |file| file.version.clone());
        let is_known = !version.starts_with("kintok-") || version == file::OWN_VERSION;
        ensure!(is_known, "it has the format {version} and needs a newer kintok; upgrade kintok");

        let mut file = parsed?;
        let tokens = file.tokens()?;
        let markers = Markers::of(&file);
        let normal_form = NormalForm::take_from(&mut file);
        let saved = Saved { json: &json, file: &file, tokens: &tokens };
        let (model, normal_form): (Box<dyn TokenizerModel>, _) = match own_model(&saved)? {
            Some(model) => (model, normal_form),
            // The crate runs the file's whole pipeline.
            None => (Box::new(Foreign::load(&saved)?), None),
        };
        let unk_id = file.model.unk_id.or_else(|| tokens.id(file.model.unk_token.as_ref()?));
        let (mut added, byte_fallback) = (file.added_tokens, file.model.byte_fallback);
        let mut is_added = vec![false; tokens.len()];
        for token in &mut added {
            // Where the two disagree, `tokenizers` also takes the model's id.
            token.id = tokens.id(&token.content).expect("added tokens are among the tokens");
            is_added[token.id as usize] = true;
        }
        let added_matcher = AhoCorasick::builder()
            .match_kind(MatchKind::LeftmostLongest)
            .build(added.iter().map(|token| &token.content))?;
        Ok(Self(Arc::new(Inner {
            unk_id: unk_id.filter(|&id| (id as usize) < tokens.len()),
            slot_sizes: model.slots().map(|slots| slots.iter().map(|&(_, size)| size).collect()),
            json,
            model,
            normal_form,
            markers,
            tokens,
            added,
            added_matcher,
            is_added,
            byte_fallback,
            spellings: OnceLock::new(),
            short_spellings: OnceLock::new(),
            merges: OnceLock::new(),
            scores: OnceLock::new(),
        })))
    }

    /// The text of its `tokenizer.json`.
    pub fn to_json(&self) -> &str {
        &self.0.json
    }

    pub(crate) fn file(&self) -> File<'_> {
        serde_json::from_str(&self.0.json).expect("it was parsed when it was loaded")
    }

    /// Whether the two have the same normalizer and pre-tokenizer.
    pub fn splits_like(&self, other: &Self) -> bool {
        let (file, other) = (self.file(), other.file());
        (file.normalizer, file.pre_tokenizer) == (other.normalizer, other.pre_tokenizer)
    }

    /// The model, if it is of the type `M`.
    pub(crate) fn model_as<M: TokenizerModel>(&self) -> Option<&M> {
        (self.0.model.as_ref() as &dyn Any).downcast_ref()
    }

    /// The merges, if this is a BPE tokenizer whose tokens are just their two parts joined.
    pub(crate) fn merges(&self) -> Option<&Merges> {
        let parse = || {
            let model = self.file().model;
            let is_bpe = model.has_merges() && model.joins_plainly() && self.slot_sizes().is_none();
            if is_bpe { Some(Merges::new(&model.merges(&self.0.tokens).ok()?)) } else { None }
        };
        self.0.merges.get_or_init(parse).as_ref()
    }

    /// Each piece's log-probability, if this is a Unigram tokenizer.
    pub(crate) fn scores(&self) -> Option<&[f64]> {
        let parse = || Some(self.file().model.pieces().ok()?.into_iter().map(|(_, score)| score).collect());
        self.0.scores.get_or_init(parse).as_deref()
    }

    /// Identifies the tokens and their ids, however the file is laid out.
    pub fn vocab_hash(&self) -> String {
        files::hash(files::to_json(&Vec::from_iter(self.0.tokens.iter())))
    }

    /// The slots that each position has: none, except in CoBPE.
    pub fn slot_count(&self) -> usize {
        self.0.slot_sizes.as_ref().map_or(0, Vec::len)
    }

    /// The number of ids.
    pub fn vocab_size(&self) -> usize {
        self.0.tokens.len()
    }

    /// The id of a token as it is stored, such as `Ġking`.
    pub fn token_to_id(&self, token: &str) -> Option<u32> {
        self.0.tokens.id(token)
    }

    /// A token as it is stored.
    pub fn id_to_token(&self, id: u32) -> Option<&str> {
        ((id as usize) < self.vocab_size()).then(|| &self.0.tokens[id])
    }

    /// The id that stands for unknown text, if there is one.
    pub fn unk_id(&self) -> Option<u32> {
        self.0.unk_id
    }

    /// Whether the token is a special or an additional one.
    pub fn is_reserved(&self, id: u32) -> bool {
        self.0.is_added.get(id as usize) == Some(&true)
    }

    /// The reserved tokens.
    pub fn added_tokens(&self) -> &[AddedToken] {
        &self.0.added
    }

    /// The bytes that a token spells. One that starts a word has its space.
    pub fn token_bytes(&self, id: u32) -> Option<&[u8]> {
        self.spellings().get(id as usize).map(Vec::as_slice)
    }

    /// The ids that the file's post-processor puts before and after a single text, such as `[CLS]` and `[SEP]`.
    pub fn template_ids(&self) -> [Vec<u32>; 2] {
        #[derive(serde::Deserialize)]
        struct File {
            post_processor: Value,
        }
        let processor =
            serde_json::from_str::<File>(self.to_json()).map(|file| file.post_processor).unwrap_or_default();
        let stages =
            processor["processors"].as_array().map_or(std::slice::from_ref(&processor), Vec::as_slice);
        let id = |token: &Value| self.token_to_id(token.as_str()?);
        let mut sides = [Vec::new(), Vec::new()];
        for stage in stages {
            sides[0].extend(id(&stage["cls"][0]));
            sides[1].extend(id(&stage["sep"][0]));
            let mut side = 0;
            for part in stage["single"].as_array().into_iter().flatten() {
                side |= usize::from(part["Sequence"].is_object());
                sides[side].extend(id(&part["SpecialToken"]["id"]));
            }
        }
        sides
    }

    /// The token that the file's post-processor starts each text with, as Llama's does with `<s>`.
    pub fn start_id(&self) -> Option<u32> {
        self.template_ids()[0].first().copied()
    }

    /// The ids from the most to the least frequent, as far as the vocabulary tells: by score for Unigram, and
    /// otherwise in their own order.
    pub fn ids_by_frequency(&self) -> Vec<u32> {
        let mut ids = Vec::from_iter(0..self.vocab_size() as u32);
        if let Some(scores) = self.scores() {
            let score = |id: &u32| scores.get(*id as usize).copied().unwrap_or(f64::MIN);
            ids.sort_by(|a, b| score(b).total_cmp(&score(a)));
        }
        ids
    }

    /// What a token spells, with U+FFFD for a part of a character.
    pub fn token_text(&self, id: u32) -> Option<String> {
        self.token_bytes(id).map(|bytes| String::from_utf8_lossy(bytes).into_owned())
    }

    pub(crate) fn spellings(&self) -> &[Vec<u8>] {
        let Inner { tokens, is_added, model, markers, spellings, .. } = &*self.0;
        spellings.get_or_init(|| {
            let spell = |(token, &is_added): (&str, &bool)| match markers {
                _ if is_added => token.into(),
                Some(markers) => markers.removed_from(&model.spell(token)),
                None => model.spell(token),
            };
            tokens.iter().zip(is_added).map(spell).collect()
        })
    }

    /// A flat table of short tokens' bytes, which saves decoding a second cache miss for each token.
    pub(crate) fn short_spellings(&self) -> &[[u8; SHORT_SPELLING]] {
        let block = |bytes: &Vec<u8>| {
            let mut block = std::array::from_fn(|at| bytes.get(at).copied().unwrap_or(0));
            block[SHORT_SPELLING - 1] = bytes.len().min(SHORT_SPELLING) as u8;
            block
        };
        self.0.short_spellings.get_or_init(|| self.spellings().iter().map(block).collect())
    }

    /// The id of a text that is one token (`" king"`), or of a token as it is stored (`"Ġking"`).
    pub fn find(&self, text: &str) -> Result<u32> {
        let ids: Vec<u32> =
            self.positions(text, Recognise::All)?.iter().map(|position| position.base).collect();
        if let [only] = ids[..]
            && Some(only) != self.unk_id()
        {
            return Ok(only);
        }
        if let Some(stored) = self.token_to_id(text) {
            // `é` is also the byte-level notation for the byte 0xE9, but a user who types it means the letter.
            let is_whole = self.token_bytes(stored).is_some_and(|bytes| str::from_utf8(bytes).is_ok());
            if is_whole || fallback_byte(text).is_some() {
                return Ok(stored);
            }
        }
        let pieces: Vec<String> = ids.iter().take(20).filter_map(|&id| self.token_text(id)).collect();
        fail!(
            UnknownToken,
            "{text:?} is not one token but {pieces:?}; a word in a sentence starts with a space"
        )
    }

    /// The tokens that a word list's entry may refer to: first the word with a leading space, and then the word
    /// as it is.
    pub fn forms(&self, word: &str) -> Vec<u32> {
        let spaced = (!word.starts_with(' ')).then(|| format!(" {word}"));
        let ids = spaced.iter().map(String::as_str).chain([word]).filter_map(|text| self.find(text).ok());
        let ids: Vec<u32> = ids.filter(|&id| self.unit_text(id).is_some()).collect();
        let composed = kintok_base::text::composed(word);
        if ids.is_empty() && composed != word { self.forms(&composed) } else { ids }
    }

    /// What can be linked in `text`: its tokens, and any modifiers. Reserved tokens in it are plain text.
    pub fn units(&self, text: &str) -> Result<Vec<Token>> {
        self.0.model.units(self, text)
    }

    /// The number of units, tokens included.
    pub fn unit_count(&self) -> usize {
        self.vocab_size() + self.0.model.further_units().count()
    }

    /// What a unit spells, or `None` if it is reserved or not whole UTF-8.
    pub fn unit_text(&self, id: u32) -> Option<&str> {
        match self.token_bytes(id) {
            Some(_) if self.is_reserved(id) || Some(id) == self.unk_id() => None,
            Some(bytes) => str::from_utf8(bytes).ok().filter(|text| !text.is_empty()),
            None => self.0.model.further_units().nth(id as usize - self.vocab_size()),
        }
    }

    /// The files that other tools know this kind of tokenizer by, beside `tokenizer.json`.
    pub fn companion_files(&self) -> Vec<(String, Vec<u8>)> {
        self.0.model.companion_files(self)
    }

    /// The reserved tokens as `tokenizer_config.json` lists them.
    pub fn added_tokens_json(&self) -> Value {
        let mut listed = Map::new();
        for token in &self.0.added {
            let Value::Object(mut fields) = json!(token) else { unreachable!("a struct is an object") };
            fields.shift_remove("id");
            listed.insert(token.id.to_string(), fields.into());
        }
        listed.into()
    }
}
