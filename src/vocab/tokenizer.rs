//! The one interface to every kind of tokenizer.

use std::sync::{Arc, OnceLock};

use aho_corasick::{AhoCorasick, MatchKind};
use anyhow::{Context, ensure};

use super::byte_level::{self, Split, WordEncoder};
use super::cobpe::Cobpe;
use super::file::{self, AddedToken, File};
use super::merges::Merges;
use super::regex::Chunker;
use super::standard::Standard;
use super::tokens::Tokens;
use super::{END_OF_WORD, SPACE_MARK, fallback_byte};
use crate::error::fail;
use crate::traits::{Token, Tokenize};
use crate::{Error, Result};

#[expect(clippy::large_enum_variant, reason = "there is one for each tokenizer, and it is behind an Arc")]
pub(super) enum Model {
    ByteBpe(Split, WordEncoder),
    ClassicBpe(Merges),
    Regex(Chunker),
    Cobpe(Cobpe),
    Standard(Standard),
}

/// How a token as stored becomes the bytes that it spells.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Notation {
    ByteLevel,
    /// `▁` is a space. If `exact`, a literal `▁` in the text is encoded as its bytes.
    SpaceMark {
        exact: bool,
    },
    Continuations,
    EndOfWord,
    Plain,
}

pub(super) struct Inner {
    json: String,
    pub model: Model,
    pub notation: Notation,
    pub tokens: Tokens,
    pub added: Vec<AddedToken>,
    pub added_matcher: AhoCorasick,
    is_added: Vec<bool>,
    pub unk_id: Option<u32>,
    pub byte_fallback: bool,
    spellings: OnceLock<Vec<Vec<u8>>>,
    /// Parsed when first needed.
    pub merges: OnceLock<Option<Merges>>,
    pub scores: OnceLock<Option<Vec<f64>>>,
}

/// A tokenizer of any kind, without groups. Cloning is cheap.
#[derive(Clone)]
pub struct Tokenizer(pub(super) Arc<Inner>);

impl std::fmt::Debug for Tokenizer {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "Tokenizer({} tokens)", self.vocab_size())
    }
}

fn choose_model(file: &File, json: &str, tokens: &Tokens) -> anyhow::Result<(Model, Notation)> {
    let is_known = !file.version.starts_with("kintok-") || file.version == file::OWN_VERSION;
    ensure!(is_known, "it has the format {}: upgrade kintok", file.version);
    let merges = || file.model.merges(tokens).map(|merges| Merges::new(&merges));
    let words = || anyhow::Ok(WordEncoder::new(|token| tokens.id(token), merges()?));
    let has_plain_added =
        file.added_tokens.iter().all(|token| !(token.lstrip || token.rstrip || token.single_word));
    let is_plain = file.normalizer.is_null()
        && has_plain_added
        && file.model.joins_plainly()
        && !file.model.ignore_merges;
    match (file.model.kind(), Split::from_json(&file.pre_tokenizer), Chunker::from_json(&file.pre_tokenizer))
    {
        (file::CLASSIC_BPE, ..) => return Ok((Model::ClassicBpe(merges()?), Notation::EndOfWord)),
        (file::COBPE, ..) => {
            let cobpe = Cobpe::new(
                serde_json::from_value(file.model.modifiers.clone())?,
                words()?.context("a byte is missing")?,
                tokens,
            )?;
            return Ok((Model::Cobpe(cobpe), Notation::ByteLevel));
        }
        ("WordLevel", _, Some(chunker)) if is_plain => return Ok((Model::Regex(chunker?), Notation::Plain)),
        ("BPE", Some(split), _) if is_plain => {
            if let Some(words) = words()? {
                return Ok((Model::ByteBpe(split, words), Notation::ByteLevel));
            }
        }
        _ => {}
    }
    let notation = match file.model.kind() {
        _ if file.decoder["type"] == "ByteLevel" => Notation::ByteLevel,
        "WordPiece" => Notation::Continuations,
        _ => Notation::SpaceMark {
            exact: file.normalizer == file::exact_space_normalizer()
                && file.model.byte_fallback
                && !file.model.ignore_merges,
        },
    };
    Ok((Model::Standard(Standard::new(json)?), notation))
}

impl Tokenizer {
    /// Loads the text of a `tokenizer.json`.
    pub fn from_json(json: String) -> Result<Self> {
        Self::parse(json).map_err(|error| Error::Invalid(format!("{error:#}")))
    }

