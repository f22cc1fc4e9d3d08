//! The trait by which another crate adds an aligner to kintok's command line.

use std::fmt;
use std::str::FromStr;

use kintok_base::error::{Error, Result, fail};
use kintok_base::progress::Progress;
use serde::{Deserialize, Serialize};

use super::aligner::Aligner;

/// A backend's configuration. It is deserialised from the keys of an [`AlignerConfig`](crate::AlignerConfig) that are set.
#[typetag::serde(tag = "backend")]
pub trait Backend: Send + Sync {
    /// Loads the aligner.
    fn build(&self, progress: &Progress) -> anyhow::Result<Box<dyn Aligner>>;

    /// The devices present, the best first, or why the backend cannot run here and the fix. An empty list
    /// leaves the choice of device to [`build`](Self::build).
    fn devices(&self) -> anyhow::Result<Vec<Device>> {
        Ok(Vec::new())
    }
}

/// Where a model runs.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
#[non_exhaustive]
pub enum Device {
    /// The best one present.
    #[default]
    Auto,
    /// The processor.
    Cpu,
    /// An NVIDIA GPU, by its number.
    Cuda(usize),
    /// An Apple GPU.
    Metal,
}

impl FromStr for Device {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Ok(match (text, text.strip_prefix("cuda:").map(str::parse)) {
            ("auto", _) => Self::Auto,
            ("cpu", _) => Self::Cpu,
            ("cuda", _) => Self::Cuda(0),
            ("metal" | "mps", _) => Self::Metal,
            (_, Some(Ok(number))) => Self::Cuda(number),
            _ => fail!(Config, "unknown device {text:?}; use auto, cpu, cuda, cuda:N or metal"),
        })
    }
}

impl fmt::Display for Device {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cuda(number) => write!(formatter, "cuda:{number}"),
            other => formatter.write_str(&format!("{other:?}").to_lowercase()),
        }
    }
}

impl TryFrom<String> for Device {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl From<Device> for String {
    fn from(device: Device) -> Self {
        device.to_string()
    }
}
