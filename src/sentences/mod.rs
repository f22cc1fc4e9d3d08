//! Sentence alignment: from translated documents to sentence pairs, in any language and with no pretrained model.
//!
//! ```text
//! files -> paragraphs -> split -> Document -> rounds: [ matching -> search -> links -> lexicon ] -> vectors -> pairs
//! ```
//!
//! The score of a pair is a sum of log-likelihood ratios: of its `lengths`, its words (`lexicon`), its `times` and any
//! neural `vectors`. The first round knows only lengths, numbers and names. Each later one fits the word aligner on the
//! sure pairs of all documents. `mend` uses the same method to repair a corpus of pairs.

mod anchors;
mod band;
mod document;
mod evidence;
mod keys;
mod lengths;
mod lexicon;
mod links;
mod matching;
mod mend;
mod model;
mod rounds;
mod search;
mod split;
mod times;
mod vectors;
mod vocabulary;

use std::path::{Path, PathBuf};

use clap::Args;
use kintok_base::error::{Error, Result, fail};
use kintok_base::progress::Progress;
use kintok_base::texts::Part;
use kintok_corpus::{Corpus, Source, document_files, language, read_paragraphs};
use rayon::prelude::*;
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use crate::aligners::AlignerConfig;
use crate::context::Context;
use document::Document;
use rounds::Collection;

pub use mend::mended;

/// A pair whose posterior probability is lower is doubtful.
const LEAST_CONFIDENCE: f32 = 0.5;
/// Text is an untranslated copy if this share of its words in lower case is on both sides, and it has a few of those.
const COPIED_SHARE: f32 = 0.8;
const FEWEST_COPIED_WORDS: usize = 4;

/// Documents and their translations.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct TranslatedDocuments {
    /// Two files or two folders.
    pub paths: [PathBuf; 2],
    /// The language of each, unless their names give it.
    pub languages: Vec<String>,
    /// Whether each line is one sentence already.
    pub lines: bool,
    /// Keeps the pairs whose confidence is under 0.5 too.
    pub keep_doubtful: bool,
    /// The text encoding, by its WHATWG label.
    pub encoding: Option<String>,
    /// Reports an empty or unreadable file and goes on.
    pub skip_bad: bool,
}

/// What a run has that helps to align sentences, besides its pairs.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, Args)]
#[serde(default)]
#[non_exhaustive]
pub struct Resources {
    /// Word lists that help to align --documents
    #[arg(long, value_name = "FILE", num_args = 1..)]
    pub dictionary: Vec<Source>,
    /// An aligner that `align --save-aligner` wrote, to score pairs and to help to align --documents
    #[arg(long, value_name = "FILE")]
    pub load_aligner: Option<PathBuf>,
    /// A neural model or a plugin that joins in.
    #[command(flatten)]
    pub aligner: AlignerConfig,
}

/// A sentence, or a few, with the translation.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct SentencePair {
    /// The text in the first language.
    pub first: String,
    /// The text in the second.
    pub second: String,
    /// The file that each is from.
    pub documents: [String; 2],
    /// In each file, the line on which the text's paragraph starts.
    pub lines: [u64; 2],
    /// In each document, the numbers of the first and the last sentence, from 1.
    pub sentences: [[usize; 2]; 2],
    /// The posterior probability that exactly these sentences translate each other.
    pub confidence: f32,
}

/// What became of the documents.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct DocumentReport {
    /// The two paths.
    pub source: String,
    /// Their languages, where those are named.
    pub languages: [Option<String>; 2],
    /// The number of pairs of documents.
    pub documents: usize,
    /// How many of those were matched by their content, and not by their names.
    pub matched_by_content: usize,
    /// The number of sentence pairs that are kept.
    pub pairs: usize,
    /// The number that are left out for their low confidence.
    pub doubtful: usize,
    /// The number that are left out because both sides have the same text.
    pub untranslated: usize,
    /// For each language, the number of the matched documents' sentences that are in no pair.
    pub unpaired_sentences: [usize; 2],
    /// The documents for which no translation was found.
    pub without_partner: Vec<String>,
    /// The documents that are untranslated copies of their partners.
    pub copies: Vec<String>,
    /// The files that were skipped as empty or unreadable.
    pub skipped: Vec<String>,
}

