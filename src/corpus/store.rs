//! A corpus that has been read and checked once, and is kept in fixed chunks for the passes over it.

use prost::Message;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3;

use super::{Documents, ReadOptions, Reader, Report, Source, Spool, language, limits};
use crate::error::fail;
use crate::random::Random;
use crate::text::has_text;
use crate::{Error, Progress, Result};

/// A chunk ends at either bound. They depend on the text alone, so every run batches alike.
const CHUNK_ROWS: usize = 256;
const CHUNK_BYTES: usize = 96 << 10;
const FEWEST_ROWS: u64 = 100;

/// The columns that form each pair of a row: every two, or the pivot with each other.
pub(crate) fn column_pairs(
    name: &str,
    languages: &[Option<String>],
    pivot: Option<&str>,
) -> Result<Vec<[usize; 2]>> {
    let count = languages.len();
    let Some(pivot) = pivot.map(language::normalized) else {
        return Ok((0..count)
            .flat_map(|first| (first + 1..count).map(move |second| [first, second]))
            .collect());
    };
    let Some(centre) = languages.iter().position(|language| language.as_ref() == Some(&pivot)) else {
        fail!(
            Config,
            "{name} has no column in the pivot language {pivot}; name its languages, as in FILE:{pivot},fr"
        );
    };
    Ok((0..count).filter(|&other| other != centre).map(|other| [centre, other]).collect())
}

/// What one source added to a corpus. Monolingual text has one column and no pairs.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Part {
    pub name: String,
    pub languages: Vec<Option<String>>,
    pub pairs: Vec<[usize; 2]>,
    pub aligner: Option<serde_json::Map<String, serde_json::Value>>,
    /// The rows that hold a pair.
    pub rows: u64,
    /// The bytes of each column.
    pub bytes: Vec<u64>,
}

impl Part {
    pub fn has_pairs(&self) -> bool {
        !self.pairs.is_empty()
    }

    /// Whether these are pairs that name no language, and so may be in several.
    pub fn is_unnamed(&self) -> bool {
        self.languages == [None, None]
    }

    pub fn holds_pair(&self, row: &[impl AsRef<str>]) -> bool {
        self.pairs.iter().any(|pair| pair.iter().all(|&side| has_text(row[side].as_ref())))
    }
}

/// Consecutive rows of one part.
#[derive(Clone, Message)]
pub(crate) struct Chunk {
    #[prost(uint32, tag = "1")]
    pub part: u32,
    /// The number of the first pair, counting those that are skipped.
    #[prost(uint64, tag = "2")]
    pub first_pair: u64,
    /// The number of the first row among those that hold a pair.
    #[prost(uint64, tag = "3")]
    pub first_row: u64,
    /// The rows, one after another.
    #[prost(string, repeated, tag = "4")]
    pub texts: Vec<String>,
}

/// Sentence pairs and monolingual text to train on. What does not fit a small buffer goes to a
/// temporary file, so a source is read only once and memory does not grow with it.
///
/// ```
/// use kintok::{Corpus, Progress, ReadOptions, Source};
///
/// let sources = [Source::new("tests/data/sample.tsv:en,fr")];
/// let corpus = Corpus::read(&sources, &ReadOptions::default(), &Progress::default())?;
/// assert_eq!(corpus.reports()[0].to_string(), "tests/data/sample.tsv: tsv, columns en, fr: 518 pairs read");
/// # Ok::<(), kintok::Error>(())
/// ```
#[derive(Default)]
pub struct Corpus {
    pub(crate) parts: Vec<Part>,
    /// The part of each chunk.
    pub(crate) chunk_parts: Vec<usize>,
    /// The pairs of each chunk, counting those that are skipped.
    chunk_pairs: Vec<u64>,
    /// All pairs, counting those that are skipped.
    pub(crate) pair_slots: u64,
    /// The same, without the blank rows at the end.
    pub(crate) filled_slots: u64,
    /// Whether a limit may have left rows unread.
    pub(crate) is_cut: bool,
    reports: Vec<Report>,
    spool: Spool,
    hash: Xxh3,
}

