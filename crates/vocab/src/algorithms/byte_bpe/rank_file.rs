//! tiktoken's rank files: each line has a token's bytes in base64, a space, and its id.
//!
//! tiktoken has no list of merges. It joins the two adjacent tokens whose concatenation has the lowest id. Under
//! that rule each token can be formed in only one way, which is taken as its merge.

use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use kintok_base::error::{Error, Result, fail};
use kintok_base::{files, output};
use rustc_hash::FxHashMap;
use serde_json::{Map, Value};

use super::gpt2_pipeline;
use super::split::{NAMES, Split};
use crate::file::{self, AddedToken, Pipeline};
use crate::notation::to_token;
use crate::tokenizer::Tokenizer;

const END_TOKEN: &str = "<|endoftext|>";

/// A well-known rank file.
struct Published {
    lines: usize,
    split: &'static str,
    special: &'static [(&'static str, u32)],
}

const PUBLISHED: [Published; 6] = [
    Published { lines: 50_256, split: "r50k", special: &[(END_TOKEN, 50_256)] },
    Published { lines: 50_280, split: "p50k", special: &[(END_TOKEN, 50_256)] },
    // Whisper's.
    Published { lines: 50_257, split: "gpt2", special: &[(END_TOKEN, 50_257)] },
    Published {
        lines: 100_256,
        split: "cl100k",
        special: &[
            (END_TOKEN, 100_257),
            ("<|fim_prefix|>", 100_258),
            ("<|fim_middle|>", 100_259),
            ("<|fim_suffix|>", 100_260),
            ("<|endofprompt|>", 100_276),
        ],
    },
    // Llama 3's.
    Published {
        lines: 128_000,
        split: "cl100k",
        special: &[
            ("<|begin_of_text|>", 128_000),
            ("<|end_of_text|>", 128_001),
            ("<|start_header_id|>", 128_006),
            ("<|end_header_id|>", 128_007),
            ("<|eot_id|>", 128_009),
        ],
    },
    Published {
        lines: 199_998,
        split: "o200k",
        special: &[(END_TOKEN, 199_999), ("<|endofprompt|>", 200_018)],
    },
];
/// No published token is nearly this long, and recovering a merge takes time quadratic in the length.
const MAX_TOKEN_BYTES: usize = 4096;

type Ranks = FxHashMap<Vec<u8>, u32>;

fn parse_line(line: &str) -> Option<(Vec<u8>, u32)> {
    let (token, id) = line.trim().split_once(char::is_whitespace)?;
    // Whisper's file ends with an empty token, written as `=`.
    let token = if token == "=" { "" } else { token };
    let bytes = BASE64_STANDARD.decode(token).ok().filter(|bytes| bytes.len() <= MAX_TOKEN_BYTES)?;
    Some((bytes, id.trim().parse().ok()?))
}

/// Whether `bytes` start as a rank file does. Llama 3 gives its own the name of a SentencePiece model.
pub fn is_rank_file(bytes: &[u8]) -> bool {
    let first_line = bytes.split(|&byte| byte == b'\n').next().unwrap_or_default();
    str::from_utf8(first_line).ok().and_then(parse_line).is_some()
}

fn read_ranks(path: &Path) -> Result<Ranks> {
    let mut ranks = Ranks::default();
    for (number, line) in
        (1..).zip(files::read_text(path)?.lines()).filter(|(_, line)| !line.trim().is_empty())
    {
        let fault = |cause: &str| Error::at_line(path, number, format!("{cause}; fetch the file again"));
        let (bytes, id) = parse_line(line).ok_or_else(|| fault("is not a token in base64 and its number"))?;
        if ranks.insert(bytes, id).is_some() {
            return Err(fault("repeats a token"));
        }
    }
    match (0..=255).find(|&byte| !ranks.contains_key(&[byte][..])) {
        Some(byte) => {
            Err(Error::in_file(path, format!("has no token for the byte {byte}; fetch the file again")))
        }
        None => Ok(ranks),
    }
}

/// The offset of the last merge by which tiktoken forms `token`, or `None` if it never forms it.
fn last_cut(token: &[u8], ranks: &Ranks) -> Option<usize> {
    let mut cuts = Vec::from_iter(0..=token.len());
    let rank_at = |cuts: &[usize], index: usize| ranks.get(&token[cuts[index]..cuts[index + 2]]).copied();
    let mut joins = Vec::from_iter((0..cuts.len().saturating_sub(2)).map(|index| rank_at(&cuts, index)));
    while cuts.len() > 3 {
        let (_, best) = joins.iter().zip(0..).filter_map(|(rank, index)| Some(((*rank)?, index))).min()?;
        cuts.remove(best + 1);
        joins.remove(best);
        for index in best.saturating_sub(1)..joins.len().min(best + 1) {
            joins[index] = rank_at(&cuts, index);
        }
    }
    (cuts.len() == 3).then(|| cuts[1])
}

