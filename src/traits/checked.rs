//! Calls aligners that users wrote, and validates what they return.

use kintok_base::error::{Error, Result, excerpt};

use super::{Aligner, Encoding, Link, PairLinker, TokenPair};

/// Calls the aligner, and names it in any error.
pub(crate) fn encode_checked(aligner: &dyn Aligner, texts: &[&str]) -> Result<Encoding> {
    let encoding = aligner.encode(texts).and_then(|encoding| check_texts(encoding, texts));
    encoding.map_err(|cause| Error::Aligner { name: aligner.name(), cause })
}

/// Checks the spans against `texts` again, since the aligner may have built its encoding for other texts.
fn check_texts(encoding: Encoding, texts: &[&str]) -> anyhow::Result<Encoding> {
    let (rows, count) = (encoding.len(), texts.len());
    anyhow::ensure!(rows == count, "wrong shape: {rows} rows for {count} texts");
    for (index, text) in texts.iter().enumerate() {
        let end = encoding.pieces(index).map(|(span, _)| span.end).max().unwrap_or(0);
        anyhow::ensure!(end <= text.chars().count(), "a span ends at {end}, outside {}", excerpt(text));
    }
    Ok(encoding)
}

/// Calls the linker, and names it in any error. Each pair's links are returned sorted and without duplicates.
pub(crate) fn link_pairs_checked(linker: &dyn PairLinker, pairs: &[TokenPair<'_>]) -> Result<Vec<Vec<Link>>> {
    let links = linker.link(pairs).and_then(|links| check_links(links, pairs));
    links.map_err(|cause| Error::Aligner { name: linker.name(), cause })
}

fn check_links(mut all: Vec<Vec<Link>>, pairs: &[TokenPair<'_>]) -> anyhow::Result<Vec<Vec<Link>>> {
    let (given, count) = (all.len(), pairs.len());
    anyhow::ensure!(given == count, "it gave links for {given} pairs of {count}; give one list for each");
    for (links, pair) in all.iter_mut().zip(pairs) {
        let [rows, columns] = pair.each_ref().map(|side| side.tokens.len());
        let text = || excerpt(&pair[0].tokens.join(" "));
        for &Link { first, second, confidence } in links.iter() {
            anyhow::ensure!(
                first < rows && second < columns,
                "the link {first}-{second} is out of range for the {rows} and {columns} tokens of {}; count from 0",
                text()
            );
            anyhow::ensure!(
                (0.0..=1.0).contains(&confidence),
                "the link {first}-{second} of {} has the confidence {confidence}; give one from 0 to 1",
                text()
            );
        }
        Link::tidy(links);
    }
    Ok(all)
}

impl Link {
    /// Sorts `links`, and keeps only the most confident link between any two tokens.
    pub(crate) fn tidy(links: &mut Vec<Self>) {
        links.retain(|link| link.confidence > 0.0);
        links.sort_by(|a, b| {
            (a.first, a.second).cmp(&(b.first, b.second)).then(b.confidence.total_cmp(&a.confidence))
        });
        links.dedup_by_key(|link| (link.first, link.second));
    }
}
