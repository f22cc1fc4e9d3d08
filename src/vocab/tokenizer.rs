//! The one interface to every kind of tokenizer: loading one, and looking its tokens up.

use std::any::Any;
use std::sync::{Arc, OnceLock};

use aho_corasick::{AhoCorasick, MatchKind};
use anyhow::ensure;

use super::file::{self, AddedToken, File};
use super::merging::Merges;
use super::method::{Model, Saved};
use super::space_mark::fallback_byte;
use super::standard::Foreign;
use super::tokens::Tokens;
use super::{METHODS, NormalForm, Recognise};
use crate::error::fail;
use crate::traits::{Token, Tokenize};
use crate::{Error, Result, files};

/// The size of a block that holds a short token's bytes, and in its last byte their number.
pub(super) const SHORT_SPELLING: usize = 16;

pub(super) struct Inner {
    json: String,
    pub model: Box<dyn Model>,
    /// What texts are brought into before the model sees them.
    pub normal_form: Option<NormalForm>,
    pub tokens: Tokens,
    pub added: Vec<AddedToken>,
    pub added_matcher: AhoCorasick,
    is_added: Vec<bool>,
    unk_id: Option<u32>,
    pub byte_fallback: bool,
    // Plain encoding needs none of these, so each is made when it is first wanted.
    spellings: OnceLock<Vec<Vec<u8>>>,
    short_spellings: OnceLock<Vec<[u8; SHORT_SPELLING]>>,
    merges: OnceLock<Option<Merges>>,
    scores: OnceLock<Option<Vec<f64>>>,
}

/// A tokenizer of any kind, without groups. Cloning is cheap.
///
/// ```
/// use kintok::{Algorithm, Corpus, Progress, Tokenizer, TokenizerConfig};
///
/// let corpus = Corpus::from_pairs([("the king", "le roi")])?;
/// let config = TokenizerConfig::new(Algorithm::ByteBpe);
/// let tokenizer = Tokenizer::train(&corpus, &config, &Progress::default())?;
///
/// let ids = tokenizer.encode("the king")?;
/// assert_eq!(tokenizer.id_to_token(ids[1]), Some("Ġking"));
/// assert_eq!(tokenizer.decode(&ids)?, "the king");
/// # Ok::<(), kintok::Error>(())
/// ```
#[derive(Clone)]
pub struct Tokenizer(pub(super) Arc<Inner>);

impl std::fmt::Debug for Tokenizer {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "Tokenizer({} tokens)", self.vocab_size())
    }
}

/// One of kintok's own encoders, if any claims the file.
fn own_model(saved: &Saved<'_>) -> anyhow::Result<Option<Box<dyn Model>>> {
    METHODS.iter().find_map(|method| (method.load)(saved).transpose()).transpose()
}

impl Tokenizer {
    /// Loads the text of a `tokenizer.json`.
    pub fn from_json(json: String) -> Result<Self> {
        Self::parse(json).map_err(|error| Error::Invalid(format!("{error:#}")))
    }

