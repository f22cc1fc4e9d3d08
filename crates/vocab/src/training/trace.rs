//! A step-by-step record of training, for `explain`.

#![expect(missing_docs, reason = "these types are the JSON of `explain`, and their names say what they hold")]

use std::collections::BTreeMap;

use kintok_base::error::Result;
use serde::Serialize;

use super::words::CountedWords;
use crate::merging::{MergeTrainer, Priority};
use crate::notation::spell_bytes;
use crate::tokenizer::Tokenizer;

const CANDIDATES_SHOWN: usize = 12;

#[derive(Serialize)]
pub struct TracedWord {
    pub text: String,
    pub count: u64,
    /// The word's symbols before any merge.
    pub symbols: Vec<String>,
    /// The word's UTF-8 bytes, for the byte-level algorithms.
    pub bytes: Option<String>,
}

#[derive(Serialize)]
pub struct MergeStep {
    pub candidates: Vec<Candidate>,
    /// The number of pairs that share the best score.
    pub tied: usize,
    pub tie_rule: &'static str,
    pub left: String,
    pub right: String,
    pub token: String,
    /// The words after the merge.
    pub words: Vec<Vec<String>>,
}

#[derive(Serialize)]
pub struct Candidate {
    pub left: String,
    pub right: String,
    pub count: u64,
    pub score: f64,
}

#[derive(Serialize)]
pub struct Round {
    pub pieces: Vec<Verdict>,
}

/// A rule, and the tokens that it leaves.
#[derive(Serialize)]
pub struct ReplayStep(pub String, pub Vec<String>);

impl ReplayStep {
    pub(crate) fn new(rule: String, tokenizer: &Tokenizer, ids: &[u32]) -> Self {
        Self(rule, ids.iter().filter_map(|&id| tokenizer.id_to_token(id)).map(String::from).collect())
    }
}

/// What a trainer did, noted as it goes.
#[derive(Default)]
pub(crate) struct Trace {
    pub words: Vec<TracedWord>,
    pub merges: Vec<MergeStep>,
    pub rounds: Vec<Round>,
    pub readable: BTreeMap<String, String>,
}

fn hexadecimal(bytes: &[u8]) -> String {
    Vec::from_iter(bytes.iter().map(|byte| format!("{byte:02X}"))).join(" ")
}

impl Trace {
    /// Steps `trainer` up to `size` tokens.
    pub fn follow_merges(&mut self, trainer: &mut MergeTrainer<'_>, words: &CountedWords, size: usize) {
        for ((text, count), symbols) in words.iter().zip(trainer.words()) {
            self.words.push(TracedWord { text: text.to_string(), count: *count, symbols, bytes: None });
        }
        let tie_rule = match trainer.policy.priority {
            Priority::FirstSeen => "the pair met first wins",
            _ => "the pair with the lowest ids wins",
        };
        while trainer.tokens.len() < size {
            let contenders = trainer.contenders();
            let Some(merge) = trainer.merge_next() else { break };
            let mut candidates = Vec::new();
            for contender in contenders.iter().take(CANDIDATES_SHOWN) {
                let [left, right] = contender.pair.map(|id| trainer.tokens[id as usize].clone());
                candidates.push(Candidate { left, right, count: contender.count, score: contender.score });
            }
            let tied = contenders.iter().take_while(|other| other.score == contenders[0].score).count();
            let [left, right, token] =
                [merge.left, merge.right, merge.result].map(|id| trainer.tokens[id as usize].clone());
            self.merges.push(MergeStep {
                candidates,
                tied,
                tie_rule,
                left,
                right,
                token,
                words: trainer.words(),
            });
        }
    }

    /// Adds what a reader needs to follow byte-level `tokens`.
    pub fn show_bytes(&mut self, tokens: &[String]) {
        for word in &mut self.words {
            word.bytes = Some(hexadecimal(word.text.as_bytes()));
        }
        for token in tokens.iter().filter(|token| !token.is_ascii()) {
            let mut text = String::new();
            for chunk in spell_bytes(token).utf8_chunks() {
                text.push_str(chunk.valid());
                text.extend(chunk.invalid().iter().map(|byte| format!("‹{byte:02X}›")));
            }
            self.readable.insert(token.clone(), text);
        }
    }

    pub fn show_characters(&mut self, words: &CountedWords) {
        for (text, count) in words {
            let symbols = text.chars().map(String::from).collect();
            self.words.push(TracedWord { text: text.to_string(), count: *count, symbols, bytes: None });
        }
    }

    pub fn add_round(&mut self, mut pieces: Vec<Verdict>) {
        // Single characters have no loss, and come last.
        pieces.sort_by(|a, b| b.loss.unwrap_or(-1.0).total_cmp(&a.loss.unwrap_or(-1.0)));
        self.rounds.push(Round { pieces });
    }
}

/// Applies a BPE tokenizer's merges to `text` in their order, and notes each that changes something.
pub(crate) fn replay_merges(tokenizer: &Tokenizer, text: &str) -> Result<Vec<ReplayStep>> {
    let (merges, tokens) = (tokenizer.require_merges()?, &tokenizer.0.tokens);
    let mut words = Vec::new();
    tokenizer.0.model.visit_words(text, &mut |word| words.push(tokenizer.symbols(word)))?;
    let mut steps = vec![ReplayStep::new("start".into(), tokenizer, &words.concat())];
    for (last, merge) in (0..).zip(tokenizer.file().model.merges(tokens).unwrap_or_default()) {
        let before = words.concat();
        for symbols in &mut words {
            merges.apply_while(symbols, |rank| rank <= last);
        }
        if words.concat() != before {
            let rule = format!("rule {}: {} + {}", last + 1, &tokens[merge.left], &tokens[merge.right]);
            steps.push(ReplayStep::new(rule, tokenizer, &words.concat()));
        }
    }
    Ok(steps)
}

/// A piece's fate in one round of Unigram pruning.
#[derive(serde::Serialize)]
pub struct Verdict {
    pub text: String,
    pub probability: f64,
    /// The likelihood lost without it; `None` for a single character, which always stays.
    pub loss: Option<f64>,
    pub is_pruned: bool,
}
