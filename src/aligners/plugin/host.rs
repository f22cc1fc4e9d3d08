//! Loading a plugin and calling it. This is unsafe because it runs foreign code, which the user chose to
//! trust by naming it. All that can be checked is.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char, c_void};
use std::path::{Path, PathBuf};
use std::ptr::{null, null_mut};

use anyhow::{Context, Result, anyhow, ensure};
use kintok_base::files;
use kintok_base::progress::Progress;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::abi::{ENTRY_POINT, GrownTable, Output, THREAD_SAFE, Table, Text, VERSION};
use super::{PATH_VARIABLE, installed};
use crate::traits::{Aligner, Backend, BatchLimits, Encoding};

/// No honest output has more values than this.
const MAX_VALUES: usize = 1 << 32;

#[derive(Serialize, Deserialize)]
struct PluginBackend {
    plugin: Option<String>,
    #[serde(flatten)]
    options: Map<String, Value>,
}

struct Plugin {
    path: PathBuf,
    fingerprint: String,
    limits: BatchLimits,
    table: Table,
    aligner: *mut c_void,
    /// Held during each call, unless the plugin says that it is thread-safe.
    turn: Option<std::sync::Mutex<()>>,
}

// SAFETY: the interface lets any thread call a plugin, and `turn` keeps calls apart where it must.
unsafe impl Send for Plugin {}
// SAFETY: as above.
unsafe impl Sync for Plugin {}

/// Always absolute, so that the system's library search never sees it.
fn locate(name: &str) -> Result<PathBuf> {
    let plain = |name: &str| name.replace('-', "_");
    let by_name = || installed().into_iter().find(|(own, _)| plain(own) == plain(name)).map(|(_, path)| path);
    let path = Some(PathBuf::from(name)).filter(|path| path.is_file()).or_else(by_name);
    let path = path.with_context(|| {
        format!("{name} is no file, and no plugin in {PATH_VARIABLE} has that name; give the library's path")
    })?;
    Ok(std::path::absolute(path)?)
}

fn load(path: &Path) -> Result<GrownTable> {
    let name = path.display();
    // SAFETY: loading runs the library's initialisers, which is what the user asked for.
    let library = unsafe { libloading::Library::new(path) };
    let library = library.with_context(|| {
        format!("{name} cannot be loaded as a library; build it as a shared library for this machine")
    })?;
    // Never unloaded: the plugin may have started threads or registered destructors.
    let library = Box::leak(Box::new(library));
    // SAFETY: the interface fixes the entry point's type.
    let entry = unsafe { library.get::<unsafe extern "C" fn() -> *const Table>(ENTRY_POINT) };
    let entry = entry.map_err(|_| {
        anyhow!("{name} lacks the entry point {ENTRY_POINT}, so it is no kintok plugin; see docs/plugins.md")
    })?;
    // SAFETY: as above.
    let table = unsafe { entry() };
    ensure!(!table.is_null() && table.is_aligned(), "{name} gave no table; return a pointer to a static one");
    // SAFETY: every version of the table starts with these two numbers.
    let [version, size] = unsafe { table.cast::<[u32; 2]>().read() };
    ensure!(
        version == VERSION,
        "{name} has interface version {version} and this kintok has {VERSION}; rebuild the plugin, or upgrade kintok"
    );
    ensure!(
        size as usize >= size_of::<Table>(),
        "{name} has a table of only {size} bytes; set size to sizeof(KintokPlugin)"
    );
    // SAFETY: `size` bytes can be read. The fields past them stay zero, which for a function means none.
    let grown = unsafe {
        let mut grown = std::mem::MaybeUninit::<GrownTable>::zeroed();
        // Only whole fields are taken.
        let known = size_of::<GrownTable>().min(size as usize / size_of::<usize>() * size_of::<usize>());
        grown.as_mut_ptr().cast::<u8>().copy_from_nonoverlapping(table.cast(), known);
        grown.assume_init()
    };
    let table = &grown.table;
    let has_all = table.create.is_some()
        && table.destroy.is_some()
        && table.encode.is_some()
        && table.free_output.is_some()
        && table.free_error.is_some();
    ensure!(has_all, "{name} leaves a function of its table null; fill in the first five");
    Ok(grown)
}

fn take_error(table: &Table, error: *mut c_char) -> anyhow::Error {
    let Some(free) = table.free_error.filter(|_| !error.is_null()) else {
        return anyhow!("the plugin failed and gave no message");
    };
    // SAFETY: a message is a C string of the plugin's, which is copied before it is handed back.
    unsafe {
        let message = CStr::from_ptr(error).to_string_lossy().into_owned();
        free(error);
        anyhow!(message)
    }
}

