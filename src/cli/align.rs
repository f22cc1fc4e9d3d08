//! The commands that link words.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use super::flags::Need;
use super::options::{AlignerFlags, WordFlags, overlay};
use super::output::{Html, Output};
use super::reading::{ReadFlags, read_corpus};
use crate::eval::{AlignmentScore, Gold, read_links};
use crate::linking::StatisticalLinker;
use crate::output::check_file;
use crate::report::{Page, linked_pair};
use crate::train::{AlignedPair, Translation, WordAligner};
use crate::{Error, Job, Source};

/// A page holds at most this many pairs.
const PAGE_PAIRS: usize = 2000;

#[derive(Args)]
struct Linking {
    /// Sentence pairs: FILE, FILE:A,B, PREFIX:en,fr, hf://datasets/OWNER/NAME, or - for standard input
    #[arg(long, value_name = "SOURCE", num_args = 1..)]
    pairs: Vec<Source>,
    /// Save the fitted statistical aligner to FILE
    #[arg(long, value_name = "FILE")]
    save_aligner: Option<PathBuf>,
    /// Use a saved statistical aligner, and fit none
    #[arg(long, value_name = "FILE", conflicts_with = "save_aligner")]
    load_aligner: Option<PathBuf>,
    /// Word lists for the aligner to learn from; FILE:en,fr names the languages
    #[arg(long, value_name = "FILE", num_args = 1.., conflicts_with = "load_aligner")]
    dictionary: Option<Vec<String>>,
    #[command(flatten)]
    words: WordFlags,
    #[command(flatten)]
    aligner: AlignerFlags,
    #[command(flatten)]
    read: ReadFlags,
}

impl Linking {
    fn job(&self, output: &mut Output) -> Result<Job> {
        let mut job = self.read.job_of_pairs(&self.pairs, output)?;
        overlay(&mut job.settings, &self.words);
        overlay(&mut job.settings, &serde_json::json!({"dictionary": self.dictionary}));
        self.aligner.apply(&mut job.settings);
        Ok(job)
    }

    fn inputs(&self, job: &Job) -> Result<Vec<PathBuf>> {
        Ok(self.read.inputs(job)?.into_iter().chain(self.load_aligner.clone()).collect())
    }

    /// Visits each pair. One that scores below `--min-score` comes without links, so that none shifts.
    fn for_each(
        &self,
        job: &Job,
        output: &mut Output,
        mut visit: impl FnMut(AlignedPair, &mut Output) -> Result<()>,
    ) -> Result<()> {
        let least = job.config()?.min_score.unwrap_or(0.0);
        self.with_aligner(job, output, |aligner, output| {
            aligner.for_each(|mut pair| {
                pair.links.retain(|_| pair.score >= least);
                visit(pair, output)
            })
        })
    }

    fn with_aligner(
        &self,
        job: &Job,
        output: &mut Output,
        work: impl FnOnce(&WordAligner<'_>, &mut Output) -> Result<()>,
    ) -> Result<()> {
        let trainer = job.trainer()?.with_progress(output.progress.clone());
        let is_fitted = trainer.stages.linkers.is_fitted()?;
        if (self.save_aligner.is_some() || self.load_aligner.is_some() || self.dictionary.is_some())
            && !is_fitted
        {
            let message = "--save-aligner, --load-aligner and --dictionary apply only to the statistical aligner, or with --link-rule joint";
            return Err(Error::Config(message.into()).into());
        }
        if let Some(path) = &self.save_aligner {
            check_file(path, &self.inputs(job)?)?;
        }
        let saved = self.load_aligner.as_ref().map(StatisticalLinker::load).transpose()?;
        let corpus = read_corpus(job, &trainer, output)?;
        let aligner = trainer.word_aligner(&corpus, saved)?;
        if let Some(path) = &self.save_aligner {
            aligner.save(path)?;
        }
        work(&aligner, output)
    }
}

#[derive(Args)]
pub struct Align {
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
        let job = self.linking.job(output)?;
        let Some(path) = &self.html.html else {
            return self.linking.for_each(&job, output, |pair, output| {
                Ok(if output.json { output.line(linked_pair(&pair)) } else { output.line(pharaoh(&pair)) }?)
            });
        };
        self.html.check(&self.linking.inputs(&job)?)?;
        let (mut shown, mut total) = (Vec::new(), 0);
        self.linking.for_each(&job, output, |pair, _| {
            total += 1;
            shown.extend((total <= PAGE_PAIRS).then(|| linked_pair(&pair)));
            Ok(())
        })?;
        if total > PAGE_PAIRS {
            output.progress.warn(format!("the page holds the first {PAGE_PAIRS} of {total} pairs"));
        }
        output.page(path, Page::Links, &serde_json::json!({"pairs": shown, "total": total}))
    }
}

#[derive(Args)]
pub struct Lexicon {
    /// Leave out translations with fewer links
    #[arg(long, value_name = "N", default_value = "2")]
    min_links: u64,
    /// At most this many translations for each word [default: all]
    #[arg(long, value_name = "N")]
    top: Option<std::num::NonZeroUsize>,
    #[command(flatten)]
    linking: Linking,
}

impl Lexicon {
    pub fn run(self, output: &mut Output) -> Result<()> {
        let job = self.linking.job(output)?;
        self.linking.with_aligner(&job, output, |aligner, output| {
            let mut lexicon = aligner.lexicon(job.config()?.min_score.unwrap_or(0.0))?;
            lexicon.retain(|translation| translation.links >= self.min_links);
            let words = lexicon.chunk_by(|a, b| a.source == b.source);
            for translation in words.flat_map(|own| own.iter().take(self.top.map_or(usize::MAX, Into::into)))
            {
                let Translation { source, target, links, target_given_source, source_given_target } =
                    translation;
                output.report(
                    translation,
                    [format!(
                        "{source}\t{target}\t{links}\t{target_given_source:.4}\t{source_given_target:.4}"
                    )],
                )?;
            }
            Ok(())
        })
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
        let (gold, mut found) = (Gold::read(&self.gold)?, Vec::new());
        output.expect(Need::Aligning, self.links.is_none());
        if let Some(path) = &self.links {
            found = read_links(path)?;
        } else {
            if let Some(path) = &self.linking.save_aligner {
                crate::output::refuse_input(path, std::slice::from_ref(&self.gold))?;
            }
            self.linking.for_each(&self.linking.job(output)?, output, |pair, _| {
                if found.len() < gold.pairs() {
                    found.push(pair.links.iter().map(|link| [link.first, link.second]).collect());
                }
                Ok(())
            })?;
        }
        let score @ AlignmentScore { aer, precision, recall, pairs } = gold.score(&found)?;
        output.report(
            &score,
            [format!("AER {aer:.1}  precision {precision:.1}  recall {recall:.1}  ({pairs} pairs)")],
        )
    }
}
