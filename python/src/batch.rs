//! Encoding many texts at once.

use kintok::{EncodeOptions, GroupedTokenizer};
use pyo3::prelude::*;
use rayon::prelude::*;

use crate::calls::{OrRaise, pool};

/// A batch is encoded in parts of about this size, with a look for Ctrl-C between them.
const WAVE_BYTES: usize = 8 << 20;
const TEXTS_A_TASK: usize = 64;

/// The ids of several texts, one after another.
pub struct Flat {
    pub ids: Vec<u32>,
    /// Where each text's ids start, and then where the last one's end.
    pub bounds: Vec<i64>,
}

impl Flat {
    pub fn with_room_for(texts: &[&str]) -> Self {
        // Pages that are never touched cost nothing, while growing would copy.
        let bytes: usize = texts.iter().map(|text| text.len()).sum();
        Self { ids: kintok_base::memory::in_huge_pages(bytes / 2 + 8), bounds: vec![0] }
    }

    fn encode(
        &mut self,
        tokenizer: &GroupedTokenizer,
        texts: &[&str],
        options: EncodeOptions,
    ) -> kintok::Result<()> {
        for text in texts {
            tokenizer.encode_into(text, options, &mut self.ids)?;
            self.bounds.push(self.ids.len() as i64);
        }
        Ok(())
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
        if pool.current_num_threads() == 1 {
            return py.detach(|| self.encode(tokenizer, texts, options)).or_raise();
        }
        let size = texts.len().div_ceil(pool.current_num_threads()).clamp(1, TEXTS_A_TASK);
        let encode = |texts: &[&str]| {
            let mut part = Self::with_room_for(texts);
            part.encode(tokenizer, texts, options).map(|()| part)
        };
        let parts = py.detach(|| {
            pool.install(|| texts.par_chunks(size).map(encode).collect::<kintok::Result<Vec<_>>>())
        });
        for part in parts.or_raise()? {
            self.bounds.extend(part.bounds[1..].iter().map(|end| end + self.ids.len() as i64));
            self.ids.extend(part.ids);
        }
        Ok(())
    }

    pub fn each(&self) -> impl Iterator<Item = &[u32]> {
        self.bounds.windows(2).map(|ends| &self.ids[ends[0] as usize..ends[1] as usize])
    }
}

pub fn waves<'a, 'b>(texts: &'a [&'b str]) -> impl Iterator<Item = &'a [&'b str]> {
    let mut bytes = 0;
    texts.split_inclusive(move |text| {
        bytes = if bytes > WAVE_BYTES { 0 } else { bytes + text.len() };
        bytes > WAVE_BYTES
    })
}
