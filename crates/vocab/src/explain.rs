//! Training on a short text one step at a time, with the same trainers that `train` runs.

#![expect(missing_docs, reason = "these types are the JSON of `explain`, and their names say what they hold")]

use std::collections::BTreeMap;

use kintok_base::error::{Result, fail};
use kintok_base::progress::Progress;
use kintok_base::texts::PlainLines;
use serde::Serialize;

use crate::learn::{self, Learner};
use crate::table::{Algorithm, VocabOptions};
use crate::tokenizer::{Recognise, Tokenizer};
use crate::training::Reserved;
use crate::training::trace::Trace;

pub use crate::training::trace::{Candidate, MergeStep, ReplayStep, Round, TracedWord, Verdict};

/// Every step holds the whole text, so the text must be short.
const MAX_TEXT_BYTES: usize = 8 << 10;

#[derive(Serialize)]
pub struct Explanation {
    pub algorithm: Algorithm,
    pub text: String,
    /// The distinct words of the text, as the algorithm's pre-tokenizer splits them.
    pub words: Vec<TracedWord>,
    pub merges: Vec<MergeStep>,
    pub rounds: Vec<Round>,
    /// Why training ended.
    pub stop: &'static str,
    /// The text, encoded with the finished tokenizer.
    pub result: Vec<Shown>,
    /// For SentencePiece style, a comparison: the text encoded by the same algorithm with word pre-tokenization.
    pub split_first: Option<Vec<Shown>>,
    pub replay: Option<Replay>,
    /// For byte-level tokens, the readable text of each, with incomplete characters in hexadecimal.
    pub readable: BTreeMap<String, String>,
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

fn shown(tokenizer: &Tokenizer, text: &str) -> Result<Vec<Shown>> {
    let positions = tokenizer.positions(text, Recognise::None)?;
    Ok(positions
        .iter()
        .map(|position| Shown { id: position.base, label: tokenizer.describe(position) })
        .collect())
}

/// What to explain.
#[derive(Debug, Clone, Default)]
#[cfg_attr(feature = "cli", derive(clap::Args))]
#[non_exhaustive]
pub struct ExplainOptions {
    /// Replay the rules on an unseen word, down to ids
    #[cfg_attr(feature = "cli", arg(long, value_name = "WORD"))]
    pub encode: Option<String>,
    /// The number of tokens, including reserved ones [default: a size that shows some merges or pruning]
    #[cfg_attr(feature = "cli", arg(long, value_name = "N"))]
    pub vocab_size: Option<usize>,
    #[cfg_attr(feature = "cli", command(flatten))]
    pub vocabulary: VocabOptions,
}

/// Trains on `text`, and notes each step.
pub fn run(text: &str, options: &ExplainOptions) -> Result<Explanation> {
    if text.len().max(options.encode.as_ref().map_or(0, String::len)) > MAX_TEXT_BYTES {
        fail!(
            Config,
            "explain shows every step, so it takes at most {} KiB of text; use train for more",
            MAX_TEXT_BYTES >> 10
        );
    }
    let algorithm = options.vocabulary.algorithm;
    let size = options.vocab_size.unwrap_or(algorithm.default_size());
    let learner = Learner::new(&options.vocabulary, size, Reserved::new(algorithm, None, &[])?)?;
    let method = learner.method.as_ref();

    let lines = PlainLines::new(text);
    let progress = Progress::default();
    let mut training = learner.start(&lines, &progress)?;
    if options.vocab_size.is_none()
        && let Some(size) = method.size_to_explain(&training)?
    {
        training.size = size;
    }
    training.trace = Some(Trace::default());
    let tokenizer = learn::run(method, &mut training)?;
    let Trace { words, merges, rounds, readable } = training.trace.take().unwrap_or_default();
    let is_full = tokenizer.vocab_size() >= training.size;

    let replay = match &options.encode {
        Some(word) => Some(Replay {
            word: word.clone(),
            steps: method.replay(&tokenizer, word)?,
            result: shown(&tokenizer, word)?,
        }),
        None => None,
    };
    let split_first =
        method.splitting_first(&tokenizer, merges.len(), training.size).and_then(|(other, size)| {
            training.size = size;
            // The comparison is an extra, so a size that does not suit the other algorithm is no error.
            shown(&learn::run(other.as_ref(), &mut training).ok()?, text).ok()
        });
    Ok(Explanation {
        algorithm,
        text: text.to_owned(),
        stop: if is_full { "the vocabulary has its size" } else { "nothing more occurs often enough" },
        result: shown(&tokenizer, text)?,
        split_first,
        replay,
        words,
        merges,
        rounds,
        readable,
    })
}
