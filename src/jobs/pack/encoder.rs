//! From texts to ids, a block at a time and on any thread.

use kintok_base::error::{Error, Result};
use kintok_base::progress::Progress;
use kintok_base::random::Random;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::switch::{Named, Switch};
use super::{BLOCK_BYTES, PackOptions};
use crate::grouping::Shard;
use crate::tokenizer::{EncodeOptions, GroupedTokenizer};

pub struct DocumentEncoder<'a> {
    pub tokenizer: &'a GroupedTokenizer,
    pub start_id: Option<u32>,
    pub end_id: u32,
    /// The number of integers per position: the token id, and for CoBPE one value for each modifier slot.
    pub width: usize,
    switch: Option<Switch>,
    is_mixed: bool,
    validation: Option<f64>,
    shard: Shard,
    seed: u64,
}

/// A document's metadata.
pub struct Facts {
    pub bytes: u64,
    pub swapped_words: u64,
    pub is_validation: bool,
    /// The text before code-switching, kept if the document may be repeated with different swaps.
    pub original: Option<String>,
    /// The document's end offset in its block.
    end: usize,
}

/// Consecutive documents of one source.
pub struct Block {
    pub source: usize,
    pub bytes: u64,
    numbers: Vec<u32>,
    facts: Vec<Facts>,
}

impl Block {
    pub fn documents(&self) -> impl Iterator<Item = (&Facts, &[u32])> {
        let starts = std::iter::once(0).chain(self.facts.iter().map(|facts| facts.end));
        self.facts.iter().zip(starts).map(|(facts, start)| (facts, &self.numbers[start..facts.end]))
    }
}

impl<'a> DocumentEncoder<'a> {
    pub fn new(
        tokenizer: &'a GroupedTokenizer,
        sources: &[Named<'_>],
        options: &PackOptions,
        progress: &Progress,
    ) -> Result<Self> {
        let end_id =
            options.end_token.as_ref().map_or(tokenizer.eos_id(), |token| tokenizer.token_to_id(token));
        let end_id = end_id.ok_or_else(|| {
            Error::Config(
                "the tokenizer has no such end token; name one of its tokens with `end_token`".into(),
            )
        })?;
        let unknown = || {
            Error::Config(
                "the tokenizer has no such start token; name one of its tokens with `start_token`".into(),
            )
        };
        let start_id = match options.start_token.as_deref() {
            None => tokenizer.tokenizer().start_id(),
            Some("") => None,
            Some(token) => Some(tokenizer.token_to_id(token).ok_or_else(unknown)?),
        };
        Ok(Self {
            tokenizer,
            start_id,
            is_mixed: options.balance.is_some() || !options.weights.is_empty(),
            end_id,
            width: 1 + tokenizer.tokenizer().slot_count(),
            switch: options
                .switch
                .map(|rate| Switch::read(rate, &options.lexicon, sources, progress))
                .transpose()?,
            validation: options.validation,
            shard: options.shard.unwrap_or(Shard::ALL),
            seed: options.seed,
        })
    }

    /// Encodes `texts`, which are the documents of `source` from number `first` on.
    pub fn encode(&self, source: usize, first: usize, texts: &[String]) -> Result<Block> {
        let mut block =
            Block { source, bytes: 0, numbers: Vec::with_capacity(BLOCK_BYTES / 2), facts: Vec::new() };
        for (number, text) in (first..).zip(texts).filter(|&(number, _)| self.shard.holds(number)) {
            // The split is a hash of the text, so that no copy of a validation document is trained on.
            let is_validation = self.validation.is_some_and(|share| {
                Random::new(xxh3_64_with_seed(text.as_bytes(), self.seed)).unit() < share
            });
            let switched =
                self.switch.as_ref().filter(|switch| !is_validation && switch.applies_to(source)).map(
                    |switch| {
                        switch.apply(
                            text,
                            source,
                            &mut Random::for_item(self.seed, &[source as u64, number as u64]),
                        )
                    },
                );
            self.append(switched.as_ref().map_or(text, |switched| &switched.text), &mut block.numbers)?;
            block.bytes += text.len() as u64;
            block.facts.push(Facts {
                bytes: text.len() as u64,
                original: (self.is_mixed && switched.is_some()).then(|| text.clone()),
                swapped_words: switched.map_or(0, |switched| switched.swaps),
                is_validation,
                end: block.numbers.len(),
            });
        }
        Ok(block)
    }

    /// Encodes repetition `number` of a document, with freshly drawn code-switching.
    pub fn copy(&self, text: &str, source: usize, number: u64) -> Result<Vec<u32>> {
        let mut random = Random::for_item(self.seed, &[u64::MAX, number]);
        let switched = self.switch.as_ref().map(|switch| switch.apply(text, source, &mut random).text);
        let mut numbers = Vec::new();
        self.append(switched.as_deref().unwrap_or(text), &mut numbers)?;
        Ok(numbers)
    }

    /// A special token has no modifiers.
    fn append_special(&self, id: u32, numbers: &mut Vec<u32>) {
        numbers.push(id);
        numbers.resize(numbers.len() + self.width - 1, 0);
    }

    fn append(&self, text: &str, numbers: &mut Vec<u32>) -> Result<()> {
        if let Some(id) = self.start_id {
            self.append_special(id, numbers);
        }
        let ordinary = EncodeOptions::default().with_ordinary(true);
        if self.tokenizer.tokenizer().modifiers().is_some() {
            for position in self.tokenizer.encode_positions(text, ordinary)? {
                numbers.push(position.base);
                numbers.extend(position.modifiers().iter().map(|&value| u32::from(value)));
            }
        } else {
            self.tokenizer.encode_into(text, ordinary, numbers)?;
        }
        self.append_special(self.end_id, numbers);
        Ok(())
    }
}
