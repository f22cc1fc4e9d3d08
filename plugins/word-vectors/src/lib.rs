//! Aligns with word vectors that share one space, from fastText's or MUSE's `.vec` files.

use std::collections::HashMap;
use std::fs::File;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{BufRead, BufReader};

use kintok_plugin::anyhow::{Context, Result, ensure};
use kintok_plugin::{Aligner, Encoding, export_aligner};
use serde::Deserialize;

/// Vectors are scaled to this norm, which gives dot products a range that suits the softmax rule.
const LENGTH: f32 = 6.0;

#[derive(Deserialize)]
struct Options {
    /// The `.vec` files, separated by commas.
    vectors: String,
    /// The number of words to read from each file.
    max_words: Option<usize>,
}

#[derive(Default)]
struct WordVectors {
    /// Each word's vector, and the line that it came from.
    words: HashMap<String, (Vec<f32>, usize)>,
    dim: usize,
}

impl WordVectors {
    fn load(options: Options) -> Result<Self> {
        let mut loaded = Self::default();
        for path in options.vectors.split(',') {
            let file = File::open(path).with_context(|| format!("cannot open {path}"))?;
            for (line, number) in
                BufReader::new(file).lines().zip(1..).take(options.max_words.unwrap_or(200_000) + 1)
            {
                line.map_err(Into::into)
                    .and_then(|line| loaded.add(&line, number))
                    .with_context(|| format!("{path}, line {number}"))?;
            }
        }
        ensure!(loaded.dim > 0, "{} holds no vectors", options.vectors);
        Ok(loaded)
    }

    fn add(&mut self, line: &str, number: usize) -> Result<()> {
        let mut fields = line.split_ascii_whitespace();
        let Some(word) = fields.next() else { return Ok(()) };
        let vector: Vec<f32> =
            fields.map(str::parse).collect::<Result<_, _>>().context("write a word and then its numbers")?;
        if number == 1 && vector.len() == 1 {
            // This is the header line, which gives the number of words and the dimension.
            return Ok(());
        }
        if self.dim == 0 {
            self.dim = vector.len();
        }
        ensure!(
            vector.len() == self.dim,
            "{} numbers where {} are expected; use files of one size",
            vector.len(),
            self.dim
        );
        // The files list frequent words first, so a spelling in both is taken from the one that ranks it higher.
        let word = word.to_lowercase();
        if self.words.get(&word).is_none_or(|(_, earlier)| number < *earlier) {
            self.words.insert(word, (vector, number));
        }
        Ok(())
    }

    /// An unknown word gets a vector hashed from its spelling, so that identical names are still linked.
    fn vector(&self, word: &str) -> Vec<f32> {
        let from_spelling = |index: usize| {
            let mut hasher = DefaultHasher::new();
            (word, index).hash(&mut hasher);
            hasher.finish() as i16 as f32
        };
        let vector = self
            .words
            .get(word)
            .map_or_else(|| (0..self.dim).map(from_spelling).collect(), |(vector, _)| vector.clone());
        let length = vector.iter().map(|value| value * value).sum::<f32>().sqrt().max(1e-9);
        vector.into_iter().map(|value| value * LENGTH / length).collect()
    }
}

impl Aligner for WordVectors {
    fn encode(&self, texts: &[&str]) -> Result<Encoding> {
        let pieces = |text: &&str| {
            let characters: Vec<char> = text.chars().collect();
            let is_break = |character: char| {
                character.is_whitespace()
                    || character.is_ascii_punctuation()
                    || "’“”«»„…।".contains(character)
            };
            let (mut pieces, mut start) = (Vec::new(), 0);
            for word in characters.split(|&character| is_break(character)) {
                pieces.extend((!word.is_empty()).then(|| {
                    (start..start + word.len(), self.vector(&String::from_iter(word).to_lowercase()))
                }));
                start += word.len() + 1;
            }
            pieces
        };
        Ok(Encoding::from_pieces(texts, self.dim, texts.iter().map(pieces))?)
    }
}

export_aligner!(WordVectors::load);
