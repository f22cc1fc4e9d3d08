use std::path::PathBuf;

use kintok::vocab::{Draw, Position, Recognise};
use kintok::{EncodeOptions, GroupedTokenizer, Snapshot, char_spans};
use pyo3::exceptions::PyIndexError;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyInt, PyList};
use rayon::prelude::*;
use serde_json::json;

use crate::arrays::{ArrowStrings, Numbers};
use crate::batch::{Flat, FlatPositions, waves};
use crate::calls::{OrRaise, Watch, from_json, ids, pool};

/// The number of ids that a thread decodes at a time, chosen to fit its CPU cache.
const IDS_A_WAVE: usize = 1 << 15;

/// A batch of texts: Arrow's arrays, or Python's strings.
#[derive(FromPyObject)]
enum Texts<'py> {
    Arrow {
        #[pyo3(item)]
        arrays: Vec<ArrowStrings<'py>>,
    },
    Strings(Bound<'py, PyList>),
}

impl Texts<'_> {
    fn with<T>(&self, work: impl FnOnce(&[&str]) -> PyResult<T>) -> PyResult<T> {
        match self {
            Self::Arrow { arrays } => {
                work(&arrays.iter().map(ArrowStrings::texts).collect::<PyResult<Vec<_>>>()?.concat())
            }
            Self::Strings(list) => {
                let strings: Vec<PyBackedStr> = list.extract()?;
                work(&Vec::from_iter(strings.iter().map(|text| &**text)))
            }
        }
    }
}

#[pyclass(frozen)]
pub struct Grouping(kintok::Grouping);

#[pymethods]
impl Grouping {
    #[new]
    fn new(token_group: Vec<u32>, token_member: Vec<u32>, max_group_size: usize) -> PyResult<Self> {
        kintok::Grouping::new(token_group, token_member, Some(max_group_size)).or_raise().map(Self)
    }

    #[staticmethod]
    fn from_groups(groups: Vec<Vec<u32>>, max_group_size: Option<usize>) -> PyResult<Self> {
        kintok::Grouping::from_groups(&groups, max_group_size).or_raise().map(Self)
    }

    #[staticmethod]
    fn load(path: PathBuf) -> PyResult<Self> {
        kintok::Grouping::load(path).or_raise().map(Self)
    }

    fn save(&self, path: PathBuf, extra: &str) -> PyResult<()> {
        self.0.save_with(path, from_json(extra)?).or_raise()
    }

    fn parts(&self) -> (&[u32], &[u32], usize) {
        (self.0.token_group(), self.0.token_member(), self.0.max_group_size())
    }

    fn groups(&self) -> &[Vec<u32>] {
        self.0.groups()
    }

    fn members(&self, group: u32) -> Option<&[u32]> {
        self.0.members(group)
    }

    fn token(&self, group: u32, member: u32) -> Option<u32> {
        self.0.token(group, member)
    }
}

#[pyclass(frozen)]
pub struct Tokenizer {
    pub inner: GroupedTokenizer,
    /// A cached Python integer for each id, so that building a list of ids allocates no integers.
    integers: PyOnceLock<Vec<Py<PyInt>>>,
}

impl From<GroupedTokenizer> for Tokenizer {
    fn from(inner: GroupedTokenizer) -> Self {
        Self { inner, integers: PyOnceLock::new() }
    }
}

/// `bos`, `eos`, `ordinary` and `special`.
type Flags = (bool, bool, bool, bool);

fn options((bos, eos, ordinary, special): Flags) -> EncodeOptions {
    EncodeOptions::default().with_bos(bos).with_eos(eos).with_ordinary(ordinary).with_special(special)
}

impl Tokenizer {
    fn text_of(&self, ids: &[u32], skip_special: bool) -> kintok::Result<String> {
        if skip_special { self.inner.decode(ids) } else { self.inner.decode_with_special(ids) }
    }

