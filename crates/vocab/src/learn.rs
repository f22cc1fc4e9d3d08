//! Learning a vocabulary with any algorithm.

use kintok_base::error::{Result, fail};
use kintok_base::progress::Progress;
use kintok_base::settings;
use kintok_base::texts::Texts;

use crate::file::MAX_VOCAB_SIZE;
use crate::table::{Algorithm, VocabOptions};
use crate::tokenizer::{NormalForm, Tokenizer};
use crate::training::{Method, Reserved, Training};

const DEFAULT_SPECIAL_TOKENS: [&str; 3] = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"];

impl Reserved {
    /// Checks the tokens. Without `special` ones it takes the algorithm's: three, or for a regex none.
    pub fn new(algorithm: Algorithm, special: Option<&[String]>, additional: &[String]) -> Result<Self> {
        let special = match special {
            Some(given) => given.to_vec(),
            None if algorithm == Algorithm::Regex => Vec::new(),
            None => DEFAULT_SPECIAL_TOKENS.map(String::from).into(),
        };
        if !matches!(special.len(), 0 | 3) {
            fail!(Config, "the special tokens must be three (pad, bos, eos) or none, not {}", special.len());
        }
        if special.iter().chain(additional).any(String::is_empty) {
            fail!(Config, "a reserved token is empty; remove it");
        }
        for (index, token) in additional.iter().enumerate() {
            if additional[..index].contains(token) || special.contains(token) {
                fail!(Config, "the token {token:?} is reserved twice; remove one");
            }
        }
        Ok(Self { special, additional: additional.to_vec() })
    }
}

/// An algorithm whose settings have been checked.
pub struct Learner {
    pub(crate) method: Box<dyn Method>,
    size: usize,
    reserved: Reserved,
    balance: f64,
    normal_form: Option<NormalForm>,
}

impl Learner {
    /// Makes every check that needs no text. `size` counts the reserved tokens too.
    pub fn new(options: &VocabOptions, size: usize, reserved: Reserved) -> Result<Self> {
        options.common.check()?;
        if size > MAX_VOCAB_SIZE {
            fail!(Config, "the vocabulary size can be at most {MAX_VOCAB_SIZE}");
        }
        let mut unused = options.clone();
        let method = unused.take_method()?;
        let balance =
            unused.common.balance.take_if(|_| method.counts_words()).unwrap_or(method.default_balance());
        let normal_form = unused.common.normalize.take_if(|_| method.can_normalize());
        if let Some(name) = settings::changed(&unused).keys().next() {
            fail!(Config, "`{name}` does not apply to the algorithm {}; remove it", options.algorithm);
        }
        method.fixed_tokens(size, &reserved)?;
        Ok(Self { method, size, reserved, balance, normal_form })
    }

    /// Whether the algorithm supports Unicode normalisation but was not asked for it.
    pub fn could_normalize(&self) -> bool {
        self.normal_form.is_none() && self.method.can_normalize()
    }

    /// Learns a vocabulary from all of `texts`.
    pub fn learn(&self, texts: &dyn Texts, progress: &Progress) -> Result<Tokenizer> {
        let tokenizer = run(self.method.as_ref(), &mut self.start(texts, progress)?)?;
        let size = tokenizer.vocab_size();
        if size < self.size {
            progress.warn(format!(
                "the corpus is too small for {} tokens, so the vocabulary has {size}",
                self.size
            ));
        }
        Ok(tokenizer)
    }

    pub(crate) fn start<'a>(&'a self, texts: &'a dyn Texts, progress: &'a Progress) -> Result<Training<'a>> {
        let mut training = Training::new(texts, self.size, &self.reserved, self.balance, progress)?;
        training.normal_form = self.normal_form;
        Ok(training)
    }
}

pub(crate) fn run(method: &dyn Method, training: &mut Training<'_>) -> Result<Tokenizer> {
    let json = method.train(training)?;
    Tokenizer::from_json(training.normal_form.map(|form| form.add_to(&json)).unwrap_or(json))
}
