//! The settings that kintok passes on to a plugin or another crate's backend without knowing them.

use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// The key under which options are nested, so that their names cannot clash with kintok's settings.
const KEY: &str = "options";

/// The keys that are for a plugin or another crate's backend. On the command line each is an `--option`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct BackendOptions(pub Map<String, Value>);

impl BackendOptions {
    /// The nested options and the top-level ones, merged into one object.
    pub(super) fn flat(&self) -> Map<String, Value> {
        let mut flat = self.0.clone();
        if let Some(Value::Object(nested)) = self.0.get(KEY) {
            flat.shift_remove(KEY);
            flat.extend(nested.clone());
        }
        flat
    }
}

fn parse_option(text: &str) -> Result<(String, Value), &'static str> {
    let (key, value) = text.split_once('=').ok_or("write it as KEY=VALUE")?;
    Ok((key.to_owned(), serde_json::from_str(value).unwrap_or_else(|_| value.into())))
}

impl Args for BackendOptions {
    fn augment_args(command: Command) -> Command {
        let help = "An option for a plugin or another crate's backend; VALUE is JSON or plain text";
        let flag = Arg::new(KEY).long("option").value_name("KEY=VALUE").help(help);
        command.arg(flag.action(ArgAction::Append).value_parser(parse_option))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for BackendOptions {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut options = Self::default();
        options.update_from_arg_matches(matches)?;
        Ok(options)
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        if let Some(given) = matches.get_many::<(String, Value)>(KEY) {
            let mut all = self.flat();
            all.extend(given.cloned());
            self.0 = Map::from_iter([(KEY.to_owned(), all.into())]);
        }
        Ok(())
    }
}
