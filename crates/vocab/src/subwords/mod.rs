//! The fast encoder of WordPiece, Unigram and SentencePiece-style BPE. It gives the ids that `tokenizers` gives.
//!
//! ```text
//! text -> normalizer -> splitter -> word cache -> on a miss: wordpiece | unigram | bpe
//! ```
//!
//! It is faster for three reasons: it keeps no alignments, it encodes each distinct word once, and a space stays one
//! byte, since the vocabulary's `▁` is translated instead. Offsets, and any pipeline that is not listed in `normalizer`
//! and `splitter`, are left to the `tokenizers` crate.

mod bpe;
mod characters;
mod normalizer;
mod splitter;
mod trie;
mod unigram;
mod wordpiece;

use std::borrow::Cow;

use aho_corasick::AhoCorasick;
use tokenizers::NormalizerWrapper;

use crate::file::{File, Tokens};
use crate::notation::{SPACE_MARK, fallback_token};
use crate::word_cache::{CachedEncoder, WordCache, WordModel, Writer};
use normalizer::Normalizer;
use splitter::{Splitter, Words};

/// A token in this module's notation, with a space for each `▁`. No text can have a token with a real space.
fn spaced(token: &str) -> Option<Cow<'_, str>> {
    let spaced =
        || if token.contains(SPACE_MARK) { token.replace(SPACE_MARK, " ").into() } else { token.into() };
    (!token.is_empty() && !token.contains(' ')).then(spaced)
}

/// The id of each byte's fallback token, if the model has them all.
fn byte_ids(file: &File<'_>, tokens: &Tokens) -> Option<Vec<u32>> {
    (0..=255).map(|byte| tokens.id(&fallback_token(byte)).filter(|_| file.model.byte_fallback)).collect()
}

enum Algorithm {
    WordPiece(wordpiece::WordPiece),
    Unigram(unigram::Unigram),
    Bpe(bpe::Bpe),
}

/// A thread's scratch space.
#[derive(Default)]
pub struct Buffers {
    characters: Vec<char>,
    paths: Vec<unigram::Path>,
    search: bpe::Search,
    ids: Vec<u32>,
}

pub struct Model {
    algorithm: Algorithm,
    splitter: Splitter,
}

impl Model {
    /// Appends the ids of normalised text, which may hold several pre-tokens.
    fn encode(&self, text: &str, buffers: &mut Buffers, ids: &mut Vec<u32>) {
        self.splitter.for_each_pre_token(text, |word| {
            buffers.characters.clear();
            if word.is_ascii() {
                buffers.characters.extend(word.bytes().map(char::from));
            } else {
                buffers.characters.reserve(word.len());
                word.chars().for_each(|character| buffers.characters.push(character));
            }
            match &self.algorithm {
                Algorithm::WordPiece(model) => model.encode(&buffers.characters, ids),
                Algorithm::Unigram(model) => model.encode(&buffers.characters, &mut buffers.paths, ids),
                Algorithm::Bpe(model) => model.encode(&buffers.characters, &mut buffers.search, ids),
            }
        });
    }
}

impl WordModel for Model {
    type Buffers = Buffers;

    fn learn(&self, cache: &mut WordCache, buffers: &mut Buffers) {
        let (mut new, mut ids) = (std::mem::take(&mut cache.words.new), std::mem::take(&mut buffers.ids));
        for slot in new.drain(..) {
            let word = simdutf8::basic::from_utf8(cache.words.word(slot))
                .expect("words are cut at ASCII characters");
            self.encode(word, buffers, &mut ids);
            cache.set_ids(slot, ids.drain(..));
        }
        (cache.words.new, buffers.ids) = (new, ids);
    }
}

pub(crate) struct SubwordEncoder {
    normalizer: Normalizer,
    pub words: CachedEncoder<Model>,
    /// Whether every token lies within a word, so that a text's ids are those of its words.
    is_cached: bool,
    /// Finds what this encoder must leave alone: an added token, or a literal `▁`.
    exceptions: AhoCorasick,
}

impl SubwordEncoder {
    /// Returns `None` if the pipeline has a stage that is not supported. `normalizer` is the file's, as the crate has it.
    pub fn new(file: &File<'_>, tokens: &Tokens, normalizer: Option<&NormalizerWrapper>) -> Option<Self> {
        let mut splitter = Splitter::new(&file.pre_tokenizer)?;
        let normalizer = Normalizer::new(normalizer, &file.normalizer, &splitter)?;
        let (algorithm, is_cached) = match (file.model.kind(), splitter.words) {
            ("WordPiece", Words::Bert) => {
                (Algorithm::WordPiece(wordpiece::WordPiece::new(file, tokens)?), true)
            }
            (_, Words::Bert) => return None,
            _ if file.model.byte_fallback && byte_ids(file, tokens).is_none() => return None,
            // Scores are summed along the pre-token, and their rounding decides ties. So a line cannot be cut into words.
            ("Unigram", words) => {
                (Algorithm::Unigram(unigram::Unigram::new(file, tokens)?), words != Words::None)
            }
            ("BPE", words) => {
                let model = bpe::Bpe::new(file, tokens)?;
                let is_cached = words != Words::None || model.keeps_words_apart;
                (Algorithm::Bpe(model), is_cached)
            }
            _ => return None,
        };
        if splitter.words != Words::Bert {
            splitter.find_detached_marks(tokens);
        }

        let unknown =
            file.model.unk_token.as_deref().or_else(|| tokens.iter().nth(file.model.unk_id? as usize));
        let mut exceptions = Vec::from_iter((splitter.words != Words::Bert).then(|| SPACE_MARK.to_string()));
        for token in file.added_tokens.iter().map(|token| token.content.as_str()).chain(unknown) {
            let normalised = normalizer.apply(token)?.replace(SPACE_MARK, " ");
            exceptions.push(if splitter.words == Words::Bert {
                token.to_owned()
            } else {
                token.replace(SPACE_MARK, " ")
            });
            exceptions.extend(Some(normalised.trim().to_owned()).filter(|text| !text.is_empty()));
        }
        let words = CachedEncoder::with_model(Model { algorithm, splitter }, tokens.len());
        Some(Self { normalizer, words, is_cached, exceptions: AhoCorasick::new(exceptions).ok()? })
    }

    /// The normalised form of a text between two added tokens, or `None` if only the crate can encode it.
    #[inline]
    pub fn normalise<'a>(&self, text: &'a str, is_first: bool) -> Option<Cow<'a, str>> {
        let normalised = self.words.model.splitter.with_prefix(self.normalizer.apply(text)?, is_first);
        (!self.exceptions.is_match(&*normalised)).then_some(normalised)
    }

    /// Writes the ids of what [`normalise`](Self::normalise) returned.
    #[inline]
    pub fn write(&self, text: &str, writer: &mut Writer<'_, Model>) {
        if self.is_cached {
            self.words
                .model
                .splitter
                .for_each_run(text.as_bytes(), |start, ends| writer.words(text.as_bytes(), start, ends));
        } else {
            let (ids, buffers) = writer.uncached();
            self.words.model.encode(text, buffers, ids);
        }
    }
}
