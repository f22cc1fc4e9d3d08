//! Connects a job's options to the command line: applies flags on top of a `--config` file, and rewrites the
//! settings that a message names as flags.

use std::collections::BTreeSet;
use std::marker::PhantomData;
use std::sync::OnceLock;

use anyhow::Result;
use clap::parser::ValueSource;
use clap::{ArgMatches, Args, Command, FromArgMatches};
use kintok_base::error::Error;

/// The flags of the options `T` that the user typed.
pub struct Flags<T> {
    typed: ArgMatches,
    options: PhantomData<T>,
}

impl<T: FromArgMatches> Flags<T> {
    /// Overrides the fields of `options` whose flags were typed.
    pub fn lay_over(&self, options: &mut T) -> Result<()> {
        Ok(options.update_from_arg_matches(&self.typed)?)
    }

    pub fn has(&self, setting: &str) -> bool {
        self.typed.contains_id(setting)
    }
}

impl<T: Args> Args for Flags<T> {
    fn augment_args(command: Command) -> Command {
        T::augment_args(command)
    }

    fn augment_args_for_update(command: Command) -> Command {
        T::augment_args_for_update(command)
    }
}

impl<T> FromArgMatches for Flags<T> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        // A flag's default must not take the place of what the file says.
        let mut typed = matches.clone();
        for id in matches.ids().map(clap::Id::as_str) {
            if matches.value_source(id) == Some(ValueSource::DefaultValue) {
                let _ = typed.try_clear_id(id);
            }
        }
        Ok(Self { typed, options: PhantomData })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}

static LONG_FLAGS: OnceLock<BTreeSet<String>> = OnceLock::new();

/// Records the program's flags for [`respelled`].
pub fn learn(program: &Command) {
    LONG_FLAGS.get_or_init(|| {
        let flags = program.get_subcommands().flat_map(|command| command.get_subcommands().chain([command]));
        let flags = flags.flat_map(Command::get_arguments);
        flags.filter_map(|flag| flag.get_long()).map(String::from).collect()
    });
}

/// `message` with each setting that it names in backticks written as its flag.
pub fn respelled(message: &str) -> String {
    let mut spelled = message.to_owned();
    if !message.contains('`') {
        return spelled;
    }
    for flag in LONG_FLAGS.get().into_iter().flatten() {
        let setting = format!("`{}`", flag.replace('-', "_"));
        // Phrase the advice so that it can be pasted into a command.
        spelled = spelled.replace(&format!("set {setting} to "), &format!("give --{flag} "));
        spelled = spelled.replace(&setting, &format!("--{flag}"));
    }
    spelled
}

/// Bad usage, for which the command exits with 2.
pub fn usage(message: impl Into<String>) -> anyhow::Error {
    Error::Config(message.into()).into()
}
