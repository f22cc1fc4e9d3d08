//! Training on a short text one step at a time, with the same trainers that `train` runs.

use std::collections::BTreeMap;

use serde::Serialize;

use super::merging::{MergeTrainer, Priority};
use super::training::{Training, VocabSettings};
use super::unigram::Verdict;
use super::words::Words;
use super::{Algorithm, Recognise, Tokenizer, byte_bpe};
use crate::corpus::Corpus;
use crate::error::fail;
use crate::{Progress, Result};

/// Every step holds the whole text, so the text must be short.
const MAX_TEXT_BYTES: usize = 8 << 10;
const CANDIDATES_SHOWN: usize = 12;

#[derive(Serialize)]
pub struct Explanation {
    pub algorithm: Algorithm,
    pub text: String,
    /// Each distinct word, as the algorithm splits them.
    pub words: Vec<Word>,
    pub merges: Vec<MergeStep>,
    pub rounds: Vec<Round>,
    /// Why training ended.
    pub stop: &'static str,
    /// The text under the finished tokenizer.
    pub result: Vec<Shown>,
    /// For SentencePiece style: the text under the same algorithm with words split first.
    pub split_first: Option<Vec<Shown>>,
    pub replay: Option<Replay>,
    /// For byte-level tokens that are stored unreadably: the text, with a part of a character in hexadecimal.
    pub readable: BTreeMap<String, String>,
    #[serde(skip)]
    pub tokenizer: Tokenizer,
}

#[derive(Serialize)]
pub struct Word {
    pub text: String,
    pub count: u64,
    /// Its first symbols.
    pub symbols: Vec<String>,
    /// Its UTF-8, for the byte-level algorithms.
    pub bytes: Option<String>,
}

#[derive(Serialize)]
pub struct MergeStep {
    pub candidates: Vec<Candidate>,
    /// How many pairs share the best score, and how that is settled.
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

#[derive(Serialize)]
pub struct Shown {
    pub id: u32,
    pub label: String,
}

/// How an unseen word is encoded: each step, then the ids.
#[derive(Serialize)]
pub struct Replay {
    pub word: String,
    pub steps: Vec<ReplayStep>,
    pub result: Vec<Shown>,
}

/// A rule, and the tokens that it leaves.
#[derive(Serialize)]
pub struct ReplayStep(pub String, pub Vec<String>);

impl ReplayStep {
    pub(super) fn new(rule: String, tokenizer: &Tokenizer, ids: &[u32]) -> Self {
        Self(rule, ids.iter().filter_map(|&id| tokenizer.id_to_token(id)).map(String::from).collect())
    }
}

/// What a trainer did, noted as it goes.
#[derive(Default)]
pub(super) struct Trace {
    words: Vec<Word>,
    merges: Vec<MergeStep>,
    rounds: Vec<Round>,
    readable: BTreeMap<String, String>,
}

fn hexadecimal(bytes: &[u8]) -> String {
    Vec::from_iter(bytes.iter().map(|byte| format!("{byte:02X}"))).join(" ")
}

impl Trace {
    /// Steps `trainer` up to `size` tokens.
    pub fn follow_merges(&mut self, trainer: &mut MergeTrainer<'_>, words: &Words, size: usize) {
        for ((text, count), symbols) in words.iter().zip(trainer.words()) {
            self.words.push(Word { text: text.to_string(), count: *count, symbols, bytes: None });
        }
        let tie_rule = match trainer.policy.priority {
            Priority::FirstSeen => "the pair met first wins",
            Priority::Frequency | Priority::Likelihood => "the pair with the lowest ids wins",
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
            for chunk in byte_bpe::spell(token).utf8_chunks() {
                text.push_str(chunk.valid());
                text.extend(chunk.invalid().iter().map(|byte| format!("‹{byte:02X}›")));
            }
            self.readable.insert(token.clone(), text);
        }
    }

    pub fn show_characters(&mut self, words: &Words) {
        for (text, count) in words {
            let symbols = text.chars().map(String::from).collect();
            self.words.push(Word { text: text.to_string(), count: *count, symbols, bytes: None });
        }
    }

    pub fn add_round(&mut self, mut pieces: Vec<Verdict>) {
        // Single characters have no loss, and come last.
        pieces.sort_by(|a, b| b.loss.unwrap_or(-1.0).total_cmp(&a.loss.unwrap_or(-1.0)));
        self.rounds.push(Round { pieces });
    }
}

fn shown(tokenizer: &Tokenizer, text: &str) -> Result<Vec<Shown>> {
    let positions = tokenizer.positions(text, Recognise::None)?;
    Ok(positions
        .iter()
        .map(|position| Shown { id: position.base, label: tokenizer.describe(position) })
        .collect())
}

impl Explanation {
    /// With `fit_size`, the algorithm may choose a size that shows more. `word` is encoded afterwards.
    pub(crate) fn new(
        text: &str,
        settings: &VocabSettings,
        fit_size: bool,
        word: Option<&str>,
    ) -> Result<Self> {
        if text.len().max(word.map_or(0, str::len)) > MAX_TEXT_BYTES {
            fail!(
                Config,
                "explain shows every step, so it takes at most {} KiB of text; use train for more",
                MAX_TEXT_BYTES >> 10
            );
        }
        let (progress, mut corpus, method) = (Progress::default(), Corpus::default(), &settings.method);
        corpus.add_texts(None, text.lines().map(|line| Result::<_>::Ok(line.to_owned())))?;
        let mut training = Training::new(&corpus, settings.size, &settings.reserved, None, &progress)?;
        training.normal_form = settings.normal_form;
        if fit_size && let Some(size) = method.size_to_explain(&training)? {
            training.size = size;
        }
        training.trace = Some(Trace::default());
        let tokenizer = training.run(method.as_ref())?;
        let Trace { words, merges, rounds, readable } = training.trace.take().unwrap_or_default();

        let is_full = tokenizer.vocab_size() >= training.size;
        let mut explanation = Self {
            algorithm: settings.algorithm,
            text: text.to_owned(),
            stop: if is_full { "the vocabulary has its size" } else { "nothing more occurs often enough" },
            result: shown(&tokenizer, text)?,
            split_first: None,
            replay: None,
            words,
            merges,
            rounds,
            readable,
            tokenizer,
        };
        if let Some(word) = word {
            let (steps, result) =
                (method.replay(&explanation.tokenizer, word)?, shown(&explanation.tokenizer, word)?);
            explanation.replay = Some(Replay { word: word.to_owned(), steps, result });
        }
        if let Some((other, size)) = method.splitting_first(&explanation, training.size) {
            training.size = size;
            // The comparison is an extra, so a size that does not suit the other algorithm is no error.
            let tokenizer = training.run(other.as_ref());
            explanation.split_first = tokenizer.and_then(|tokenizer| shown(&tokenizer, text)).ok();
        }
        Ok(explanation)
    }
}

/// Applies a BPE tokenizer's merges to `text` in their order, and notes each that changes something.
pub(super) fn replay_merges(tokenizer: &Tokenizer, text: &str) -> Result<Vec<ReplayStep>> {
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
