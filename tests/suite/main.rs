//! The integration tests, in one program so that they link once.

mod adapting;
mod aligners;
mod cobpe;
mod commands;
mod corpus;
mod counts;
mod defaults;
mod documents;
mod extending;
mod flags;
mod foreign;
mod formats;
mod fuzz;
mod grouping;
mod hub;
mod lasting;
#[cfg(unix)]
mod outputs;
mod packing;
#[cfg(unix)]
mod plugins;
mod projecting;
mod reference;
mod release;
mod sentences;
mod spelling;
mod splits;
mod structure;
mod support;
#[cfg(feature = "libtorch")]
mod transformers;
mod trust;
mod vocab;
mod words;
