//! Records that hold a list of pairs.

use std::collections::VecDeque;

use indexmap::IndexMap;
use kintok_base::error::Result;

use super::{Fields, Record, Records, Value};
use crate::View;
use crate::source::Source;

/// Field names that hold a list of one side's sentences, each with the name of a single sentence.
const SIDE_LISTS: [(&str, &str); 3] = [("srcs", "src"), ("trgs", "trg"), ("tgts", "tgt")];

/// Gives each pair of a record such as `{"srcs": [...], "trgs": [...]}` a record of its own. A single `src` is
/// paired with each of its `trgs`.
pub struct Unrolled {
    records: Box<dyn Records>,
    waiting: VecDeque<Record>,
    asked: Vec<String>,
}

impl Unrolled {
    pub fn around(records: Box<dyn Records>, source: &Source, view: View) -> Box<dyn Records> {
        if view == View::Documents || source.columns.iter().any(|name| name.contains('.')) {
            return records;
        }
        Box::new(Self { records, waiting: VecDeque::new(), asked: source.columns.clone() })
    }
}

/// A sentence's field has the name of its list if the user `asked` for that, and otherwise the singular.
fn unroll(fields: Vec<(String, Value)>, asked: &[String]) -> Vec<Fields> {
    let side_of = |name: &str| {
        let (list, _) = name.split_once('.').filter(|(_, item)| item.parse::<u64>().is_ok())?;
        SIDE_LISTS
            .iter()
            .find(|(plural, _)| *plural == list)
            .map(|&(plural, side)| if asked.iter().any(|name| name == plural) { plural } else { side })
    };
    if fields.iter().all(|(name, _)| side_of(name).is_none()) {
        return vec![Fields::Named(fields)];
    }

    let mut lists = IndexMap::<&str, Vec<Value>>::new();
    let mut common = Vec::new();
    for (name, value) in fields {
        match side_of(&name) {
            Some(side) => lists.entry(side).or_default().push(value),
            None if !name.contains('.') => common.push((name, value)),
            None => {}
        }
    }
    let count = lists[0].len();
    if lists.values().any(|list| list.len() != count) {
        return vec![Fields::Broken("the lists have different lengths; repair them".into())];
    }
    let sides = |index: usize| lists.iter().map(move |(side, list)| (side.to_string(), list[index].clone()));
    (0..count).map(|index| Fields::Named(common.iter().cloned().chain(sides(index)).collect())).collect()
}

impl Records for Unrolled {
    fn next_record(&mut self) -> Result<Option<Record>> {
        if self.waiting.is_empty() {
            match self.records.next_record()? {
                Some(Record { line, fields: Fields::Named(fields) }) => self
                    .waiting
                    .extend(unroll(fields, &self.asked).into_iter().map(|fields| Record { line, fields })),
                other => return Ok(other),
            }
        }
        Ok(self.waiting.pop_front())
    }

    fn finish(&mut self) -> Result<()> {
        self.records.finish()
    }

    fn encoding(&self) -> Option<&'static encoding_rs::Encoding> {
        self.records.encoding()
    }
}
