//! Training on a short text one step at a time, with the same trainers that `train` runs.

use serde::Serialize;

use super::train::{Priority, Recipe, Weights, Words};
use super::{Algorithm, Tokenizer};
use crate::error::fail;
use crate::{Corpus, Progress, Result, TokenizerConfig};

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
    pub pieces: Vec<super::train::Verdict>,
}

#[derive(Serialize)]
pub struct Shown {
    pub id: u32,
    pub label: String,
}

/// How an unseen word is encoded: each rule with what it leaves, then the ids.
#[derive(Serialize)]
pub struct Replay {
    pub word: String,
    pub steps: Vec<(String, Vec<String>)>,
    pub result: Vec<Shown>,
}

fn shown(tokenizer: &Tokenizer, text: &str) -> Result<Vec<Shown>> {
    let positions = tokenizer.positions(text, false)?;
    Ok(positions
        .iter()
        .map(|position| Shown { id: position.base, label: tokenizer.describe(position) })
        .collect())
}

fn names(tokens: &[String], ids: &[u32]) -> Vec<String> {
    ids.iter().map(|&id| tokens[id as usize].clone()).collect()
}

impl Explanation {
    /// With `fit_size`, Unigram aims at half of its candidates, so that there is pruning to see.
    pub fn new(text: &str, config: &TokenizerConfig, fit_size: bool, encode: Option<&str>) -> Result<Self> {
        if text.len().max(encode.map_or(0, str::len)) > MAX_TEXT_BYTES {
            fail!(
                Config,
                "explain shows every step, so it takes at most {} KiB of text; use train for more",
                MAX_TEXT_BYTES >> 10
            );
        }
        let (progress, mut corpus, mut config) = (Progress::default(), Corpus::default(), config.clone());
        corpus.add_texts(None, text.lines().map(|line| Result::<_>::Ok(line.to_owned())))?;
        let weights = Weights::new(&corpus, None);
        let is_unigram = matches!(config.algorithm, Algorithm::Unigram | Algorithm::SpUnigram);
        if is_unigram && fit_size {
            let recipe = Recipe::new(&config);
            let pieces = recipe.unigram_trainer(&recipe.count(&corpus, &weights, &progress)?, 1)?.finish();
            config.vocab_size = recipe.symbolic.len() + pieces.len()
                - pieces.iter().filter(|(piece, _)| piece.chars().count() > 1).count() / 2;
        }
        let tokenizer = Tokenizer::train(&corpus, &config, &progress)?;
        let mut explanation = Self {
            algorithm: config.algorithm,
            text: text.to_owned(),
            words: Vec::new(),
            merges: Vec::new(),
            rounds: Vec::new(),
            stop: if tokenizer.vocab_size() < config.vocab_size {
                "nothing more occurs often enough"
            } else {
                "the vocabulary has its size"
            },
            result: shown(&tokenizer, text)?,
            split_first: None,
            replay: encode.map(|word| replay(&tokenizer, config.algorithm, word)).transpose()?,
            tokenizer,
        };
        let recipe = Recipe::new(&config);
        match (config.algorithm, explanation.tokenizer.cobpe()) {
            (Algorithm::Regex, _) => {}
            (_, Some(cobpe)) => {
                let words = super::cobpe::count_words(&corpus, &cobpe.modifiers, &weights, &progress)?;
                explanation.follow_merges(&recipe, &words)?;
            }
            _ if is_unigram => {
                explanation.follow_pruning(&recipe, &recipe.count(&corpus, &weights, &progress)?)?
            }
            _ => explanation.follow_merges(&recipe, &recipe.count(&corpus, &weights, &progress)?)?,
        }
        if matches!(config.algorithm, Algorithm::SpBpe | Algorithm::SpUnigram) {
            let algorithm = if is_unigram { Algorithm::Unigram } else { Algorithm::ClassicBpe };
            let vocab_size = if is_unigram {
                config.vocab_size
            } else {
                explanation.merges.len() + explanation.tokenizer.vocab_size()
            };
            let config = TokenizerConfig {
                vocab_size,
                min_pair_count: config.min_pair_count,
                ..TokenizerConfig::new(algorithm)
            };
            explanation.split_first =
                Tokenizer::train(&corpus, &config, &progress).and_then(|other| shown(&other, text)).ok();
        }
        Ok(explanation)
    }

