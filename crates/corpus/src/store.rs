//! A corpus that has been read and validated once, and is stored in fixed chunks for later passes.

use kintok_base::error::{Error, Result, fail};
use kintok_base::progress::Progress;
use kintok_base::random::Random;
use kintok_base::text::has_text;
use kintok_base::texts::{Part, RowVisitor, Texts};
use prost::Message;
use xxhash_rust::xxh3::Xxh3;

use crate::documents::Documents;
use crate::reader::Reader;
use crate::rows::Report;
use crate::source::{ReadOptions, Source};
use crate::spool::Spool;
use crate::{language, limits};

/// A chunk ends at this many rows or at `CHUNK_BYTES`. Its boundaries depend only on the text, so every run forms
/// the same batches.
const CHUNK_ROWS: usize = 256;
const CHUNK_BYTES: usize = 96 << 10;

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

/// Consecutive rows of one part.
#[derive(Clone, Message)]
pub struct Chunk {
    /// The index of that part.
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
#[derive(Default)]
pub struct Corpus {
    /// One part for each source.
    pub parts: Vec<Part>,
    /// The part of each chunk.
    pub chunk_parts: Vec<usize>,
    /// The number of pairs in each chunk, including skipped ones.
    chunk_pairs: Vec<u64>,
    /// The total number of pairs, including skipped ones.
    pub pair_slots: u64,
    /// `pair_slots` without the blank rows at the end.
    pub filled_slots: u64,
    /// Whether a limit may have left rows unread.
    pub is_cut: bool,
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

    /// Starts a source whose pairs the caller pushes one at a time. A name that is not a language, such as
    /// `source`, is ignored.
    pub fn pair_writer(&mut self, languages: Option<[&str; 2]>) -> PairWriter<'_> {
        let languages =
            (0..2).map(|side| languages.and_then(|names| language::of_column(names[side]))).collect();
        self.writer(Part { name: "pairs".into(), languages, pairs: vec![[0, 1]], ..Part::default() })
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

    /// A hash of the pairs, which does not depend on the files that they came from.
    pub fn fingerprint(&self) -> String {
        format!("{:032x}", self.hash.digest128())
    }

    /// Whether any source is one of pairs.
    pub fn has_pair_sources(&self) -> bool {
        self.parts.iter().any(Part::has_pairs)
    }

    /// The number of pairs in these chunks, including skipped ones.
    pub fn pairs_in(&self, chunks: &[usize]) -> u64 {
        chunks.iter().map(|&index| self.chunk_pairs[index]).sum()
    }

    /// The indices of the chunks that belong to sources of pairs.
    pub fn pair_chunks(&self) -> Vec<usize> {
        (0..self.spool.len()).filter(|&index| self.parts[self.chunk_parts[index]].has_pairs()).collect()
    }

    /// Reads one chunk back.
    pub fn chunk(&self, index: usize) -> Result<Chunk> {
        Ok(Chunk::decode(self.spool.get(index)?.as_slice()).expect("the spool returns what it was given"))
    }

    /// The texts of a part's first chunk, row by row.
    pub fn first_texts(&self, part: usize) -> Result<Vec<String>> {
        let first = self.chunk_parts.iter().position(|&index| index == part);
        first.map_or(Ok(Vec::new()), |index| Ok(self.chunk(index)?.texts))
    }

    /// The texts of up to `chunks` chunks from all over a part.
    pub fn spread_texts(&self, part: usize, chunks: usize) -> Result<Vec<String>> {
        let indices = Vec::from_iter((0..self.spool.len()).filter(|&index| self.chunk_parts[index] == part));
        let mut texts = Vec::new();
        for &index in indices.iter().step_by(indices.len().div_ceil(chunks).max(1)) {
            texts.extend(self.chunk(index)?.texts);
        }
        Ok(texts)
    }

    /// A sample of about `bytes` bytes of texts from all over the corpus. A smaller corpus is returned whole.
    pub fn sample_texts(&self, bytes: u64) -> Result<Vec<String>> {
        let total: u64 = self.parts.iter().flat_map(|part| &part.bytes).sum();
        let share = bytes as f64 / total as f64;
        let mut random = Random::new(0);
        let mut sample = Vec::new();
        self.for_each_row(&Progress::default(), &mut |_, row| {
            for text in row {
                if random.unit() < share {
                    sample.push(text.clone());
                }
            }
            Ok(())
        })?;
        Ok(sample)
    }

    /// A copy in which a sentence is blanked unless it is in a kept pair. `is_kept` has one item for each pair.
    pub fn keeping(&self, is_kept: &[bool]) -> Result<Self> {
        let (mut kept, mut verdicts) = (self.emptied(), is_kept.iter());
        for (number, part) in self.parts.iter().enumerate() {
            let mut writer = kept.writer(part.clone());
            self.for_each_row_of(number, |row| {
                let mut kept_row =
                    if part.has_pairs() { vec![String::new(); row.len()] } else { row.to_vec() };
                for pair in part.pairs.iter().filter(|_| verdicts.next() == Some(&true)) {
                    pair.iter().for_each(|&column| kept_row[column].clone_from(&row[column]));
                }
                writer.push_row(kept_row).map(drop)
            })?;
            writer.finish()?;
        }
        Ok(kept)
    }

    /// Visits every row of one part, with the blank ones.
    pub fn for_each_row_of(&self, part: usize, mut visit: impl FnMut(&[String]) -> Result<()>) -> Result<()> {
        for index in (0..self.spool.len()).filter(|&index| self.chunk_parts[index] == part) {
            self.chunk(index)?.texts.chunks(self.parts[part].languages.len()).try_for_each(&mut visit)?;
        }
        Ok(())
    }

    /// A corpus without parts, which keeps what was reported about this one's sources.
    pub fn emptied(&self) -> Self {
        Self { is_cut: self.is_cut, reports: self.reports.clone(), ..Self::default() }
    }

    /// Starts a part with the name, languages and settings of `part`.
    pub fn writer(&mut self, mut part: Part) -> PairWriter<'_> {
        part.rows = 0;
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

impl Texts for Corpus {
    fn parts(&self) -> &[Part] {
        &self.parts
    }

    fn block_count(&self) -> usize {
        self.spool.len()
    }

    fn visit_block(&self, index: usize, visit: RowVisitor<'_>) -> Result<()> {
        let (number, chunk) = (self.chunk_parts[index], self.chunk(index)?);
        let part = &self.parts[number];
        let mut rows =
            chunk.texts.chunks(part.languages.len()).filter(|row| !part.has_pairs() || part.holds_pair(row));
        rows.try_for_each(|row| visit(number, row))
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

    /// Stores the last, incomplete chunk.
    pub fn finish(mut self) -> Result<()> {
        if self.chunk.texts.is_empty() { Ok(()) } else { self.store() }
    }

    /// Adds a row with one text for each column. If that completes a chunk, returns the number of rows in it.
    pub fn push_row(&mut self, row: Vec<String>) -> Result<Option<u64>> {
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
