//! The integration tests, in one program so that they link once.

mod aligners;
mod cobpe;
mod commands;
mod corpus;
mod fuzz;
mod grouping;
mod hub;
#[cfg(unix)]
mod plugins;
mod reference;
mod support;
#[cfg(feature = "libtorch")]
mod transformers;
mod vocab;
