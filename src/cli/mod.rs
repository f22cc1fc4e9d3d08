//! The command line, which only parses arguments and prints. A program that registers its own backend
//! gets all of it by calling [`run`] from `main`.

mod adapt;
mod align;
mod backends;
mod encode;
mod evaluate;
mod explain;
mod export;
mod extend;
mod flags;
mod gloss;
mod help;
mod inspect;
mod lines;
mod output;
mod pack;
mod pairs;
mod reading;
mod report;
mod stats;
mod suggest;
mod train;

use std::ffi::OsString;
use std::process::ExitCode;
use std::sync::Arc;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use kintok_base::error::Error;

use crate::traits::runtime::ModelRuntime;
use output::Output;

pub use output::terminal_progress;

/// The stack size of worker threads. `adapt` may run Python on one, which needs as much stack as a main thread.
pub const STACK_BYTES: usize = 16 << 20;

/// Align the tokens of translations, to train a grouped tokenizer or to adapt a pretrained model to a new
/// language.
#[derive(Parser)]
#[command(name = "kintok", version, max_term_width = 110)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Print results as JSON
    #[arg(long, global = true, help_heading = "General")]
    json: bool,
    /// Print no progress or notes; warnings stay
    #[arg(long, short, global = true, help_heading = "General")]
    quiet: bool,
    /// Use N threads [default: all cores]
    #[arg(long, global = true, value_name = "N", help_heading = "General", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
}

#[derive(Subcommand)]
enum Command {
    /// Adapt a pretrained model to a new language, from sentence pairs
    Adapt(Box<adapt::Adapt>),
    /// Say which words or sentences to translate next, for an adapted model
    Suggest(Box<suggest::Suggest>),
    /// Train a tokenizer, and group the tokens that translate each other
    Train(Box<train::Train>),
    /// Show a tokenizer's groups, or what an adapted model was taught
    Inspect(inspect::Inspect),
    /// Turn text into tokens
    Encode(Box<encode::Encode>),
    /// Turn ids into text
    Decode(encode::Decode),
    /// Print the sentence pairs that kintok reads from sources, to check or clean them
    Pairs(Box<pairs::Pairs>),
    /// Print word links in Pharaoh format, one line for each pair
    Align(Box<align::Align>),
    /// Print a bilingual dictionary of whole words, learned from the pairs
    Lexicon(Box<align::Lexicon>),
    /// Count the links in one shard of a corpus
    Count(Box<train::Count>),
    /// Rebuild the groups from saved link counts, with other settings
    Regroup(Box<train::Regroup>),
    /// Add tokens for a new language or domain to a tokenizer
    Extend(Box<extend::Extend>),
    /// Write a model as ONNX, the embedding-sharing weights, or a rank file for tiktoken
    Export(export::Export),
    /// Tokenize documents into memory-mappable arrays for a training run
    Pack(Box<pack::Pack>),
    /// Compare tokenizers on each language
    Stats(Box<stats::Stats>),
    /// Show, step by step, how an algorithm learns from a short text
    Explain(Box<explain::Explain>),
    /// Score a model, groups or word links on test data
    #[command(subcommand)]
    Eval(Eval),
    /// List the backends and plugins with their devices, or check them
    Backends(Box<backends::Backends>),
    /// Print a completion script for a shell
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

#[derive(Subcommand)]
enum Eval {
    /// Top-1 accuracy of an embedder or a classifier, for each language
    Model(Box<evaluate::EvalModel>),
    /// Precision, recall and F1 of the groups against a dictionary, or their reach on new pairs
    Groups(Box<inspect::EvalGroups>),
    /// AER, precision and recall of word links against gold ones
    Alignment(Box<align::EvalAlignment>),
}

impl Command {
    fn run(self, output: &mut Output) -> anyhow::Result<()> {
        match self {
            Self::Train(command) => command.run(output),
            Self::Inspect(command) => command.run(output),
            Self::Encode(command) => command.run(output),
            Self::Decode(command) => command.run(output),
            Self::Pairs(command) => command.run(output),
            Self::Align(command) => command.run(output),
            Self::Lexicon(command) => command.run(output),
            Self::Count(command) => command.run(output),
            Self::Regroup(command) => command.run(output),
            Self::Extend(command) => command.run(output),
            Self::Adapt(command) => command.run(output),
            Self::Suggest(command) => command.run(output),
            Self::Eval(Eval::Model(command)) => command.run(output),
            Self::Export(command) => command.run(output),
            Self::Pack(command) => command.run(output),
            Self::Stats(command) => command.run(output),
            Self::Explain(command) => command.run(output),
            Self::Eval(Eval::Groups(command)) => command.run(output),
            Self::Eval(Eval::Alignment(command)) => command.run(output),
            Self::Backends(command) => command.run(output),
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "kintok", &mut script);
                Ok(output.write(&script)?)
            }
        }?;
        Ok(output.flush()?)
    }
}

