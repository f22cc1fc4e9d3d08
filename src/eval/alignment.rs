//! Word links against gold ones.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use kintok_base::error::{Error, Result};
use kintok_corpus::Lines;
use serde::Serialize;

use super::{one_decimal, percent};
use crate::linking::WordLink;

/// A pair's links, each with whether it is sure.
type Links = BTreeMap<[usize; 2], bool>;

/// How well word links agree with gold ones, in percent.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct AlignmentScore {
    /// The alignment error rate.
    pub aer: f64,
    /// The share of links that are sure or possible.
    pub precision: f64,
    /// The share of sure links that were found.
    pub recall: f64,
    /// The pairs scored.
    pub pairs: usize,
}

fn read(path: &Path) -> Result<Vec<Links>> {
    let (mut lines, mut pairs) = (Lines::open(path)?, Vec::new());
    while let Some(line) = lines.next_text()? {
        let mut links = Links::new();
        for link in line.split_whitespace() {
            let WordLink { ends, is_sure } = link.parse().map_err(|cause| lines.error(cause))?;
            *links.entry(ends).or_default() |= is_sure;
        }
        pairs.push(links);
    }
    Ok(pairs)
}

/// Reads a file of Pharaoh links, one line for each pair.
pub fn read_links(path: impl AsRef<Path>) -> Result<Vec<BTreeSet<[usize; 2]>>> {
    Ok(read(path.as_ref())?.into_iter().map(|links| links.into_keys().collect()).collect())
}

/// Gold word links: `i-j` is sure and `ipj` possible.
pub struct Gold {
    path: PathBuf,
    pairs: Vec<Links>,
}

impl Gold {
    /// Reads a gold file. Its words count from 0 if any link has a 0, and from 1 otherwise.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let pairs = read(path.as_ref())?;
        if pairs.iter().all(Links::is_empty) {
            return Err(Error::in_file(path, "has no links to score against; check the file"));
        }
        let first = usize::from(!pairs.iter().flat_map(Links::keys).any(|ends| ends.contains(&0)));
        let shift = |links: Links| {
            links.into_iter().map(|(ends, is_sure)| (ends.map(|end| end - first), is_sure)).collect()
        };
        Ok(Self { path: path.as_ref().to_owned(), pairs: pairs.into_iter().map(shift).collect() })
    }

    /// The number of pairs.
    pub fn pairs(&self) -> usize {
        self.pairs.len()
    }

    /// Scores the links of the first pairs, whose words count from 0.
    pub fn score(&self, found: &[BTreeSet<[usize; 2]>]) -> Result<AlignmentScore> {
        // Blank lines at the end of the gold file need no partner.
        if self.pairs.iter().skip(found.len()).any(|links| !links.is_empty()) {
            let counts =
                format!("has {} lines, but only {} pairs were aligned", self.pairs.len(), found.len());
            return Err(Error::in_file(&self.path, format!("{counts}; give the pairs that it belongs to")));
        }
        let (mut made, mut possible, mut right, mut sure) = (0, 0, 0, 0);
        for (gold, found) in self.pairs.iter().zip(found) {
            made += found.len();
            sure += gold.values().filter(|&&is_sure| is_sure).count();
            for &is_sure in found.iter().filter_map(|link| gold.get(link)) {
                possible += 1;
                right += usize::from(is_sure);
            }
        }
        Ok(AlignmentScore {
            aer: one_decimal(100.0 - percent(possible + right, made + sure)),
            precision: one_decimal(percent(possible, made)),
            recall: one_decimal(percent(right, sure)),
            pairs: self.pairs.len().min(found.len()),
        })
    }
}
