use std::path::PathBuf;

use kintok::RegexTokenizer;
use pyo3::prelude::*;

use crate::calls::{OrRaise, from_json, ids, strings};

#[pyclass(frozen)]
pub struct Regex(RegexTokenizer);

#[pymethods]
impl Regex {
    #[new]
    fn new(pattern: &str, tokens: Vec<String>, special: &str) -> PyResult<Self> {
        Ok(Self(
            RegexTokenizer::new(pattern)
                .and_then(|tokenizer| tokenizer.with_vocab(tokens))
                .or_raise()?
                .with_special_tokens(from_json(special)?),
        ))
    }

    #[staticmethod]
    fn from_file(path: PathBuf) -> PyResult<Self> {
        RegexTokenizer::from_file(path).or_raise().map(Self)
    }

    fn trained(&self, corpus: &Bound<'_, PyAny>, vocab_size: usize) -> PyResult<Self> {
        let (mut tokenizer, mut failure) = (self.0.clone(), Ok(()));
        let texts = strings(corpus)?.map_while(|text| text.map_err(|error| failure = Err(error)).ok());
        tokenizer.train(texts, vocab_size).or_raise()?;
        failure.map(|()| Self(tokenizer))
    }

    /// The constructor's arguments, for pickling.
    fn parts(&self) -> (&str, Vec<&str>, String) {
        let tokens = (0..).map_while(|id| self.0.id_to_token(id)).collect();
        (self.0.pattern(), tokens, serde_json::json!(self.0.special_tokens()).to_string())
    }

    fn encode(&self, py: Python<'_>, text: &str) -> PyResult<Vec<u32>> {
        py.detach(|| self.0.encode(text)).or_raise()
    }

    fn decode(&self, values: &Bound<'_, PyAny>) -> PyResult<String> {
        self.0.decode(&ids(values)?).or_raise()
    }

    fn save(&self, folder: PathBuf) -> PyResult<()> {
        self.0.save(folder).or_raise()
    }

    fn token_to_id(&self, token: &str) -> Option<u32> {
        self.0.token_to_id(token)
    }

    fn id_to_token(&self, id: u32) -> Option<&str> {
        self.0.id_to_token(id)
    }

    fn vocab_size(&self) -> usize {
        self.0.vocab_size()
    }
}
