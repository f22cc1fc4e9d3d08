//! Utilities that kintok's other crates share. Programs use them through `kintok`.

pub mod cpu;
pub mod error;
pub mod files;
pub mod folder;
pub mod memory;
pub mod output;
pub mod progress;
pub mod random;
pub mod settings;
pub mod text;
pub mod texts;
