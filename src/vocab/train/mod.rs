//! Learning a vocabulary. A [`Recipe`] holds what differs between the algorithms.

mod merging;
mod unigram;
mod words;

use std::collections::BTreeSet;

use indexmap::IndexSet;
use rustc_hash::FxHashMap;
use serde_json::{Value, json};

use super::byte_level::{self, BYTE_CHARS, Split, digits_pattern};
use super::file::{self, AddedToken, Pipeline};
use super::regex::Chunker;
use super::standard::Standard;
use super::{
    Algorithm, END_OF_WORD, RegexTokenizer, SPACE_MARK, Score, SpecialTokens, Tokenizer, cobpe,
    fallback_token,
};
use crate::error::fail;
use crate::{Corpus, Progress, Result, TokenizerConfig};
pub(super) use merging::{MergeTrainer, Priority};
pub(super) use unigram::{UnigramTrainer, Verdict};
pub(super) use words::{Weights, WordCounts, Words};

/// The score of Unigram tokens that text must never match.
pub(super) const NEVER: f64 = -1000.0;
const UNKNOWN: &str = "<unk>";
const WORD_PIECE_UNKNOWN: &str = "[UNK]";

impl Tokenizer {
    /// Learns a vocabulary from all of `corpus`, or loads the one that `config.tokenizer` names.
    pub fn train(corpus: &Corpus, config: &TokenizerConfig, progress: &Progress) -> Result<Self> {
        config.validate()?;
        if let Some(existing) = &config.tokenizer {
            return Self::load(existing, progress);
        }
        if corpus.rows() == 0 && corpus.parts.iter().all(|part| !part.pairs.is_empty() || part.bytes == [0]) {
            fail!(Invalid, "there is nothing to train on: no text, and no pair with text on both sides");
        }
        let recipe = Recipe::new(config);
        let weights = Weights::new(corpus, config.balance);
        let json = match config.algorithm {
            Algorithm::Regex => train_regex(corpus, config, progress)?,
            Algorithm::Cobpe => cobpe::train(corpus, &recipe, &weights, progress)?,
            Algorithm::Unigram | Algorithm::SpUnigram => {
                let mut trainer =
                    recipe.unigram_trainer(&recipe.count(corpus, &weights, progress)?, weights.unit)?;
                let step = progress.step("pruning the vocabulary", "pieces", Some(trainer.excess() as u64));
                while let before @ 1.. = trainer.excess() {
                    trainer.prune(None);
                    step.advance((before - trainer.excess()) as u64)?;
                }
                recipe.unigram_json(trainer)
            }
            _ => {
                let mut trainer =
                    recipe.merge_trainer(&recipe.count(corpus, &weights, progress)?, weights.unit)?;
                trainer.run(config.vocab_size, progress)?;
                recipe.merges_json(&trainer.tokens, &trainer.merges)
            }
        };
        let tokenizer = Self::from_json(json)?;
        if tokenizer.vocab_size() < config.vocab_size {
            let (size, asked) = (tokenizer.vocab_size(), config.vocab_size);
            progress
                .warn(format!("the corpus is too small for {asked} tokens, so the vocabulary has {size}"));
        }
        Ok(tokenizer)
    }
}

/// The checks that need no corpus.
pub(crate) fn check_trainable(config: &TokenizerConfig) -> Result<()> {
    let recipe = Recipe::new(config);
    match (config.algorithm, &config.pattern) {
        (Algorithm::Regex, None) => {
            fail!(Config, r"the regex algorithm needs --pattern, such as '\w+|[^\w\s]'")
        }
        (Algorithm::Regex, Some(pattern)) => drop(Chunker::new(pattern)?),
        (Algorithm::Cobpe, _) => cobpe::check(config)?,
        _ => {}
    }
    if config.vocab_size > file::MAX_VOCAB_SIZE {
        fail!(Config, "the vocabulary size can be at most {}", file::MAX_VOCAB_SIZE);
    }
    // The alphabet of the others depends on the text, and only then can the error say how large it is.
    if recipe.is_byte_level() || config.algorithm == Algorithm::Regex {
        recipe.first_tokens(&Words::new())?;
    }
    Ok(())
}

fn train_regex(corpus: &Corpus, config: &TokenizerConfig, progress: &Progress) -> Result<String> {
    let mut roles = config.new_special_tokens().into_iter();
    let (pad, bos, eos) = (roles.next(), roles.next(), roles.next());
    let special = SpecialTokens {
        pad,
        bos,
        eos,
        unk: config.unk_token.clone(),
        additional: config.additional_tokens.clone(),
    };
    let mut tokenizer =
        RegexTokenizer::new(config.pattern.as_deref().unwrap_or_default())?.with_special_tokens(special);
    corpus.for_each_text(progress, |_, _, text| tokenizer.learn(text, config.vocab_size))?;
    Ok(tokenizer.to_json())
}

pub(super) struct Recipe<'a> {
    pub config: &'a TokenizerConfig,
    added: Vec<AddedToken>,
    /// The tokens that stand for no text of their own: reserved ones, the unknown one and fallback bytes.
    pub symbolic: IndexSet<String>,
}

