//! A folder for each algorithm, with its settings, its trainer, its encoder and its saved form.

pub mod byte_bpe;
pub mod classic_bpe;
pub mod cobpe;
pub mod regex;
pub mod sentencepiece;
pub mod space_mark;
pub mod unigram;
pub mod wordpiece;
