//! The commands that turn text into ids and back.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use serde_json::json;

use super::Output;
use super::lines::{Numerals, convert_lines};
use crate::pack::{PackOptions, pack};
use crate::vocab::cobpe::Position;
use crate::{EncodeOptions, Error, GroupedTokenizer, Source, char_spans};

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
    /// Start with the bos token
    #[arg(long)]
    bos: bool,
    /// End with the eos token
    #[arg(long)]
    eos: bool,
    /// Take reserved tokens in the text for plain text
    #[arg(long)]
    ordinary: bool,
    /// Unigram: list the N likeliest segmentations with their probabilities
    #[arg(long, value_name = "N", group = "variant", conflicts_with = "input", value_parser = clap::value_parser!(u16).range(1..))]
    nbest: Option<u16>,
    /// Unigram: draw a segmentation by its probability to the power ALPHA
    #[arg(long, value_name = "ALPHA", group = "variant")]
    sample: Option<f64>,
    /// BPE: skip each merge with probability P
    #[arg(long, value_name = "P", group = "variant")]
    dropout: Option<f64>,
    /// The seed for --sample and --dropout
    #[arg(long, default_value = "0")]
    seed: u64,
}

impl Encode {
    pub fn run(self, output: &mut Output) -> Result<()> {
        let (tokenizer, json) = (GroupedTokenizer::open(&self.dir, &output.progress)?, output.json);
        if let Some(path) = &self.input {
            let is_plain =
                self.ids && !json && !self.is_drawn() && tokenizer.tokenizer().modifiers().is_none();
            let Some(numerals) = &is_plain.then(|| Numerals::new(tokenizer.vocab_size())).flatten() else {
                return convert_lines(path, output, |text, number, line| {
                    self.show(&tokenizer, text, number, json).map(|shown| line.extend(shown.bytes()))
                });
            };
            let (tokenizer, options, mut ids) = (&tokenizer, self.options(), Vec::new());
            return convert_lines(path, output, move |text, _, line| {
                ids.clear();
                tokenizer.encode_into(text, options, &mut ids).map(|()| numerals.write(&ids, line))
            });
        }
        let text = self.text.as_deref().unwrap_or_default();
        if let Some(count) = self.nbest {
            let found = tokenizer.tokenizer().nbest(text, count.into())?;
            let shown = |&id: &u32| {
                if self.ids {
                    id.to_string()
                } else {
                    tokenizer.id_to_token(id).unwrap_or_default().to_owned()
                }
            };
            return output.report(
                &found,
                found.iter().map(|path| {
                    format!(
                        "{:.6}\t{}",
                        path.probability,
                        Vec::from_iter(path.ids.iter().map(shown)).join(" ")
                    )
                }),
            );
        }
        Ok(output.line(self.show(&tokenizer, text, 1, json)?)?)
    }

    fn is_drawn(&self) -> bool {
        self.sample.is_some() || self.dropout.is_some()
    }

    fn options(&self) -> EncodeOptions {
        EncodeOptions { bos: self.bos, eos: self.eos, ordinary: self.ordinary }
    }

    fn show(
        &self,
        tokenizer: &GroupedTokenizer,
        text: &str,
        number: u64,
        json: bool,
    ) -> Result<String, Error> {
        let (plain, seed) = (tokenizer.tokenizer(), self.seed.wrapping_add((number - 1) << 32));
        let drawn = self
            .sample
            .map(|alpha| plain.encode_sampled(text, alpha, seed))
            .or_else(|| self.dropout.map(|rate| plain.encode_with_dropout(text, rate, seed)));
        let positions = match (drawn.transpose()?, tokenizer.ends(self.options())?) {
            (Some(ids), [bos, eos]) => {
                bos.into_iter().chain(ids).chain(eos).map(|id| Position::plain(id, 0..0, 0)).collect()
            }
            (None, _) => tokenizer.encode_positions(text, self.options())?,
        };
        if self.ids && !json {
            let mut line = String::with_capacity(text.len() * 4);
            for (index, position) in positions.iter().enumerate() {
                line.extend((index > 0).then_some(' '));
                position.write_to(&mut line);
            }
            return Ok(line);
        }
        let ids: Vec<u32> = positions.iter().map(|position| position.base).collect();
        let (pairs, spans) = (
            tokenizer.pairs(&ids)?,
            char_spans(text, positions.iter().map(|position| position.span.clone())),
        );
        let tokens: Vec<String> = positions.iter().map(|position| plain.describe(position)).collect();
        if json {
            let mut data = json!({"ids": ids, "tokens": tokens, "pairs": pairs});
            if !self.is_drawn() {
                data["offsets"] = spans.iter().map(|span| json!([span.start, span.end])).collect();
            }
            if plain.modifiers().is_some() {
                data["modifiers"] = positions.iter().map(|position| json!(position.modifiers())).collect();
            }
            return Ok(data.to_string());
        }
        let item = |((token, (group, member)), span): ((&String, (u32, u32)), _)| {
            let token = token.replace('\n', "\\n");
            if self.offsets {
                format!("{token}({group},{member})@{span:?}")
            } else {
                format!("{token}({group},{member})")
            }
        };
        Ok(Vec::from_iter(tokens.iter().zip(pairs).zip(spans).map(item)).join(" "))
    }
}

#[derive(Args)]
pub struct Decode {
    /// A tokenizer: a folder or a Hub name
    dir: PathBuf,
    /// What `encode --ids` printed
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
        let decode = |ids: &str| {
            let parse = |(index, item): (usize, &str)| {
                item.parse().map_err(|error| Error::Invalid(format!("position {index}: {error}")))
            };
            let positions =
                ids.split_whitespace().enumerate().map(parse).collect::<Result<Vec<Position>, _>>()?;
            tokenizer
                .decode_positions(&positions, !self.keep_special)
                .map(|text| if json { json!({"text": text}).to_string() } else { text })
        };
        match &self.input {
            Some(path) => {
                convert_lines(path, output, |ids, _, line| decode(ids).map(|text| line.extend(text.bytes())))
            }
            None => Ok(output.line(decode(&self.ids.join(" "))?)?),
        }
    }
}

#[derive(Args)]
pub struct Pack {
    /// A tokenizer: a folder or a Hub name
    dir: PathBuf,
    /// One document a line, or JSONL with a "text" field (FILE:FIELD names another)
    #[arg(value_name = "FILE", required = true)]
    files: Vec<Source>,
    /// Write PREFIX.ids.npy and PREFIX.json
    #[arg(long, value_name = "PREFIX")]
    out: PathBuf,
    /// Write PREFIX.groups.npy and PREFIX.members.npy too
    #[arg(long)]
    pairs_out: bool,
    /// The token after each document [default: the eos token]
    #[arg(long, value_name = "TOKEN")]
    end_token: Option<String>,
}

impl Pack {
    pub fn run(self, output: &mut Output) -> Result<()> {
        let tokenizer = GroupedTokenizer::open(&self.dir, &output.progress)?;
        let packed = pack(
            &tokenizer,
            &self.files,
            &self.out,
            &PackOptions { pairs: self.pairs_out, end_token: self.end_token },
            &output.progress,
        )?;
        let files = Vec::from_iter(packed.arrays.values().cloned()).join(", ");
        output.report(
            &packed,
            [format!("packed {} documents as {} tokens: {files}", packed.documents, packed.tokens)],
        )
    }
}
