//! What both kinds of plugin share: creation, destruction and error reporting.

use std::ffi::{CStr, CString, c_char, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::abi::{GrownTable, THREAD_SAFE, Table, Text, VERSION};

pub trait Factory<Held> {
    fn make(options: &str) -> anyhow::Result<Handle<Held>>;
}

pub fn make_with<Options: serde::de::DeserializeOwned, Made>(
    options: &str,
    make: impl FnOnce(Options) -> anyhow::Result<Made>,
) -> anyhow::Result<Made> {
    let options = serde_json::from_str(options)
        .map_err(|error| anyhow::anyhow!("bad options ({error}); give them as --option KEY=VALUE"))?;
    make(options)
}

/// The object behind the host's pointer. The aligner's fingerprint and limits are read once at creation, when a
/// panic can still be reported.
pub struct Handle<Held> {
    pub(crate) held: Held,
    pub(crate) fingerprint: CString,
}

/// A table with the functions that every plugin has.
pub(crate) const fn table<Held, F: Factory<Held>>() -> GrownTable {
    let mut grown = GrownTable::new(Table {
        version: VERSION,
        size: size_of::<Table>() as u32,
        flags: THREAD_SAFE,
        create: Some(create::<Held, F>),
        destroy: Some(destroy::<Held>),
        encode: None,
        free_output: None,
        free_error: Some(free_error),
    });
    grown.fingerprint = Some(fingerprint::<Held>);
    grown
}

pub(crate) fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', " ")).unwrap_or_default()
}

/// # Safety
/// `text` must be one that the host has passed to the call that is running.
pub(crate) unsafe fn as_str(text: &Text) -> anyhow::Result<&str> {
    // SAFETY: the host's texts are valid for the call.
    Ok(str::from_utf8(unsafe { std::slice::from_raw_parts(text.bytes, text.length) })?)
}

/// Runs `work`, and turns an error or a panic into a message for the host.
pub(crate) fn guarded<T>(error: &mut *mut c_char, work: impl FnOnce() -> anyhow::Result<T>) -> Option<T> {
    let message = match catch_unwind(AssertUnwindSafe(work)) {
        Ok(Ok(value)) => return Some(value),
        Ok(Err(cause)) => format!("{cause:#}"),
        Err(panic) => {
            let message =
                panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
            format!("the plugin panicked ({}); report this to its author", message.unwrap_or("no message"))
        }
    };
    *error = c_string(&message).into_raw();
    None
}

unsafe extern "C" fn create<Held, F: Factory<Held>>(
    options: *const c_char,
    error: *mut *mut c_char,
) -> *mut c_void {
    // SAFETY: the host passes a C string and a place for a message.
    let (options, error) = unsafe { (CStr::from_ptr(options), &mut *error) };
    guarded(error, || F::make(options.to_str()?))
        .map_or(std::ptr::null_mut(), |handle| Box::into_raw(Box::new(handle)).cast())
}

unsafe extern "C" fn destroy<Held>(aligner: *mut c_void) {
    // SAFETY: it came from `create`, and the host does not use it again.
    let handle = unsafe { Box::from_raw(aligner.cast::<Handle<Held>>()) };
    let _ = catch_unwind(AssertUnwindSafe(|| drop(handle)));
}

unsafe extern "C" fn free_error(error: *mut c_char) {
    // SAFETY: it came from `guarded`, and the host frees it once.
    drop(unsafe { CString::from_raw(error) });
}

unsafe extern "C" fn fingerprint<Held>(aligner: *mut c_void) -> *const c_char {
    // SAFETY: the host passes an aligner from `create`.
    unsafe { (*aligner.cast::<Handle<Held>>()).fingerprint.as_ptr() }
}
