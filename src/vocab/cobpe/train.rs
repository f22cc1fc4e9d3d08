//! Learning CoBPE's base vocabulary.

use std::path::Path;

use rustc_hash::{FxHashMap, FxHashSet};

use super::chunks::{Chunk, chunks, lowered, split_elision};
use super::{MAX_SLOTS, Modifiers, SlotKind, auto};
use crate::error::fail;
use crate::vocab::byte_level::{to_bytes, to_token};
use crate::vocab::file;
use crate::vocab::train::{Recipe, Weights, Words};
use crate::{Corpus, Progress, Result, TokenizerConfig};

/// Learned beyond the target, to make up for those that are dropped.
const SPARE_TOKENS: usize = 2048;

/// The modifiers that the configuration names, or `None` if they are to be learned.
fn given(config: &TokenizerConfig) -> Result<Option<Modifiers>> {
    match config.modifiers.as_deref().unwrap_or("en") {
        "auto" => Ok(None),
        path if Path::new(path).is_file() => Modifiers::load(path).map(Some),
        names => Modifiers::presets(&Vec::from_iter(names.split(','))).map(Some),
    }
}

pub fn check(config: &TokenizerConfig) -> Result<()> {
    if config.max_slots.is_some_and(|slots| !(auto::FIXED_SLOTS..=MAX_SLOTS).contains(&slots)) {
        fail!(Config, "--max-slots must be from {} to {MAX_SLOTS}", auto::FIXED_SLOTS);
    }
    if config.max_values.is_some_and(|values| !(1..=1024).contains(&values)) {
        fail!(Config, "--max-values must be from 1 to 1024");
    }
    given(config).map(drop)
}

pub(in crate::vocab) fn count_words(
    corpus: &Corpus,
    modifiers: &Modifiers,
    weights: &Weights,
    progress: &Progress,
) -> Result<Words> {
    let values: FxHashSet<&str> =
        modifiers.slots().iter().flat_map(|slot| slot.values()).map(String::as_str).collect();
    let lowers = lowers(modifiers);
    weights.count(corpus, progress, |text, visit| {
        let lower = |word: &str| lowered(word).filter(|_| lowers);
        for (chunk, own) in chunks(text) {
            let is_value =
                |(start, _): &(&str, &str)| values.contains(lower(start).as_deref().unwrap_or(start));
            let own = split_elision(own)
                .filter(|parts| chunk == Chunk::Word && is_value(parts))
                .map_or(own, |(_, host)| host);
            visit(lower(own).as_deref().unwrap_or(own));
        }
        Ok(())
    })
}

fn lowers(modifiers: &Modifiers) -> bool {
    modifiers.slots().iter().any(|slot| slot.kind == SlotKind::Capital { of: Vec::new() })
}

pub(in crate::vocab) fn train(
    corpus: &Corpus,
    recipe: &Recipe,
    weights: &Weights,
    progress: &Progress,
) -> Result<String> {
    let config = recipe.config;
    let modifiers = given(config)?.map_or_else(|| auto::learn(corpus, weights, config, progress), Ok)?;
    let mut trainer =
        recipe.merge_trainer(&count_words(corpus, &modifiers, weights, progress)?, weights.unit)?;
    let mut tokens = trainer.tokens.clone();
    trainer.run(config.vocab_size + SPARE_TOKENS, progress)?;

    let learned: FxHashSet<&String> = trainer.tokens.iter().collect();
    let only_capitalises = |token: &str| {
        let lower = to_bytes(token).and_then(|bytes| lowered(str::from_utf8(&bytes).ok()?));
        lowers(&modifiers) && lower.is_some_and(|lower| learned.contains(&to_token(lower.as_bytes())))
    };
    let mut ids: FxHashMap<String, u32> =
        tokens.iter().cloned().zip(0..).skip(recipe.symbolic.len()).collect();
    let mut merges = Vec::new();
    for &[left, _, result] in &trainer.merges {
        let token = &trainer.tokens[result as usize];
        if tokens.len() == config.vocab_size || ids.contains_key(token) || only_capitalises(token) {
            continue;
        }
        let mut cuts =
            [trainer.tokens[left as usize].len()].into_iter().chain(token.char_indices().map(|(at, _)| at));
        if let Some(merge) =
            cuts.find_map(|at| Some([*ids.get(&token[..at])?, *ids.get(&token[at..])?, tokens.len() as u32]))
        {
            merges.push(merge);
            ids.insert(token.clone(), merge[2]);
            tokens.push(token.clone());
        }
    }
    let mut model = file::bpe_json(file::COBPE, &tokens, &merges);
    model["modifiers"] = serde_json::json!(modifiers);
    Ok(recipe.to_json(&model))
}