/// Whether `second` repeats `first`. Names and numbers are the same in any translation, so they do not count.
fn is_copy(first: &str, second: &str) -> bool {
    let [first, second] = [first, second].map(|text| {
        let words = crate::segmenter::alphabetic_words(text).into_iter().map(|span| &text[span]);
        Vec::from_iter(words.filter(|word| !word.starts_with(char::is_uppercase)))
    });
    // Closely related languages share many words, but far fewer pairs of words.
    let known = FxHashSet::from_iter(first.array_windows::<2>());
    let shared = second.array_windows::<2>().filter(|bigram| known.contains(bigram)).count();
    second.len() >= FEWEST_COPIED_WORDS
        && shared as f32 >= COPIED_SHARE * (first.len().max(second.len()) - 1) as f32
}

impl TranslatedDocuments {
    /// Two files or folders, with everything else to be worked out.
    pub fn new(first: impl Into<PathBuf>, second: impl Into<PathBuf>) -> Self {
        Self { paths: [first.into(), second.into()], ..Self::default() }
    }

    /// Every file that aligning may read.
    pub fn files(&self) -> Vec<PathBuf> {
        self.paths.iter().flat_map(|path| document_files(path).unwrap_or_default()).collect()
    }

    fn languages(&self) -> Result<[Option<String>; 2]> {
        match &self.languages[..] {
            [] => {
                let found = self
                    .paths
                    .each_ref()
                    .map(|path| language::of_path(&path.components().collect::<PathBuf>().to_string_lossy()));
                Ok(if found[0] == found[1] || found.contains(&None) { [None, None] } else { found })
            }
            [first, second] => Ok([first, second].map(|name| Some(language::normalized(name)))),
            _ => fail!(Config, "`documents` have two languages; set `languages` to two, such as en,zu"),
        }
    }

    fn read_side(
        &self,
        path: &Path,
        report: &mut DocumentReport,
        progress: &Progress,
    ) -> Result<Vec<Document>> {
        let read = |path: &PathBuf| {
            Ok(Document::new(
                path.display().to_string(),
                read_paragraphs(path, self.encoding.as_deref(), self.lines)?,
                self.lines,
            ))
        };
        let (files, mut documents) = (document_files(path)?, Vec::new());
        for (file, document) in files.iter().zip(Vec::<Result<_>>::from_par_iter(files.par_iter().map(read)))
        {
            match document {
                Ok(document) => documents.push(document),
                Err(error @ Error::Config(_)) => return Err(error),
                Err(error) if !path.is_dir() => return Err(error),
                Err(error) if !self.skip_bad => fail!(Invalid, "{error} (`skip_bad` skips such files)"),
                Err(error) => {
                    progress.warn(format!("skipped {error}"));
                    report.skipped.push(file.display().to_string());
                }
            }
        }
        Ok(documents)
    }

    /// Reads the documents, and leaves out those that are copies of their partner by name.
    fn read(&self, report: &mut DocumentReport, progress: &Progress) -> Result<Collection> {
        let mut sides = [
            self.read_side(&self.paths[0], report, progress)?,
            self.read_side(&self.paths[1], report, progress)?,
        ];
        let name_pairs = |sides: &[Vec<Document>; 2], languages: &[Option<String>; 2]| {
            let key = |side: usize, document: &Document| {
                matching::name_key(&document.name, &self.paths[side], languages[side].as_deref())
            };
            if self.paths.iter().all(|path| !path.is_dir())
                && sides.iter().all(|documents| documents.len() == 1)
            {
                return vec![[0, 0]];
            }
            matching::by_name(
                &[0, 1].map(|side| sides[side].iter().map(|document| key(side, document)).collect()),
            )
        };
        let whole = |document: &Document| document.text(0..document.len());
        let named = name_pairs(&sides, &report.languages).into_par_iter();
        let mut copies: Vec<usize> = named
            .filter(|&[first, second]| is_copy(&whole(&sides[0][first]), &whole(&sides[1][second])))
            .map(|pair| pair[1])
            .collect();
        copies.sort_unstable();
        report.copies = copies.iter().map(|&index| sides[1][index].name.clone()).collect();
        copies.into_iter().rev().for_each(|index| drop(sides[1].remove(index)));
        Ok(Collection {
            named: name_pairs(&sides, &report.languages),
            sides,
            languages: report.languages.clone(),
            seeks_partners: true,
        })
    }

