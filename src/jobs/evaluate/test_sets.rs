//! Reads the test data into one [`Test`] for each language.

use std::path::Path;
use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};
use kintok_base::error::{Error, Result, excerpt, fail};
use kintok_base::progress::Progress;
use kintok_base::text::{composed, has_text};
use kintok_corpus::{Corpus, LabelledTexts, ReadOptions, Source};

use super::EvaluateOptions;
use crate::jobs::adapt::model::Pretrained;
use crate::jobs::adapt::sides::source_column;
use crate::jobs::adapt::state::{AdaptationState, sentence_hash};
use crate::jobs::adapt::words::Folding;
use crate::traits::runtime::ModelKind;

/// Each query is compared with each candidate, so the time grows with the product of their numbers.
const MOST_CANDIDATES: usize = 50_000;

pub struct Query {
    pub text: String,
    /// Its translation into the source language, if it comes from a pair.
    pub translation: Option<String>,
    /// The index of the right label. Without one, the right label is the one that the model gives the translation.
    pub label: Option<usize>,
}

/// What the model chooses from.
#[derive(Default)]
pub struct Candidates {
    pub labels: IndexSet<String>,
    /// For an embedder, the texts that stand for each label.
    pub texts: Vec<(String, usize)>,
    /// The labels' indices by [`label_key`].
    keys: IndexMap<String, usize>,
}

pub struct Test {
    pub language: String,
    pub queries: Vec<Query>,
    pub candidates: Arc<Candidates>,
    pub left_out: usize,
}

impl Test {
    pub fn has_translations(&self) -> bool {
        self.queries.iter().all(|query| query.translation.is_some())
    }
}

/// Labels match whatever their case, spacing and normal form.
fn label_key(label: &str) -> String {
    Vec::from_iter(composed(label).to_lowercase().split_whitespace()).join(" ")
}

impl Candidates {
    /// Returns the index of `label`. A new label gets `text` as its first example.
    fn add(&mut self, label: &str, text: &str) -> usize {
        let index = *self.keys.entry(label_key(label)).or_insert(self.labels.len());
        let is_new = index == self.labels.len();
        self.labels.extend(is_new.then(|| label.to_owned()));
        self.texts.extend((is_new || text != label).then(|| (text.to_owned(), index)));
        index
    }

    fn of_labels<'a>(labels: impl IntoIterator<Item = &'a String>) -> Self {
        let mut candidates = Self::default();
        labels.into_iter().for_each(|label| _ = candidates.add(label, label));
        candidates
    }

    /// Reads a table of texts with their labels, or else a list of answers.
    fn read(source: &Source, progress: &Progress) -> Result<Self> {
        let (options, path) = (ReadOptions::default(), source.path.to_lowercase());
        let table = (!path.ends_with(".txt") && source.columns.len() != 1)
            .then(|| LabelledTexts::read(source, &options, progress));
        let answers = match table {
            Some(Ok(table)) => table,
            Some(Err(error)) => {
                LabelledTexts::read_unlabelled(source, &options, progress).map_err(|_| error)?
            }
            None => LabelledTexts::read_unlabelled(source, &options, progress)?,
        };
        let mut candidates = Self::default();
        answers.rows.iter().for_each(|row| _ = candidates.add(&row.label, &row.text));
        Ok(candidates)
    }
}

fn from_pairs(
    corpus: &Corpus,
    model: &Pretrained,
    state: &AdaptationState,
) -> Result<(Option<String>, Vec<Test>)> {
    let (original, mut source_language) = (model.tokenizer.tokenizer().without_gate()?, None);
    let mut languages: IndexMap<String, (IndexSet<[String; 2]>, usize)> = IndexMap::new();
    for (number, part) in corpus.parts.iter().enumerate() {
        if part.rows == 0 {
            return Err(Error::at_line(
                &part.name,
                1,
                "from here to its end, the file has no pair with text on both sides; check its columns",
            ));
        }
        let named = state.languages.first().filter(|&source| part.languages.contains(&Some(source.clone())));
        let source = source_column(
            &part.name,
            &corpus.spread_texts(number, 8)?,
            &part.languages,
            named.map(String::as_str),
            &original,
        )?;
        source_language = source_language.or(part.languages[source].clone());
        for index in corpus.pair_chunks().into_iter().filter(|&index| corpus.chunk_parts[index] == number) {
            for row in corpus.chunk(index)?.texts.chunks(part.languages.len()) {
                for column in (0..row.len())
                    .filter(|&column| column != source && has_text(&row[column]) && has_text(&row[source]))
                {
                    let unnamed = || {
                        if row.len() > 2 {
                            format!("{}:{}", part.name, column + 1)
                        } else {
                            part.name.clone()
                        }
                    };
                    let (pairs, left_out) =
                        languages.entry(part.languages[column].clone().unwrap_or_else(unnamed)).or_default();
                    if state.sentences.contains(&sentence_hash(&row[column])) {
                        *left_out += 1;
                    } else {
                        pairs.insert([row[source].clone(), row[column].clone()]);
                    }
                }
            }
        }
    }
    let tests = languages.into_iter().map(|(language, (pairs, left_out))| {
        let is_classifier = model.kind == ModelKind::Classifier;
        let mut candidates =
            if is_classifier { Candidates::of_labels(&model.labels()) } else { Candidates::default() };
        let queries = pairs.into_iter().map(|[source, text]| Query {
            text,
            label: (!is_classifier).then(|| candidates.add(&source, &source)),
            translation: Some(source),
        });
        Test { language, queries: queries.collect(), candidates: Arc::new(candidates), left_out }
    });
    Ok((source_language, tests.collect()))
}

