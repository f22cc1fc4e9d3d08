use rayon::prelude::*;
use serde::Serialize;

use crate::corpus::Documents;
use crate::{Result, Source, Tokenizer};

const BLOCK_DOCUMENTS: usize = 1024;

/// How one tokenizer does on one file. For CoBPE, a token is a position.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct LanguageStats {
    /// The tokenizer's name.
    pub tokenizer: String,
    /// The file's language, or its path.
    pub language: String,
    /// The documents in the file.
    pub documents: u64,
    /// Its bytes, without line ends.
    pub bytes: u64,
    /// Its words, between white space.
    pub words: u64,
    /// Its tokens.
    pub tokens: u64,
    /// `bytes / tokens`.
    pub bytes_per_token: f64,
    /// `tokens / words`.
    pub tokens_per_word: f64,
    /// The share of tokens that are the unknown one.
    pub unknown_rate: f64,
    /// The share of tokens that are only a part of a character.
    pub fragment_rate: f64,
    /// The share of the vocabulary that occurs.
    pub vocabulary_used: f64,
    /// The tokens against the first file's, if the two have as many lines and so may be parallel.
    pub cost: Option<f64>,
}

/// Measures each named tokenizer on each file, which is read once. The rows come file by file.
pub fn compare(tokenizers: &[(String, Tokenizer)], texts: &[Source]) -> Result<Vec<LanguageStats>> {
    let mut rows: Vec<LanguageStats> = Vec::new();
    for source in texts {
        let mut documents = Documents::open(source)?;
        let mut file = LanguageStats {
            language: documents.language().unwrap_or(&source.path).to_owned(),
            ..LanguageStats::default()
        };
        let mut uses: Vec<Vec<u64>> =
            tokenizers.iter().map(|(_, tokenizer)| vec![0; tokenizer.vocab_size()]).collect();
        while let block @ [_, ..] = &documents.by_ref().take(BLOCK_DOCUMENTS).collect::<Result<Vec<_>>>()?[..]
        {
            file.documents += block.len() as u64;
            file.bytes += block.iter().map(|text| text.len() as u64).sum::<u64>();
            file.words += block.iter().map(|text| text.split_whitespace().count() as u64).sum::<u64>();
            for ((_, tokenizer), uses) in tokenizers.iter().zip(&mut uses) {
                let encoded = block
                    .par_iter()
                    .map(|text| tokenizer.encode_positions_ordinary(text))
                    .collect::<Result<Vec<_>>>()?;
                encoded.iter().flatten().for_each(|position| {
                    uses.get_mut(position.base as usize).into_iter().for_each(|count| *count += 1)
                });
            }
        }
        for (index, ((name, tokenizer), uses)) in tokenizers.iter().zip(uses).enumerate() {
            let tokens: u64 = uses.iter().sum();
            let ratio = |part: u64, whole: u64| part as f64 / whole.max(1) as f64;
            let rate = |test: &dyn Fn(u32) -> bool| {
                ratio((0..).zip(&uses).filter(|&(id, _)| test(id)).map(|(_, count)| count).sum(), tokens)
            };
            let (first_documents, first_tokens) =
                rows.get(index).map_or((file.documents, tokens), |first| (first.documents, first.tokens));
            rows.push(LanguageStats {
                tokenizer: name.clone(),
                tokens,
                bytes_per_token: ratio(file.bytes, tokens),
                tokens_per_word: ratio(tokens, file.words),
                unknown_rate: rate(&|id| Some(id) == tokenizer.unk_id()),
                fragment_rate: rate(&|id| {
                    tokenizer.token_bytes(id).is_some_and(|bytes| str::from_utf8(bytes).is_err())
                }),
                vocabulary_used: ratio(
                    uses.iter().filter(|&&count| count > 0).count() as u64,
                    uses.len() as u64,
                ),
                cost: (first_documents == file.documents).then(|| ratio(tokens, first_tokens)),
                ..file.clone()
            });
        }
    }
    Ok(rows)
}
