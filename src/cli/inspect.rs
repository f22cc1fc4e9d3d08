//! The commands that look at groups, and at what an adapted model was taught.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use kintok_base::files;
use kintok_base::text::{is_letter, quoted};
use kintok_corpus::{Corpus, Source};
use kintok_vocab::{NewToken, Tokenizer};
use serde_json::json;

use super::flags::usage;
use super::gloss::{adaptation_page, gloss_lines};
use super::output::{Html, Output, table, tokenizer_files};
use super::reading::SourceFlags;
use super::report::{Group, Page, Summary, groups_page, shared_groups};
use crate::eval::{self, Reach};
use crate::jobs::gloss::Glosser;
use crate::tokenizer::GroupedTokenizer;
use crate::traits::Tokenize;

/// The frequency percentiles at which example groups are picked.
const TYPICAL_PLACES: [usize; 5] = [3, 8, 16, 30, 50];

fn member_with_language(tokenizer: &GroupedTokenizer, id: u32) -> String {
    let text = quoted(&tokenizer.tokenizer().token_text(id).unwrap_or_default());
    match tokenizer.token_language(id).filter(|name| !name.starts_with("und")) {
        Some(language) => format!("{text} {language}"),
        None => text,
    }
}

/// A few example groups, from common to rare. The highest-scoring groups would be mostly names.
pub fn typical_groups(tokenizer: &GroupedTokenizer) -> Result<Vec<&Vec<u32>>> {
    let Some(counts) = tokenizer.counts()? else { return Ok(Vec::new()) };
    let occurrences = counts.occurrences(tokenizer.vocab_size());
    let mut groups = Vec::from_iter(tokenizer.grouping().groups().iter().filter(|members| members.len() > 1));
    groups.retain(|members| {
        tokenizer.unit_text(members[0]).is_some_and(|text| text.chars().filter(|&c| is_letter(c)).count() > 1)
    });
    groups.sort_by_cached_key(|members| {
        Reverse(members.iter().map(|&id| u128::from(occurrences[id as usize])).sum::<u128>())
    });
    let places = BTreeSet::from(TYPICAL_PLACES.map(|percent| groups.len() * percent / 100));
    Ok(places.into_iter().filter_map(|place| groups.get(place).copied()).collect())
}

pub fn reach_line(Reach { language, against, reach, pairs, .. }: &Reach, what: &str) -> String {
    format!("reach of {language} against {against}: {reach:.1}% ({pairs} {what})")
}

/// A line with the vocabulary's sizes, followed by one line for each of `groups`.
pub fn summary_lines(tokenizer: &GroupedTokenizer, groups: &[&Vec<u32>]) -> Vec<String> {
    let Summary { vocab_size, num_groups, grouped_tokens, group_sizes, modifier_translations } =
        Summary::new(tokenizer);
    let shared = num_groups - (vocab_size - grouped_tokens);
    let mut lines = vec![
        format!(
            "vocabulary: {vocab_size} tokens in {num_groups} groups ({grouped_tokens} tokens in {shared} groups of 2+)"
        ),
        format!("group sizes: {group_sizes:?}"),
    ];
    if !modifier_translations.is_empty() {
        let pairs = modifier_translations.iter().map(|[a, b]| format!("{} = {}", quoted(a), quoted(b)));
        lines.push(format!("modifiers that translate each other: {}", Vec::from_iter(pairs).join(", ")));
    }
    for members in groups {
        let members = members.iter().map(|&id| member_with_language(tokenizer, id));
        lines.push(format!("  {}", Vec::from_iter(members).join(" | ")));
    }
    lines
}

fn evidence_lines(word: &str, group: &Group<'_>) -> Vec<String> {
    let mut rows = Vec::new();
    for member in group
        .members
        .iter()
        .chain(&group.left_out)
        .filter(|member| member.links.is_some() || member.language.is_some())
    {
        let mut row = vec![String::new(), quoted(&member.text), member.language.unwrap_or("").to_owned()];
        if let Some((links, score)) = member.links.zip(member.score) {
            row.extend([format!("{links} links"), format!("score {score:.2}")]);
        }
        row.extend(member.reason.as_ref().map(|reason| format!("left out: {reason}")));
        rows.push(row);
    }
    let members = Vec::from_iter(group.members.iter().map(|member| quoted(&member.text))).join(", ");
    [format!("{}: [{members}]", quoted(word))].into_iter().chain(table(&rows)).collect()
}

/// Describes which source tokens a new token's embedding was initialised from.
fn initialisation(tokenizer: &Tokenizer, token: &NewToken) -> String {
    let text = |id| quoted(&tokenizer.token_text(id).unwrap_or_default());
    if token.taught.is_empty() {
        return format!(
            "new, and spelled {}",
            Vec::from_iter(token.pieces.iter().map(|&id| text(id))).join(" ")
        );
    }
    let shares = token.taught.iter().map(|&(id, share)| format!("{} {:.0}%", text(id), 100.0 * share));
    format!("initialised from: {}", Vec::from_iter(shares).join(", "))
}

#[derive(Args)]
pub struct Inspect {
    /// A saved tokenizer, or an adapted model
    dir: PathBuf,
    /// Gloss a sentence token by token, with how well the adapted model knows each
    #[arg(long, value_name = "SENTENCE", conflicts_with_all = ["word", "html", "limit"], allow_hyphen_values = true)]
    text: Option<String>,
    /// Show these words' groups and meanings, with the evidence; a word in a sentence starts with a space, as in " king"
    #[arg(long, num_args = 1.., conflicts_with = "html")]
    word: Vec<String>,
    /// How many groups to list
    #[arg(long, value_name = "N", default_value = "20", conflicts_with_all = ["word", "html"])]
    limit: usize,
    #[command(flatten)]
    html: Html,
}

