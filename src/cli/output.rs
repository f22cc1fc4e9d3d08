//! Results go to standard output; progress and warnings to standard error.

use std::io::{self, BufWriter, IsTerminal, Stdout, Write};
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use clap::Args;
use indicatif::{HumanDuration, ProgressBar, ProgressStyle};
use kintok_base::progress::{Event, Progress};
use kintok_base::{files, output};
use serde::Serialize;

use super::flags::respelled;
use super::report::Page;
use crate::context::Context;
use crate::traits::runtime::ModelRuntime;

/// How often a log file gets a line of progress.
const LOG_EVERY: Duration = Duration::from_secs(10);

pub fn to_stderr(line: &str) {
    // If standard error is closed, there is nowhere to report that.
    let _ = writeln!(io::stderr(), "{line}");
}

struct Running {
    step: String,
    bar: ProgressBar,
    logged: Instant,
}

impl Running {
    fn start(step: &str, unit: &str, total: Option<u64>) -> Self {
        let count = match (unit, total) {
            ("bytes", Some(_)) => "{wide_bar} {bytes}/{total_bytes}, {bytes_per_sec}, {eta} left".into(),
            ("bytes", None) => "{bytes}, {bytes_per_sec}".into(),
            (_, Some(_)) => {
                format!("{{wide_bar}} {{human_pos}}/{{human_len}} {unit}, {{per_sec:0}}, {{eta}} left")
            }
            (_, None) => format!("{{human_pos}} {unit}, {{per_sec:0}}"),
        };
        let style = ProgressStyle::with_template(&format!("{{msg}} {count}")).expect("a valid template");
        let bar = total
            .map_or_else(ProgressBar::no_length, ProgressBar::new)
            .with_style(style)
            .with_message(step.to_owned());
        Self { step: step.to_owned(), bar, logged: Instant::now() }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}

/// A callback for [`Progress::new`] that shows bars on a terminal, and a line now and then in a log.
pub fn terminal_progress(quiet: bool) -> impl Fn(Event<'_>) -> ControlFlow<()> + Send + Sync + 'static {
    let (current, is_terminal) = (Mutex::new(None::<Running>), io::stderr().is_terminal());
    move |event| {
        let mut current = current.lock().expect("showing progress did not panic");
        let say = |line: &str| {
            current
                .as_ref()
                .map_or_else(|| to_stderr(line), |running| running.bar.suspend(|| to_stderr(line)))
        };
        match event {
            Event::Warning(message) => say(&format!("warning: {}", respelled(message))),
            _ if quiet => {}
            Event::Note(message) => say(&respelled(message)),
            Event::Finished(_) => {
                *current = None;
            }
            Event::Advanced { step, unit, done, total, .. } => {
                current.take_if(|running| running.step != step);
                let Running { bar, logged, .. } =
                    current.get_or_insert_with(|| Running::start(step, unit, total));
                bar.set_position(done);
                if !is_terminal && logged.elapsed() >= LOG_EVERY {
                    *logged = Instant::now();
                    let left = total
                        .map(|total| format!(" of {total}, {} left", HumanDuration(bar.eta())))
                        .unwrap_or_default();
                    to_stderr(&format!("{step}: {done} {unit}{left}, {:.0}/s", bar.per_sec()));
                }
            }
            _ => {}
        }
        ControlFlow::Continue(())
    }
}

#[derive(Args)]
pub struct Html {
    /// Write a self-contained page to FILE, or to standard output
    #[arg(long, value_name = "FILE", num_args = 0..=1, default_missing_value = "-")]
    pub html: Option<PathBuf>,
}

impl Html {
    /// Checks, before the work, that the page can be written and replaces none of the `inputs`.
    pub fn check(&self, inputs: &[PathBuf]) -> kintok_base::error::Result<()> {
        let file = self.html.as_ref().filter(|path| path.as_os_str() != "-");
        file.map_or(Ok(()), |path| output::check_file(path, inputs))
    }
}

/// The files of the tokenizer `name`, which a command reads and must not write over.
pub fn tokenizer_files(name: &std::path::Path) -> Vec<PathBuf> {
    let files = ["tokenizer.json", "tokenizer_config.json", "groups.json"].map(|file| name.join(file));
    files.into_iter().chain([name.to_owned()]).collect()
}

pub struct Output {
    pub json: bool,
    pub progress: Progress,

    runtime: Option<Arc<dyn ModelRuntime>>,
    stdout: BufWriter<Stdout>,
}

impl Output {
    pub fn new(json: bool, quiet: bool, runtime: Option<Arc<dyn ModelRuntime>>) -> Self {
        Self {
            json,
            runtime,
            progress: Progress::new(terminal_progress(quiet)),
            stdout: BufWriter::with_capacity(1 << 16, io::stdout()),
        }
    }

    pub fn context(&self) -> Context {
        let mut context = Context::new(self.progress.clone());
        context.runtime.clone_from(&self.runtime);
        context
    }

    pub fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.stdout.write_all(bytes)
    }

    pub fn line(&mut self, text: impl std::fmt::Display) -> io::Result<()> {
        writeln!(self.stdout, "{text}")
    }

    /// Prints `data` with `--json`, and `lines` without.
    pub fn report(
        &mut self,
        data: &impl Serialize,
        lines: impl IntoIterator<Item = String>,
    ) -> anyhow::Result<()> {
        if self.json {
            return Ok(self.line(files::to_json(data))?);
        }
        Ok(lines.into_iter().try_for_each(|line| self.line(line))?)
    }

    pub fn page(&mut self, path: &std::path::Path, page: Page, data: &impl Serialize) -> anyhow::Result<()> {
        if path.as_os_str() == "-" {
            return Ok(self.write(page.render(data).as_bytes())?);
        }
        output::write(path, page.render(data))?;
        self.progress.note(format!("wrote {}", path.display()));
        Ok(())
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.stdout.flush()
    }
}

/// Lines with their cells in columns.
pub fn table(rows: &[Vec<String>]) -> Vec<String> {
    let width = |column: usize| {
        rows.iter().filter_map(|row| row.get(column)).map(|cell| cell.chars().count()).max().unwrap_or(0)
    };
    let line = |row: &Vec<String>| {
        Vec::from_iter(row.iter().enumerate().map(|(column, cell)| format!("{cell:0$}", width(column))))
            .join("  ")
    };
    rows.iter().map(|row| line(row).trim_end().to_owned()).collect()
}
