//! Flags that cannot apply. Released commands must go on working, so each is named in a warning.

use clap::parser::ValueSource;
use clap::{ArgMatches, Command};

use crate::Progress;

/// What some flags have no effect without.
#[derive(Clone, Copy)]
pub enum Need {
    Pairs,
    /// Sources of pairs, or else of documents.
    Source,
    Model,
    HubDataset,
    Subsets,
    Table,
    Sample,
    Draw,
    Chance,
    Score,
    Check,
    Listing,
    Aligning,
}

const MODEL_FLAGS: &str = "batch-size batch-tokens max-length device onnx-runtime";
const ALIGNER_FLAGS: &str = "aligner backend plugin option layer link-rule symmetrize threshold precision";
const TABLE_FLAGS: &str = "header quoted delimiter";
const SOURCE_FLAGS: &str = "columns languages limit format encoding subset split skip-bad config";

impl Need {
    /// The one table: the flags, and when they have no effect.
    fn row(self) -> (&'static [&'static str], &'static str) {
        match self {
            Self::Pairs => (
                &["links sample seed min-score words pivot checkpoint-every", ALIGNER_FLAGS, MODEL_FLAGS],
                "without --pairs, since nothing is linked",
            ),
            Self::Source => {
                (&["format encoding limit"], "on --text beside --pairs; set it for that source in --config")
            }
            Self::Model => {
                (&[MODEL_FLAGS, "layer link-rule threshold precision"], "without a neural model as --aligner")
            }
            Self::HubDataset => (&["split"], "on local files"),
            Self::Subsets => (&["subset"], "except on a Hub dataset or a workbook"),
            Self::Table => (&[TABLE_FLAGS], "except on a table"),
            Self::Sample => (&["seed"], "without --sample"),
            Self::Score => (&["words"], "without --min-score"),
            Self::Draw => (&["seed"], "without --sample or --dropout"),
            Self::Chance => (&["seed"], "without --shuffle, --validation or --switch"),
            Self::Check => (
                &["aligner layer link-rule threshold max-length batch-size batch-tokens classic"],
                "without --check or --plugin",
            ),
            Self::Listing => (&["limit"], "with --word or --html"),
            Self::Aligning => (
                &[
                    "save-aligner load-aligner dictionary words min-score pivot classic",
                    ALIGNER_FLAGS,
                    MODEL_FLAGS,
                    TABLE_FLAGS,
                    SOURCE_FLAGS,
                ],
                "with --links, since nothing is aligned",
            ),
        }
    }
}

/// The long flags on the command line that no warning has named yet.
pub struct Given(Vec<String>);

impl Given {
    pub fn new(command: &Command, matches: &ArgMatches) -> Self {
        if let Some((name, own)) = matches.subcommand()
            && let Some(subcommand) = command.find_subcommand(name)
        {
            return Self::new(subcommand, own);
        }
        let given = command
            .get_arguments()
            .filter(|flag| matches.value_source(flag.get_id().as_str()) == Some(ValueSource::CommandLine));
        Self(given.filter_map(|flag| flag.get_long()).map(String::from).collect())
    }

    /// Names each given flag that has no effect without `need`.
    pub fn warn_without(&mut self, need: Need, progress: &Progress) {
        let (lists, when) = need.row();
        for flag in self
            .0
            .extract_if(.., |flag| lists.iter().any(|list| list.split(' ').any(|listed| listed == flag)))
        {
            progress.warn(format!("--{flag} has no effect {when}"));
        }
    }
}
