//! Tokenizes the chunks of a corpus into the batches that a linker takes.

use std::sync::Arc;

use kintok_base::error::{Error, Result, fail};
use kintok_base::progress::Progress;
use kintok_base::text::has_text;
use kintok_base::texts::Part;
use kintok_corpus::{Chunk, Corpus};

use super::{MAX_LINKED_BYTES, MAX_LINKED_TOKENS};
use crate::traits::{Batch, Linked, Linker, Pair, Sentence, Token};

/// The number of chunks per thread that are linked before their results are collected. It bounds memory.
const WAVE: usize = 8;
const FEWEST_ROWS: u64 = 100;
/// The number of chunks, spread over a source, that [`check_pairs`] inspects.
const CHUNKS_CHECKED: usize = 8;

pub(crate) struct Batched<'a> {
    pub batch: Batch<'a>,
    /// How many pairs were left out for their length.
    pub too_long: u64,
}

/// Splits a corpus into the units that a job links: tokens for `train`, and words for `align`.
pub(crate) trait Batcher: Sync {
    /// The names of the languages that the batches' sentences index.
    fn languages(&self) -> &[String];

    fn tokenize(&self, text: &str) -> Result<Vec<Token>>;

    /// The rows of `chunk` whose numbers `wants` accepts, tokenized and with their languages.
    fn batch<'a>(&self, chunk: &'a Chunk, wants: &dyn Fn(u64) -> bool) -> Result<Batched<'a>>;
}

/// Tokenizes the rows of `chunk` that `wants` accepts. Each sentence gets its column as its language.
pub(crate) fn tokenize_rows<'a>(
    batcher: &dyn Batcher,
    chunk: &'a Chunk,
    part: &Part,
    wants: &dyn Fn(u64) -> bool,
) -> Result<Batched<'a>> {
    let mut batched = Batched { batch: Batch::default(), too_long: 0 };
    let rows = (0u64..).zip(chunk.texts.chunks(part.languages.len()));
    // Row numbers count only the rows that hold a pair. Pair numbers count every row, even an empty one.
    for (row_number, (index, row)) in (chunk.first_row..).zip(rows.filter(|(_, row)| part.holds_pair(row))) {
        if wants(row_number) {
            batched.add_row(batcher, row, part, chunk.first_pair + index * part.pairs.len() as u64)?;
        }
    }
    Ok(batched)
}

impl<'a> Batched<'a> {
    fn add_row(
        &mut self,
        batcher: &dyn Batcher,
        row: &'a [String],
        part: &Part,
        first_pair: u64,
    ) -> Result<()> {
        let mut places = vec![None; row.len()];
        for (column, text) in row.iter().enumerate() {
            if !has_text(text) || text.len() > MAX_LINKED_BYTES {
                continue;
            }
            let tokens = batcher.tokenize(text)?;
            if tokens.len() <= MAX_LINKED_TOKENS {
                places[column] = Some(self.batch.sentences.len());
                self.batch.sentences.push(Sentence { text, tokens, language: column });
            }
        }
        for (number, columns) in (first_pair..).zip(&part.pairs) {
            match columns.map(|column| places[column]) {
                [Some(first), Some(second)] => self.batch.pairs.push(Pair { number, sides: [first, second] }),
                _ => self.too_long += u64::from(columns.iter().all(|&column| has_text(&row[column]))),
            }
        }
        Ok(())
    }

    /// Replaces each sentence's column index with the index of that column's language.
    pub fn name_columns(&mut self, languages: &[usize]) {
        for sentence in &mut self.batch.sentences {
            sentence.language = languages[sentence.language];
        }
    }
}

/// Calls the linker, and checks that its links lie inside the sentences.
pub(crate) fn link_checked(linker: &dyn Linker, batch: &Batch<'_>) -> Result<Linked> {
    let linked = linker.link(batch)?;
    let fits = batch.pairs.iter().zip(&linked.links).all(|(pair, links)| {
        let [first, second] = batch.sides(pair).map(|sentence| sentence.tokens.len());
        links.iter().all(|link| link.first < first && link.second < second)
    });
    if !fits || linked.links.len() != batch.pairs.len() {
        let name = linker.name();
        fail!(Invalid, "the linker {name} must give one list for each pair, with links inside its sentences");
    }
    Ok(linked)
}

/// The number of chunks to link in parallel, within the limits of every one of `linkers`.
pub(crate) fn wave_size(linkers: &[Option<Arc<dyn Linker>>]) -> usize {
    let fewest = linkers.iter().flatten().map(|linker| linker.concurrency()).min();
    fewest.unwrap_or(1).clamp(1, WAVE * rayon::current_num_threads())
}

pub(crate) fn warn_of_long_pairs(count: u64, progress: &Progress) {
    if count > 0 {
        let limit = format!("{MAX_LINKED_TOKENS} tokens or {} KiB", MAX_LINKED_BYTES >> 10);
        progress.warn(format!(
            "{count} pairs are too long to link (a side over {limit}); split them into sentences"
        ));
    }
}

/// Refuses a source whose two sides are the same text, and warns of one that is tiny or in a single language.
pub(crate) fn check_pairs(corpus: &Corpus, progress: &Progress) -> Result<()> {
    if (1..FEWEST_ROWS).contains(&corpus.rows()) {
        progress.warn(format!(
            "{} pairs are too few to learn translations from; give a few thousand",
            corpus.rows()
        ));
    }
    for (number, part) in corpus.parts.iter().enumerate() {
        let texts = corpus.spread_texts(number, CHUNKS_CHECKED)?;
        for &[first, second] in &part.pairs {
            let rows = Vec::from_iter(texts.chunks(part.languages.len()).filter(|row| has_text(&row[first])));
            // Some copies are allowed, since a half-translated message catalogue is still useful.
            let copies = rows.iter().filter(|row| row[first] == row[second]).count();
            if copies * 10 > rows.len() * 9 {
                return Err(Error::in_file(&part.name, "the two sides are the same text; check the columns"));
            }
            if let Some(language) = &part.languages[first]
                && part.languages[first] == part.languages[second]
            {
                progress.warn(format!(
                    "{}: both sides are in {language}, so the links are no translations",
                    part.name
                ));
            }
        }
    }
    Ok(())
}
