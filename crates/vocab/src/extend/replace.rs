//! Gives new tokens the ids of old tokens that no text needs, so that the embedding matrix does not grow.

use kintok_base::error::{Result, fail};
use rustc_hash::{FxHashMap, FxHashSet};

use super::NewToken;
use super::kind::{ModelType, Vocabulary, WordModel};
use crate::notation::{CONTINUES, fallback_byte};
use crate::tokenizer::Tokenizer;

/// Whether the token must stay so that any text can be encoded: a special token, a byte or a single character.
fn is_basic(tokenizer: &Tokenizer, id: u32) -> bool {
    let token = &tokenizer.0.tokens[id];
    tokenizer.is_reserved(id)
        || tokenizer.unk_id() == Some(id)
        || tokenizer.0.model.end_of_word() == Some(token)
        || fallback_byte(token).is_some()
        || token.strip_prefix(CONTINUES).unwrap_or(token).chars().count() <= 1
}

/// Up to `count` unused ids below `old_size`, the rarest first.
fn unneeded_ids(
    tokenizer: &Tokenizer,
    vocabulary: &Vocabulary,
    used: &FxHashSet<u32>,
    old_size: u32,
    count: usize,
) -> Vec<u32> {
    // In BPE a token must also stay for as long as another is merged from it.
    let (mut dependants, mut parts) =
        (vec![0u32; vocabulary.tokens.len()], FxHashMap::<u32, Vec<u32>>::default());
    for merge in &vocabulary.merges {
        for part in [merge.left, merge.right] {
            dependants[part as usize] += 1;
            parts.entry(merge.result).or_default().push(part);
        }
    }
    // Vocabularies list their tokens from the commonest to the rarest.
    let mut free = Vec::new();
    for id in (0..old_size).rev().filter(|id| !used.contains(id) && !is_basic(tokenizer, *id)) {
        if free.len() < count && dependants[id as usize] == 0 {
            free.push(id);
            for &part in parts.get(&id).into_iter().flatten() {
                dependants[part as usize] -= 1;
            }
        }
    }
    free
}

/// Moves the `new` tokens of `extended` to the ids of old tokens that none of the `words` needs.
pub fn reuse_ids(
    extended: &Tokenizer,
    kind: ModelType,
    new: &mut [NewToken],
    words: &FxHashSet<String>,
) -> Result<Tokenizer> {
    let (model, old_size) = (WordModel::new(extended, kind)?, extended.vocab_size() - new.len());
    let mut used: FxHashSet<u32> = words.iter().flat_map(|word| model.encode(word)).collect();
    // Keep each new token's pieces, since its embedding is initialised from theirs.
    used.extend(new.iter().flat_map(|token| &token.pieces));
    let mut vocabulary = Vocabulary::of(extended);
    let free = unneeded_ids(extended, &vocabulary, &used, old_size as u32, new.len());
    if free.len() < new.len() {
        let (free, wanted) = (free.len(), new.len());
        fail!(
            Invalid,
            "only {free} tokens are unneeded, and {wanted} were to be replaced; lower `add`, or leave out `replace`"
        );
    }

    let gone: FxHashSet<u32> = free.iter().copied().collect();
    vocabulary.merges.retain(|merge| !gone.contains(&merge.result));
    for merge in &mut vocabulary.merges {
        for id in [&mut merge.left, &mut merge.right, &mut merge.result] {
            *id = (*id as usize).checked_sub(old_size).map_or(*id, |number| free[number]);
        }
    }
    for (token, &id) in new.iter_mut().zip(&free) {
        vocabulary.tokens.swap(id as usize, token.id as usize);
        vocabulary.scores.swap(id as usize, token.id as usize);
        token.id = id;
    }
    vocabulary.tokens.truncate(old_size);
    vocabulary.write(extended, kind)
}
