//! Repairs a corpus before a job learns from it: lines that have slipped are realigned, and pairs of whole articles are
//! cut into sentence pairs.

use kintok_base::error::Result;
use kintok_base::progress::Progress;
use kintok_base::text::has_text;
use kintok_corpus::{Corpus, Paragraph, SlipDetector};

use super::document::Document;
use super::rounds::Collection;
use super::{LEAST_CONFIDENCE, Resources, split};
use crate::context::Context;

/// A pair is an article if a side has this many characters, and both have this many sentences.
const ARTICLE_CHARACTERS: usize = 600;
const ARTICLE_SENTENCES: usize = 4;
/// Articles are cut only if they are this share of a source's bytes. A few long pairs do little harm.
const LEAST_ARTICLE_SHARE: f64 = 0.02;
/// A source is repaired in blocks of this many bytes, which bounds the memory.
const BLOCK_BYTES: usize = 32 << 20;

#[derive(Clone, Copy, Default, PartialEq)]
struct Faults {
    has_slipped: bool,
    has_articles: bool,
}

fn is_article(row: &[String]) -> bool {
    let is_long =
        |text: &String| text.len() > ARTICLE_CHARACTERS && text.chars().count() > ARTICLE_CHARACTERS;
    row.iter().any(is_long)
        && row.iter().all(|text| {
            text.lines().map(|line| split::sentences(line).len()).sum::<usize>() >= ARTICLE_SENTENCES
        })
}

fn faults(corpus: &Corpus, number: usize) -> Result<Faults> {
    let part = &corpus.parts[number];
    if part.languages.len() != 2 {
        return Ok(Faults::default());
    }
    let (mut detector, mut article_bytes) = (SlipDetector::default(), 0);
    corpus.for_each_row_of(number, |row| {
        detector.add(0, [&row[0], &row[1]]);
        article_bytes += if is_article(row) { row[0].len() + row[1].len() } else { 0 };
        Ok(())
    })?;
    detector.check();
    let has_articles = article_bytes as f64 > LEAST_ARTICLE_SHARE * part.bytes.iter().sum::<u64>() as f64;
    Ok(Faults { has_slipped: detector.found.is_some(), has_articles })
}

/// The confident pairs of each pair of documents in `sides`. It has none if the two are not translations.
fn aligned(sides: [Vec<Document>; 2], known: &Corpus) -> Result<Vec<Vec<Vec<String>>>> {
    let named = (0..sides[0].len()).map(|index| [index; 2]).collect();
    let mut pairs = vec![Vec::new(); sides[0].len()];
    let mut collection = Collection { sides, languages: [None, None], named, seeks_partners: false };
    for alignment in
        collection.align(known, &Resources::default(), &Context::statistical(Progress::default()))?
    {
        let index = alignment.documents[0];
        let beads = alignment.beads.iter().filter(|bead| bead.confidence >= LEAST_CONFIDENCE);
        pairs[index] = beads
            .map(|bead| {
                (0..2).map(|side| collection.sides[side][index].text(bead.runs[side].clone())).collect()
            })
            .collect();
    }
    Ok(pairs)
}

/// What was repaired in one source.
#[derive(Default)]
struct Repairs {
    /// The rows that were given, those that realigning gave, and how many of those are new.
    rows: usize,
    realigned: usize,
    moved: usize,
    articles: usize,
    sentence_pairs: usize,
}

impl Repairs {
    fn realign(&mut self, rows: Vec<Vec<String>>) -> Result<Vec<Vec<String>>> {
        let sides = [0, 1].map(|side| {
            let lines = rows
                .iter()
                .filter(|row| has_text(&row[side]))
                .map(|row| Paragraph::verbatim(row[side].clone()));
            Some(Document::new(String::new(), lines.collect(), true))
                .into_iter()
                .filter(|document| document.len() > 0)
                .collect::<Vec<_>>()
        });
        let realigned = if sides.iter().any(Vec::is_empty) {
            Vec::new()
        } else {
            aligned(sides, &Corpus::default())?.concat()
        };
        let given = rustc_hash::FxHashSet::from_iter(&rows);
        self.rows += rows.len();
        self.realigned += realigned.len();
        self.moved += realigned.iter().filter(|row| !given.contains(row)).count();
        Ok(realigned)
    }

    fn cut_articles(&mut self, rows: Vec<Vec<String>>) -> Result<Vec<Vec<String>>> {
        let are_articles = Vec::from_iter(rows.iter().map(|row| is_article(row)));
        let of_kind = |wanted: bool| {
            rows.iter()
                .zip(&are_articles)
                .filter(move |(_, is_article)| **is_article == wanted)
                .map(|(row, _)| row)
        };
        let document = |text: &str| {
            Document::new(String::new(), text.lines().map(|line| Paragraph::new(line, 0)).collect(), false)
        };
        let sides = [0, 1].map(|side| of_kind(true).map(|row| document(&row[side])).collect());
        let cut = aligned(sides, &Corpus::from_pairs(of_kind(false).map(|row| (&row[0], &row[1])))?)?;
        self.articles += cut.len();
        self.sentence_pairs += cut.iter().map(Vec::len).sum::<usize>();
        let mut cut = cut.into_iter();
        Ok(rows
            .into_iter()
            .zip(are_articles)
            .flat_map(|(row, is_article)| if is_article { cut.next().unwrap_or_default() } else { vec![row] })
            .collect())
    }

    fn repair(&mut self, rows: Vec<Vec<String>>, faults: Faults) -> Result<Vec<Vec<String>>> {
        let rows = if faults.has_slipped { self.realign(rows)? } else { rows };
        if faults.has_articles { self.cut_articles(rows) } else { Ok(rows) }
    }
}

/// A repaired copy of `corpus`, or `None` if it needs no repair. Sources with more than two columns stay as they are.
pub fn mended(corpus: &Corpus, progress: &Progress) -> Result<Option<Corpus>> {
    let faults = (0..corpus.parts.len()).map(|number| faults(corpus, number)).collect::<Result<Vec<_>>>()?;
    if faults.iter().all(|faults| *faults == Faults::default()) {
        return Ok(None);
    }
    let mut mended = corpus.emptied();
    for ((number, part), faults) in corpus.parts.iter().enumerate().zip(faults) {
        let step = progress.step(format!("checking {}", part.name), "rows", None);
        let (mut writer, mut repairs, mut block, mut bytes) =
            (mended.writer(part.clone()), Repairs::default(), Vec::new(), 0);
        let mut flush = |block: Vec<Vec<String>>| {
            step.advance(block.len() as u64)?;
            repairs.repair(block, faults)?.into_iter().try_for_each(|row| writer.push_row(row).map(drop))
        };
        corpus.for_each_row_of(number, |row| {
            block.push(row.to_vec());
            bytes += row.iter().map(String::len).sum::<usize>();
            if bytes < BLOCK_BYTES {
                return Ok(());
            }
            bytes = 0;
            flush(std::mem::take(&mut block))
        })?;
        flush(block)?;
        writer.finish()?;
        let Repairs { rows, realigned, moved, articles, sentence_pairs } = repairs;
        if faults.has_slipped {
            progress.note(format!(
                "{}: its {rows} rows are realigned into {realigned} pairs, of which {moved} had slipped",
                part.name
            ));
        }
        if faults.has_articles {
            progress.note(format!(
                "{}: {articles} pairs of whole articles are cut into {sentence_pairs} sentence pairs",
                part.name
            ));
        }
    }
    Ok(Some(mended))
}
