//! Annotation projection: transfers the labels of a CoNLL file to the translations of its sentences.

mod conll;
mod tags;

use std::ops::Range;
use std::path::Path;

use kintok_base::error::{Error, Result, excerpt};
use kintok_base::text::{has_text, word_spans};
use kintok_corpus::Corpus;
use serde::Serialize;

use crate::words::{AlignedPair, Projection, Span, WordAligner};
use conll::{Conll, Labelled};

/// The labels of a CoNLL file, matched to the first side of a corpus's leading pairs.
pub struct Labels {
    /// For each pair up to the last that is labelled: the bytes and the label of each span.
    spans: Vec<Vec<(Range<usize>, String)>>,
    /// Whether the file's tokens are exactly the sentences' space-separated words.
    pub are_tokenized: bool,
    /// The file's column separator.
    pub separator: char,
}

/// A translation with its labels.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Projected<'a> {
    /// The pair's place in the corpus, from 0.
    pub pair: usize,
    /// The translation's words.
    pub words: Vec<&'a str>,
    /// The IOB2 tag of each word.
    pub tags: Vec<String>,
    /// The projected spans, and those that could not be projected.
    #[serde(flatten)]
    pub projection: Projection,
}

/// The bytes of `text` that each token of `sentence` stands for. The two may differ in white space alone.
fn locate(sentence: &Labelled, text: &str, file: &str) -> Result<Vec<Range<usize>>> {
    let mismatch = |line: u64, found: String, at: usize| {
        let wanted =
            if has_text(&text[at..]) { format!("has {}", excerpt(text[at..].trim())) } else { "ends".into() };
        let advice = "label the first side of the pairs, with the same sentences in the same order";
        Error::at_line(file, line, format!("{found}, but the pair's sentence {wanted}; {advice}"))
    };
    let (mut places, mut at) = (Vec::new(), 0);
    for (token, line) in &sentence.tokens {
        let start = text.len() - text[at..].trim_start().len();
        for piece in token.split_whitespace() {
            let Some(rest) = text[at..].trim_start().strip_prefix(piece) else {
                return Err(mismatch(*line, format!("the token is {}", excerpt(token)), start));
            };
            at = text.len() - rest.len();
        }
        places.push(start..at);
    }
    match sentence.tokens.last() {
        Some((_, line)) if has_text(&text[at..]) => Err(mismatch(*line, "the labels end here".into(), at)),
        _ => Ok(places),
    }
}

impl Labels {
    /// Reads the CoNLL file at `path`, and checks it against `corpus`. A pair with an empty first side has no
    /// sentence in the file. Pairs after the file's last sentence are used only to train the aligner.
    pub fn read(path: &Path, corpus: &Corpus) -> Result<Self> {
        let (Conll { sentences, has_tabs }, name) = (Conll::read(path)?, path.display().to_string());
        let mut labels =
            Self { spans: Vec::new(), are_tokenized: true, separator: if has_tabs { '\t' } else { ' ' } };
        let mut sentences = sentences.into_iter();
        let mut next = sentences.next();
        for index in corpus.pair_chunks() {
            let chunk = corpus.chunk(index)?;
            let part = &corpus.parts[chunk.part as usize];
            let rows = chunk.texts.chunks(part.languages.len());
            for text in rows.flat_map(|row| part.pairs.iter().map(|&[first, _]| &row[first])) {
                match &next {
                    Some(sentence) if has_text(text) => {
                        labels.add(sentence, text, &name)?;
                        next = sentences.next();
                    }
                    Some(_) => labels.spans.push(Vec::new()),
                    None => break,
                }
            }
        }
        if let Some(sentence) = next {
            let message = "this sentence comes after the last pair; give a pair for each";
            return Err(Error::at_line(&name, sentence.tokens[0].1, message));
        }
        Ok(labels)
    }

    fn add(&mut self, sentence: &Labelled, text: &str, file: &str) -> Result<()> {
        let places = locate(sentence, text, file)?;
        self.are_tokenized &= word_spans(text).eq(places.iter().cloned());
        let bytes = |tokens: &Range<usize>| places[tokens.start].start..places[tokens.end - 1].end;
        self.spans.push(sentence.spans.iter().map(|span| (bytes(&span.words), span.label.clone())).collect());
        Ok(())
    }
}

/// The words of the pair's first sentence that overlap these `bytes`.
fn words_at(pair: &AlignedPair, bytes: &Range<usize>) -> Range<usize> {
    let words = &pair.spans[0];
    words.partition_point(|word| word.end <= bytes.start)
        ..words.partition_point(|word| word.start < bytes.end)
}

/// Visits the translation of each labelled sentence, in order, unless its pair is dropped.
pub fn run<E: From<Error>>(
    corpus: &Corpus,
    aligner: &WordAligner,
    labels: &Labels,
    mut visit: impl FnMut(Projected<'_>) -> Result<(), E>,
) -> Result<(), E> {
    let mut all = labels.spans.iter().enumerate();
    aligner.for_each(corpus, |pair| {
        let Some((number, spans)) = all.next() else { return Ok(()) };
        if pair.spans[0].is_empty() || pair.is_dropped {
            return Ok(());
        }
        let spans =
            spans.iter().map(|(bytes, label)| Span { words: words_at(&pair, bytes), label: label.clone() });
        let projection = pair.project(&Vec::from_iter(spans.filter(|span| !span.words.is_empty())))?;
        let [_, words] = pair.words();
        let tags = tags::tags(&projection.spans, words.len());
        visit(Projected { pair: number, words, tags, projection })
    })
}
