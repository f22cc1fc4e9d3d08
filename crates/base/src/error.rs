//! The errors that the library returns.

use std::path::{Path, PathBuf};

/// A result with kintok's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong. Each message names the cause and, where there is one, the fix.
///
/// A message names a setting as Rust, Python and a config file do, in backticks: `` `min_dice` ``. The command
/// line spells those as its flags.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting is out of range, or conflicts with another.
    #[error("{0}")]
    Config(String),
    /// A file could not be read or written.
    #[error("{}: {cause}", path.display())]
    Io {
        /// The file or folder.
        path: PathBuf,
        /// The operating system's error.
        cause: std::io::Error,
    },
    /// A file's content is not what it should be.
    #[error("{file}{}: {message}", line.map(|line| format!(", line {line}")).unwrap_or_default())]
    Input {
        /// The file, as the user named it.
        file: String,
        /// The line number, counted from 1, if the error is on one line.
        line: Option<u64>,
        /// The cause and the fix.
        message: String,
    },
    /// A value given to a function is not valid.
    #[error("{0}")]
    Invalid(String),
    /// An aligner failed or returned something unusable.
    #[error("aligner {name}: {cause:#}")]
    Aligner {
        /// The aligner's name.
        name: String,
        /// The aligner's own error, unchanged.
        cause: anyhow::Error,
    },
    /// A component that the caller supplied, such as a cluster, failed. This is its own error, unchanged.
    #[error("{0:#}")]
    Caller(anyhow::Error),
    /// A backend, device, runtime or feature is not present.
    #[error("{0}")]
    Unavailable(String),
    /// The Hugging Face Hub could not supply a file.
    #[error("{0}")]
    Hub(String),
    /// A text is not one token of the vocabulary.
    #[error("{0}")]
    UnknownToken(String),
    /// An id, group, member or modifier does not exist.
    #[error("{0}")]
    OutOfRange(String),
    /// The progress callback asked to stop.
    #[error("interrupted")]
    Interrupted,
}

impl Error {
    /// Returns a function that adds `path` to an I/O error, for use with `map_err`.
    pub fn io(path: impl AsRef<Path>) -> impl FnOnce(std::io::Error) -> Self {
        move |cause| Self::Io { path: path.as_ref().to_owned(), cause }
    }

    /// A file or folder that is not there.
    pub fn missing(path: impl AsRef<Path>, message: impl ToString) -> Self {
        Self::io(path)(std::io::Error::new(std::io::ErrorKind::NotFound, message.to_string()))
    }

    /// An error about a whole file.
    pub fn in_file(file: impl AsRef<Path>, message: impl ToString) -> Self {
        Self::Input { file: file.as_ref().display().to_string(), line: None, message: message.to_string() }
    }

    /// An error about one line of a file.
    pub fn at_line(file: impl AsRef<Path>, line: u64, message: impl ToString) -> Self {
        let file = file.as_ref().display().to_string();
        Self::Input { file, line: Some(line), message: message.to_string() }
    }

    /// The error for a capability whose cargo feature is not compiled in.
    pub fn needs_feature(what: impl std::fmt::Display, feature: &str) -> Self {
        Self::Unavailable(format!("{what} is not in this build; install kintok with `--features {feature}`"))
    }
}

/// The start of `text`, quoted for a message.
pub fn excerpt(text: &str) -> String {
    let end = text.floor_char_boundary(60);
    format!("{:?}{}", &text[..end], if end < text.len() { "..." } else { "" })
}

/// Returns the given variant of [`Error`] with a formatted message.
#[macro_export]
macro_rules! fail {
    ($variant:ident, $($message:tt)+) => {
        return Err($crate::error::Error::$variant(format!($($message)+)))
    };
}
pub use crate::fail;