    fn parse(json: String) -> anyhow::Result<Self> {
        let parsed = serde_json::from_str::<File>(&json);
        // A later format may have any shape, so its version is looked for even if the rest does not parse.
        let version = parsed.as_ref().map_or_else(|_| file::version_of(&json), |file| file.version.clone());
        let is_known = !version.starts_with("kintok-") || version == file::OWN_VERSION;
        ensure!(is_known, "it has the format {version} and needs a newer kintok; upgrade kintok");

        let mut file = parsed?;
        let tokens = file.tokens()?;
        let normal_form = NormalForm::take_from(&mut file);
        let saved = Saved { json: &json, file: &file, tokens: &tokens };
        let (model, normal_form): (Box<dyn Model>, _) = match own_model(&saved)? {
            Some(own) => (own, normal_form),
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
            json,
            model,
            normal_form,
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

    pub(super) fn file(&self) -> File<'_> {
        serde_json::from_str(&self.0.json).expect("it was parsed when it was loaded")
    }

    pub(crate) fn splits_like(&self, other: &Self) -> bool {
        self.file().pre_tokenizer == other.file().pre_tokenizer
    }

    /// The model, if it is of the type `M`.
    pub(super) fn model_as<M: Model>(&self) -> Option<&M> {
        (self.0.model.as_ref() as &dyn Any).downcast_ref()
    }

    /// The merges, if this is a BPE tokenizer whose tokens are just their two parts joined.
    pub(super) fn merges(&self) -> Option<&Merges> {
        let parse = || {
            let model = self.file().model;
            let is_bpe = model.has_merges() && model.joins_plainly() && self.cobpe().is_none();
            Some(Merges::new(&model.merges(&self.0.tokens).ok().filter(|_| is_bpe)?))
        };
        self.0.merges.get_or_init(parse).as_ref()
    }

    /// Each piece's log-probability, if this is a Unigram tokenizer.
    pub(super) fn scores(&self) -> Option<&[f64]> {
        let parse = || Some(self.file().model.pieces().ok()?.into_iter().map(|(_, score)| score).collect());
        self.0.scores.get_or_init(parse).as_deref()
    }

    /// Identifies the tokens and their ids, however the file is laid out.
    pub fn vocab_hash(&self) -> String {
        files::hash(files::to_json(&Vec::from_iter(self.0.tokens.iter())))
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
    pub(crate) fn added_tokens(&self) -> &[AddedToken] {
        &self.0.added
    }

    /// The bytes that a token spells. One that starts a word has its space.
    pub fn token_bytes(&self, id: u32) -> Option<&[u8]> {
        self.spellings().get(id as usize).map(Vec::as_slice)
    }

    /// What a token spells, with U+FFFD for a part of a character.
    pub fn token_text(&self, id: u32) -> Option<String> {
        self.token_bytes(id).map(|bytes| String::from_utf8_lossy(bytes).into_owned())
    }

    pub(super) fn spellings(&self) -> &[Vec<u8>] {
        let Inner { tokens, is_added, model, spellings, .. } = &*self.0;
        spellings.get_or_init(|| {
            let marked = tokens.iter().zip(is_added);
            marked
                .map(|(token, &is_added)| if is_added { token.into() } else { model.spell(token) })
                .collect()
        })
    }

    /// The spellings side by side, which spares decoding a second cache miss for each token.
    pub(super) fn short_spellings(&self) -> &[[u8; SHORT_SPELLING]] {
        let block = |bytes: &Vec<u8>| {
            let mut block = std::array::from_fn(|at| bytes.get(at).copied().unwrap_or(0));
            block[SHORT_SPELLING - 1] = bytes.len().min(SHORT_SPELLING) as u8;
            block
        };
        self.0.short_spellings.get_or_init(|| self.spellings().iter().map(block).collect())
    }

    /// The id of a text that is one token (`" king"`), or of a token as it is stored (`"Ġking"`).
    pub fn find(&self, text: &str) -> Result<u32> {
        let ids: Vec<u32> = self.encode_positions(text)?.iter().map(|position| position.base).collect();
        if let [only] = ids[..]
            && Some(only) != self.unk_id()
        {
            return Ok(only);
        }
        if let Some(stored) = self.token_to_id(text) {
            // `é` is also how the byte E9 is stored, but nobody who writes it means that.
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

    /// The tokens that a word in a list can mean: first the one that it is inside a sentence, then itself.
    pub(crate) fn forms(&self, word: &str) -> Vec<u32> {
        let spaced = Some(format!(" {word}")).filter(|_| !word.starts_with(' '));
        let ids = spaced.iter().map(String::as_str).chain([word]).filter_map(|text| self.find(text).ok());
        let ids: Vec<u32> = ids.filter(|&id| self.unit_text(id).is_some()).collect();
        let composed = crate::text::composed(word);
        if ids.is_empty() && composed != word { self.forms(&composed) } else { ids }
    }
}

impl Tokenize for Tokenizer {
    fn units(&self, text: &str) -> Result<Vec<Token>> {
        match self.cobpe() {
            Some(cobpe) => Ok(cobpe.units(text, self.spellings())),
            None => self.tokens(text, Recognise::None),
        }
    }

    fn vocab_size(&self) -> usize {
        self.0.tokens.len()
    }

    fn unit_count(&self) -> usize {
        self.vocab_size() + self.cobpe().map_or(0, |cobpe| cobpe.values().count())
    }

    fn unit_text(&self, id: u32) -> Option<&str> {
        match self.token_bytes(id) {
            Some(_) if self.is_reserved(id) || Some(id) == self.unk_id() => None,
            Some(bytes) => str::from_utf8(bytes).ok().filter(|text| !text.is_empty()),
            None => self.cobpe()?.values().nth(id as usize - self.vocab_size()),
        }
    }
}
