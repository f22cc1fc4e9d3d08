//! The commands that look at groups.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use serde::Serialize;
use serde_json::json;

use super::output::{Html, Output, table};
use crate::grouping::{Assessment, Candidate};
use crate::report::Page;
use crate::text::quoted;
use crate::{GroupedTokenizer, eval};

#[derive(Serialize)]
pub struct Summary {
    vocab_size: usize,
    num_groups: usize,
    grouped_tokens: usize,
    group_sizes: BTreeMap<usize, usize>,
    modifier_translations: Vec<[String; 2]>,
}

impl Summary {
    pub fn new(tokenizer: &GroupedTokenizer) -> Self {
        let (grouping, modifier_translations) =
            (tokenizer.grouping(), tokenizer.modifier_translations().to_vec());
        let grouped_tokens = grouping.groups().iter().map(Vec::len).filter(|&size| size > 1).sum();
        Self {
            vocab_size: grouping.vocab_size(),
            num_groups: grouping.num_groups(),
            grouped_tokens,
            group_sizes: grouping.group_sizes(),
            modifier_translations,
        }
    }

    pub fn lines(&self) -> Vec<String> {
        let Self { vocab_size, num_groups, grouped_tokens, group_sizes, .. } = self;
        let shared = num_groups - (vocab_size - grouped_tokens);
        let mut lines = vec![
            format!(
                "vocabulary: {vocab_size} tokens in {num_groups} groups ({grouped_tokens} tokens in {shared} groups of 2+)"
            ),
            format!("group sizes: {group_sizes:?}"),
        ];
        let modifiers: Vec<String> = self
            .modifier_translations
            .iter()
            .map(|[a, b]| format!("{} = {}", quoted(a), quoted(b)))
            .collect();
        lines.extend(
            (!modifiers.is_empty())
                .then(|| format!("modifiers that translate each other: {}", modifiers.join(", "))),
        );
        lines
    }
}

/// The first groups of two or more, a line each.
pub fn group_lines(tokenizer: &GroupedTokenizer, limit: usize) -> Vec<String> {
    let member = |&id: &u32| {
        let language = tokenizer
            .token_language(id)
            .filter(|name| !name.starts_with("und"))
            .map(|name| format!(" {name}"));
        quoted(&tokenizer.tokenizer().token_text(id).unwrap_or_default()) + &language.unwrap_or_default()
    };
    let groups = tokenizer.grouping().groups().iter().filter(|members| members.len() > 1).take(limit);
    groups.map(|members| format!("  {}", Vec::from_iter(members.iter().map(member)).join(" | "))).collect()
}

#[derive(Serialize)]
struct Member<'a> {
    id: u32,
    text: String,
    language: Option<&'a str>,
    links: Option<u64>,
    score: Option<f64>,
    reason: Option<&'static str>,
}

#[derive(Serialize)]
struct Group<'a> {
    group: u32,
    members: Vec<Member<'a>>,
    left_out: Vec<Member<'a>>,
}

impl<'a> Group<'a> {
    fn of(id: u32, tokenizer: &'a GroupedTokenizer, assessment: Option<&Assessment>) -> Self {
        let member = |id: u32, found: Option<&Candidate>| Member {
            id,
            text: tokenizer.tokenizer().token_text(id).unwrap_or_default(),
            language: tokenizer.token_language(id),
            links: found.map(|found| found.links),
            score: found.map(|found| found.score),
            reason: found.and_then(|found| found.reason),
        };
        let (group, evidence) = (
            tokenizer.grouping().token_group()[id as usize],
            assessment.and_then(|assessment| assessment.evidence(id)),
        );
        let members = tokenizer.grouping().groups()[group as usize].iter().enumerate();
        Self {
            group,
            members: members
                .map(|(index, &id)| member(id, evidence.as_ref().map(|evidence| &evidence.members[index])))
                .collect(),
            left_out: evidence
                .iter()
                .flat_map(|evidence| &evidence.left_out)
                .map(|found| member(found.id, Some(found)))
                .collect(),
        }
    }

    fn lines(&self, word: &str) -> Vec<String> {
        let row = |member: &Member| {
            let figures = member
                .links
                .zip(member.score)
                .map(|(links, score)| vec![format!("{links} links"), format!("score {score:.2}")]);
            let reason = member.reason.map(|reason| format!("left out: {reason}"));
            [String::new(), quoted(&member.text), member.language.unwrap_or("").to_owned()]
                .into_iter()
                .chain(figures.unwrap_or_default())
                .chain(reason)
                .collect()
        };
        let rows: Vec<Vec<String>> = self
            .members
            .iter()
            .chain(&self.left_out)
            .filter(|member| member.links.is_some() || member.language.is_some())
            .map(row)
            .collect();
        let members = Vec::from_iter(self.members.iter().map(|member| quoted(&member.text))).join(", ");
        [format!("{}: [{members}]", quoted(word))].into_iter().chain(table(&rows)).collect()
    }
}

#[derive(Args)]
pub struct Inspect {
    /// A saved tokenizer
    dir: PathBuf,
    /// Show these tokens' groups and the evidence; a word in a sentence starts with a space, as in " king"
    #[arg(long, num_args = 1.., conflicts_with = "html")]
    word: Vec<String>,
    /// How many groups to list
    #[arg(long, value_name = "N", default_value = "20")]
    limit: usize,
    #[command(flatten)]
    html: Html,
}

impl Inspect {
    pub fn run(self, output: &mut Output) -> Result<()> {
        let tokenizer = GroupedTokenizer::from_pretrained(&self.dir)?;
        let wants_evidence = !self.word.is_empty() || self.html.html.is_some() || output.json;
        let assessment = if wants_evidence { tokenizer.assess()? } else { None };
        let group_of = |id| Group::of(id, &tokenizer, assessment.as_ref());
        if !self.word.is_empty() {
            let groups = self
                .word
                .iter()
                .map(|word| Ok(group_of(tokenizer.tokenizer().find(word)?)))
                .collect::<Result<Vec<_>>>()?;
            return output.report(
                &BTreeMap::from_iter(self.word.iter().zip(&groups)),
                self.word.iter().zip(&groups).flat_map(|(word, group)| group.lines(word)),
            );
        }
        let summary = Summary::new(&tokenizer);
        let groups = tokenizer
            .grouping()
            .groups()
            .iter()
            .filter(|members| members.len() > 1)
            .map(|members| group_of(members[0]));
        let mut data = json!(summary);
        data["groups"] = json!(Vec::from_iter(groups.take(if self.html.html.is_some() {
            usize::MAX
        } else {
            self.limit
        })));
        match &self.html.html {
            Some(path) => output.page(path, Page::Groups, &data),
            None => {
                output.report(&data, summary.lines().into_iter().chain(group_lines(&tokenizer, self.limit)))
            }
        }
    }
}

#[derive(Args)]
pub struct EvalGroups {
    /// A saved tokenizer
    dir: PathBuf,
    /// One source word, a tab and a target word on each line
    #[arg(long, value_name = "FILE")]
    dictionary: PathBuf,
}

impl EvalGroups {
    pub fn run(self, output: &mut Output) -> Result<()> {
        let score = eval::score_groups(&GroupedTokenizer::from_pretrained(&self.dir)?, &self.dictionary)?;
        let eval::GroupScore { precision, recall, f1, found, groupable } = &score;
        output.report(&score, [format!("precision {precision:.1}  recall {recall:.1}  F1 {f1:.1}  ({found} of {groupable} words found)")])
    }
}
