//! Regex fragments for sets of words and of characters.

/// A pattern that matches exactly `words`, with their common prefixes factored out. A backtracking engine then
/// tries one branch for each letter, and not one for each word.
pub fn any_word<'a>(words: impl IntoIterator<Item = &'a str>) -> String {
    let mut words = Vec::from_iter(words);
    words.sort_unstable();
    words.dedup();
    if words.is_empty() {
        return "(?!)".into();
    }
    let mut pattern = String::new();
    push_branches(&words, 0, &mut pattern);
    pattern
}

/// Appends the pattern for the rest of the sorted `words`, which all share their first `depth` bytes.
fn push_branches(words: &[&str], depth: usize, pattern: &mut String) {
    let is_optional = words[0].len() == depth;
    let next = |word: &str| word[depth..].chars().next();
    let branches = Vec::from_iter(words[usize::from(is_optional)..].chunk_by(|a, b| next(a) == next(b)));
    let is_grouped = branches.len() > 1 || (is_optional && !branches.is_empty());
    if is_grouped {
        pattern.push_str("(?:");
    }
    for (index, branch) in branches.into_iter().enumerate() {
        let letter = next(branch[0]).expect("only the first word can end here");
        if index > 0 {
            pattern.push('|');
        }
        if letter.is_ascii_punctuation() {
            pattern.push('\\');
        }
        pattern.push(letter);
        push_branches(branch, depth + letter.len_utf8(), pattern);
    }
    if is_grouped {
        pattern.push_str(if is_optional { ")?" } else { ")" });
    }
}

/// The inside of a character class that matches the sorted `letters`.
pub fn any_letter(letters: impl IntoIterator<Item = char>) -> String {
    let letters = Vec::from_iter(letters);
    let runs = letters.chunk_by(|&letter, &next| u32::from(letter) + 1 == u32::from(next));
    runs.map(|run| match run {
        [first, _, .., last] => format!("{first}-{last}"),
        _ => String::from_iter(run),
    })
    .collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]
        #[test]
        fn a_trie_matches_its_words_and_no_others(
            words in prop::collection::vec("[abé.]{1,3}", 0..12), other in "[abé.]{0,3}",
        ) {
            let pattern = format!("^{}$", any_word(words.iter().map(String::as_str)));
            let regex = fancy_regex::Regex::new(&pattern).unwrap();
            prop_assert!(words.iter().all(|word| regex.is_match(word).unwrap()));
            prop_assert_eq!(regex.is_match(&other).unwrap(), words.contains(&other));
        }
    }
}