fn from_queries(
    files: Vec<LabelledTexts>,
    candidates: Candidates,
    state: &AdaptationState,
) -> Result<Vec<Test>> {
    let (mut tests, candidates) = (IndexMap::<String, Test>::new(), Arc::new(candidates));
    for file in files {
        for row in file.rows {
            let Some(&label) = candidates.keys.get(&label_key(&row.label)) else {
                let known =
                    Vec::from_iter(candidates.labels.iter().take(3).map(|label| excerpt(label))).join(", ");
                let message = format!(
                    "{} is not among the answers, such as {known}; correct it, or add it to them",
                    excerpt(&row.label)
                );
                return Err(Error::at_line(&file.name, row.line, message));
            };
            let test = tests.entry(row.language.unwrap_or_else(|| file.name.clone())).or_insert_with_key(
                |language| Test {
                    language: language.clone(),
                    queries: Vec::new(),
                    candidates: candidates.clone(),
                    left_out: 0,
                },
            );
            if state.sentences.contains(&sentence_hash(&row.text)) {
                test.left_out += 1;
            } else {
                test.queries.push(Query { text: row.text, translation: None, label: Some(label) });
            }
        }
    }
    Ok(tests.into_values().collect())
}

/// Returns the source language and the tests of `model`, which the user calls `name`.
pub fn read(
    name: &Path,
    model: &Pretrained,
    options: &EvaluateOptions,
    read: &ReadOptions,
    progress: &Progress,
) -> Result<(String, Vec<Test>)> {
    let is_classifier = model.kind == ModelKind::Classifier && model.labels().len() > 1;
    if !is_classifier && model.kind != ModelKind::Embedder {
        let advice = "score it with a script for its own task";
        return Err(Error::in_file(
            name,
            format!("is neither an embedder nor a classifier with labels; {advice}"),
        ));
    }
    let tokenizer = model.tokenizer.tokenizer();
    let state = AdaptationState::read(model.folder.as_ref(), Folding::of(tokenizer, tokenizer.has_gate()))?;
    let (named, tests) = if options.queries.is_empty() {
        from_pairs(&Corpus::read(&options.pairs, read, progress)?, model, &state)?
    } else {
        let files = options
            .queries
            .iter()
            .map(|source| LabelledTexts::read(source, read, progress))
            .collect::<Result<Vec<_>>>()?;
        let candidates = match &options.answers {
            Some(_) if is_classifier => fail!(Config, "a classifier has its own labels; remove `answers`"),
            Some(answers) => Candidates::read(answers, progress)?,
            None if is_classifier => Candidates::of_labels(&model.labels()),
            None => Candidates::of_labels(files.iter().flat_map(|file| &file.rows).map(|row| &row.label)),
        };
        (None, from_queries(files, candidates, &state)?)
    };
    for Test { language, queries, candidates, left_out } in &tests {
        if queries.is_empty() {
            fail!(
                Invalid,
                "the model was adapted on all {left_out} test rows of {language}; test it on text that it has not seen"
            );
        }
        match candidates.labels.len() {
            ..2 => fail!(
                Invalid,
                "the test of {language} has only one answer to choose from; give more rows, or `answers`"
            ),
            count if count > MOST_CANDIDATES => fail!(
                Invalid,
                "the test of {language} has {count} answers, over the limit of {MOST_CANDIDATES}; set `limit`"
            ),
            _ => {}
        }
    }
    let recorded = state.languages.first().filter(|source| !source.starts_with("und")).cloned();
    Ok((named.or(recorded).unwrap_or_else(|| "en".into()), tests))
}
