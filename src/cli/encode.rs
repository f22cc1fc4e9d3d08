//! The commands that turn text into ids and back.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use kintok_base::error::Error;
use kintok_base::text::char_spans;
use kintok_corpus::{Input, Text};
use kintok_vocab::{Draw, Position};
use serde_json::json;

use super::lines::{Numerals, convert_lines};
use super::output::Output;
use crate::tokenizer::{EncodeOptions, GroupedTokenizer};

#[derive(Args)]
pub struct Encode {
    /// A tokenizer: a folder or a Hub name
    dir: PathBuf,
    /// The text
    #[arg(required_unless_present = "input", conflicts_with = "input")]
    text: Option<String>,
    /// Encode each line of FILE; - is standard input
    #[arg(long, value_name = "FILE")]
    input: Option<PathBuf>,
    /// Print ids, with spaces between
    #[arg(long)]
    ids: bool,
    /// Print the characters that each token covers
    #[arg(long, conflicts_with_all = ["ids", "variant"])]
    offsets: bool,
    #[command(flatten)]
    options: EncodeOptions,
    /// Unigram: list the N likeliest segmentations with their probabilities
    #[arg(long, value_name = "N", group = "variant", conflicts_with = "input", value_parser = clap::value_parser!(u16).range(1..))]
    nbest: Option<u16>,
    /// Unigram: sample a segmentation in proportion to its probability to the power ALPHA
    #[arg(long, value_name = "ALPHA", group = "variant")]
    sample: Option<f64>,
    /// BPE-dropout: skip each merge with probability P
    #[arg(long, value_name = "P", group = "variant")]
    dropout: Option<f64>,
    /// The seed for --sample and --dropout
    #[arg(long, default_value_t, requires = "variant", conflicts_with = "nbest")]
    seed: u64,
}

impl Encode {
    pub fn run(self, output: &mut Output) -> Result<()> {
        let tokenizer = GroupedTokenizer::open(&self.dir, &output.progress)?;
        let text = self.text.as_deref().unwrap_or_default();
        match (&self.input, self.nbest) {
            (Some(path), _) => self.encode_file(&tokenizer, Input::open(path)?, output),
            (None, Some(count)) => self.list_best(&tokenizer, text, count.into(), output),
            (None, None) => Ok(output.line(self.show(&tokenizer, text, 1, output.json)?)?),
        }
    }

    fn draw(&self) -> Option<Draw> {
        self.sample.map(Draw::Sample).or(self.dropout.map(Draw::Dropout))
    }

    fn encode_file(&self, tokenizer: &GroupedTokenizer, input: Input, output: &mut Output) -> Result<()> {
        let json = output.json;
        let wants_plain_ids =
            self.ids && !json && self.draw().is_none() && tokenizer.tokenizer().modifiers().is_none();
        let Some(numerals) = &wants_plain_ids.then(|| Numerals::new(tokenizer.vocab_size())).flatten() else {
            return convert_lines(input, output, |text, number, line| {
                line.extend(self.show(tokenizer, text, number, json)?.bytes());
                Ok(())
            });
        };
        let (options, mut ids) = (self.options, Vec::new());
        convert_lines(input, output, move |text, _, line| {
            ids.clear();
            tokenizer.encode_into(text, options, &mut ids)?;
            numerals.write(&ids, line);
            Ok(())
        })
    }

    fn list_best(
        &self,
        tokenizer: &GroupedTokenizer,
        text: &str,
        count: usize,
        output: &mut Output,
    ) -> Result<()> {
        let [bos, eos] = tokenizer.ends(self.options)?;
        let mut found =
            tokenizer.tokenizer().nbest(text, count, tokenizer.recognised(text, self.options)?)?;
        let mut lines = Vec::new();
        for path in &mut found {
            path.ids.splice(0..0, bos);
            path.ids.extend(eos);
            let shown = path.ids.iter().map(|&id| {
                if self.ids {
                    id.to_string()
                } else {
                    tokenizer.id_to_token(id).unwrap_or_default().to_owned()
                }
            });
            lines.push(format!("{:.6}\t{}", path.probability, Vec::from_iter(shown).join(" ")));
        }
        output.report(&found, lines)
    }

