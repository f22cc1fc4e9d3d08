//! Loads a plugin and calls it. This module is unsafe because it runs foreign code, which the user chose to trust
//! by naming it. The plugin's version, pointers and sizes are checked where that is possible.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char, c_void};
use std::path::{Path, PathBuf};
use std::ptr::{null, null_mut};
use std::sync::{LockResult, Mutex, MutexGuard};

use anyhow::{Context, Result, anyhow, ensure};
use kintok_base::files;
use serde_json::{Map, Value};

use super::abi::{ENTRY_POINT, GrownTable, THREAD_SAFE, Table, VERSION};
use super::{PATH_VARIABLE, installed, short_name};

/// A sanity limit on the number of values in a plugin's output.
const MAX_VALUES: usize = 1 << 32;

/// A library, and the aligner that it has made.
pub struct Plugin {
    path: PathBuf,
    pub fingerprint: String,
    pub grown: GrownTable,
    pub aligner: *mut c_void,
    /// Held during each call, unless the plugin says that it is thread-safe.
    turn: Option<Mutex<()>>,
}

// SAFETY: the interface lets any thread call a plugin, and `turn` keeps calls apart where it must.
unsafe impl Send for Plugin {}
// SAFETY: as above.
unsafe impl Sync for Plugin {}

/// Resolves a plugin's name to an absolute path, so that the system's library search path is never used.
fn locate(name: &str) -> Result<PathBuf> {
    let by_name = || {
        installed()
            .into_iter()
            .find(|(installed_name, _)| *installed_name == short_name(name))
            .map(|(_, path)| path)
    };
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
    let encodes = table.encode.is_some() && table.free_output.is_some();
    let links = grown.free_links.is_some();
    ensure!(
        table.create.is_some()
            && table.destroy.is_some()
            && table.free_error.is_some()
            && if grown.link.is_some() { links } else { encodes },
        "{name} leaves a function of its table null; fill in the first five, or link and free_links in place of encode and free_output"
    );
    ensure!(
        grown.fit.is_none() || (grown.free_learned.is_some() && grown.load.is_some()),
        "{name} has fit, but leaves free_learned or load null; fill them in"
    );
    Ok(grown)
}

fn take_error(table: &Table, error: *mut c_char) -> anyhow::Error {
    let (false, Some(free)) = (error.is_null(), table.free_error) else {
        return anyhow!("the plugin failed and gave no message");
    };
    // SAFETY: a message is a C string of the plugin's, which is copied before it is handed back.
    unsafe {
        let message = CStr::from_ptr(error).to_string_lossy().into_owned();
        free(error);
        anyhow!(message)
    }
}

pub fn table_of(name: &str) -> Result<GrownTable> {
    load(&locate(name)?)
}

/// The `count` items at `start`, which may be null if there are none.
///
/// # Safety
/// Unless `start` is null or misaligned, that many items must stay readable there for `'a`.
pub unsafe fn items<'a, T>(start: *const T, count: usize) -> Result<&'a [T]> {
    if count == 0 {
        return Ok(&[]);
    }
    ensure!(!start.is_null() && start.is_aligned(), "an array of its output is null or misaligned");
    ensure!(count <= MAX_VALUES, "wrong shape: it states {count} values");
    // SAFETY: the caller's promise.
    Ok(unsafe { std::slice::from_raw_parts(start, count) })
}

impl Plugin {
    pub fn start(name: Option<&str>, options: &Map<String, Value>) -> Result<Self> {
        let path = locate(name.context("name the library with `plugin`")?)?;
        let (grown, options, mut error) = (load(&path)?, files::to_json(options), null_mut());
        let create = grown.table.create.expect("checked when loading");
        let c_options = CString::new(options.as_str())?;
        // SAFETY: the options are a C string that outlives the call.
        let aligner = unsafe { create(c_options.as_ptr(), &raw mut error) };
        if aligner.is_null() {
            return Err(
                take_error(&grown.table, error).context(format!("{} could not start", path.display()))
            );
        }
        Ok(Self {
            fingerprint: format!("{} {options} {}", files::stamp(&path), own_fingerprint(&grown, aligner)),
            turn: (grown.table.flags & THREAD_SAFE == 0).then(Default::default),
            grown,
            path,
            aligner,
        })
    }

    pub fn name(&self) -> String {
        format!("plugin {}", self.path.display())
    }

    /// Waits until no other call runs, if the plugin needs that.
    pub fn take_turn(&self) -> Option<LockResult<MutexGuard<'_, ()>>> {
        self.turn.as_ref().map(Mutex::lock)
    }

    /// Makes a `call` that takes a place for a message and returns 0 if it worked.
    pub fn call(&self, call: impl FnOnce(*mut *mut c_char) -> i32) -> Result<()> {
        let mut error = null_mut();
        if call(&raw mut error) == 0 { Ok(()) } else { Err(take_error(&self.grown.table, error)) }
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

impl Drop for Plugin {
    fn drop(&mut self) {
        if let Some(destroy) = self.grown.table.destroy {
            // SAFETY: the aligner came from `create`, and nothing else holds it.
            unsafe { destroy(self.aligner) };
        }
    }
}
