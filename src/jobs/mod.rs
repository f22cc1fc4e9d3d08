//! The jobs that users run. Each has one struct of options and one `run`, which the command line, Python and Ray
//! all call.

pub mod adapt;
pub mod align;
pub mod count;
pub mod evaluate;
pub mod export;
pub mod extend;
pub mod gloss;
pub mod lexicon;
pub mod pack;
pub mod project;
pub mod regroup;
pub mod stats;
pub mod suggest;
pub mod train;