    fn list<'py>(&self, py: Python<'py>, ids: &[u32]) -> PyResult<Bound<'py, PyList>> {
        let integers = self
            .integers
            .get_or_init(py, || (0..self.inner.vocab_size()).map(|id| PyInt::new(py, id).unbind()).collect());
        PyList::new(py, ids.iter().map(|&id| &integers[id as usize]))
    }
}

#[pymethods]
impl Tokenizer {
    #[new]
    fn new(json: String, grouping: &Grouping, source: Option<PathBuf>, options: &str) -> PyResult<Self> {
        let tokenizer = kintok::Tokenizer::from_json(json).or_raise()?;
        let mut grouped = match source {
            Some(source) => {
                GroupedTokenizer::with_settings_of(tokenizer, &source, &Watch::new(false).progress)
                    .or_raise()?
            }
            None => GroupedTokenizer::new(tokenizer),
        };
        grouped.configure(&from_json(options)?).or_raise()?;
        grouped.set_grouping(grouping.0.clone()).or_raise()?;
        Ok(grouped.into())
    }

    #[staticmethod]
    fn load(py: Python<'_>, name: PathBuf, needs_groups: bool) -> PyResult<Self> {
        let watch = Watch::new(true);
        watch
            .run(py, || {
                if needs_groups {
                    GroupedTokenizer::from_pretrained(name)
                } else {
                    GroupedTokenizer::open(name, &watch.progress)
                }
            })
            .map(Self::from)
    }

    #[staticmethod]
    fn from_snapshot(snapshot: Snapshot) -> PyResult<Self> {
        GroupedTokenizer::from_snapshot(&snapshot).or_raise().map(Self::from)
    }

    fn snapshot(&self) -> Snapshot {
        self.inner.snapshot()
    }

    /// The id of each token that `extend` added, and the old ids that spell it.
    fn new_tokens(&self) -> PyResult<Vec<(u32, Vec<u32>)>> {
        Ok(self.inner.new_tokens().or_raise()?.into_iter().map(|token| (token.id, token.pieces)).collect())
    }

    fn save(&self, py: Python<'_>, folder: PathBuf) -> PyResult<()> {
        py.detach(|| self.inner.save_pretrained(folder)).or_raise()
    }

    fn facts(&self) -> String {
        let grouped = &self.inner;
        let slots = grouped.tokenizer().modifiers().map(|modifiers| modifiers.slots());
        let facts = json!({
            "vocab_size": grouped.vocab_size(), "role_ids": [grouped.pad_id(), grouped.bos_id(), grouped.eos_id()], "special_tokens": grouped.special_tokens(),
            "additional_tokens": grouped.additional_tokens(), "chat_template": grouped.chat_template(), "model_max_length": grouped.model_max_length(),
            "slots": slots, "slot_sizes": slots.map(|slots| Vec::from_iter(slots.iter().map(|slot| slot.size()))),
            "modifier_translations": grouped.modifier_translations(),
        });
        facts.to_string()
    }

    fn to_json(&self) -> &str {
        self.inner.tokenizer().to_json()
    }

    fn grouping(&self) -> Grouping {
        Grouping(self.inner.grouping().clone())
    }

