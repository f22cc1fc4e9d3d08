//! Progress reporting. The library prints nothing: it calls a callback, which can also cancel the work.

use std::ops::ControlFlow;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use crate::error::{Error, Result};

/// Something that a long call reports.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub enum Event<'a> {
    /// A step has started or moved on.
    #[non_exhaustive]
    Advanced {
        /// The name of the step.
        step: &'a str,
        /// The unit of `done` and `total`, in the plural.
        unit: &'a str,
        /// The number of units that are done.
        done: u64,
        /// The total number of units, if it is known.
        total: Option<u64>,
    },
    /// The named step is over.
    Finished(&'a str),
    /// A fact that the user may want.
    Note(&'a str),
    /// Something that the user should check.
    Warning(&'a str),
}

type Callback = dyn Fn(Event<'_>) -> ControlFlow<()> + Send + Sync;

/// Where a long call sends its [`Event`]s. The default drops them.
#[derive(Clone, Default)]
pub struct Progress(Option<Arc<Callback>>);

impl Progress {
    /// Reports to `callback`, from any thread. `Break` ends the call with [`Error::Interrupted`].
    pub fn new(callback: impl Fn(Event<'_>) -> ControlFlow<()> + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(callback)))
    }

    /// Sends an [`Event::Note`].
    pub fn note(&self, message: impl AsRef<str>) {
        let _ = self.send(Event::Note(message.as_ref()));
    }

    /// Sends an [`Event::Warning`].
    pub fn warn(&self, message: impl AsRef<str>) {
        let _ = self.send(Event::Warning(message.as_ref()));
    }

    /// Starts a step, which counts up to `total` of its `unit`.
    pub fn step(&self, name: impl Into<String>, unit: &'static str, total: Option<u64>) -> Step<'_> {
        let step = Step { progress: self, name: name.into(), unit, total, done: AtomicU64::new(0) };
        let _ = step.advance(0);
        step
    }

    /// Runs two jobs concurrently. Only one step is shown at a time, so those of `second` appear once `first` is
    /// done. If `first` fails, `second` is cancelled.
    pub fn side_by_side<A, B: Send>(
        &self,
        first: impl FnOnce(&Self) -> Result<A>,
        second: impl FnOnce(&Self) -> Result<B> + Send,
    ) -> Result<(A, B)> {
        let first_succeeded = Arc::new(OnceLock::new());
        let (shown, outcome) = (self.clone(), Arc::clone(&first_succeeded));
        let behind = Self::new(move |event| match (outcome.get(), event) {
            (Some(false), _) => ControlFlow::Break(()),
            (None, Event::Advanced { .. } | Event::Finished(_)) => ControlFlow::Continue(()),
            _ => shown.send(event),
        });

        let mut second_result = None;
        let first_result = rayon::in_place_scope(|scope| {
            scope.spawn(|_| second_result = Some(second(&behind)));
            let result = first(self);
            first_succeeded.get_or_init(|| result.is_ok());
            result
        });
        Ok((first_result?, second_result.expect("the scope waits for its job")?))
    }

    fn send(&self, event: Event<'_>) -> ControlFlow<()> {
        self.0.as_ref().map_or(ControlFlow::Continue(()), |callback| callback(event))
    }
}

/// A running step, which finishes when dropped.
pub struct Step<'a> {
    progress: &'a Progress,
    name: String,
    unit: &'static str,
    total: Option<u64>,
    done: AtomicU64,
}

impl Step<'_> {
    /// Adds `by` to the count. Fails if the callback asks to stop.
    pub fn advance(&self, by: u64) -> Result<()> {
        let done = self.done.fetch_add(by, Ordering::Relaxed) + by;
        let event = Event::Advanced { step: &self.name, unit: self.unit, done, total: self.total };
        self.progress.send(event).continue_value().ok_or(Error::Interrupted)
    }
}

impl Drop for Step<'_> {
    fn drop(&mut self) {
        let _ = self.progress.send(Event::Finished(&self.name));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_that_fails_stops_the_one_beside_it() {
        let endless = |progress: &Progress| -> Result<()> {
            let step = progress.step("waiting", "turns", None);
            loop {
                step.advance(1)?;
            }
        };
        let failing = |_: &Progress| -> Result<()> { Err(Error::in_file("pairs.tsv", "is empty")) };
        let error = Progress::default().side_by_side(failing, endless).unwrap_err();
        assert!(error.to_string().contains("pairs.tsv"), "{error}");
    }
}
