//! The regex tokenizer: every match of a pattern is a token, numbered in the order first seen.

mod chunker;
mod standalone;

pub(crate) use standalone::PATTERN_FILE;
pub use standalone::{RegexTokenizer, SpecialTokens};

use kintok_base::error::{Result, excerpt, fail};
use serde::{Deserialize, Serialize};

use crate::tokenizer::{Saved, Token, Tokenizer, TokenizerModel};
use crate::training::trace::ReplayStep;
use crate::training::{Method, Reserved, Symbolic, Training};
use chunker::Chunker;

pub(crate) struct Regex {
    chunker: Chunker,
    unk_token: Option<String>,
}

/// The regex tokenizer's own settings.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::Args))]
#[serde(default)]
#[non_exhaustive]
pub struct RegexSettings {
    /// Regex: what a token is
    #[cfg_attr(feature = "cli", arg(long, allow_hyphen_values = true))]
    pub pattern: Option<String>,
    /// Regex: the token for unknown chunks, which are dropped otherwise
    #[cfg_attr(feature = "cli", arg(long, value_name = "TOKEN"))]
    pub unk_token: Option<String>,
}

impl Regex {
    pub fn new(given: RegexSettings) -> Result<Self> {
        let Some(pattern) = given.pattern else {
            fail!(Config, r"the regex algorithm needs a `pattern`, such as '\w+|[^\w\s]'")
        };
        if given.unk_token.as_deref() == Some("") {
            fail!(Config, "`unk_token` is empty; remove it");
        }
        Ok(Self { chunker: Chunker::new(&pattern)?, unk_token: given.unk_token })
    }
}

impl Method for Regex {
    fn load(Saved { file, .. }: &Saved<'_>) -> anyhow::Result<Option<Box<dyn TokenizerModel>>> {
        match Chunker::pattern_in(&file.pre_tokenizer) {
            Some(pattern) if file.model.kind() == "WordLevel" && file.is_plain() => {
                Ok(Some(Box::new(Chunker::new(pattern)?)))
            }
            _ => Ok(None),
        }
    }

    fn fixed_tokens(&self, size: usize, reserved: &Reserved) -> Result<Vec<String>> {
        Symbolic::new(reserved).followed_by(Vec::new(), size)
    }

    fn can_normalize(&self) -> bool {
        false
    }

    fn counts_words(&self) -> bool {
        false
    }

    fn train(&self, training: &mut Training<'_>) -> Result<String> {
        let [pad, bos, eos] = [0, 1, 2].map(|role| training.reserved.special.get(role).cloned());
        let (unk, additional) = (self.unk_token.clone(), training.reserved.additional.clone());
        let special = SpecialTokens { pad, bos, eos, unk, additional };
        let mut tokenizer = RegexTokenizer::new(self.chunker.pattern())?.with_special_tokens(special);
        training.for_each_text(|_, _, text| tokenizer.learn(text, training.size))?;
        Ok(tokenizer.to_json())
    }

    fn replay(&self, tokenizer: &Tokenizer, word: &str) -> Result<Vec<ReplayStep>> {
        let (mut steps, mut ids) = (Vec::new(), Vec::new());
        for (number, span) in (1..).zip(self.chunker.chunks(word)) {
            let chunk = &word[span?];
            let id = id_of(tokenizer, chunk);
            ids.extend(id);
            let remark = if id.is_none() {
                format!(": {} is unknown, so it is dropped", excerpt(chunk))
            } else {
                String::new()
            };
            steps.push(ReplayStep::new(format!("match {number}{remark}"), tokenizer, &ids));
        }
        Ok(steps)
    }
}

fn id_of(tokenizer: &Tokenizer, chunk: &str) -> Option<u32> {
    tokenizer.token_to_id(chunk).filter(|&id| !tokenizer.is_reserved(id)).or(tokenizer.unk_id())
}

impl TokenizerModel for Chunker {
    fn spell(&self, token: &str) -> Vec<u8> {
        token.into()
    }

    fn visit_plain(&self, tokenizer: &Tokenizer, text: &str, visit: &mut dyn FnMut(Token)) -> Result<()> {
        for span in self.chunks(text) {
            let span = span?;
            if let Some(id) = id_of(tokenizer, &text[span.clone()]) {
                visit(Token { id, span });
            }
        }
        Ok(())
    }

    fn decode(&self, tokenizer: &Tokenizer, ids: &[u32]) -> Result<String> {
        Ok(Vec::from_iter(ids.iter().filter_map(|&id| tokenizer.id_to_token(id))).join(" "))
    }

    fn companion_files(&self, tokenizer: &Tokenizer) -> Vec<(String, Vec<u8>)> {
        RegexTokenizer::from_parts(self.clone(), tokenizer).text_files()
    }
}
