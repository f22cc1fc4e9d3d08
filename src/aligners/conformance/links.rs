//! The checks of a [`PairLinker`].

use anyhow::{Result, ensure};

use super::Check;
use crate::traits::{PairLinker, Side, TokenPair, link_pairs_checked};

const PAIRS: [[&str; 2]; 5] = [
    ["the king sleeps", "le roi dort"],
    ["the dog sleeps", "le chien dort"],
    ["a king eats", "un roi mange"],
    ["a dog and a king", "un chien et un roi"],
    ["the king eats the bread", "le roi mange le pain"],
];

fn pair([first, second]: [&str; 2]) -> TokenPair<'_> {
    [("en", first), ("fr", second)]
        .map(|(language, text)| Side { language, tokens: text.split_whitespace().collect() })
}

/// Runs every check, each on a fresh linker from `start`. The linker conforms if no check fails.
pub fn check_linker(start: &dyn Fn() -> Result<Box<dyn PairLinker>>) -> Vec<Check> {
    let pairs = PAIRS.map(pair);
    let sample = Vec::from_iter(pairs.iter().cycle().take(50).cloned());
    let fitted = || start().and_then(|mut linker| Ok((linker.fit(&sample)?, linker)));
    let (learned, linker) = match fitted() {
        Ok(fitted) => fitted,
        Err(error) => return vec![Check::new("fitting", Err(error))],
    };
    let link = |pairs: &[TokenPair<'_>]| link_pairs_checked(linker.as_ref(), pairs);
    let takes = |pairs: &[TokenPair<'_>]| Ok(link(pairs).map(drop)?);
    let links_alike = |other: Box<dyn PairLinker>| {
        ensure!(link_pairs_checked(other.as_ref(), &pairs)? == link(&pairs)?, "the links differ");
        Ok(())
    };
    let ignores_the_batch = || {
        ensure!(link(&pairs[2..3])?[0] == link(&pairs)?[2], "a pair's links change with the other pairs");
        Ok(())
    };
    let long = PAIRS[4].map(|text| format!("{text} ").repeat(120));
    let other_languages = pairs[0].clone().map(|side| Side { language: "und", ..side });

    let results = [
        ("links within their sentences", takes(&pairs)),
        ("no pairs", takes(&[])),
        ("empty sentences", takes(&[pair(["", "le roi"]), pair(["the king", ""]), pair(["", ""])])),
        ("unseen tokens", takes(&[pair(["été e\u{301} 👑", "国王 の 家 \\xe2"])])),
        ("unseen languages", takes(&[other_languages])),
        ("long sentences", takes(&[pair([&long[0], &long[1]])])),
        ("independence of the batch", ignores_the_batch()),
        ("the same links after the same fit", fitted().and_then(|(_, again)| links_alike(again))),
        (
            "the same links after loading",
            start().and_then(|mut fresh| fresh.load(&learned).and_then(|()| links_alike(fresh))),
        ),
    ];
    results.map(|(name, result)| Check::new(name, result)).into()
}