impl<'a> Recipe<'a> {
    pub fn new(config: &'a TokenizerConfig) -> Self {
        let special = config.new_special_tokens();
        let mut symbolic: IndexSet<String> =
            special.iter().chain(&config.additional_tokens).cloned().collect();
        if config.algorithm == Algorithm::Wordpiece {
            symbolic.insert(WORD_PIECE_UNKNOWN.into());
        }
        let added = (0..).zip(&symbolic).map(|(id, token)| AddedToken {
            id,
            content: token.clone(),
            special: special.contains(token),
            ..AddedToken::default()
        });
        let mut recipe = Self { config, added: added.collect(), symbolic };
        if recipe.marks_spaces() || config.algorithm == Algorithm::ClassicBpe {
            recipe.symbolic.insert(UNKNOWN.into());
        }
        if recipe.marks_spaces() {
            recipe.symbolic.extend((0..=255).map(fallback_token));
        }
        recipe
    }

    fn is_byte_level(&self) -> bool {
        matches!(self.config.algorithm, Algorithm::ByteBpe | Algorithm::Cobpe)
    }

    fn marks_spaces(&self) -> bool {
        matches!(self.config.algorithm, Algorithm::Unigram | Algorithm::SpBpe | Algorithm::SpUnigram)
    }

    fn max_piece_length(&self) -> usize {
        self.config.max_piece_length.unwrap_or(16)
    }

    fn split(&self) -> Split {
        Split { keeps_marks: !self.config.classic, digits: self.config.split_digits }
    }

    fn pipeline(&self) -> Pipeline {
        let marked = |pre_tokenizer| Pipeline {
            normalizer: file::exact_space_normalizer(),
            pre_tokenizer,
            decoder: file::space_mark_decoder(false),
        };
        let mut pipeline = match self.config.algorithm {
            Algorithm::ByteBpe => {
                let decoder = json!({"type": "ByteLevel", "add_prefix_space": true, "trim_offsets": true, "use_regex": true});
                return Pipeline { normalizer: Value::Null, pre_tokenizer: self.split().to_json(), decoder };
            }
            Algorithm::Wordpiece => file::word_piece(&[]).0,
            Algorithm::Unigram => marked(
                json!({"type": "Metaspace", "replacement": "▁", "prepend_scheme": "never", "split": true}),
            ),
            Algorithm::SpBpe | Algorithm::SpUnigram => marked(Value::Null),
            _ => Pipeline::default(),
        };
        // In WordPiece every split is a word boundary, so digits come apart there as words.
        if let Some(digits) = self.config.split_digits {
            let split = json!({"type": "Split", "pattern": {"Regex": digits_pattern(digits)}, "behavior": "Isolated", "invert": false});
            pipeline.pre_tokenizer = match pipeline.pre_tokenizer {
                Value::Null => split,
                first => json!({"type": "Sequence", "pretokenizers": [first, split]}),
            };
        }
        pipeline
    }

    pub fn count(&self, corpus: &Corpus, weights: &Weights, progress: &Progress) -> Result<Words> {
        let splitter = Standard::splitter(&self.pipeline());
        weights.count(corpus, progress, |text, visit| {
            match (self.config.algorithm, self.config.split_digits) {
                (Algorithm::ByteBpe, _) => self.split().for_each_word(text, visit),
                (Algorithm::ClassicBpe, _) => text.split_whitespace().for_each(visit),
                (Algorithm::Wordpiece, _) => splitter.for_each_word(text, visit)?,
                // The common case, without the pipeline's cost.
                (Algorithm::Unigram, None) => {
                    for part in text.split(SPACE_MARK) {
                        let mut words = part.split(' ');
                        words.next().into_iter().for_each(&mut *visit);
                        words.for_each(|word| visit(&["▁", word].concat()));
                    }
                }
                _ => text.split(SPACE_MARK).try_for_each(|part| splitter.for_each_word(part, &mut *visit))?,
            }
            Ok(())
        })
    }

    /// The symbolic tokens, then the alphabet.
    fn first_tokens(&self, words: &Words) -> Result<Vec<String>> {
        let mut seen = vec![false; char::MAX as usize + 1];
        let mut note = |text: &str| text.chars().for_each(|character| seen[character as usize] = true);
        match self.config.algorithm {
            _ if self.is_byte_level() => note(&String::from_iter(*BYTE_CHARS)),
            // With their characters known, text that spells a symbolic token has a better path than it.
            Algorithm::Unigram | Algorithm::SpUnigram => self
                .symbolic
                .iter()
                .filter(|token| token.chars().nth(1).is_some())
                .for_each(|token| note(&token.replace(' ', ""))),
            _ => {}
        }
        if self.marks_spaces() {
            note("▁");
        }
        words.iter().filter(|_| !self.is_byte_level()).for_each(|(word, _)| note(word));
        let mut alphabet: Vec<String> =
            ('\0'..=char::MAX).filter(|&character| seen[character as usize]).map(String::from).collect();
        match self.config.algorithm {
            Algorithm::ClassicBpe => alphabet.push(END_OF_WORD.into()),
            Algorithm::Wordpiece => {
                let inner: BTreeSet<char> = words.iter().flat_map(|(word, _)| word.chars().skip(1)).collect();
                alphabet.extend(inner.into_iter().map(|character| format!("##{character}")));
            }
            _ => {}
        }
        if let Some(clash) = alphabet.iter().find(|token| self.symbolic.contains(*token)) {
            fail!(
                Config,
                "{clash:?} cannot be reserved, because it is a token of the alphabet; choose a longer one"
            );
        }
        let needed = (self.symbolic.len() + alphabet.len()).max(1);
        if self.config.vocab_size < needed {
            let size = self.config.vocab_size;
            fail!(
                Config,
                "a vocabulary size of {size} is too small: the bytes or characters and the reserved tokens need at least {needed}"
            );
        }
        Ok(self.symbolic.iter().cloned().chain(alphabet).collect())
    }

