//! What the model knows each token by: a hash of its stem, so that it needs no vocabulary of its own.

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::text::{is_fragment, is_letter};
use crate::traits::Sentence;

/// Words count as one if they share this many first characters, which pools most inflections.
const STEM_CHARACTERS: usize = 6;

/// The token without the punctuation around it, unless it is nothing else.
fn bare(token: &str) -> &str {
    let word = token.trim_matches(|character: char| !character.is_alphanumeric() && !is_letter(character));
    if word.is_empty() { token.trim() } else { word }
}

pub fn word_keys(Sentence { text, tokens, .. }: &Sentence<'_>) -> Vec<u32> {
    let (mut keys, mut stem) = (Vec::with_capacity(tokens.len()), String::new());
    for token in tokens {
        let Some(word) = text.get(token.span.clone()).map(bare) else {
            // A byte-level token may hold only a part of a character.
            keys.push(xxh3_64(&text.as_bytes()[token.span.clone()]) as u32);
            continue;
        };
        // Numbers that start alike are not related.
        let length = if word.starts_with(char::is_numeric) { usize::MAX } else { STEM_CHARACTERS };
        stem.clear();
        stem.extend(word.chars().take(length).flat_map(char::to_lowercase));
        keys.push(xxh3_64_with_seed(stem.as_bytes(), u64::from(is_fragment(text, &token.span))) as u32);
    }
    keys
}
