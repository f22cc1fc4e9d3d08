//! The data that the HTML pages and `--json` show.

use std::collections::BTreeMap;

use kintok_base::error::Result;
use kintok_vocab::{Recognise, Tokenizer};
use serde::Serialize;
use serde_json::{Value, json};

use crate::cli::flags::respelled;
use crate::grouping::{Assessment, Candidate, Joined};
use crate::jobs::stats::{Comparison, Excerpt};
use crate::tokenizer::GroupedTokenizer;
use crate::words::AlignedPair;

#[derive(Serialize)]
pub(crate) struct Summary {
    pub vocab_size: usize,
    pub num_groups: usize,
    pub grouped_tokens: usize,
    pub group_sizes: BTreeMap<usize, usize>,
    pub modifier_translations: Vec<[String; 2]>,
}

impl Summary {
    pub fn new(tokenizer: &GroupedTokenizer) -> Self {
        let grouping = tokenizer.grouping();
        Self {
            vocab_size: grouping.vocab_size(),
            num_groups: grouping.num_groups(),
            grouped_tokens: grouping.groups().iter().map(Vec::len).filter(|&size| size > 1).sum(),
            group_sizes: grouping.group_sizes(),
            modifier_translations: tokenizer.modifier_translations().to_vec(),
        }
    }
}

#[derive(Serialize)]
pub(crate) struct Member<'a> {
    id: u32,
    pub text: String,
    pub language: Option<&'a str>,
    pub links: Option<u64>,
    pub score: Option<f64>,
    pub reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    joined: Option<(Joined, String)>,
}

/// A token's text, with the bytes of an incomplete character written out.
fn spelling(tokenizer: &GroupedTokenizer, id: u32) -> String {
    let mut text = String::new();
    for chunk in tokenizer.tokenizer().token_bytes(id).unwrap_or_default().utf8_chunks() {
        text.push_str(chunk.valid());
        text.extend(chunk.invalid().iter().map(|byte| format!("<0x{byte:02X}>")));
    }
    text
}

impl<'a> Member<'a> {
    fn new(id: u32, tokenizer: &'a GroupedTokenizer, found: Option<&Candidate>) -> Self {
        Self {
            id,
            text: spelling(tokenizer, id),
            joined: found
                .and_then(|found| found.joined)
                .map(|(how, other)| (how, spelling(tokenizer, other))),
            language: tokenizer.token_language(id),
            links: found.map(|found| found.links),
            score: found.map(|found| found.score),
            reason: found.and_then(|found| found.reason).map(respelled),
        }
    }
}

/// A token's group, with the evidence if the link counts were kept.
#[derive(Serialize)]
pub(crate) struct Group<'a> {
    group: u32,
    pub members: Vec<Member<'a>>,
    pub left_out: Vec<Member<'a>>,
}

impl<'a> Group<'a> {
    pub fn of(id: u32, tokenizer: &'a GroupedTokenizer, assessment: Option<&Assessment>) -> Self {
        let group = tokenizer.grouping().token_group()[id as usize];
        let Some(evidence) = assessment.and_then(|assessment| assessment.evidence(id)) else {
            let members = tokenizer.grouping().groups()[group as usize].iter();
            return Self {
                group,
                members: members.map(|&id| Member::new(id, tokenizer, None)).collect(),
                left_out: Vec::new(),
            };
        };
        let [members, left_out] = [evidence.members, evidence.left_out].map(|candidates| {
            candidates.iter().map(|found| Member::new(found.id, tokenizer, Some(found))).collect()
        });
        Self { group, members, left_out }
    }
}

/// The groups of two or more.
pub(crate) fn shared_groups<'a>(
    tokenizer: &'a GroupedTokenizer,
    assessment: Option<&Assessment>,
) -> impl Iterator<Item = Group<'a>> {
    let shared = tokenizer.grouping().groups().iter().filter(|members| members.len() > 1);
    shared.map(move |members| Group::of(members[0], tokenizer, assessment))
}

pub(crate) fn groups_page(tokenizer: &GroupedTokenizer, assessment: Option<&Assessment>) -> Value {
    let alone = tokenizer.grouping().groups().iter().filter(|members| members.len() == 1);
    let mut best_matches = BTreeMap::new();
    for id in 0..tokenizer.vocab_size() as u32 {
        if let Some((partner, score)) = assessment.and_then(|assessment| assessment.best_match(id))
            && (partner as usize) < tokenizer.vocab_size()
        {
            best_matches.insert(id, (spelling(tokenizer, partner), score as f32));
        }
    }
    let mut data = json!(Summary::new(tokenizer));
    data["groups"] = shared_groups(tokenizer, assessment).map(|group| json!(group)).collect();
    data["alone"] = alone.map(|members| json!(Group::of(members[0], tokenizer, assessment))).collect();
    data["own_translations"] = (0..tokenizer.vocab_size() as u32)
        .filter(|&id| assessment.is_some_and(|assessment| assessment.is_own_translation(id)))
        .collect();
    data["best"] = json!(best_matches);
    data["settings"] = json!(assessment.map(Assessment::limits));
    data
}

/// The text split into one span per token. Tokens that share a character share a span.
fn coloured(tokenizer: &Tokenizer, Excerpt { text, is_cut }: &Excerpt) -> Result<Value> {
    let positions = tokenizer.positions(text, Recognise::None)?;
    let (mut runs, mut start) = (Vec::<(&str, String)>::new(), 0);
    for position in &positions {
        let (end, label) =
            (text.ceil_char_boundary(position.span.end).max(start), tokenizer.describe(position));
        match runs.last_mut() {
            Some((_, earlier)) if end == start => earlier.extend([" ", &label]),
            _ => runs.push((&text[start..end], label)),
        }
        start = end;
    }
    Ok(json!({"count": positions.len(), "runs": runs, "is_cut": is_cut}))
}

pub(crate) fn stats_page(tokenizers: &[(String, Tokenizer)], comparison: &Comparison) -> Result<Value> {
    let mut samples = Vec::new();
    for file in &comparison.samples {
        let lines = file.iter().map(|excerpt| {
            tokenizers.iter().map(|(_, tokenizer)| coloured(tokenizer, excerpt)).collect::<Result<Value>>()
        });
        samples.push(lines.collect::<Result<Value>>()?);
    }
    let names = Vec::from_iter(tokenizers.iter().map(|(name, _)| name));
    Ok(
        json!({"tokenizers": names, "rows": comparison.rows, "samples": samples, "is_parallel": comparison.is_parallel}),
    )
}

#[derive(Serialize)]
struct WordLink<'a> {
    first: usize,
    second: usize,
    words: [&'a str; 2],
    confidence: f64,
}

/// An aligned pair for output. It borrows its words, since a pair can have millions.
#[derive(Serialize)]
pub(crate) struct LinkedPair<'a> {
    words: [Vec<&'a str>; 2],
    links: Vec<WordLink<'a>>,
    offsets: [Vec<[usize; 2]>; 2],
    score: f64,
}

pub(crate) fn linked_pair(pair: &AlignedPair) -> LinkedPair<'_> {
    let words = pair.words();
    let links = pair.links.iter().map(|link| WordLink {
        first: link.first,
        second: link.second,
        words: [words[0][link.first], words[1][link.second]],
        // Rounded up, so that no link shows a confidence of 0.
        confidence: (f64::from(link.confidence) * 1e4).ceil() / 1e4,
    });
    let offsets = pair.offsets().map(|spans| spans.into_iter().map(|span| [span.start, span.end]).collect());
    LinkedPair { links: links.collect(), words, offsets, score: (f64::from(pair.score) * 1e4).round() / 1e4 }
}
