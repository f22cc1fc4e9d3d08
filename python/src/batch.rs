//! Encoding many texts at once.

use std::collections::BTreeMap;
use std::sync::Mutex;

use kintok::{EncodeOptions, GroupedTokenizer};
use pyo3::prelude::*;
use rayon::prelude::*;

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

/// Collects the tasks' results in any order, and appends them in the order of the input.
struct Joiner<'a> {
    flat: &'a mut Flat,
    next: usize,
    waiting: BTreeMap<usize, kintok::Result<Flat>>,
    outcome: kintok::Result<()>,
}

impl Joiner<'_> {
    fn take(&mut self, number: usize, part: kintok::Result<Flat>) {
        self.waiting.insert(number, part);
        while self.outcome.is_ok()
            && let Some(part) = self.waiting.remove(&self.next)
        {
            self.next += 1;
            self.outcome = part.map(|part| {
                self.flat.ends.extend(part.ends.iter().map(|end| end + self.flat.ids.len()));
                self.flat.ids.extend(part.ids);
            });
        }
    }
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
        let pool = pool(py)?;
        let encode = |texts: &[&str], flat: &mut Self| {
            tokenizer.encode_all_into(texts, options, &mut flat.ids, &mut flat.ends)
        };
        let bytes: usize = texts.iter().map(|text| text.len()).sum();
        let task_bytes = (bytes / pool.current_num_threads()).clamp(1 << 10, TASK_BYTES);
        let mut tasks = parts(texts, task_bytes);
        if pool.current_num_threads() == 1 || bytes <= task_bytes {
            return py.detach(|| tasks.try_for_each(|texts| encode(texts, self))).or_raise();
        }

        let tasks = Mutex::new(tasks.enumerate());
        let joiner = Mutex::new(Joiner { flat: self, next: 0, waiting: BTreeMap::new(), outcome: Ok(()) });
        let next_task = || tasks.lock().expect("taking a task cannot panic").next();
        let work = || {
            while let Some((number, texts)) = next_task() {
                let mut part = Self { ids: Vec::with_capacity(task_bytes / 2), ends: Vec::new() };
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
        let pool = pool(py)?;
        let encode = |texts: &&[&str]| {
            let bytes: usize = texts.iter().map(|text| text.len()).sum();
            let mut part = Self {
                flat: Flat::default(),
                modifiers: Vec::with_capacity(bytes / 4 * tokenizer.tokenizer().slot_count()),
            };
            for text in *texts {
                for position in &tokenizer.encode_positions(text, options)? {
                    part.flat.ids.push(position.base);
                    part.modifiers.extend_from_slice(position.modifiers());
                }
                part.flat.ends.push(part.flat.ids.len());
            }
            Ok(part)
        };
        // A few tasks at a time, so that their results are still in the CPU's cache when they are joined.
        let tasks = Vec::from_iter(parts(texts, TASK_BYTES));
        let join = || {
            for tasks in tasks.chunks(4 * pool.current_num_threads()) {
                for part in tasks.par_iter().map(encode).collect::<kintok::Result<Vec<_>>>()? {
                    self.flat.ends.extend(part.flat.ends.iter().map(|end| end + self.flat.ids.len()));
                    self.flat.ids.extend(part.flat.ids);
                    self.modifiers.extend(part.modifiers);
                }
            }
            kintok::Result::Ok(())
        };
        py.detach(|| pool.install(join)).or_raise()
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