impl Corpus {
    /// Reads `sources`, stopping at the first fault.
    pub fn read(sources: &[Source], options: &ReadOptions, progress: &Progress) -> Result<Self> {
        let mut corpus = Self::default();
        corpus.add_sources(sources, options, progress)?;
        Ok(corpus)
    }

    /// Holds `pairs`, whose languages are not named.
    pub fn from_pairs(pairs: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>) -> Result<Self> {
        let mut corpus = Self::default();
        let mut writer = corpus.pair_writer(None);
        pairs.into_iter().try_for_each(|(first, second)| writer.push(first.as_ref(), second.as_ref()))?;
        writer.finish()?;
        Ok(corpus)
    }

    /// Adds the pairs of `sources`.
    pub fn add_sources(
        &mut self,
        sources: &[Source],
        options: &ReadOptions,
        progress: &Progress,
    ) -> Result<()> {
        self.is_cut |= options.limit.is_some() || sources.iter().any(|source| source.rows.is_some());
        let reports = Reader::for_each(sources, options, progress, |source, reader| {
            let step = progress.step(format!("reading {}", source.path), "rows", None);
            let (languages, pairs) = (reader.languages().to_vec(), reader.column_pairs().to_vec());
            let mut writer = self.writer(Part {
                name: source.path.clone(),
                languages,
                pairs,
                aligner: source.aligner.clone(),
                ..Part::default()
            });
            while let Some(row) = reader.next_row()? {
                if let Some(rows) = writer.push_row(row)? {
                    step.advance(rows)?;
                }
            }
            writer.finish()
        })?;
        self.reports.extend(reports);
        Ok(())
    }