    /// Finds the sentence pairs. The pairs of `known` and the `resources` help, and neither is needed.
    ///
    /// It is an error if there are no pairs at all.
    pub fn align(
        &self,
        known: &Corpus,
        resources: &Resources,
        context: &Context,
    ) -> Result<(Vec<SentencePair>, DocumentReport)> {
        let source = format!("{} and {}", self.paths[0].display(), self.paths[1].display());
        let mut report = DocumentReport { source, languages: self.languages()?, ..DocumentReport::default() };
        let mut collection = self.read(&mut report, &context.progress)?;
        let alignments = collection.align(known, resources, context)?;

        let (mut pairs, named) = (Vec::new(), FxHashSet::from_iter(&collection.named));
        let mut is_matched = collection.sides.each_ref().map(|documents| vec![false; documents.len()]);
        for alignment in &alignments {
            let documents = [0, 1].map(|side| &collection.sides[side][alignment.documents[side]]);
            (0..2).for_each(|side| is_matched[side][alignment.documents[side]] = true);
            let mut found = Vec::from_par_iter(alignment.beads.par_iter().map(|bead| {
                let [first, second] = [0, 1].map(|side| documents[side].text(bead.runs[side].clone()));
                let lines = [0, 1].map(|side| documents[side].paragraph_of(bead.runs[side].start).line);
                let (sentences, confidence) = (
                    bead.runs.each_ref().map(|run| [run.start + 1, run.end]),
                    (bead.confidence * 1e3).floor() / 1e3,
                );
                (
                    is_copy(&first, &second),
                    SentencePair {
                        first,
                        second,
                        documents: documents.map(|document| document.name.clone()),
                        lines,
                        sentences,
                        confidence,
                    },
                )
            }));
            found.retain(|(is_copy, _)| !is_copy);
            let copied = alignment.beads.len() - found.len();
            if copied > found.len() {
                report.copies.push(documents[1].name.clone());
                continue;
            }
            report.documents += 1;
            report.matched_by_content += usize::from(!named.contains(&alignment.documents));
            report.untranslated += copied;
            for (side, unpaired) in report.unpaired_sentences.iter_mut().enumerate() {
                *unpaired += documents[side].len()
                    - alignment.beads.iter().map(|bead| bead.runs[side].len()).sum::<usize>();
            }
            let (kept, doubtful): (Vec<_>, Vec<_>) = found
                .into_iter()
                .map(|(_, pair)| pair)
                .partition(|pair| self.keep_doubtful || pair.confidence >= LEAST_CONFIDENCE);
            report.doubtful += doubtful.len();
            pairs.extend(kept);
        }
        let documents = collection.sides.iter().flatten().zip(is_matched.concat());
        report.without_partner = documents
            .filter(|(_, is_matched)| !is_matched)
            .map(|(document, _)| document.name.clone())
            .collect();
        report.pairs = pairs.len();
        report.announce(&context.progress)?;
        Ok((pairs, report))
    }

    /// Aligns the documents, and adds their pairs to `corpus`, whose own pairs help.
    pub fn add_to(
        &self,
        corpus: &mut Corpus,
        resources: &Resources,
        context: &Context,
    ) -> Result<DocumentReport> {
        let (pairs, report) = self.align(corpus, resources, context)?;
        let mut writer = corpus.writer(Part {
            name: report.source.clone(),
            languages: report.languages.to_vec(),
            pairs: vec![[0, 1]],
            ..Part::default()
        });
        pairs.iter().try_for_each(|pair| writer.push(&pair.first, &pair.second))?;
        writer.finish().map(|()| report)
    }
}

impl DocumentReport {
    /// Names the documents that gave no pairs, and sums up the rest.
    fn announce(&self, progress: &Progress) -> Result<()> {
        let Self {
            source,
            documents,
            matched_by_content,
            pairs,
            doubtful,
            untranslated,
            unpaired_sentences: [first, second],
            ..
        } = self;
        self.copies
            .iter()
            .for_each(|name| progress.warn(format!("{name} is an untranslated copy, and gives no pairs")));
        self.without_partner
            .iter()
            .for_each(|name| progress.warn(format!("{name}: no translation of it was found")));
        if *pairs == 0 {
            let cause = if self.copies.is_empty() {
                "are not translations of each other, as far as can be told"
            } else {
                "are copies of one text"
            };
            fail!(
                Invalid,
                "{source} {cause}; check the two, or give `pairs` or a `dictionary` in their languages to help"
            );
        }
        let by_content = if *matched_by_content > 0 {
            format!(" ({matched_by_content} matched by content)")
        } else {
            String::new()
        };
        let skipped = if self.skipped.is_empty() {
            String::new()
        } else {
            format!("; {} files skipped", self.skipped.len())
        };
        progress.note(format!(
            "{source}: {pairs} pairs from {documents} pairs of documents{by_content}; left out: {doubtful} doubtful pairs, \
             {untranslated} untranslated ones, and {first} and {second} sentences without a translation{skipped}"
        ));
        Ok(())
    }
}
