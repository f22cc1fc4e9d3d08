//! Repairs a pre-tokenizer that separates letters from their combining marks. GPT-2's splits a Hindi word at each
//! vowel sign, and since merges stay inside pre-tokens, no new token could join the parts.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use kintok_base::error::Result;
use kintok_base::progress::Progress;
use kintok_base::text::{CharClass, is_letter, kind};
use kintok_base::texts::Texts;
use serde_json::{Value, json};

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

/// A pre-tokenizer as the split that can be repaired, and the stages around it.
struct Stages {
    before: Vec<Value>,
    split: Split,
    after: Vec<Value>,
}

impl Stages {
    fn of(pre_tokenizer: &Value) -> Option<Self> {
        let mut stages =
            pre_tokenizer["pretokenizers"].as_array().cloned().unwrap_or_else(|| vec![pre_tokenizer.clone()]);
        let mut last = stages.iter().position(|stage| stage["type"] == "ByteLevel")?;
        // After a separate split, `ByteLevel` would put a space before every word. This stage puts it before the text.
        if stages[last]["add_prefix_space"] == true && stages[last]["use_regex"] != false {
            stages[last]["add_prefix_space"] = false.into();
            stages.insert(
                last,
                json!({"type": "Metaspace", "replacement": " ", "prepend_scheme": "always", "split": false}),
            );
            last += 1;
        }
        // After `ByteLevel`, `Digits` also cuts at the bytes that are written `¼` or `²`, which many letters have. No old
        // merge lies across such a cut, so leaving it out changes no old token.
        for stage in stages[last..].iter_mut().filter(|stage| stage["type"] == "Digits") {
            *stage =
                crate::file::isolate(if stage["individual_digits"] == true { "[0-9]" } else { "[0-9]+" });
        }
        (0..=last).find_map(|first| {
            let split =
                Split::from_json(&json!({"type": "Sequence", "pretokenizers": stages[first..=last]}))?;
            Some(Self { before: stages[..first].to_vec(), split, after: stages[last + 1..].to_vec() })
        })
    }

    fn with_marks(&self, tokenizer: &Tokenizer, marks: &BTreeSet<char>) -> Result<Tokenizer> {
        let mut file: Value =
            serde_json::from_str(tokenizer.to_json()).expect("it was parsed when it was loaded");
        let split = Split { marks: Marks::Only(as_ranges(marks)), ..self.split.clone() }.to_json();
        let own = split["pretokenizers"].as_array().map_or(std::slice::from_ref(&split), Vec::as_slice);
        file["pre_tokenizer"] =
            json!({"type": "Sequence", "pretokenizers": ([&self.before, own, &self.after].concat())});
        Tokenizer::from_json(format!("{file:#}"))
    }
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
    let Some(stages) = Stages::of(&tokenizer.file().pre_tokenizer) else { return Ok(None) };
    let earlier: BTreeSet<char> = match &stages.split.marks {
        Marks::All => return Ok(None),
        Marks::None => BTreeSet::new(),
        Marks::Only(ranges) => ranges.iter().cloned().flatten().collect(),
    };
    let mut wanted = &marks_used(tokenizer, corpus, progress)? - &earlier;
    while !wanted.is_empty() {
        let mended = stages.with_marks(tokenizer, &(&wanted | &earlier))?;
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
