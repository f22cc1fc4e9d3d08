//! The commands that look at groups.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use serde_json::json;

use super::flags::Need;
use super::output::{Html, Output, table, tokenizer_files};
use super::reading::SourceFlags;
use crate::report::{Group, Page, Summary, groups_page, shared_groups};
use crate::text::quoted;
use crate::{GroupedTokenizer, Source, eval};

fn member_with_language(tokenizer: &GroupedTokenizer, id: u32) -> String {
    let text = quoted(&tokenizer.tokenizer().token_text(id).unwrap_or_default());
    match tokenizer.token_language(id).filter(|name| !name.starts_with("und")) {
        Some(language) => format!("{text} {language}"),
        None => text,
    }
}

/// The sizes, and the first `limit` groups of two or more.
pub fn summary_lines(tokenizer: &GroupedTokenizer, limit: usize) -> Vec<String> {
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
    for members in tokenizer.grouping().groups().iter().filter(|members| members.len() > 1).take(limit) {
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
        row.extend(member.reason.map(|reason| format!("left out: {reason}")));
        rows.push(row);
    }
    let members = Vec::from_iter(group.members.iter().map(|member| quoted(&member.text))).join(", ");
    [format!("{}: [{members}]", quoted(word))].into_iter().chain(table(&rows)).collect()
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
        output.expect(Need::Listing, self.word.is_empty() && self.html.html.is_none());
        self.html.check(&[tokenizer_files(&self.dir), vec![self.dir.join("link-counts.json")]].concat())?;
        let wants_evidence = !self.word.is_empty() || self.html.html.is_some() || output.json;
        let assessment = if wants_evidence { tokenizer.assess()? } else { None };
        if let Some(path) = &self.html.html {
            return output.page(path, Page::Groups, &groups_page(&tokenizer, assessment.as_ref()));
        }
        if self.word.is_empty() {
            let mut data = json!(Summary::new(&tokenizer));
            data["groups"] =
                json!(Vec::from_iter(shared_groups(&tokenizer, assessment.as_ref()).take(self.limit)));
            return output.report(&data, summary_lines(&tokenizer, self.limit));
        }
        let (mut groups, mut lines) = (BTreeMap::new(), Vec::new());
        for word in &self.word {
            // A word that is no token as it is written may be one inside a sentence.
            let plain = tokenizer.tokenizer();
            let id = plain.find(word).or_else(|error| plain.forms(word).first().copied().ok_or(error))?;
            let group = Group::of(id, &tokenizer, assessment.as_ref());
            lines.extend(evidence_lines(word, &group));
            groups.insert(word, group);
        }
        output.report(&groups, lines)
    }
}

#[derive(Args)]
pub struct EvalGroups {
    /// A saved tokenizer
    dir: PathBuf,
    /// A word list: a source word and a target word in each row
    #[arg(long, value_name = "FILE")]
    dictionary: Source,
    #[command(flatten)]
    read: SourceFlags,
}

impl EvalGroups {
    pub fn run(mut self, output: &mut Output) -> Result<()> {
        self.read.apply(std::slice::from_mut(&mut self.dictionary), output);
        let tokenizer = GroupedTokenizer::from_pretrained(&self.dir)?;
        let score =
            eval::score_groups_with(&tokenizer, &self.dictionary, &self.read.options(), &output.progress)?;
        let eval::GroupScore { precision, recall, f1, found, groupable } = &score;
        output.report(&score, [format!("precision {precision:.1}  recall {recall:.1}  F1 {f1:.1}  ({found} of {groupable} words found)")])
    }
}