/// The pre-tokenizer that the file's name gives, since a rank file does not store one.
fn named_split(path: &Path) -> Result<Split> {
    let name = path.file_stem().unwrap_or_default().to_string_lossy();
    name.split(|character: char| !character.is_ascii_alphanumeric()).find_map(Split::named).ok_or_else(|| {
        Error::in_file(
            path,
            format!("does not say how to split text; put {NAMES} in its name, as in my.o200k.tiktoken"),
        )
    })
}

/// The `tokenizer.json` of the rank file at `path`.
pub fn rank_file_json(path: &Path) -> Result<String> {
    let mut ranks = read_ranks(path)?;
    let has_empty = ranks.remove(&[][..]).is_some();
    let lines = ranks.len() + usize::from(has_empty);
    let published = PUBLISHED.iter().find(|file| {
        // Another file may have as many lines by chance. Then it uses the special ids, or names another kind of split.
        let is_named_alike = has_empty
            || named_split(path)
                .ok()
                .zip(Split::named(file.split))
                .is_none_or(|(named, known)| named.family == known.family);
        file.lines == lines
            && is_named_alike
            && !ranks.values().any(|rank| file.special.iter().any(|(_, id)| id == rank))
    });
    // Whisper's file is called `multilingual`, which does not mean our pre-tokenizer of that name.
    let known = published
        .map(|file| file.split)
        .or(path.ends_with("tokenizer.model").then_some("cl100k"))
        .and_then(Split::named);
    let split = match (named_split(path), known) {
        (Ok(named), _) if !has_empty => named,
        (named, known) => known.map_or(named, Ok)?,
    };
    let mut by_id = Vec::from_iter(ranks.iter().map(|(bytes, &id)| (id, bytes)));
    by_id.sort_unstable();
    let (mut vocab, mut merges) = (Map::new(), Vec::new());
    for &(id, bytes) in &by_id {
        vocab.insert(to_token(bytes), id.into());
        if let Some((left, right)) = last_cut(bytes, &ranks).map(|cut| bytes.split_at(cut)) {
            merges.push(Value::from(format!("{} {}", to_token(left), to_token(right))));
        }
    }
    // The ids of any other file's special tokens cannot be known.
    let special = published.map_or(&[][..], |file| file.special);
    vocab.extend(special.iter().map(|&(token, id)| (token.to_owned(), id.into())));

    let mut model = file::bpe_json("BPE", &[], &[]);
    (model["vocab"], model["merges"], model["ignore_merges"]) = (vocab.into(), merges.into(), true.into());
    let added = Vec::from_iter(special.iter().map(|&(token, id)| AddedToken::new(id, token, true)));
    Ok(Pipeline { pre_tokenizer: split.to_json(), ..gpt2_pipeline() }.to_json(&added, &model))
}

/// A tokenizer as tiktoken takes it.
#[derive(Debug, Clone, serde::Serialize)]
#[non_exhaustive]
pub struct RankFile {
    /// The text of the `.tiktoken` file.
    #[serde(skip)]
    pub ranks: String,
    /// The pre-tokenizer's pattern, for tiktoken's `pat_str`.
    pub pattern: String,
    /// The reserved tokens and their ids, which the file leaves out.
    pub special_tokens: Map<String, Value>,
}

impl RankFile {
    /// Writes the `.tiktoken` file.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        output::write(path.as_ref(), &self.ranks)
    }
}

impl Tokenizer {
    /// This tokenizer for tiktoken, if it is byte-level BPE that tiktoken would encode alike.
    pub fn to_rank_file(&self) -> Result<RankFile> {
        let file = self.file();
        let is_plain_bpe = self.merges().is_some() && file.normalizer.is_null();
        let (true, Some(pattern)) = (is_plain_bpe, Split::single_pattern(&file.pre_tokenizer)) else {
            fail!(Config, "tiktoken runs only byte-level BPE with one split pattern and no normalisation");
        };
        if !file
            .model
            .merges(&self.0.tokens)
            .is_ok_and(|merges| merges.is_sorted_by_key(|merge| merge.result))
        {
            fail!(
                Config,
                "tiktoken merges in the order of the ids, and this tokenizer does not; use its tokenizer.json"
            );
        }
        let mut rank_file = RankFile { ranks: String::new(), pattern, special_tokens: Map::new() };
        for (id, bytes) in (0..).zip(self.spellings()).filter(|(_, bytes)| !bytes.is_empty()) {
            if self.is_reserved(id) {
                rank_file.special_tokens.insert(self.0.tokens[id].to_owned(), id.into());
            } else {
                rank_file.ranks += &format!("{} {id}\n", BASE64_STANDARD.encode(bytes));
            }
        }
        Ok(rank_file)
    }
}
