//! What the name of a column says about it.

use crate::corpus::language;

/// The last word of a column's name, if the column describes a pair and is no side of it.
const METADATA_NAMES: &str = "id ids idx index uid uuid guid key row line number nr url score date time lang \
    language domain split license licence attribution author note notes comment comments context category";

/// How well a column's name answers to the one asked for: 0 is best.
pub fn closeness(wanted: &str, name: &str) -> Option<u8> {
    let (wanted, name) = (wanted.trim(), name.trim());
    let same = |a: &str, b: &str| a.to_lowercase().replace('_', "-") == b.to_lowercase().replace('_', "-");
    let is_bare = language::words(wanted).len() == 1 || language::words(name).len() == 1;
    if wanted == name {
        Some(0)
    } else if same(wanted, name) {
        Some(1)
    } else if name.rsplit_once('.').is_some_and(|(_, own)| same(wanted, own)) {
        Some(2)
    } else {
        (is_bare && language::known(wanted).is_some() && language::known(wanted) == language::known(name))
            .then_some(3)
    }
}

pub fn has_word(name: &str, list: &[&str]) -> bool {
    language::words(name).iter().any(|word| list.contains(&word.as_str()))
}

pub fn is_metadata_name(name: &str) -> bool {
    language::words(name).last().is_some_and(|word| METADATA_NAMES.split(' ').any(|own| own == word))
}