/// Runs the command line on the process's arguments.
pub fn run() -> ExitCode {
    clean_up_on_signals();
    ExitCode::from(run_with(std::env::args_os(), None))
}

/// Makes Ctrl-C, SIGTERM and SIGHUP remove all unfinished outputs before they end the process. [`run`] calls this.
pub fn clean_up_on_signals() {
    // It fails only if the program has a handler of its own, which then stays.
    #[cfg(windows)]
    let _ = ctrlc::set_handler(|| kintok_base::output::remove_unfinished_then(|| std::process::exit(130)));
    #[cfg(unix)]
    if let Ok(mut signals) = signal_hook::iterator::Signals::new([
        signal_hook::consts::SIGINT,
        signal_hook::consts::SIGTERM,
        signal_hook::consts::SIGHUP,
    ]) {
        std::thread::spawn(move || {
            for signal in signals.forever() {
                kintok_base::output::remove_unfinished_then(|| {
                    _ = signal_hook::low_level::emulate_default_handler(signal)
                });
            }
        });
    }
}

/// Rewrites `-:en,fr`, which means standard input with its columns, since clap would parse it as a flag.
fn spell_out_standard_input(arguments: &mut [OsString]) {
    let takes_text =
        arguments.iter().any(|argument| ["encode", "explain"].iter().any(|command| argument == command));
    for index in 1..arguments.len() {
        let is_source = !takes_text && arguments[index - 1] != "--pattern";
        if is_source && let Some(columns) = arguments[index].to_str().and_then(|text| text.strip_prefix("-:"))
        {
            arguments[index] = format!("/dev/stdin:{columns}").into();
        }
    }
}

fn parse(mut arguments: Vec<OsString>) -> Result<Cli, clap::Error> {
    spell_out_standard_input(&mut arguments);
    let mut command = help::with_short_help(Cli::command());
    flags::learn(&command);
    Cli::from_arg_matches(&command.try_get_matches_from_mut(arguments)?)
}

/// Runs the command line on `arguments`, the program's name first. Returns 0, or 2 for bad usage, or 1.
pub fn run_with(
    arguments: impl IntoIterator<Item = impl Into<OsString> + Clone>,
    runtime: Option<Arc<dyn ModelRuntime>>,
) -> u8 {
    let cli = match parse(arguments.into_iter().map(Into::into).collect()) {
        Ok(parsed) => parsed,
        Err(error) => {
            let _ = error.print();
            return error.exit_code() as u8;
        }
    };
    let pool = rayon::ThreadPoolBuilder::new()
        .stack_size(STACK_BYTES)
        .num_threads(cli.threads.map_or(0, usize::from))
        .build();
    let outcome = pool
        .map_err(anyhow::Error::from)
        .and_then(|pool| pool.install(|| cli.command.run(&mut Output::new(cli.json, cli.quiet, runtime))));
    let Err(error) = outcome else { return 0 };
    // A closed pipe is not an error: a reader such as `head` has all that it wants.
    if error
        .downcast_ref::<std::io::Error>()
        .is_some_and(|error| error.kind() == std::io::ErrorKind::BrokenPipe)
    {
        return 0;
    }
    output::to_stderr(&flags::respelled(&format!("error: {error:#}")));
    if matches!(error.downcast_ref(), Some(Error::Config(_))) { 2 } else { 1 }
}
