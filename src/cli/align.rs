//! The commands that link words.

use std::collections::BTreeSet;
use std::mem::take;
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Args;
use kintok_base::output::{check_file, refuse_input};
use kintok_base::{files, settings};
use kintok_corpus::{Corpus, LEXICON_COLUMNS, Source};
use serde_json::json;

use super::flags::{Flags, usage};
use super::output::{Html, Output};
use super::reading::ReadFlags;
use super::report::{Page, linked_pair};
use crate::aligners::AlignerConfig;
use crate::context::Context;
use crate::counting::CountOptions;
use crate::eval::{AlignmentScore, Gold, read_links};
use crate::jobs;
use crate::jobs::align::AlignOptions;
use crate::jobs::lexicon::{LexiconOptions, Translation};
use crate::jobs::project::{Labels, Projected};
use crate::jobs::train::Job;
use crate::words::{AlignedPair, Segmenter, WordAligner, unspaced_column};

/// A page holds at most this many pairs, and this many words of each side.
const PAGE_PAIRS: usize = 2000;
const PAGE_WORDS: usize = 5000;

#[derive(Args)]
struct Linking {
    /// Sentence pairs: FILE, FILE:A,B, PREFIX:en,fr, hf://datasets/OWNER/NAME, or - for standard input
    #[arg(long, value_name = "SOURCE", num_args = 1..)]
    pairs: Vec<Source>,
    #[command(flatten)]
    flags: Flags<AlignOptions>,
    #[command(flatten)]
    read: ReadFlags,
}

/// The settings of an alignment run, merged from the flags and a `--config` file.
struct Request<'a> {
    read: &'a ReadFlags,
    job: Job,
    options: AlignOptions,
}

impl Linking {
    fn request(&self) -> Result<Request<'_>> {
        let mut job = self.read.job_of_pairs(&self.pairs)?;
        // A config file describes a training run, so only its alignment settings are taken.
        let CountOptions { classic, aligner, scoring, lists, .. } = take(&mut job.config.linking);
        let mut options = AlignOptions {
            classic,
            aligner,
            scoring,
            dictionary: lists.dictionary,
            ..AlignOptions::default()
        };
        self.flags.lay_over(&mut options)?;
        for list in &mut options.dictionary {
            list.skip_bad |= job.options.skip_bad;
        }
        // The job uses these to check the model early, and to list the files that it reads.
        job.config.linking.aligner = options.aligner();
        job.config.linking.lists.dictionary.clone_from(&options.dictionary);
        Ok(Request { read: &self.read, job, options })
    }
}

impl Request<'_> {
    fn inputs(&self) -> Vec<PathBuf> {
        self.read.inputs(&self.job).into_iter().chain(self.options.load_aligner.clone()).collect()
    }

    fn corpus(&mut self, context: &Context) -> Result<Corpus> {
        if let Some(path) = &self.options.save_aligner {
            check_file(path, &self.inputs())?;
        }
        self.read.corpus(&mut self.job, self.options.load_aligner.as_deref(), context)
    }

    /// Reads the corpus and fits the aligner. Pharaoh output has only word indices, so for text without spaces
    /// the user must say how words are split.
    fn prepare(mut self, is_pharaoh: bool, output: &Output) -> Result<(Corpus, WordAligner)> {
        let context = output.context();
        let corpus = self.corpus(&context)?;
        if is_pharaoh
            && self.options.scoring.words.is_none()
            && let Some(column) = unspaced_column(&corpus)?
        {
            let advice = "give --words unicode, or --words whitespace if each run is to count as one word";
            return Err(usage(format!("{column} has no spaces between its words; {advice}")));
        }
        let aligner = jobs::align::run(&corpus, &self.options, &context)?;
        Ok((corpus, aligner))
    }
}

#[derive(Args)]
pub struct Align {
    /// Project the labels of this CoNLL file from the first side onto the second, and print CoNLL instead of
    /// links
    #[arg(long, value_name = "FILE", conflicts_with = "html")]
    project: Option<PathBuf>,
    /// Leave out each sentence in which a span has no confident link
    #[arg(long, requires = "project")]
    drop_unsure: bool,
    #[command(flatten)]
    html: Html,
    #[command(flatten)]
    linking: Linking,
}

fn pharaoh(pair: &AlignedPair) -> String {
    Vec::from_iter(pair.links.iter().map(|link| format!("{}-{}", link.first, link.second))).join(" ")
}

impl Align {
    pub fn run(self, output: &mut Output) -> Result<()> {
        let request = self.linking.request()?;
        if let Some(path) = &self.project {
            return self.project(path, request, output);
        }
        self.html.check(&request.inputs())?;
        let (corpus, aligner) = request.prepare(!output.json && self.html.html.is_none(), output)?;
        let Some(path) = &self.html.html else {
            return aligner.for_each(&corpus, |pair| {
                Ok(if output.json {
                    output.line(files::to_json(&linked_pair(&pair)))
                } else {
                    output.line(pharaoh(&pair))
                }?)
            });
        };

        let mut shown = Vec::new();
        aligner.for_each(&corpus, |mut pair| {
            if shown.len() < PAGE_PAIRS {
                let is_cut = pair.spans.iter().any(|words| words.len() > PAGE_WORDS);
                pair.spans.iter_mut().for_each(|words| words.truncate(PAGE_WORDS));
                pair.links.retain(|link| link.first.max(link.second) < PAGE_WORDS);
                let mut entry = json!(linked_pair(&pair));
                entry["is_cut"] = is_cut.into();
                shown.push(entry);
            }
            anyhow::Ok(())
        })?;
        let total = corpus.pair_slots;
        if total > PAGE_PAIRS as u64 {
            output.progress.warn(format!("the page holds the first {PAGE_PAIRS} of {total} pairs"));
        }
        output.page(path, Page::Links, &json!({"pairs": shown, "total": total}))
    }

