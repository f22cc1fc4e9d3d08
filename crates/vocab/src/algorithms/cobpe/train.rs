//! CoBPE as an algorithm: its settings, and learning its base vocabulary.

use std::path::Path;

use kintok_base::error::{Result, fail};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use super::auto::{self, Budget};
use super::chunks::{Chunk, chunks, lowered, split_elision};
use super::encode::Cobpe;
use super::modifiers::{Modifiers, SlotKind};
use crate::algorithms::byte_bpe::{self, WordEncoder};
use crate::file::{self, Pipeline};
use crate::merging::Merge;
use crate::notation::{to_bytes, to_token};
use crate::tokenizer::{Recognise, Saved, Tokenizer, TokenizerModel};
use crate::training::trace::ReplayStep;
use crate::training::{CommonSettings, CountedWords, Method, Reserved, Symbolic, Training};

const KIND: &str = "KintokCoBPE";
/// Extra tokens to learn beyond the target size, to make up for the capitalised ones that are dropped.
const SPARE_TOKENS: usize = 2048;

enum Slots {
    Given(Modifiers),
    Learned(Budget),
    /// The presets of the corpus's languages, or learned if one has none.
    ByLanguage(Budget),
}

pub(crate) struct CobpeMethod {
    slots: Slots,
    min_pair_count: u64,
}

/// A preset's name wins over a file of that name, which `./en` still reaches.
fn named_modifiers(name: &str) -> Result<Modifiers> {
    match Modifiers::presets(&Vec::from_iter(name.split(','))) {
        Err(_) if Path::new(name).exists() => Modifiers::load(name),
        preset => preset,
    }
}

/// CoBPE's own settings.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::Args))]
#[serde(default)]
#[non_exhaustive]
pub struct CobpeSettings {
    /// CoBPE: auto to learn them, presets from en,fr,es,de,hi,id, or a file [default: the presets of the corpus's
    /// languages if each has one, else auto]
    #[cfg_attr(feature = "cli", arg(long))]
    pub modifiers: Option<String>,
    /// CoBPE with auto: the number of slots [default: 12]
    #[cfg_attr(feature = "cli", arg(long, value_name = "N"))]
    pub max_slots: Option<usize>,
    /// CoBPE with auto: the values for each language [default: 128]
    #[cfg_attr(feature = "cli", arg(long, value_name = "N"))]
    pub max_values: Option<usize>,
}

impl CobpeMethod {
    pub fn new(given: CobpeSettings, common: &mut CommonSettings) -> Result<Self> {
        let budget = Budget::new(given.max_slots, given.max_values)?;
        let has_budget = given.max_slots.or(given.max_values).is_some();
        let slots = match given.modifiers.as_deref() {
            None if !has_budget => Slots::ByLanguage(budget),
            None | Some("auto") => Slots::Learned(budget),
            Some(_) if has_budget => {
                fail!(Config, "`max_slots` and `max_values` apply only if `modifiers` is auto")
            }
            Some(name) => Slots::Given(named_modifiers(name)?),
        };
        Ok(Self { slots, min_pair_count: common.min_pair_count.take().unwrap_or(1) })
    }

    fn modifiers(&self, training: &Training<'_>) -> Result<Modifiers> {
        match &self.slots {
            Slots::Given(modifiers) => Ok(modifiers.clone()),
            Slots::Learned(budget) => auto::learn(training, *budget),
            // The few words that `explain` is given are too few to learn from.
            Slots::ByLanguage(_) if training.trace.is_some() => Modifiers::presets(&["en"]),
            Slots::ByLanguage(budget) => {
                let named = training.corpus.parts().iter().flat_map(|part| &part.languages);
                let languages: Option<Vec<&str>> = named.map(Option::as_deref).collect();
                let presets = languages.and_then(|languages| Modifiers::presets(&languages).ok());
                presets.map_or_else(|| auto::learn(training, *budget), Ok)
            }
        }
    }
}

impl Method for CobpeMethod {
    fn load(Saved { file, tokens, .. }: &Saved<'_>) -> anyhow::Result<Option<Box<dyn TokenizerModel>>> {
        if file.model.kind() != KIND {
            return Ok(None);
        }
        let words = WordEncoder::new(tokens, &file.model.merges(tokens)?, None);
        anyhow::ensure!(!words.lacks_bytes(), "a byte is missing");
        Ok(Some(Box::new(Cobpe::new(serde_json::from_value(file.model.modifiers.clone())?, words, tokens)?)))
    }

