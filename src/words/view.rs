//! Presents a corpus to a linker as words.

use std::ops::Range;

use indexmap::IndexSet;
use kintok_base::error::{Result, fail};
use kintok_base::progress::Progress;
use kintok_base::text::{is_letter, lacks_spaces};
use kintok_base::texts::Part;
use kintok_corpus::{Chunk, Corpus};

use crate::linking::{Batched, Batcher, StatisticalLinker, tokenize_rows};
use crate::segmenter::{Segmenter, WORD_DOTS};
use crate::traits::Token;

/// Unnamed columns are treated as swapped if a saved aligner knows this many times as many words in the other
/// order.
const SURELY_SWAPPED: f64 = 1.5;
/// Chinese, Japanese or Thai text counts as unsegmented if its space-separated strings average more characters
/// than this.
const LONGEST_MEAN_WORD: usize = 6;

/// Ge'ez text counts as dot-separated if it has more than one word separator for this many space-separated
/// strings.
const WORDS_FOR_A_DOT: usize = 4;

/// Describes, for an error message, the first column whose words are not separated by spaces.
pub(crate) fn unspaced_column(corpus: &Corpus) -> Result<Option<String>> {
    for (number, part) in corpus.parts.iter().enumerate().filter(|(_, part)| part.has_pairs()) {
        let texts = corpus.first_texts(number)?;
        for column in 0..part.languages.len() {
            let sentences = texts.iter().skip(column).step_by(part.languages.len());
            // The text may have been segmented into words already.
            let words = sentences.clone().flat_map(|text| text.split_whitespace()).count();
            let characters = sentences.clone().flat_map(|text| text.chars()).count();
            let dots = sentences
                .clone()
                .flat_map(|text| text.split(WORD_DOTS).skip(1))
                .filter(|rest| rest.starts_with(is_letter));
            if WORDS_FOR_A_DOT * dots.count() > words
                || lacks_spaces(sentences.clone())
                    && (characters > LONGEST_MEAN_WORD * words || words <= sentences.count())
            {
                return Ok(Some(format!("{}: column {}", part.name, column + 1)));
            }
        }
    }
    Ok(None)
}

/// Sees a corpus as words.
pub struct WordView<'a> {
    pub corpus: &'a Corpus,
    words: Segmenter,
    languages: Vec<String>,
    /// The language of each column of each part.
    pub columns: Vec<Vec<usize>>,
}

/// Each column's index in `names`. If the column or the saved aligner names no language, its position is used, so
/// that `a ||| b` lines can be mixed with named files of the same languages.
fn column_languages(part: &Part, names: &mut IndexSet<String>) -> Vec<usize> {
    if part.languages.len() == 2 && names.len() == 2 && (part.is_unnamed() || names[0] == "und-1") {
        return vec![0, 1];
    }
    let columns = (1..)
        .zip(&part.languages)
        .map(|(column, name)| name.clone().unwrap_or_else(|| format!("und-{column}")));
    columns.map(|name| names.insert_full(name).0).collect()
}

impl<'a> WordView<'a> {
    pub fn new(corpus: &'a Corpus, words: Option<Segmenter>, known: &[String]) -> Result<Self> {
        let words = match words {
            Some(asked) => asked,
            None if unspaced_column(corpus)?.is_some() => Segmenter::Unicode,
            None => Segmenter::Whitespace,
        };
        let mut names = IndexSet::from_iter(known.iter().cloned());
        let mut columns = vec![Vec::new(); corpus.parts.len()];
        // Sources that name their languages go first, so that unnamed ones can adopt those names.
        let mut order: Vec<usize> = (0..corpus.parts.len()).collect();
        order.sort_by_key(|&part| corpus.parts[part].languages.contains(&None));
        for part in order {
            columns[part] = column_languages(&corpus.parts[part], &mut names);
        }
        Ok(Self { corpus, words, languages: names.into_iter().collect(), columns })
    }

    /// The bytes of each word of `text`.
    pub fn spans(&self, text: &str) -> Vec<Range<usize>> {
        self.words.spans(text)
    }

    /// Checks that a saved linker knows each source's languages, and detects unnamed columns that are swapped.
    pub fn match_up(&mut self, saved: &StatisticalLinker, progress: &Progress) -> Result<()> {
        for (index, part) in self.corpus.parts.iter().enumerate().filter(|(_, part)| part.rows > 0) {
            let known = saved.languages();
            if !part
                .pairs
                .iter()
                .any(|pair| pair.iter().all(|&column| self.columns[index][column] < known.len()))
            {
                fail!(
                    Config,
                    "the saved aligner knows {}, not the languages of {}; fit one on them",
                    known.join(", "),
                    part.name
                );
            }
            let Some(first_chunk) = self.corpus.chunk_parts.iter().position(|&part| part == index) else {
                continue;
            };
            if self.columns[index] == [0, 1] && (part.is_unnamed() || known[0] == "und-1") {
                let chunk = self.corpus.chunk(first_chunk)?;
                let batch = self.batch(&chunk, &|_| true)?.batch;
                let [as_given, swapped] =
                    [[0, 1], [1, 0]].map(|order| saved.known_share(&batch, order).unwrap_or(0.0));
                if swapped > SURELY_SWAPPED * as_given {
                    progress.note(format!(
                        "{}: the columns are in the other order than the saved aligner's, and are linked so",
                        part.name
                    ));
                    self.columns[index].reverse();
                }
            }
        }
        Ok(())
    }
}

impl Batcher for WordView<'_> {
    fn languages(&self) -> &[String] {
        &self.languages
    }

    fn tokenize(&self, text: &str) -> Result<Vec<Token>> {
        Ok(self.spans(text).into_iter().map(|span| Token { id: 0, span }).collect())
    }

    fn batch<'c>(&self, chunk: &'c Chunk, wants: &dyn Fn(u64) -> bool) -> Result<Batched<'c>> {
        let mut batched = tokenize_rows(self, chunk, &self.corpus.parts[chunk.part as usize], wants)?;
        batched.name_columns(&self.columns[chunk.part as usize]);
        Ok(batched)
    }
}