    fn project(&self, path: &Path, mut request: Request<'_>, output: &mut Output) -> Result<()> {
        if let Some(saved) = &request.options.save_aligner {
            refuse_input(saved, &[path.to_owned()])?;
        }
        let context = output.context();
        let corpus = request.corpus(&context)?;
        let labels = Labels::read(path, &corpus)?;
        // If the text is not tokenized, split off punctuation so that a projected name does not include a comma.
        if !labels.are_tokenized {
            request.options.scoring.words.get_or_insert(Segmenter::Unicode);
        }
        let aligner = jobs::align::run(&corpus, &request.options, &context)?;

        let (mut carried, mut lost, mut unsure) = (0, 0, 0);
        jobs::project::run(&corpus, &aligner, &labels, |projected| {
            let Projected { words, tags, projection, .. } = &projected;
            carried += projection.spans.len();
            lost += projection.lost.len();
            unsure += usize::from(!projection.lost.is_empty());
            if words.is_empty() || (self.drop_unsure && !projection.lost.is_empty()) {
                return Ok(());
            }
            let rows = words.iter().zip(tags).map(|(word, tag)| format!("{word}{}{tag}", labels.separator));
            output.report(&projected, rows.chain([String::new()]))
        })?;

        output.progress.note(format!("{carried} of {} spans were carried over", carried + lost));
        let found = format!("{lost} spans in {unsure} sentences have no sure links");
        match (lost, self.drop_unsure) {
            (0, _) => {}
            (_, true) => output.progress.note(format!("{found}, and those sentences are left out")),
            (_, false) => {
                output.progress.warn(format!("{found}; leave those sentences out with --drop-unsure"))
            }
        }
        Ok(())
    }
}

#[derive(Args)]
pub struct Lexicon {
    #[command(flatten)]
    options: LexiconOptions,
    #[command(flatten)]
    linking: Linking,
}

impl Lexicon {
    pub fn run(self, output: &mut Output) -> Result<()> {
        let (corpus, aligner) = self.linking.request()?.prepare(false, output)?;
        let lexicon = jobs::lexicon::run(&corpus, &aligner, &self.options)?;
        if !output.json {
            let examples = if self.options.examples { "\texample\texample_translation" } else { "" };
            output.line(LEXICON_COLUMNS.join("\t") + examples)?;
        }
        for translation in &lexicon {
            let Translation { source, target, links, target_given_source, source_given_target, example } =
                translation;
            let mut row =
                format!("{source}\t{target}\t{links}\t{target_given_source:.4}\t{source_given_target:.4}");
            // Enclosing a sentence in these marks stops a spreadsheet from reading it as a formula or a quoted
            // cell.
            for sentence in example.iter().flatten() {
                row += &format!("\t“{}”", Vec::from_iter(sentence.split_whitespace()).join(" "));
            }
            output.report(translation, [row])?;
        }
        Ok(())
    }
}

#[derive(Args)]
pub struct EvalAlignment {
    /// Gold links for the first pairs: i-j is sure, ipj possible
    #[arg(long, value_name = "FILE")]
    gold: PathBuf,
    /// Score the Pharaoh links in FILE (- is standard input), and align nothing
    #[arg(long, value_name = "FILE", required_unless_present_any = ["pairs", "config"], conflicts_with = "pairs")]
    links: Option<PathBuf>,
    #[command(flatten)]
    linking: Linking,
}

impl EvalAlignment {
    pub fn run(self, output: &mut Output) -> Result<()> {
        let gold = Gold::read(&self.gold)?;
        let found = match &self.links {
            Some(path) => {
                self.refuse_aligning()?;
                read_links(path)?
            }
            None => self.align(gold.pairs(), output)?,
        };
        let score @ AlignmentScore { aer, precision, recall, pairs } = gold.score(&found)?;
        output.report(
            &score,
            [format!("AER {aer:.1}  precision {precision:.1}  recall {recall:.1}  ({pairs} pairs)")],
        )
    }

    fn refuse_aligning(&self) -> Result<()> {
        let when = "with --links, since nothing is aligned";
        let mut options = AlignOptions::default();
        self.linking.flags.lay_over(&mut options)?;
        settings::refuse_changed(&AlignerConfig { model: None, ..options.aligner.clone() }, when)?;
        settings::refuse_changed(&options, when)?;
        Ok(settings::refuse_changed(&self.linking.read, when)?)
    }

    /// The links of the first `count` pairs.
    fn align(&self, count: usize, output: &Output) -> Result<Vec<BTreeSet<[usize; 2]>>> {
        let request = self.linking.request()?;
        if let Some(path) = &request.options.save_aligner {
            refuse_input(path, std::slice::from_ref(&self.gold))?;
        }
        let (corpus, aligner) = request.prepare(true, output)?;
        let mut found = Vec::new();
        aligner.for_each(&corpus, |pair| {
            if found.len() < count {
                found.push(pair.links.iter().map(|link| [link.first, link.second]).collect());
            }
            anyhow::Ok(())
        })?;
        Ok(found)
    }
}