    fn join(&self, left: &str, right: &str) -> Option<String> {
        let algorithm = self.config.algorithm;
        let joined = [left, if algorithm == Algorithm::Wordpiece { &right[2..] } else { right }].concat();
        let is_barred = match algorithm {
            // Text that spells the end-of-word symbol must not be taken for it.
            Algorithm::ClassicBpe => !right.ends_with(END_OF_WORD) && joined.contains(END_OF_WORD),
            Algorithm::SpBpe => joined.chars().count() > self.max_piece_length(),
            _ => false,
        };
        (!is_barred && !self.symbolic.contains(&joined)).then_some(joined)
    }

    pub fn merge_trainer(&self, words: &Words, unit: u64) -> Result<MergeTrainer<'_>> {
        let tokens = self.first_tokens(words)?;
        let ids: FxHashMap<String, u32> = tokens.iter().cloned().zip(0..).collect();
        let byte_ids: Vec<u32> =
            (0..=255).filter_map(|byte| ids.get(&byte_level::to_token(&[byte])).copied()).collect();
        let symbols = |word: &str| -> Vec<u32> {
            let characters =
                word.char_indices().map(|(at, character)| (at, &word[at..at + character.len_utf8()]));
            match self.config.algorithm {
                _ if self.is_byte_level() => word.bytes().map(|byte| byte_ids[usize::from(byte)]).collect(),
                Algorithm::Wordpiece => characters
                    .map(|(at, own)| if at == 0 { ids[own] } else { ids[&format!("##{own}")] })
                    .collect(),
                Algorithm::ClassicBpe => {
                    characters.map(|(_, own)| ids[own]).chain([ids[END_OF_WORD]]).collect()
                }
                _ => characters.map(|(_, own)| ids[own]).collect(),
            }
        };
        let (priority, min_count) = match (self.config.algorithm, self.config.score) {
            (Algorithm::ClassicBpe, _) => (Priority::FirstSeen, 2),
            (Algorithm::Wordpiece, Some(Score::Frequency)) => (Priority::Frequency, 2),
            (Algorithm::Wordpiece, _) => (Priority::Likelihood, 2),
            _ => (Priority::Frequency, 1),
        };
        let min_count = self.config.min_pair_count.unwrap_or(min_count).saturating_mul(unit);
        let words = words.iter().map(|(word, count)| (symbols(word), *count));
        Ok(MergeTrainer::new(
            tokens,
            words,
            priority,
            min_count,
            Box::new(|left, right| self.join(left, right)),
        ))
    }

    pub fn merges_json(&self, tokens: &[String], merges: &[[u32; 3]]) -> String {
        let mut model = match self.config.algorithm {
            Algorithm::Wordpiece => file::word_piece(tokens).1,
            Algorithm::ClassicBpe => file::bpe_json(file::CLASSIC_BPE, tokens, merges),
            _ => file::bpe_json("BPE", tokens, merges),
        };
        if matches!(self.config.algorithm, Algorithm::ClassicBpe | Algorithm::SpBpe) {
            (model["unk_token"], model["byte_fallback"]) = (UNKNOWN.into(), self.marks_spaces().into());
        }
        self.to_json(&model)
    }

    pub fn to_json(&self, model: &Value) -> String {
        self.pipeline().to_json(&self.added, model)
    }

    pub fn unigram_trainer(&self, words: &Words, unit: u64) -> Result<UnigramTrainer> {
        let alphabet = self.first_tokens(words)?.split_off(self.symbolic.len());
        let words: Words = words
            .iter()
            .cloned()
            .chain(alphabet.into_iter().map(|character| (character.into(), 0)))
            .collect();
        let size = self.config.vocab_size - self.symbolic.len();
        Ok(UnigramTrainer::new(&words, unit, size, self.max_piece_length(), |piece| {
            !self.symbolic.contains(piece)
        }))
    }

    pub fn unigram_json(&self, trainer: UnigramTrainer) -> String {
        let vocab: Vec<(String, f64)> =
            self.symbolic.iter().map(|token| (token.clone(), NEVER)).chain(trainer.finish()).collect();
        self.to_json(&json!({"type": "Unigram", "unk_id": self.symbolic.get_index_of(UNKNOWN), "vocab": vocab, "byte_fallback": true}))
    }
}