    /// Encodes the text of line `number` into positions.
    fn positions(
        &self,
        tokenizer: &GroupedTokenizer,
        text: &str,
        number: u64,
    ) -> Result<Vec<Position>, Error> {
        let Some(draw) = self.draw() else { return tokenizer.encode_positions(text, self.options) };
        // Seeding each line separately makes the result independent of the thread count.
        let seed = self.seed.wrapping_add((number - 1) << 32);
        let ids = tokenizer.tokenizer().encode_drawn(
            text,
            draw,
            seed,
            tokenizer.recognised(text, self.options)?,
        )?;
        let [bos, eos] = tokenizer.ends(self.options)?;
        Ok(bos.into_iter().chain(ids).chain(eos).map(|id| Position::plain(id, 0..0, 0)).collect())
    }

    fn show(
        &self,
        tokenizer: &GroupedTokenizer,
        text: &str,
        number: u64,
        json: bool,
    ) -> Result<String, Error> {
        let (plain, positions) = (tokenizer.tokenizer(), self.positions(tokenizer, text, number)?);
        if self.ids && !json {
            let mut line = String::with_capacity(text.len() * 4);
            for (index, position) in positions.iter().enumerate() {
                line.extend((index > 0).then_some(' '));
                position.write_to(&mut line);
            }
            return Ok(line);
        }
        let ids: Vec<u32> = positions.iter().map(|position| position.base).collect();
        let pairs = tokenizer.pairs(&ids)?;
        let spans = char_spans(text, positions.iter().map(|position| position.span.clone()));
        let tokens: Vec<String> = positions.iter().map(|position| plain.describe(position)).collect();
        if json {
            let mut data = json!({"ids": ids, "tokens": tokens, "pairs": pairs});
            if self.draw().is_none() {
                data["offsets"] = spans.iter().map(|span| json!([span.start, span.end])).collect();
            }
            if plain.modifiers().is_some() {
                data["modifiers"] = positions.iter().map(|position| json!(position.modifiers())).collect();
            }
            return Ok(data.to_string());
        }
        let mut items = Vec::new();
        for ((token, (group, member)), span) in tokens.iter().zip(pairs).zip(spans) {
            let place = if self.offsets { format!("@{span:?}") } else { String::new() };
            items.push(format!("{}({group},{member}){place}", token.replace('\n', "\\n")));
        }
        Ok(items.join(" "))
    }
}

#[derive(Args)]
pub struct Decode {
    /// A tokenizer: a folder or a Hub name
    dir: PathBuf,
    /// Token ids, as `encode --ids` prints them
    #[arg(value_name = "ID", required_unless_present = "input", conflicts_with = "input")]
    ids: Vec<String>,
    /// Decode each line of FILE; - is standard input
    #[arg(long, value_name = "FILE")]
    input: Option<PathBuf>,
    /// Keep the pad, bos and eos tokens
    #[arg(long)]
    keep_special: bool,
}

impl Decode {
    pub fn run(self, output: &mut Output) -> Result<()> {
        let (tokenizer, json) = (GroupedTokenizer::open(&self.dir, &output.progress)?, output.json);
        let Some(path) = &self.input else {
            return Ok(output.line(self.decode(&tokenizer, &self.ids.join(" "), json)?)?);
        };
        convert_lines(Text::new(Input::open(path)?, None)?.input, output, |ids, _, line| {
            // A CR between ids ends a line too.
            let texts = ids.trim_end_matches('\r').split('\r').map(|ids| self.decode(&tokenizer, ids, json));
            line.extend(texts.collect::<Result<Vec<_>, _>>()?.join("\n").bytes());
            Ok(())
        })
    }

    fn decode(&self, tokenizer: &GroupedTokenizer, ids: &str, json: bool) -> Result<String, Error> {
        let mut positions: Vec<Position> = Vec::new();
        for (index, item) in ids.split_whitespace().enumerate() {
            positions
                .push(item.parse().map_err(|error| Error::Invalid(format!("position {index}: {error}")))?);
        }
        let text = tokenizer.decode_positions(&positions, !self.keep_special)?;
        Ok(if json { json!({"text": text}).to_string() } else { text })
    }
}