    fn fixed_tokens(&self, size: usize, reserved: &Reserved) -> Result<Vec<String>> {
        byte_bpe::first_tokens(size, reserved)
    }

    fn can_normalize(&self) -> bool {
        false
    }

    fn train(&self, training: &mut Training<'_>) -> Result<String> {
        let modifiers = self.modifiers(training)?;
        let words = count_hosts(training, &modifiers)?;
        let (learned, merges) =
            byte_bpe::learn(training, &words, self.min_pair_count, training.size + SPARE_TOKENS, None)?;
        let (tokens, merges) = drop_capitalised(training, &modifiers, &learned, &merges)?;
        let mut model = file::bpe_json(KIND, &tokens, &merges);
        model["modifiers"] = serde_json::json!(modifiers);
        Ok(Pipeline::default().to_json(&Symbolic::new(training.reserved).added, &model))
    }

    fn replay(&self, tokenizer: &Tokenizer, word: &str) -> Result<Vec<ReplayStep>> {
        let mut steps = Vec::new();
        for (number, position) in (1..).zip(tokenizer.positions(word, Recognise::None)?) {
            let covered = String::from_utf8_lossy(&word.as_bytes()[position.span.clone()]);
            steps.push(ReplayStep(
                format!("position {number}: {covered:?}"),
                vec![tokenizer.describe(&position)],
            ));
        }
        Ok(steps)
    }
}

/// Whether a slot capitalises the base, so that words are learned in lower case.
fn lowers(modifiers: &Modifiers) -> bool {
    modifiers.slots().iter().any(|slot| slot.kind == SlotKind::Capital { of: Vec::new() })
}

/// Counts the chunks as they will reach BPE: lowered, and without an elision that a slot takes.
fn count_hosts(training: &Training<'_>, modifiers: &Modifiers) -> Result<CountedWords> {
    let values: FxHashSet<&str> =
        modifiers.slots().iter().flat_map(|slot| slot.values()).map(String::as_str).collect();
    let lowers = lowers(modifiers);
    training.count_words(|text, visit| {
        for (chunk, mut host) in chunks(text) {
            if chunk == Chunk::Word
                && let Some((elision, rest)) = split_elision(host)
                && values.contains(if lowers { lowered(elision) } else { None }.as_deref().unwrap_or(elision))
            {
                host = rest;
            }
            visit(if lowers { lowered(host) } else { None }.as_deref().unwrap_or(host));
        }
        Ok(())
    })
}

fn lowered_token(token: &str) -> Option<String> {
    Some(to_token(lowered(str::from_utf8(&to_bytes(token)?).ok()?)?.as_bytes()))
}

/// Drops the `learned` tokens that are only another token capitalised, since the capital slot covers them.
fn drop_capitalised(
    training: &Training<'_>,
    modifiers: &Modifiers,
    learned: &[String],
    merges: &[Merge],
) -> Result<(Vec<String>, Vec<Merge>)> {
    let is_learned: FxHashSet<&String> = learned.iter().collect();
    let mut tokens = byte_bpe::first_tokens(training.size, training.reserved)?;
    let reserved_count = Symbolic::new(training.reserved).tokens.len();
    let mut ids: FxHashMap<String, u32> = tokens.iter().cloned().zip(0..).skip(reserved_count).collect();
    let mut kept = Vec::new();
    for merge in merges {
        let token = &learned[merge.result as usize];
        let only_capitalises =
            lowers(modifiers) && lowered_token(token).is_some_and(|lower| is_learned.contains(&lower));
        if tokens.len() == training.size || ids.contains_key(token) || only_capitalises {
            continue;
        }
        // If one of the merge's two parts was dropped, another pair of tokens may still spell the result.
        let own_cut = learned[merge.left as usize].len();
        for cut in [own_cut].into_iter().chain(token.char_indices().map(|(at, _)| at)) {
            if let (Some(&left), Some(&right)) = (ids.get(&token[..cut]), ids.get(&token[cut..])) {
                let result = tokens.len() as u32;
                kept.push(Merge { left, right, result });
                ids.insert(token.clone(), result);
                tokens.push(token.clone());
                break;
            }
        }
    }
    Ok((tokens, kept))
}