    fn encode<'py>(&self, py: Python<'py>, text: &str, flags: Flags) -> PyResult<Bound<'py, PyList>> {
        let encode = || self.inner.encode_with(text, options(flags));
        // A short text is encoded with the GIL held, since releasing it would cost more than the work.
        self.list(py, &if text.len() < 4096 { encode() } else { py.detach(encode) }.or_raise()?)
    }

    fn encode_batch<'py>(
        &self,
        py: Python<'py>,
        texts: Texts<'py>,
        flags: Flags,
    ) -> PyResult<Bound<'py, PyList>> {
        let lists = PyList::empty(py);
        texts.with(|texts| {
            for wave in waves(texts) {
                let mut flat = Flat::with_room_for(wave);
                flat.extend(py, &self.inner, wave, options(flags))?;
                flat.each().try_for_each(|ids| lists.append(self.list(py, ids)?))?;
                py.check_signals()?;
            }
            Ok(lists)
        })
    }

    fn encode_flat(&self, py: Python<'_>, texts: Texts<'_>, flags: Flags) -> PyResult<(Numbers, Numbers)> {
        texts.with(|texts| {
            let mut flat = Flat::with_room_for(texts);
            for wave in waves(texts) {
                flat.extend(py, &self.inner, wave, options(flags))?;
                py.check_signals()?;
            }
            flat.ids.shrink_to_fit();
            let bounds = flat.bounds();
            Ok((flat.ids.into(), bounds.into()))
        })
    }

    /// The base ids, the modifiers and the bounds of CoBPE's positions.
    fn flat_positions(
        &self,
        py: Python<'_>,
        texts: Texts<'_>,
        flags: Flags,
    ) -> PyResult<(Numbers, Numbers, Numbers)> {
        texts.with(|texts| {
            let mut positions = FlatPositions::with_room_for(texts, self.inner.tokenizer().slot_count());
            for wave in waves(texts) {
                positions.extend(py, &self.inner, wave, options(flags))?;
                py.check_signals()?;
            }
            let bounds = positions.flat.bounds();
            Ok((positions.flat.ids.into(), positions.modifiers.into(), bounds.into()))
        })
    }

    fn positions(&self, py: Python<'_>, text: &str, flags: Flags) -> PyResult<Vec<(u32, Vec<u16>)>> {
        let positions = py.detach(|| self.inner.encode_positions(text, options(flags))).or_raise()?;
        Ok(positions.iter().map(|position| (position.base, position.modifiers().to_vec())).collect())
    }

    fn offsets(&self, py: Python<'_>, texts: Texts<'_>, flags: Flags) -> PyResult<Vec<Vec<(usize, usize)>>> {
        let offsets = |text: &&str| {
            let positions = self.inner.encode_positions(text, options(flags))?;
            let spans = char_spans(text, positions.into_iter().map(|position| position.span));
            Ok(spans.into_iter().map(|span| (span.start, span.end)).collect())
        };
        let pool = pool(py)?;
        texts.with(|texts| {
            py.detach(|| pool.install(|| texts.par_iter().map(offsets).collect::<kintok::Result<_>>()))
                .or_raise()
        })
    }

    fn tokenize(&self, text: &str, flags: Flags) -> PyResult<Vec<String>> {
        let positions = self.inner.encode_positions(text, options(flags)).or_raise()?;
        Ok(positions.iter().map(|position| self.inner.tokenizer().describe(position)).collect())
    }

    fn decode(&self, values: &Bound<'_, PyAny>, skip_special: bool) -> PyResult<String> {
        self.text_of(&ids(values)?, skip_special).or_raise()
    }

    fn decode_batch<'py>(
        &self,
        py: Python<'py>,
        rows: &Bound<'py, PyAny>,
        skip_special: bool,
    ) -> PyResult<Bound<'py, PyList>> {
        let (mut rows, pool, texts) = (rows.try_iter()?.peekable(), pool(py)?, PyList::empty(py));
        while rows.peek().is_some() {
            let (mut wave, mut count) = (Vec::new(), 0);
            while count < IDS_A_WAVE * pool.current_num_threads()
                && let Some(row) = rows.next()
            {
                let row = ids(&row?)?;
                count += row.len() + 1;
                wave.push(row);
            }
            let decode = |ids: &Vec<u32>| self.text_of(ids, skip_special);
            let decoded: kintok::Result<Vec<String>> = py.detach(|| match pool.current_num_threads() {
                1 => wave.iter().map(decode).collect(),
                _ => pool.install(|| wave.par_iter().map(decode).collect()),
            });
            decoded.or_raise()?.iter().try_for_each(|text| texts.append(text))?;
            py.check_signals()?;
        }
        Ok(texts)
    }

    /// Decodes a flat batch. `ids` holds 32-bit token ids, and `bounds` the offset at which each text starts.
    fn decode_flat(
        &self,
        py: Python<'_>,
        ids: &[u8],
        bounds: Vec<usize>,
        skip_special: bool,
    ) -> PyResult<Vec<String>> {
        let (numbers, pool) = (ids.as_chunks().0, pool(py)?);
        let decode = |ids: &mut Vec<u32>, ends: &[usize]| {
            let encoded = numbers.get(ends[0]..ends[1]).ok_or_else(|| {
                kintok::Error::OutOfRange(format!("the bounds {ends:?} do not lie in {} ids", numbers.len()))
            })?;
            ids.clear();
            ids.extend(encoded.iter().map(|&number| u32::from_ne_bytes(number)));
            self.text_of(ids, skip_special)
        };
        py.detach(|| {
            pool.install(|| bounds.par_windows(2).map_init(Vec::new, decode).collect::<kintok::Result<_>>())
        })
        .or_raise()
    }

    fn decode_positions(
        &self,
        bases: &Bound<'_, PyAny>,
        modifiers: Vec<Vec<i64>>,
        skip_special: bool,
    ) -> PyResult<String> {
        let position = |(index, (base, values)): (usize, (u32, Vec<i64>))| {
            let values: Option<Vec<u16>> =
                values.into_iter().map(|value| u16::try_from(value).ok()).collect();
            values.and_then(|values| Position::new(base, &values).ok()).ok_or_else(|| {
                PyIndexError::new_err(format!("position {index}: its modifiers are out of range"))
            })
        };
        let positions =
            ids(bases)?.into_iter().zip(modifiers).enumerate().map(position).collect::<PyResult<Vec<_>>>()?;
        self.inner.decode_positions(&positions, skip_special).or_raise()
    }

    fn edited(
        &self,
        grouping: &Grouping,
        chat_template: Option<&str>,
        model_max_length: u64,
    ) -> PyResult<Self> {
        let mut edited = self.inner.clone();
        edited.set_grouping(grouping.0.clone()).or_raise()?;
        edited.set_chat_template(chat_template);
        edited.set_model_max_length(model_max_length);
        Ok(edited.into())
    }

    fn find(&self, text: &str) -> PyResult<u32> {
        self.inner.tokenizer().find(text).or_raise()
    }

    fn texts(&self, ids: Vec<u32>) -> Vec<String> {
        ids.into_iter().filter_map(|id| self.inner.tokenizer().token_text(id)).collect()
    }

    fn token_to_id(&self, token: &str) -> Option<u32> {
        self.inner.token_to_id(token)
    }

    fn id_to_token(&self, id: u32) -> Option<&str> {
        self.inner.id_to_token(id)
    }

    fn token_language(&self, id: u32) -> Option<&str> {
        self.inner.token_language(id)
    }

    fn nbest(&self, text: &str, count: usize) -> PyResult<Vec<(Vec<u32>, f64)>> {
        Ok(self
            .inner
            .tokenizer()
            .nbest(text, count, Recognise::None)
            .or_raise()?
            .into_iter()
            .map(|found| (found.ids, found.probability))
            .collect())
    }

    fn encode_sampled(&self, text: &str, alpha: f64, seed: u64) -> PyResult<Vec<u32>> {
        self.inner.tokenizer().encode_drawn(text, Draw::Sample(alpha), seed, Recognise::None).or_raise()
    }

    fn encode_with_dropout(&self, text: &str, probability: f64, seed: u64) -> PyResult<Vec<u32>> {
        self.inner
            .tokenizer()
            .encode_drawn(text, Draw::Dropout(probability), seed, Recognise::None)
            .or_raise()
    }
}
