//! Interprets column names.

use crate::language;

/// Words that mark a column as metadata when they end its name.
const METADATA_NAMES: &str = "id ids idx index uid uuid guid key row line number nr url score date time lang \
    language domain split license licence attribution author note notes comment comments context category pos tag tags gender ipa \
    pronunciation frequency";

/// How closely a column's name matches the requested one, from best to worst.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Closeness {
    Same,
    OtherCase,
    InsideObject,
    SameLanguage,
}

fn parent(name: &str) -> Option<&str> {
    name.rsplit_once('.').map(|(parent, _)| parent)
}

fn is_spelled_alike(first: &str, second: &str) -> bool {
    first.to_lowercase().replace('_', "-") == second.to_lowercase().replace('_', "-")
}

pub fn closeness(wanted: &str, name: &str) -> Option<Closeness> {
    let (wanted, name) = (wanted.trim(), name.trim());
    if wanted == name {
        return Some(Closeness::Same);
    }
    if is_spelled_alike(wanted, name) {
        return Some(Closeness::OtherCase);
    }
    if name.rsplit_once('.').is_some_and(|(_, last_part)| is_spelled_alike(wanted, last_part)) {
        return Some(Closeness::InsideObject);
    }
    // `en` matches `en-US`, and `zh-Hans` matches `zh-CN`, but `pt-PT` does not match `pt-BR`.
    let is_bare = language::words(wanted).len() == 1 || language::words(name).len() == 1;
    let is_same_variant =
        is_bare || (language::script(wanted).is_some() && language::script(wanted) == language::script(name));
    let is_same_language =
        language::possible(wanted).is_some() && language::possible(wanted) == language::possible(name);
    let is_same_place = parent(wanted).is_none() || parent(wanted) == parent(name);
    (is_same_language && is_same_variant && is_same_place).then_some(Closeness::SameLanguage)
}

pub fn has_word(name: &str, list: &[&str]) -> bool {
    language::words(name).iter().any(|word| list.contains(&word.as_str()))
}

pub fn is_metadata_name(name: &str) -> bool {
    language::words(name).last().is_some_and(|word| METADATA_NAMES.split(' ').any(|listed| listed == word))
}
