//! The boundary between Python and Rust: errors, settings, threads and Ctrl-C.

use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use kintok::{Error, Progress};
use pyo3::exceptions::{
    PyConnectionError, PyIndexError, PyKeyError, PyKeyboardInterrupt, PyRuntimeError, PyValueError,
};
use pyo3::prelude::*;
use pyo3::types::PyList;
use rayon::ThreadPool;

pub fn exception(error: Error) -> PyErr {
    let message = error.to_string();
    match error {
        // The user's own exception comes through unchanged.
        Error::Aligner { cause, .. } | Error::Caller(cause) => {
            cause.downcast::<PyErr>().unwrap_or_else(|_| PyValueError::new_err(message))
        }
        Error::Io { cause, .. } => std::io::Error::new(cause.kind(), message).into(),
        Error::UnknownToken(_) => PyKeyError::new_err(message),
        Error::OutOfRange(_) => PyIndexError::new_err(message),
        Error::Hub(_) => PyConnectionError::new_err(message),
        Error::Unavailable(_) => PyRuntimeError::new_err(message),
        Error::Interrupted => PyKeyboardInterrupt::new_err(()),
        _ => PyValueError::new_err(message),
    }
}

pub trait OrRaise<T> {
    fn or_raise(self) -> PyResult<T>;
}

impl<T> OrRaise<T> for kintok::Result<T> {
    fn or_raise(self) -> PyResult<T> {
        self.map_err(exception)
    }
}

pub fn from_json<T: serde::de::DeserializeOwned>(json: &str) -> PyResult<T> {
    let value = serde_json::from_str(json).map_err(|error| PyValueError::new_err(error.to_string()))?;
    kintok_base::settings::from_json(value).or_raise()
}

/// Reads token ids from Python. An integer that does not fit a `u32` is reported as out of range.
pub fn ids(values: &Bound<'_, PyAny>) -> PyResult<Vec<u32>> {
    let id = |(position, value): (usize, PyResult<Bound<'_, PyAny>>)| {
        let value = value?;
        value.extract().map_err(|error: PyErr| {
            match error.is_instance_of::<pyo3::exceptions::PyOverflowError>(value.py()) {
                true => PyIndexError::new_err(format!("position {position}: the id {value} is out of range")),
                false => error,
            }
        })
    };
    match values.cast::<PyList>() {
        // A list has a known length, and indexing it is faster than iterating.
        Ok(list) => {
            let mut ids = Vec::with_capacity(list.len());
            for item in list.iter().map(Ok).enumerate() {
                ids.push(id(item)?);
            }
            Ok(ids)
        }
        Err(_) => values.try_iter()?.enumerate().map(id).collect(),
    }
}

/// The strings of a Python iterable. Ctrl-C ends them with an error.
pub fn strings<'py>(
    items: &Bound<'py, PyAny>,
) -> PyResult<impl Iterator<Item = PyResult<String>> + use<'py>> {
    let py = items.py();
    Ok(items.try_iter()?.map(move |item| py.check_signals().and_then(|()| item?.extract())))
}

/// This process's thread pool. A forked child does not inherit its parent's threads, so it starts a new pool.
pub fn pool(_attached: Python<'_>) -> PyResult<&'static ThreadPool> {
    static POOL: Mutex<Option<(u32, &'static ThreadPool)>> = Mutex::new(None);
    let mut slot = POOL.lock().expect("starting threads did not panic");
    if let Some((_, pool)) = slot.filter(|(process, _)| *process == std::process::id()) {
        return Ok(pool);
    }
    let pool = rayon::ThreadPoolBuilder::new()
        .stack_size(kintok::cli::STACK_BYTES)
        .build()
        .map_err(|error| PyRuntimeError::new_err(error.to_string()))?;
    Ok(slot.insert((std::process::id(), Box::leak(Box::new(pool)))).1)
}

/// Shows progress, and stops the work once Ctrl-C has been seen.
#[derive(Clone)]
pub struct Watch {
    pub progress: Progress,
    pub shows_progress: bool,
    stopped: Arc<AtomicBool>,
}

impl Watch {
    pub fn new(shows_progress: bool) -> Self {
        let (show, stopped) =
            (kintok::cli::terminal_progress(!shows_progress), Arc::new(AtomicBool::new(false)));
        let seen = stopped.clone();
        Self {
            progress: Progress::new(move |event| {
                if seen.load(Ordering::Relaxed) { ControlFlow::Break(()) } else { show(event) }
            }),
            shows_progress,
            stopped,
        }
    }

    pub fn is_stopped(&self) -> bool {
        self.stopped.load(Ordering::Relaxed)
    }

    /// Runs `work` without the GIL on another thread, while this one checks for signals.
    pub fn run<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce() -> kintok::Result<T> + Send,
    ) -> PyResult<T> {
        let pool = pool(py)?;
        // A Ctrl-C that ended an earlier call must not end this one.
        self.stopped.store(false, Ordering::Relaxed);
        py.detach(|| {
            std::thread::scope(|scope| {
                let (done, finished) = mpsc::channel::<()>();
                let worker = scope.spawn(move || (pool.install(work), drop(done)).0);
                let mut signal = Ok(());
                while signal.is_ok()
                    && finished.recv_timeout(Duration::from_millis(50))
                        == Err(mpsc::RecvTimeoutError::Timeout)
                {
                    signal = Python::attach(|py| py.check_signals());
                    self.stopped.store(signal.is_err(), Ordering::Relaxed);
                }
                let result = worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
                signal.and(result.or_raise())
            })
        })
    }
}