    /// Starts a list of pairs that the caller supplies one at a time. Names that are no language, such as
    /// `source`, count as none.
    pub fn pair_writer(&mut self, languages: Option<[&str; 2]>) -> PairWriter<'_> {
        let languages =
            (0..2).map(|side| languages.and_then(|names| language::of_column(names[side]))).collect();
        self.writer(Part { name: "pairs".into(), languages, pairs: vec![[0, 1]], ..Part::default() })
    }

    /// Adds a file of monolingual text, which only the vocabulary learns from.
    pub fn add_text_file(&mut self, source: &Source, progress: &Progress) -> Result<()> {
        self.add_text_sources(std::slice::from_ref(source), &ReadOptions::default(), progress)
    }

    /// Adds the documents of `sources`, which only the vocabulary learns from.
    pub fn add_text_sources(
        &mut self,
        sources: &[Source],
        options: &ReadOptions,
        progress: &Progress,
    ) -> Result<()> {
        let read = Documents::for_each_source(sources, options, progress, |source, documents| {
            let step = progress.step(format!("reading {}", source.path), "documents", None);
            let languages = vec![documents.language().map(String::from)];
            let mut writer = self.writer(Part { name: source.path.clone(), languages, ..Part::default() });
            for document in documents {
                if let Some(rows) = writer.push_row(vec![document?])? {
                    step.advance(rows)?;
                }
            }
            writer.finish()
        });
        read.map(drop)
    }

    /// Adds monolingual documents, which only the vocabulary learns from.
    pub fn add_texts<E: From<Error>>(
        &mut self,
        language: Option<&str>,
        documents: impl IntoIterator<Item = Result<String, E>>,
    ) -> Result<(), E> {
        let languages = vec![language.map(language::normalized)];
        let mut writer = self.writer(Part { name: "text".into(), languages, ..Part::default() });
        for document in documents {
            writer.push_row(vec![document?])?;
        }
        Ok(writer.finish()?)
    }

    /// What was read from each source.
    pub fn reports(&self) -> &[Report] {
        &self.reports
    }

    /// The number of rows that hold a pair.
    pub fn rows(&self) -> u64 {
        self.parts.iter().map(|part| part.rows).sum()
    }

    /// Identifies the pairs, whatever files they came from.
    pub(crate) fn fingerprint(&self) -> String {
        format!("{:032x}", self.hash.digest128())
    }

    pub(crate) fn has_pair_sources(&self) -> bool {
        self.parts.iter().any(Part::has_pairs)
    }

    pub(crate) fn has_no_text(&self) -> bool {
        self.rows() == 0 && self.parts.iter().all(|part| part.has_pairs() || part.bytes == [0])
    }

    /// The pairs in these chunks, counting those that are skipped.
    pub(crate) fn pairs_in(&self, chunks: &[usize]) -> u64 {
        chunks.iter().map(|&index| self.chunk_pairs[index]).sum()
    }

    /// The indices of the chunks that belong to sources of pairs.
    pub(crate) fn pair_chunks(&self) -> Vec<usize> {
        (0..self.spool.len()).filter(|&index| self.parts[self.chunk_parts[index]].has_pairs()).collect()
    }

    pub(crate) fn chunk(&self, index: usize) -> Result<Chunk> {
        Ok(Chunk::decode(self.spool.get(index)?.as_slice()).expect("the spool returns what it was given"))
    }

    /// The first rows of a part, one after another.
    pub(crate) fn first_texts(&self, part: usize) -> Result<Vec<String>> {
        let first = self.chunk_parts.iter().position(|&own| own == part);
        first.map_or(Ok(Vec::new()), |index| Ok(self.chunk(index)?.texts))
    }

    /// The texts of up to `chunks` chunks from all over a part.
    pub(crate) fn spread_texts(&self, part: usize, chunks: usize) -> Result<Vec<String>> {
        let own = Vec::from_iter((0..self.spool.len()).filter(|&index| self.chunk_parts[index] == part));
        let mut texts = Vec::new();
        for &index in own.iter().step_by(own.len().div_ceil(chunks).max(1)) {
            texts.extend(self.chunk(index)?.texts);
        }
        Ok(texts)
    }

    /// Texts from all over the corpus, of about so many `bytes` in all, or else every text.
    pub fn sample_texts(&self, bytes: u64) -> Result<Vec<String>> {
        let total: u64 = self.parts.iter().flat_map(|part| &part.bytes).sum();
        let (share, mut random, mut sample) = (bytes as f64 / total as f64, Random::new(0), Vec::new());
        self.for_each_text(&Progress::default(), |_, _, text| {
            sample.extend((random.unit() < share).then(|| text.to_owned()));
            Ok(())
        })?;
        Ok(sample)
    }

    /// Warns of pairs from which no translations can be learned.
    pub(crate) fn warn_of_doubtful_pairs(&self, progress: &Progress) -> Result<()> {
        if (1..FEWEST_ROWS).contains(&self.rows()) {
            progress.warn(format!(
                "{} pairs are too few to learn translations from; give a few thousand",
                self.rows()
            ));
        }
        for (number, part) in self.parts.iter().enumerate() {
            let texts = self.first_texts(number)?;
            for &[first, second] in &part.pairs {
                let rows = texts.chunks(part.languages.len()).filter(|row| has_text(&row[first]));
                if rows.clone().filter(|row| row[first] == row[second]).count() * 2 > rows.count() {
                    progress
                        .warn(format!("{}: the two sides are the same text; check the columns", part.name));
                } else if let Some(language) =
                    part.languages[first].as_ref().filter(|_| part.languages[first] == part.languages[second])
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

    /// A copy in which each sentence is emptied unless one of its pairs `is_kept`, which has an item for each.
    pub(crate) fn keeping(&self, is_kept: &[bool]) -> Result<Self> {
        let (mut kept, mut verdicts) =
            (Self { is_cut: self.is_cut, reports: self.reports.clone(), ..Self::default() }, is_kept.iter());
        for (number, part) in self.parts.iter().enumerate() {
            let mut writer = kept.writer(Part { rows: 0, ..part.clone() });
            for index in (0..self.spool.len()).filter(|&index| self.chunk_parts[index] == number) {
                for row in self.chunk(index)?.texts.chunks(part.languages.len()) {
                    let mut own =
                        if part.has_pairs() { vec![String::new(); row.len()] } else { row.to_vec() };
                    for &column in part.pairs.iter().filter(|_| verdicts.next() == Some(&true)).flatten() {
                        own[column].clone_from(&row[column]);
                    }
                    writer.push_row(own)?;
                }
            }
            writer.finish()?;
        }
        Ok(kept)
    }

    /// Visits each row that the vocabulary learns from, with its part.
    pub(crate) fn for_each_row(
        &self,
        progress: &Progress,
        mut visit: impl FnMut(usize, &[String]) -> Result<()>,
    ) -> Result<()> {
        let step = progress.step("scanning the text", "chunks", Some(self.spool.len() as u64));
        for (index, &number) in self.chunk_parts.iter().enumerate() {
            let part = &self.parts[number];
            for row in self.chunk(index)?.texts.chunks(part.languages.len()) {
                if part.pairs.is_empty() || part.holds_pair(row) {
                    visit(number, row)?;
                }
            }
            step.advance(1)?;
        }
        Ok(())
    }

    /// Visits each text of those rows, with its part and column.
    pub(crate) fn for_each_text(
        &self,
        progress: &Progress,
        mut visit: impl FnMut(usize, usize, &str) -> Result<()>,
    ) -> Result<()> {
        self.for_each_row(progress, |part, row| {
            row.iter().enumerate().try_for_each(|(column, text)| visit(part, column, text))
        })
    }

    fn writer(&mut self, mut part: Part) -> PairWriter<'_> {
        part.bytes = vec![0; part.languages.len()];
        self.parts.push(part);
        PairWriter { chunk: self.empty_chunk(), corpus: self, bytes: 0 }
    }

    fn empty_chunk(&self) -> Chunk {
        Chunk {
            part: self.parts.len() as u32 - 1,
            first_pair: self.pair_slots,
            first_row: self.rows(),
            texts: Vec::new(),
        }
    }
}

/// Adds pairs to a [`Corpus`].
#[must_use = "the last pairs are stored by `finish`"]
pub struct PairWriter<'a> {
    corpus: &'a mut Corpus,
    chunk: Chunk,
    bytes: usize,
}