#[typetag::serde(name = "plugin")]
impl Backend for PluginBackend {
    fn build(&self, _: &Progress) -> Result<Box<dyn Aligner>> {
        let path = locate(self.plugin.as_deref().context("name the library with `plugin`")?)?;
        let (grown, options, mut error) = (load(&path)?, files::to_json(&self.options), null_mut());
        let create = grown.table.create.expect("checked when loading");
        let c_options = CString::new(options.as_str())?;
        // SAFETY: the options are a C string that outlives the call.
        let aligner = unsafe { create(c_options.as_ptr(), &raw mut error) };
        if aligner.is_null() {
            return Err(
                take_error(&grown.table, error).context(format!("{} could not start", path.display()))
            );
        }
        Ok(Box::new(Plugin {
            fingerprint: format!("{} {options} {}", files::stamp(&path), own_fingerprint(&grown, aligner)),
            limits: own_limits(&grown, aligner),
            turn: (grown.table.flags & THREAD_SAFE == 0).then(Default::default),
            table: grown.table,
            path,
            aligner,
        }))
    }
}

fn own_fingerprint(grown: &GrownTable, aligner: *mut c_void) -> String {
    // SAFETY: the aligner came from `create`.
    let text = grown.fingerprint.map_or(null(), |fingerprint| unsafe { fingerprint(aligner) });
    if text.is_null() {
        return String::new();
    }
    // SAFETY: it is a C string that lives as long as the aligner.
    unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned()
}

fn own_limits(grown: &GrownTable, aligner: *mut c_void) -> BatchLimits {
    let (mut limits, mut concurrent) = (BatchLimits::default(), 1);
    if let Some(batch_limits) = grown.batch_limits {
        // SAFETY: the aligner came from `create`, and the three places are valid for the call.
        unsafe { batch_limits(aligner, &raw mut limits.texts, &raw mut limits.tokens, &raw mut concurrent) };
    }
    BatchLimits { concurrent: concurrent != 0, ..limits }
}

fn copy(output: &Output, texts: &[&str]) -> Result<Encoding> {
    let &Output { batch, length, dim, vectors, spans, .. } = output;
    let values = batch
        .checked_mul(length)
        .and_then(|positions| positions.checked_mul(dim))
        .filter(|&values| values <= MAX_VALUES);
    let values = values.filter(|_| batch == texts.len() && dim > 0);
    let values = values
        .with_context(|| format!("wrong shape: [{batch}, {length}, {dim}] for {} texts", texts.len()))?;
    if values == 0 {
        return Ok(Encoding::new(texts, length, dim, &[], &[])?);
    }
    ensure!(
        !vectors.is_null() && !spans.is_null() && vectors.is_aligned() && spans.is_aligned(),
        "its vectors or spans are null or misaligned"
    );
    // SAFETY: the plugin promises arrays of the shape that it states, until `free_output`.
    let (vectors, spans) = unsafe {
        (std::slice::from_raw_parts(vectors, values), std::slice::from_raw_parts(spans.cast(), values / dim))
    };
    Ok(Encoding::new(texts, length, dim, vectors, spans)?)
}

impl Aligner for Plugin {
    fn encode(&self, texts: &[&str]) -> Result<Encoding> {
        let _turn = self.turn.as_ref().map(|turn| turn.lock());
        let (encode, free) = self.table.encode.zip(self.table.free_output).expect("checked when loading");
        let raw: Vec<Text> =
            texts.iter().map(|text| Text { bytes: text.as_ptr(), length: text.len() }).collect();
        let (mut output, mut error) = (
            Output { batch: 0, length: 0, dim: 0, vectors: null(), spans: null(), owner: null_mut() },
            null_mut(),
        );
        // SAFETY: every pointer is valid for the length of the call.
        if unsafe { encode(self.aligner, raw.as_ptr(), raw.len(), &raw mut output, &raw mut error) } != 0 {
            return Err(take_error(&self.table, error));
        }
        let encoding = copy(&output, texts);
        // SAFETY: the output came from a call that worked, and is not used again.
        unsafe { free(&raw mut output) };
        encoding
    }

    fn name(&self) -> String {
        format!("plugin {}", self.path.display())
    }

    fn fingerprint(&self) -> String {
        self.fingerprint.clone()
    }

    fn batch_limits(&self) -> BatchLimits {
        self.limits
    }
}

impl Drop for Plugin {
    fn drop(&mut self) {
        if let Some(destroy) = self.table.destroy {
            // SAFETY: the aligner came from `create`, and nothing else holds it.
            unsafe { destroy(self.aligner) };
        }
    }
}
