//! BERT's WordPiece: merges are chosen by likelihood, and a word is encoded by greedy longest match.

mod vocab_txt;

use std::collections::BTreeSet;

use kintok_base::error::Result;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::file::{self, Pipeline};
use crate::merging::{FirstIds, MergeTrainer, Policy, Priority};
use crate::notation::CONTINUES;
use crate::tokenizer::{Saved, Standard, Tokenizer, TokenizerModel};
use crate::training::trace::ReplayStep;
use crate::training::{CommonSettings, Method, Symbolic, Training, alphabet};

pub use vocab_txt::vocab_txt_json;

const UNKNOWN: &str = "[UNK]";

/// How WordPiece ranks pairs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Score {
    /// The gain in the text's log-likelihood: `count(ab) log(P(ab) / (P(a) P(b)))`.
    Gain,
    /// `P(ab) / (P(a) P(b))`, as textbooks give it. It favours rare pairs.
    Likelihood,
    /// The pair's count.
    Frequency,
}

pub(crate) struct WordPiece {
    priority: Priority,
    min_pair_count: u64,
    digits: Option<u8>,
}

fn pipeline() -> Pipeline {
    let decoder = json!({"type": "WordPiece", "prefix": CONTINUES, "cleanup": false});
    Pipeline { normalizer: Value::Null, pre_tokenizer: json!({"type": "BertPreTokenizer"}), decoder }
}

fn model_json(tokens: &[String]) -> Value {
    json!({
        "type": "WordPiece", "unk_token": UNKNOWN, "continuing_subword_prefix": CONTINUES,
        "max_input_chars_per_word": 100, "vocab": file::vocab_json(tokens),
    })
}

fn first_ids(word: &str, ids: &FirstIds) -> Vec<u32> {
    let prefixes = std::iter::once("").chain(std::iter::repeat(CONTINUES));
    prefixes.zip(word.chars()).map(|(prefix, character)| ids.of(&format!("{prefix}{character}"))).collect()
}

/// WordPiece's own settings.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::Args))]
#[serde(default)]
#[non_exhaustive]
pub struct WordPieceSettings {
    /// WordPiece: how pairs are ranked [default: gain]
    #[cfg_attr(feature = "cli", arg(long))]
    pub score: Option<Score>,
}

impl WordPiece {
    pub fn new(given: WordPieceSettings, common: &mut CommonSettings) -> Self {
        let priority = match given.score.unwrap_or(Score::Gain) {
            Score::Gain => Priority::Gain,
            Score::Likelihood => Priority::Likelihood,
            Score::Frequency => Priority::Frequency,
        };
        Self {
            priority,
            min_pair_count: common.min_pair_count.take().unwrap_or(2),
            digits: common.split_digits.take(),
        }
    }
}

impl Method for WordPiece {
    /// The `tokenizers` crate encodes it.
    fn load(_: &Saved<'_>) -> anyhow::Result<Option<Box<dyn TokenizerModel>>> {
        Ok(None)
    }

    fn train(&self, training: &mut Training<'_>) -> Result<String> {
        // In WordPiece every pre-token is a word, so split digits become separate words.
        let pipeline = pipeline().splitting_digits(self.digits);
        let splitter = Standard::splitter(&pipeline);
        let words = training.count_words(|text, visit| splitter.for_each_word(text, visit))?;

        let mut symbolic = Symbolic::new(training.reserved);
        symbolic.reserve(UNKNOWN, false);
        let mut characters = alphabet(words.iter().map(|(word, _)| &**word));
        let inner: BTreeSet<char> = words.iter().flat_map(|(word, _)| word.chars().skip(1)).collect();
        characters.extend(inner.into_iter().map(|character| format!("{CONTINUES}{character}")));
        let tokens = symbolic.followed_by(characters, training.size)?;

        let ids = FirstIds::new(&tokens);
        let policy = Policy {
            priority: self.priority,
            min_count: training.weighed(self.min_pair_count),
            join: &|left, right| symbolic.join(left, &right[CONTINUES.len()..]),
        };
        let spelled = words.iter().map(|(word, count)| (first_ids(word, &ids), *count));
        let mut trainer = MergeTrainer::new(tokens, spelled, policy);
        training.merge(&mut trainer, &words, training.size)?;
        Ok(pipeline.to_json(&symbolic.added, &model_json(&trainer.tokens)))
    }

    fn replay(&self, tokenizer: &Tokenizer, word: &str) -> Result<Vec<ReplayStep>> {
        let ids = tokenizer.encode_ordinary(word)?;
        let counts = 1..=ids.len();
        Ok(counts
            .map(|count| ReplayStep::new(format!("longest match {count}"), tokenizer, &ids[..count]))
            .collect())
    }
}
