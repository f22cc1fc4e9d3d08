//! What an algorithm implements: a [`Method`] to learn with, which loads a [`Model`] to encode with.

use std::any::Any;
use std::panic::{RefUnwindSafe, UnwindSafe};

use super::explain::{Explanation, ReplayStep};
use super::file::File;
use super::tokens::Tokens;
use super::training::{Reserved, Training};
use super::{NormalForm, Recognise, Score, Tokenizer};
use crate::Result;
use crate::error::fail;
use crate::traits::Token;

/// The settings that only some algorithms have. Each takes out its own, and one that is left is an error.
#[derive(Debug, Clone, Default)]
pub(crate) struct Options {
    /// Cuts words at combining marks, as GPT-2 does. It is part of a preset, so others may ignore it.
    pub cuts_at_marks: bool,
    pub pretokenizer: Option<String>,
    pub normalize: Option<NormalForm>,
    pub fair: Option<f64>,
    pub split_digits: Option<u8>,
    pub balance: Option<f64>,
    pub score: Option<Score>,
    pub min_pair_count: Option<u64>,
    pub max_piece_length: Option<usize>,
    pub pattern: Option<String>,
    pub unk_token: Option<String>,
    pub modifiers: Option<String>,
    pub max_slots: Option<usize>,
    pub max_values: Option<usize>,
}

impl Options {
    /// The flag of the first option that is still set.
    pub fn first_flag(&self) -> Option<&'static str> {
        let flags = [
            ("--pretokenizer", self.pretokenizer.is_some()),
            ("--normalize", self.normalize.is_some()),
            ("--fair", self.fair.is_some()),
            ("--split-digits", self.split_digits.is_some()),
            ("--balance", self.balance.is_some()),
            ("--score", self.score.is_some()),
            ("--min-pair-count", self.min_pair_count.is_some()),
            ("--max-piece-length", self.max_piece_length.is_some()),
            ("--pattern", self.pattern.is_some()),
            ("--unk-token", self.unk_token.is_some()),
            ("--modifiers", self.modifiers.is_some()),
            ("--max-slots", self.max_slots.is_some()),
            ("--max-values", self.max_values.is_some()),
        ];
        flags.into_iter().find(|&(_, is_set)| is_set).map(|(flag, _)| flag)
    }
}

/// An algorithm with its settings.
pub(super) trait Method: Send + Sync {
    /// Takes the algorithm's own settings out of `options`.
    fn configure(options: &mut Options) -> Result<Self>
    where
        Self: Sized;

    /// The encoder for a saved file, if the file is this algorithm's. One that no algorithm claims is run
    /// by the `tokenizers` crate.
    fn load(saved: &Saved<'_>) -> anyhow::Result<Option<Box<dyn Model>>>
    where
        Self: Sized;

    /// The first tokens, if they do not depend on the text. A size too small for them is refused at once.
    fn fixed_tokens(&self, _size: usize, _reserved: &Reserved) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// Whether the algorithm counts words, so that languages can be weighed.
    fn counts_words(&self) -> bool {
        true
    }

    /// Whether its saved files can say that texts are normalised first.
    fn can_normalize(&self) -> bool {
        true
    }

    /// Learns a vocabulary, and returns the text of its `tokenizer.json`.
    fn train(&self, training: &mut Training<'_>) -> Result<String>;

    /// For `explain`: how `word` is encoded, step by step.
    fn replay(&self, tokenizer: &Tokenizer, word: &str) -> Result<Vec<ReplayStep>>;

    /// For `explain`: a size at which there is something to see, if the default is none.
    fn size_to_explain(&self, _training: &Training<'_>) -> Result<Option<usize>> {
        Ok(None)
    }

    /// For `explain`: the like algorithm that splits words first, with the size to compare it at.
    fn splitting_first(&self, _own: &Explanation, _size: usize) -> Option<(Box<dyn Method>, usize)> {
        None
    }
}

/// A `tokenizer.json` that is being loaded.
pub(super) struct Saved<'a> {
    pub json: &'a str,
    pub file: &'a File<'a>,
    pub tokens: &'a Tokens,
}

type Load = fn(&Saved<'_>) -> anyhow::Result<Option<Box<dyn Model>>>;

/// An algorithm's row in the table.
pub(super) struct Entry {
    pub configure: fn(&mut Options) -> Result<Box<dyn Method>>,
    pub load: Load,
}

impl Entry {
    pub const fn of<M: Method + 'static>() -> Self {
        Self { configure: |options| Ok(Box::new(M::configure(options)?)), load: M::load }
    }
}

/// A stretch of text that merges and pieces stay inside.
#[derive(Clone, Copy)]
pub(super) enum Word<'a> {
    /// As the vocabulary writes it.
    Spelled(&'a str),
    /// A `▁` that stood in the text, and is no space.
    LiteralMark,
}

/// A loaded tokenizer's own way between text and ids. `tokenizer` is the one that holds it.
pub(super) trait Model: Any + Send + Sync + UnwindSafe + RefUnwindSafe {
    /// The bytes that a stored token stands for.
    fn spell(&self, token: &str) -> Vec<u8>;

    /// Visits the tokens of a text in which no reserved token is looked for.
    fn visit_plain(&self, tokenizer: &Tokenizer, text: &str, visit: &mut dyn FnMut(Token)) -> Result<()>;

    /// Visits the tokens of any text.
    fn visit(
        &self,
        tokenizer: &Tokenizer,
        text: &str,
        recognise: Recognise,
        visit: &mut dyn FnMut(Token),
    ) -> Result<()> {
        for segment in tokenizer.segments(text, recognise) {
            let start = segment.span.start;
            match segment.reserved {
                Some(id) => visit(Token { id, span: segment.span }),
                None => self.visit_plain(tokenizer, &text[segment.span], &mut |Token { id, span }| {
                    visit(Token { id, span: start + span.start..start + span.end })
                })?,
            }
        }
        Ok(())
    }

    /// Appends the ids of any text. A model overrides this if ids alone can be had faster.
    fn encode(
        &self,
        tokenizer: &Tokenizer,
        text: &str,
        recognise: Recognise,
        ids: &mut Vec<u32>,
    ) -> Result<()> {
        self.visit(tokenizer, text, recognise, &mut |token| ids.push(token.id))
    }

    /// The text of ids that are in range.
    fn decode(&self, tokenizer: &Tokenizer, ids: &[u32]) -> Result<String> {
        Ok(tokenizer.spell_out(ids))
    }

    /// For `extend`, dropout and sampling: the words of a text.
    fn visit_words(&self, _text: &str, _visit: &mut dyn FnMut(Word<'_>)) -> Result<()> {
        fail!(Config, "this applies to BPE and Unigram tokenizers, not to regex or CoBPE")
    }

    /// The token that follows each word's characters, if there is one.
    fn end_of_word(&self) -> Option<&'static str> {
        None
    }

    /// The files that other tools know this kind of tokenizer by, beside `tokenizer.json`.
    fn companion_files(&self, _tokenizer: &Tokenizer) -> Vec<(String, Vec<u8>)> {
        Vec::new()
    }
}
