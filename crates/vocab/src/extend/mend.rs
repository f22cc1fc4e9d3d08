//! Repairs a pre-tokenizer that separates letters from their combining marks. GPT-2's splits a Hindi word at each
//! vowel sign, and since merges stay inside pre-tokens, no new token could join the parts.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use kintok_base::error::Result;
use kintok_base::progress::Progress;
use kintok_base::text::{CharClass, is_letter, kind};
use kintok_base::texts::Texts;
use serde_json::Value;

use crate::algorithms::byte_bpe::{Marks, Split};
use crate::tokenizer::{Tokenizer, normalized};

/// Unicode gives each script one or more blocks of this many codes, which hold its marks too.
const BLOCK: u32 = 128;
/// A script's marks are added to the pattern if the text has at least one for this many letters. Rarer ones are
/// noise.
const LETTERS_A_MARK: u64 = 1000;

fn marks_in(block: u32) -> impl Iterator<Item = char> {
    (block * BLOCK..(block + 1) * BLOCK)
        .filter_map(char::from_u32)
        .filter(|&mark| kind(mark) == CharClass::Mark)
}

/// The marks of the scripts that `corpus` is written in.
fn marks_used(tokenizer: &Tokenizer, corpus: &dyn Texts, progress: &Progress) -> Result<BTreeSet<char>> {
    let (mut letters, mut blocks) = (0, BTreeMap::new());
    corpus.for_each_text(progress, |_, _, text| {
        let text = normalized(text, tokenizer.0.normal_form);
        for (before, character) in text.chars().zip(text.chars().skip(1)) {
            letters += u64::from(is_letter(before));
            if is_letter(before) && kind(character) == CharClass::Mark {
                *blocks.entry(u32::from(character) / BLOCK).or_insert(0) += 1;
            }
        }
        Ok(())
    })?;
    blocks.retain(|_, marks| *marks * LETTERS_A_MARK >= letters);
    Ok(blocks.into_keys().flat_map(marks_in).collect())
}

fn as_ranges(marks: &BTreeSet<char>) -> Vec<RangeInclusive<char>> {
    let marks = Vec::from_iter(marks.iter().copied());
    let runs = marks.chunk_by(|&mark, &next| u32::from(mark) + 1 == u32::from(next));
    runs.map(|run| run[0]..=run[run.len() - 1]).collect()
}

fn with_marks(tokenizer: &Tokenizer, split: &Split, marks: &BTreeSet<char>) -> Result<Tokenizer> {
    let mut json: Value =
        serde_json::from_str(tokenizer.to_json()).expect("it was parsed when it was loaded");
    json["pre_tokenizer"] = Split { marks: Marks::Only(as_ranges(marks)), ..split.clone() }.to_json();
    Tokenizer::from_json(format!("{json:#}"))
}

/// The marks in those texts of `keep` that the two tokenizers encode differently.
fn marks_that_matter(
    keep: &dyn Texts,
    [old, new]: [&Tokenizer; 2],
    progress: &Progress,
) -> Result<BTreeSet<char>> {
    let mut marks = BTreeSet::new();
    keep.for_each_text(progress, |_, _, text| {
        let normal = normalized(text, old.0.normal_form);
        let mut found = normal.chars().filter(|&character| kind(character) == CharClass::Mark).peekable();
        if found.peek().is_some() && old.encode_special(text)? != new.encode_special(text)? {
            marks.extend(found);
        }
        Ok(())
    })?;
    Ok(marks)
}

/// A copy of `tokenizer` whose pre-tokenizer keeps the new text's marks with their letters, or `None` if nothing
/// would change.
pub fn mended(
    tokenizer: &Tokenizer,
    corpus: &dyn Texts,
    keep: Option<&dyn Texts>,
    progress: &Progress,
) -> Result<Option<Tokenizer>> {
    let Some(split) = Split::from_json(&tokenizer.file().pre_tokenizer) else { return Ok(None) };
    let earlier: BTreeSet<char> = match &split.marks {
        Marks::All => return Ok(None),
        Marks::None => BTreeSet::new(),
        Marks::Only(ranges) => ranges.iter().cloned().flatten().collect(),
    };
    let mut wanted = &marks_used(tokenizer, corpus, progress)? - &earlier;
    while !wanted.is_empty() {
        let mended = with_marks(tokenizer, &split, &(&wanted | &earlier))?;
        let in_the_way =
            keep.map(|keep| marks_that_matter(keep, [tokenizer, &mended], progress)).transpose()?;
        let in_the_way = &in_the_way.unwrap_or_default() & &wanted;
        if in_the_way.is_empty() {
            progress.note(format!(
                "the pre-tokenizer now keeps {} combining marks with their letters",
                wanted.len()
            ));
            return Ok(Some(mended));
        }
        progress.warn(format!(
            "the marks {in_the_way:?} stay cut from their letters, since the text to keep has them; take those lines out of it"
        ));
        wanted = &wanted - &in_the_way;
    }
    Ok(None)
}
