//! The commands that turn text into ids and back.

use std::io::{BufRead, Read};
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Args;
use serde_json::json;

use super::Output;
use crate::corpus::{Input, limits};
use crate::pack::{PackOptions, pack};
use crate::parallel::ordered_map;
use crate::vocab::cobpe::Position;
use crate::{EncodeOptions, Error, GroupedTokenizer, Source, char_spans};

const BLOCK_BYTES: u64 = 256 << 10;

/// Converts each line of a file, on all cores. Only LF ends a line, and a last line without one stays so.
fn convert_lines(
    path: &Path,
    output: &mut Output,
    convert: impl Fn(&str, u64, &mut String) -> Result<(), Error> + Sync,
) -> Result<()> {
    let input = Input::open(path)?;
    let (name, mut bytes, mut next_line) = (input.name.clone(), input.into_bytes(), 1);
    let mut next_block = || {
        let mut block = Vec::with_capacity(BLOCK_BYTES as usize + 4096);
        bytes.by_ref().take(BLOCK_BYTES).read_to_end(&mut block).map_err(Error::io(&name))?;
        let rest = bytes
            .by_ref()
            .take(limits::LINE_BYTES as u64)
            .read_until(b'\n', &mut block)
            .map_err(Error::io(&name))?;
        let first = next_line;
        next_line += memchr::memchr_iter(b'\n', &block).count() as u64;
        if rest == limits::LINE_BYTES {
            return Err(Error::at_line(&name, next_line, limits::line_too_long()).into());
        }
        Ok((!block.is_empty()).then_some((first, block)))
    };
    let work = |(first, block): (u64, Vec<u8>)| {
        let (mut converted, mut start) = (String::with_capacity(block.len() * 2), 0);
        for (number, end) in (first..)
            .zip(memchr::memchr_iter(b'\n', &block).chain((!block.ends_with(b"\n")).then_some(block.len())))
        {
            let line = simdutf8::basic::from_utf8(&block[start..end]).map_err(|_| {
                Error::at_line(&name, number, "the text is not valid UTF-8; convert the file to UTF-8")
            })?;
            convert(line, number, &mut converted).map_err(|error| {
                if matches!(error, Error::Config(_)) { error } else { Error::at_line(&name, number, error) }
            })?;
            converted.extend((end < block.len()).then_some('\n'));
            start = end + 1;
        }
        anyhow::Ok(converted)
    };
    ordered_map(std::iter::from_fn(|| next_block().transpose()), work, |text| {
        Ok(output.write(text.as_bytes())?)
    })
}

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
            // Looking an id up is much faster than formatting it.
            let numerals: Vec<_> = (0..tokenizer.vocab_size().min(NUMERALS)).map(numeral).collect();
            let is_plain = self.ids
                && tokenizer.vocab_size() <= NUMERALS
                && !json
                && self.sample.is_none()
                && self.dropout.is_none()
                && tokenizer.tokenizer().modifiers().is_none();
            return convert_lines(path, output, |text, number, line| {
                if is_plain {
                    write_ids(&tokenizer.encode_with(text, self.options())?, &numerals, line)
                } else {
                    self.write(&tokenizer, text, number, json, line)?
                }
                Ok(())
            });
        }
        let (text, mut line) = (self.text.as_deref().unwrap_or_default(), String::new());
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
        self.write(&tokenizer, text, 1, json, &mut line)?;
        Ok(output.line(line)?)
    }

    fn options(&self) -> EncodeOptions {
        EncodeOptions { bos: self.bos, eos: self.eos, ordinary: self.ordinary }
    }

    fn write(
        &self,
        tokenizer: &GroupedTokenizer,
        text: &str,
        number: u64,
        json: bool,
        line: &mut String,
    ) -> Result<(), Error> {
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
            for (index, position) in positions.iter().enumerate() {
                line.extend((index > 0).then_some(' '));
                position.write_to(line);
            }
            return Ok(());
        }
        let ids: Vec<u32> = positions.iter().map(|position| position.base).collect();
        let (pairs, spans) = (
            tokenizer.pairs(&ids)?,
            char_spans(text, positions.iter().map(|position| position.span.clone())),
        );
        let tokens: Vec<String> = positions.iter().map(|position| plain.describe(position)).collect();
        if json {
            let mut data = json!({"ids": ids, "tokens": tokens, "pairs": pairs});
            if self.sample.is_none() && self.dropout.is_none() {
                data["offsets"] = spans.iter().map(|span| json!([span.start, span.end])).collect();
            }
            if plain.modifiers().is_some() {
                data["modifiers"] = positions.iter().map(|position| json!(position.modifiers())).collect();
            }
            line.push_str(&data.to_string());
            return Ok(());
        }
        let item = |((token, (group, member)), span): ((&String, (u32, u32)), _)| {
            let token = token.replace('\n', "\\n");
            if self.offsets {
                format!("{token}({group},{member})@{span:?}")
            } else {
                format!("{token}({group},{member})")
            }
        };
        line.push_str(&Vec::from_iter(tokens.iter().zip(pairs).zip(spans).map(item)).join(" "));
        Ok(())
    }
}

/// An id's digits and a space, and in the last byte how many that makes.
type Numeral = [u8; 8];
const NUMERALS: usize = 1_000_000;

fn numeral(id: usize) -> Numeral {
    let (mut numeral, mut buffer) = ([b' '; 8], itoa::Buffer::new());
    let digits = buffer.format(id).as_bytes();
    numeral[..digits.len()].copy_from_slice(digits);
    numeral[7] = digits.len() as u8 + 1;
    numeral
}

fn write_ids(ids: &[u32], numerals: &[Numeral], line: &mut String) {
    let (mut bytes, mut end) = (vec![0; ids.len() * size_of::<Numeral>()], 0);
    for numeral in ids.iter().map(|&id| &numerals[id as usize]) {
        bytes[end..][..numeral.len()].copy_from_slice(numeral);
        end += usize::from(numeral[7]);
    }
    line.push_str(simdutf8::basic::from_utf8(&bytes[..end.saturating_sub(1)]).expect("digits are ASCII"));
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
                convert_lines(path, output, |ids, _, line| decode(ids).map(|text| line.push_str(&text)))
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