impl Inspect {
    pub fn run(self, output: &mut Output) -> Result<()> {
        let tokenizer = GroupedTokenizer::from_pretrained(&self.dir)?;

        let others = files::under(&self.dir)
            .into_iter()
            .filter(|name| !name.ends_with(".html"))
            .map(|name| self.dir.join(name));
        self.html.check(&[tokenizer_files(&self.dir), others.collect()].concat())?;
        let glosser = Glosser::open(&self.dir, &output.progress)?;
        if let Some(text) = &self.text {
            let tokens = glosser.text(text)?;
            return output.report(&tokens, gloss_lines(&tokens));
        }
        if let Some(path) = self.html.html.as_ref().filter(|_| glosser.report.is_some()) {
            return output.page(path, Page::Adaptation, &adaptation_page(&glosser));
        }
        let wants_evidence = !self.word.is_empty() || self.html.html.is_some() || output.json;
        let assessment = if wants_evidence { tokenizer.assess()? } else { None };
        if let Some(path) = &self.html.html {
            return output.page(path, Page::Groups, &groups_page(&tokenizer, assessment.as_ref()));
        }
        if self.word.is_empty() {
            let mut data = json!(Summary::new(&tokenizer));
            data["groups"] =
                json!(Vec::from_iter(shared_groups(&tokenizer, assessment.as_ref()).take(self.limit)));
            let first =
                tokenizer.grouping().groups().iter().filter(|members| members.len() > 1).take(self.limit);
            let mut lines = summary_lines(&tokenizer, &Vec::from_iter(first));
            let taught =
                Vec::from_iter(tokenizer.new_tokens()?.into_iter().filter(|token| !token.taught.is_empty()));
            if !taught.is_empty() {
                lines.push(format!(
                    "{} new tokens were initialised from aligned source tokens, such as:",
                    taught.len()
                ));
            }
            for token in
                taught.iter().step_by(taught.len().div_ceil(self.limit.max(1)).max(1)).take(self.limit)
            {
                lines.push(format!(
                    "  {}  {}",
                    member_with_language(&tokenizer, token.id),
                    initialisation(tokenizer.tokenizer(), token)
                ));
            }
            return output.report(&data, lines);
        }
        let added = tokenizer.new_tokens()?;
        let mut groups = BTreeMap::new();
        let mut lines = Vec::new();
        for word in &self.word {
            // If the word is not a token as typed, try it with a leading space.
            let plain = tokenizer.tokenizer();
            let id = match glosser.token_of(word).map_or_else(|| plain.find(word), Ok) {
                Ok(id) => id,
                Err(_) if !plain.forms(word).is_empty() => plain.forms(word)[0],
                Err(error) if glosser.report.is_none() => return Err(error.into()),
                Err(_) => {
                    let tokens = glosser.text(word)?;
                    lines.push(format!("{} has no token of its own. Alone, it is read as:", quoted(word)));
                    lines.extend(gloss_lines(&tokens));
                    groups.insert(word, json!({"tokens": tokens}));
                    continue;
                }
            };
            let group = Group::of(id, &tokenizer, assessment.as_ref());
            lines.extend(evidence_lines(word, &group));
            let mut data = json!(group);
            if let Some(token) = added.iter().find(|token| token.id == id) {
                lines.push(format!("  {}", initialisation(plain, token)));
                lines.extend(token.confidence.map(|confidence| format!("  confidence: {confidence:.2}")));
                data["confidence"] = json!(token.confidence);
                data["taught"] = token
                    .taught
                    .iter()
                    .map(|&(old, share)| json!({"id": old, "text": plain.token_text(old), "share": share}))
                    .collect();
            }
            groups.insert(word, data);
        }
        output.report(&groups, lines)
    }
}

#[derive(Args)]
pub struct EvalGroups {
    /// A saved tokenizer
    dir: PathBuf,
    /// A word list: a source word and a target word in each row
    #[arg(long, value_name = "FILE", required_unless_present = "pairs")]
    dictionary: Option<Source>,
    /// Pairs that the tokenizer has not seen, to measure each language's reach on
    #[arg(long, value_name = "SOURCE", num_args = 1..)]
    pairs: Vec<Source>,
    #[command(flatten)]
    read: SourceFlags,
}

impl EvalGroups {
    pub fn run(mut self, output: &mut Output) -> Result<()> {
        self.read.apply(if self.pairs.is_empty() {
            self.dictionary.as_mut_slice()
        } else {
            &mut self.pairs
        })?;
        let (tokenizer, options) = (GroupedTokenizer::from_pretrained(&self.dir)?, self.read.options());
        let (mut data, mut lines) = (json!({}), Vec::new());
        if let Some(dictionary) = &self.dictionary {
            if self.pairs.is_empty() && options.limit.is_some() {
                return Err(usage("--limit has no effect without --pairs; remove it"));
            }
            let score = eval::score_groups(&tokenizer, dictionary, &output.progress)?;
            let eval::GroupScore { precision, recall, f1, found, groupable } = &score;
            lines.push(format!("precision {precision:.1}  recall {recall:.1}  F1 {f1:.1}  ({found} of {groupable} words found)"));
            data = json!(score);
        }
        if !self.pairs.is_empty() {
            let found = eval::reach(&tokenizer, &Corpus::read(&self.pairs, &options, &output.progress)?)?;
            lines.extend(found.iter().map(|reach| reach_line(reach, "pairs")));
            // The top-level keys of the JSON hold the figures for the second language of the first pair.
            for key in ["reach", "confirmed", "by_chance"] {
                data[key] = json!(found.first())[key].take();
            }
            data["languages"] = json!(found);
        }
        output.report(&data, lines)
    }
}