    fn parse(json: String) -> anyhow::Result<Self> {
        let file: File = serde_json::from_str(&json)?;
        let tokens = file.tokens()?;
        let size = tokens.len();
        let (model, notation) = choose_model(&file, &json, &tokens)?;
        let unk_id = file
            .model
            .unk_id
            .or_else(|| tokens.id(file.model.unk_token.as_ref()?))
            .filter(|&id| (id as usize) < size);
        let (mut added, byte_fallback) = (file.added_tokens, file.model.byte_fallback);
        let mut is_added = vec![false; size];
        for token in &mut added {
            token.id = tokens.id(&token.content).expect("added tokens are among the tokens");
            is_added[token.id as usize] = true;
        }
        let added_matcher = AhoCorasick::builder()
            .match_kind(MatchKind::LeftmostLongest)
            .build(added.iter().map(|token| &token.content))?;
        let (spellings, merges, scores) = Default::default();
        let inner = Inner {
            json,
            model,
            notation,
            tokens,
            added,
            added_matcher,
            is_added,
            unk_id,
            byte_fallback,
            spellings,
            merges,
            scores,
        };
        Ok(Self(Arc::new(inner)))
    }

    /// The text of its `tokenizer.json`.
    pub fn to_json(&self) -> &str {
        &self.0.json
    }

    pub(super) fn file(&self) -> File<'_> {
        serde_json::from_str(&self.0.json).expect("it was parsed when it was loaded")
    }

    /// Identifies the tokens and their ids, however the file is laid out.
    pub fn vocab_hash(&self) -> String {
        crate::files::hash(crate::files::to_json(&Vec::from_iter(self.0.tokens.iter())))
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

    /// The reserved tokens, each with whether it is special.
    pub(crate) fn reserved(&self) -> impl Iterator<Item = (u32, bool)> {
        self.0.added.iter().map(|token| (token.id, token.special))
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
        let spell = |(token, &is_added): (&str, &bool)| match self.0.notation {
            _ if is_added => token.into(),
            Notation::ByteLevel => byte_level::to_bytes(token).unwrap_or_else(|| token.into()),
            Notation::SpaceMark { .. } => match fallback_byte(token).filter(|_| self.0.byte_fallback) {
                Some(byte) => vec![byte],
                None => token.replace(SPACE_MARK, " ").into_bytes(),
            },
            Notation::Continuations => {
                token.strip_prefix("##").map_or_else(|| format!(" {token}"), String::from).into_bytes()
            }
            Notation::EndOfWord => token
                .strip_suffix(END_OF_WORD)
                .map_or_else(|| token.to_owned(), |word| format!("{word} "))
                .into_bytes(),
            Notation::Plain => token.into(),
        };
        self.0.spellings.get_or_init(|| self.0.tokens.iter().zip(&self.0.is_added).map(spell).collect())
    }

    /// The id of a text that is one token (`" king"`), or of a token as it is stored (`"Ġking"`).
    pub fn find(&self, text: &str) -> Result<u32> {
        let ids = match self.0.model {
            Model::Cobpe(_) => self.encode_positions(text)?.iter().map(|position| position.base).collect(),
            _ => self.encode(text)?,
        };
        // `é` is also how the byte E9 is stored, but nobody who writes it means that.
        let is_whole = |&id: &u32| {
            self.token_bytes(id).is_some_and(|bytes| str::from_utf8(bytes).is_ok())
                || fallback_byte(text).is_some()
        };
        match (ids.as_slice(), self.token_to_id(text).filter(is_whole)) {
            (&[only], _) if Some(only) != self.0.unk_id => Ok(only),
            (_, Some(stored)) => Ok(stored),
            _ => {
                let pieces: Vec<String> = ids.iter().take(20).filter_map(|&id| self.token_text(id)).collect();
                fail!(
                    UnknownToken,
                    "{text:?} is not one token but {pieces:?}; a word in a sentence starts with a space"
                )
            }
        }
    }
}

impl Tokenize for Tokenizer {
    fn units(&self, text: &str) -> Result<Vec<Token>> {
        match &self.0.model {
            Model::Cobpe(cobpe) => Ok(cobpe.units(text, self.spellings())),
            _ => self.tokens(text, false),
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
            Some(_) if self.is_reserved(id) || Some(id) == self.0.unk_id => None,
            Some(bytes) => str::from_utf8(bytes).ok().filter(|text| !text.is_empty()),
            None => self.cobpe()?.values().nth(id as usize - self.vocab_size()),
        }
    }
}