impl PairWriter<'_> {
    /// Adds one pair. One with an empty side is skipped.
    pub fn push(&mut self, first: &str, second: &str) -> Result<()> {
        limits::check_sentences(&[first, second]).map_err(Error::Invalid)?;
        self.push_row(vec![first.to_owned(), second.to_owned()]).map(drop)
    }

    /// Stores what is left.
    pub fn finish(mut self) -> Result<()> {
        if self.chunk.texts.is_empty() { Ok(()) } else { self.store() }
    }

    /// If the row completes a chunk, returns the number of rows in it.
    fn push_row(&mut self, row: Vec<String>) -> Result<Option<u64>> {
        let part = &mut self.corpus.parts[self.chunk.part as usize];
        part.rows += u64::from(part.holds_pair(&row));
        self.corpus.pair_slots += part.pairs.len() as u64;
        if part.has_pairs() && row.iter().any(|text| has_text(text)) {
            self.corpus.filled_slots = self.corpus.pair_slots;
        }
        for (bytes, text) in part.bytes.iter_mut().zip(&row) {
            *bytes += text.len() as u64;
            self.bytes += text.len();
        }
        self.chunk.texts.extend(row);
        let rows = self.chunk.texts.len() / part.languages.len();
        if rows < CHUNK_ROWS && self.bytes < CHUNK_BYTES {
            return Ok(None);
        }
        self.store().map(|()| Some(rows as u64))
    }

    fn store(&mut self) -> Result<()> {
        let part = self.chunk.part as usize;
        self.corpus.chunk_pairs.push(self.corpus.pair_slots - self.chunk.first_pair);
        let block = std::mem::replace(&mut self.chunk, self.corpus.empty_chunk()).encode_to_vec();
        if self.corpus.parts[part].has_pairs() {
            self.corpus.hash.update(&block);
        }
        self.bytes = 0;
        self.corpus.spool.push(&block)?;
        self.corpus.chunk_parts.push(part);
        Ok(())
    }
}