    fn follow_merges(&mut self, recipe: &Recipe, words: &Words) -> Result<()> {
        let mut trainer = recipe.merge_trainer(words, 1)?;
        let is_byte_level = matches!(self.algorithm, Algorithm::ByteBpe | Algorithm::Cobpe);
        let hex = |text: &str| text.bytes().map(|byte| format!("{byte:02X}")).collect::<Vec<_>>().join(" ");
        for ((text, _), (ids, count)) in words.iter().zip(trainer.words()) {
            self.words.push(Word {
                text: text.to_string(),
                count,
                symbols: names(&trainer.tokens, &ids),
                bytes: is_byte_level.then(|| hex(text)),
            });
        }
        let tie_rule = if trainer.priority == Priority::FirstSeen {
            "the pair met first wins"
        } else {
            "the pair with the lowest ids wins"
        };
        while trainer.tokens.len() < recipe.config.vocab_size {
            let candidates = trainer.candidates();
            let Some(merge) = trainer.merge_next() else { break };
            let name = |id: u32| trainer.tokens[id as usize].clone();
            let [left, right, token] = merge.map(name);
            let candidate = |&([left, right], count, score): &([u32; 2], u64, f64)| Candidate {
                left: name(left),
                right: name(right),
                count,
                score,
            };
            self.merges.push(MergeStep {
                tied: candidates.iter().take_while(|other| other.2 == candidates[0].2).count(),
                candidates: candidates.iter().take(CANDIDATES_SHOWN).map(candidate).collect(),
                words: trainer.words().iter().map(|(ids, _)| names(&trainer.tokens, ids)).collect(),
                tie_rule,
                left,
                right,
                token,
            });
        }
        Ok(())
    }

    fn follow_pruning(&mut self, recipe: &Recipe, words: &Words) -> Result<()> {
        let word = |(text, count): &(Box<str>, u64)| Word {
            text: text.to_string(),
            count: *count,
            symbols: text.chars().map(String::from).collect(),
            bytes: None,
        };
        self.words = words.iter().map(word).collect();
        let mut trainer = recipe.unigram_trainer(words, 1)?;
        while trainer.excess() > 0 {
            let mut pieces = Vec::new();
            trainer.prune(Some(&mut pieces));
            pieces.sort_by(|a, b| b.loss.unwrap_or(-1.0).total_cmp(&a.loss.unwrap_or(-1.0)));
            self.rounds.push(Round { pieces });
        }
        Ok(())
    }
}

fn replay(tokenizer: &Tokenizer, algorithm: Algorithm, word: &str) -> Result<Replay> {
    let tokens = &Vec::from_iter(tokenizer.0.tokens.iter().map(String::from));
    let mut steps = Vec::new();
    match algorithm {
        Algorithm::ByteBpe | Algorithm::ClassicBpe | Algorithm::SpBpe => {
            let (merges, rules) =
                (tokenizer.merges()?, tokenizer.file().model.merges(&tokenizer.0.tokens).unwrap_or_default());
            let mut words = Vec::new();
            tokenizer.for_each_word(word, |word| words.push(tokenizer.word_symbols(word)))?;
            steps.push(("start".to_owned(), names(tokens, &words.concat())));
            for (last, [left, right, _]) in (0..).zip(rules) {
                let before = words.concat();
                words.iter_mut().for_each(|symbols| merges.apply_while(symbols, |rank| rank <= last));
                if words.concat() != before {
                    let rule =
                        format!("rule {}: {} + {}", last + 1, tokens[left as usize], tokens[right as usize]);
                    steps.push((rule, names(tokens, &words.concat())));
                }
            }
        }
        Algorithm::Unigram | Algorithm::SpUnigram => {
            let found = tokenizer.nbest(word, 5)?;
            steps.extend(
                found
                    .iter()
                    .map(|path| (format!("probability {:.4}", path.probability), names(tokens, &path.ids))),
            );
        }
        Algorithm::Wordpiece | Algorithm::Regex => {
            let (ids, rule) = (
                tokenizer.encode_ordinary(word)?,
                if algorithm == Algorithm::Regex { "match" } else { "longest match" },
            );
            steps.extend(
                (1..=ids.len()).map(|count| (format!("{rule} {count}"), names(tokens, &ids[..count]))),
            );
        }
        Algorithm::Cobpe => {}
    }
    Ok(Replay { word: word.to_owned(), steps, result: shown(tokenizer, word)? })
}
