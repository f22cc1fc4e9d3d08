//! Encoding many texts at once.

use std::collections::BTreeMap;
use std::sync::Mutex;

use kintok::{EncodeOptions, GroupedTokenizer};
use pyo3::prelude::*;

use crate::calls::{OrRaise, pool};

/// A batch is encoded in parts of about this size, with a check for Ctrl-C between them.
const WAVE_BYTES: usize = 8 << 20;
/// The amount of text that a thread takes at a time, chosen to fit its CPU cache.
const TASK_BYTES: usize = 48 << 10;

/// The ids of several texts, one after another.
#[derive(Default)]
pub struct Flat {
    pub ids: Vec<u32>,
    /// The end offset of each text in `ids`.
    pub ends: Vec<usize>,
}

/// The encodings of consecutive texts.
trait Encodings: Send + Sized {
    /// An empty one, with room for about this many bytes of text.
    fn for_task(bytes: usize) -> Self;

    fn append(&mut self, later: Self);
}

impl Encodings for Flat {
    fn for_task(bytes: usize) -> Self {
        Self { ids: Vec::with_capacity(bytes / 2), ends: Vec::new() }
    }

    fn append(&mut self, later: Self) {
        self.ends.extend(later.ends.iter().map(|end| end + self.ids.len()));
        self.ids.extend(later.ids);
    }
}

impl Encodings for FlatPositions {
    fn for_task(bytes: usize) -> Self {
        Self { flat: Flat::for_task(bytes), modifiers: Vec::with_capacity(3 * bytes) }
    }

    fn append(&mut self, later: Self) {
        self.flat.append(later.flat);
        self.modifiers.extend(later.modifiers);
    }
}

/// Collects the tasks' results in any order, and appends them in the order of the input.
struct Joiner<'a, Output> {
    output: &'a mut Output,
    next: usize,
    waiting: BTreeMap<usize, kintok::Result<Output>>,
    outcome: kintok::Result<()>,
}

impl<Output: Encodings> Joiner<'_, Output> {
    fn take(&mut self, number: usize, part: kintok::Result<Output>) {
        self.waiting.insert(number, part);
        while self.outcome.is_ok()
            && let Some(part) = self.waiting.remove(&self.next)
        {
            self.next += 1;
            self.outcome = part.map(|part| self.output.append(part));
        }
    }
}

/// Appends to `output` what `encode` makes of `texts`, on all cores and without the GIL.
fn encode_in_parallel<Output: Encodings>(
    py: Python<'_>,
    texts: &[&str],
    output: &mut Output,
    encode: impl Fn(&[&str], &mut Output) -> kintok::Result<()> + Sync,
) -> PyResult<()> {
    let pool = pool(py)?;
    let bytes: usize = texts.iter().map(|text| text.len()).sum();
    let task_bytes = (bytes / pool.current_num_threads()).clamp(1 << 10, TASK_BYTES);
    let mut tasks = parts(texts, task_bytes);
    if pool.current_num_threads() == 1 || bytes <= task_bytes {
        return py.detach(|| tasks.try_for_each(|texts| encode(texts, output))).or_raise();
    }

    let tasks = Mutex::new(tasks.enumerate());
    let joiner = Mutex::new(Joiner { output, next: 0, waiting: BTreeMap::new(), outcome: Ok(()) });
    let next_task = || tasks.lock().expect("taking a task cannot panic").next();
    let work = || {
        while let Some((number, texts)) = next_task() {
            let mut part = Output::for_task(task_bytes);
            let encoded = encode(texts, &mut part).map(|()| part);
            joiner.lock().expect("joining cannot panic").take(number, encoded);
        }
    };
    // The calling thread takes tasks too, since the texts are already in its CPU cache.
    py.detach(|| {
        pool.in_place_scope(|scope| {
            (1..pool.current_num_threads()).for_each(|_| scope.spawn(|_| work()));
            work();
        })
    });
    joiner.into_inner().expect("joining cannot panic").outcome.or_raise()
}

impl Flat {
    pub fn with_room_for(texts: &[&str]) -> Self {
        // Reserve an upper bound: pages that are never touched cost nothing, while growing would copy.
        let bytes: usize = texts.iter().map(|text| text.len()).sum();
        Self { ids: kintok_base::memory::in_huge_pages(bytes * 3 / 4 + 64), ends: Vec::new() }
    }

    /// Appends the ids of `texts`, on all cores and without the GIL.
    pub fn extend(
        &mut self,
        py: Python<'_>,
        tokenizer: &GroupedTokenizer,
        texts: &[&str],
        options: EncodeOptions,
    ) -> PyResult<()> {
        encode_in_parallel(py, texts, self, |texts, flat| {
            tokenizer.encode_all_into(texts, options, &mut flat.ids, &mut flat.ends)
        })
    }

    /// The start offset of each text's ids, followed by the total number of ids.
    pub fn bounds(&self) -> Vec<i64> {
        [0].iter().chain(&self.ends).map(|&end| end as i64).collect()
    }

    pub fn each(&self) -> impl Iterator<Item = &[u32]> {
        [0].iter().chain(&self.ends).zip(&self.ends).map(|(&start, &end)| &self.ids[start..end])
    }
}

/// The positions of several texts, one after another. `flat.ids` has their base tokens.
pub struct FlatPositions {
    pub flat: Flat,
    /// One value for each position and slot.
    pub modifiers: Vec<u16>,
}

impl FlatPositions {
    pub fn with_room_for(texts: &[&str], slots: usize) -> Self {
        let flat = Flat::with_room_for(texts);
        Self { modifiers: kintok_base::memory::in_huge_pages(flat.ids.capacity() / 2 * slots), flat }
    }

    /// Appends the positions of `texts`, on all cores and without the GIL.
    pub fn extend(
        &mut self,
        py: Python<'_>,
        tokenizer: &GroupedTokenizer,
        texts: &[&str],
        options: EncodeOptions,
    ) -> PyResult<()> {
        let encode = |texts: &[&str], part: &mut Self| {
            for text in texts {
                for position in &tokenizer.encode_positions(text, options)? {
                    part.flat.ids.push(position.base);
                    part.modifiers.extend_from_slice(position.modifiers());
                }
                part.flat.ends.push(part.flat.ids.len());
            }
            Ok(())
        };
        encode_in_parallel(py, texts, self, encode)
    }
}

/// Splits `texts` into consecutive slices of a little over `bytes` each.
fn parts<'a, 'b>(texts: &'a [&'b str], bytes: usize) -> impl Iterator<Item = &'a [&'b str]> {
    let mut held = 0;
    texts.split_inclusive(move |text| {
        held = if held > bytes { text.len() } else { held + text.len() };
        held > bytes
    })
}

pub fn waves<'a, 'b>(texts: &'a [&'b str]) -> impl Iterator<Item = &'a [&'b str]> {
    parts(texts, WAVE_BYTES)
}
