//! The command that lists and checks the backends.

use anyhow::{Result, ensure};
use clap::Args;
use kintok_base::progress::Progress;
use serde_json::json;

use super::flags::usage;
use super::output::{Output, table};
use crate::aligners::{AlignerConfig, Device, Precision, conformance, plugin};
use crate::registry;

#[derive(Args)]
pub struct Backends {
    /// Run the conformance checks on the aligner that the flags name, or on every backend with a tiny model
    #[arg(long)]
    check: bool,
    #[command(flatten)]
    aligner: AlignerConfig,
}

impl Backends {
    pub fn run(self, output: &mut Output) -> Result<()> {
        self.aligner.validate()?;
        if self.check {
            return check(&self.aligner, output);
        }
        if self.aligner.plugin.is_none() {
            // These two decide which backends can run.
            let unused = AlignerConfig { onnx_runtime: None, device: None, ..self.aligner.clone() };
            if let Some(name) = unused.to_json().keys().next() {
                let flag = if name == "model" { "aligner" } else { name };
                return Err(usage(format!("`{flag}` has no effect without --check or --plugin; remove it")));
            }
        }
        list(&self.aligner, output)
    }
}

fn list(config: &AlignerConfig, output: &mut Output) -> Result<()> {
    let backends = registry::backends(config);
    let mut rows = vec![vec!["statistical".to_owned(), "cpu".to_owned()]];
    for backend in &backends {
        let devices = Some(Vec::from_iter(backend.devices.iter().map(Device::to_string)).join(", "))
            .filter(|devices| !devices.is_empty());
        let state = backend.unavailable.as_ref().map(|reason| format!("unavailable: {reason}"));
        rows.push(vec![backend.name.into(), state.or(devices).unwrap_or_else(|| "available".into())]);
    }
    // Listing a plugin does not load it. Only one that the user names is.
    let mut plugins: Vec<_> = plugin::installed()
        .into_iter()
        .map(|(name, path)| (name, format!("{} (not loaded)", path.display())))
        .collect();
    if let Some(name) = &config.plugin {
        let started = match plugin::gives_links(config) {
            true => plugin::linker(config).map(|_| "available, and gives links"),
            false => registry::build(config, &Progress::default()).map(|_| "available"),
        };
        plugins
            .push((name.clone(), started.map_or_else(|error| format!("unavailable: {error}"), String::from)));
    }
    rows.extend(plugins.iter().map(|(name, state)| vec![format!("plugin {name}"), state.clone()]));
    let plugins = Vec::from_iter(plugins.iter().map(|(name, state)| json!({"name": name, "state": state})));
    output.report(&json!({"backends": backends, "plugins": plugins}), table(&rows))
}

/// The aligner that the flags name or imply, or else each backend that can run.
fn to_check(config: &AlignerConfig, progress: &Progress) -> Vec<AlignerConfig> {
    let on = |backend: &str| AlignerConfig { backend: Some(backend.into()), ..config.clone() };
    if config.names_one() {
        return vec![config.clone()];
    }
    if config.needs_onnx() {
        return vec![on("onnx")];
    }
    let backends = registry::backends(config);
    for backend in &backends {
        if let Some(reason) = &backend.unavailable {
            progress.note(format!("{} is not checked: {reason}", backend.name));
        }
    }
    backends.iter().filter(|backend| !backend.devices.is_empty()).map(|backend| on(backend.name)).collect()
}

/// The name of the aligner that `config` describes, and how its checks went.
fn run_checks(mut config: AlignerConfig, progress: &Progress) -> Result<(String, Vec<conformance::Check>)> {
    if plugin::gives_links(&config) {
        return Ok((
            plugin::linker(&config)?.name(),
            conformance::check_linker(&|| Ok(plugin::linker(&config)?)),
        ));
    }
    let _folder = with_tiny_model(&mut config)?;
    let aligner = registry::build(&config, progress)?;
    let chosen = if aligner.name().ends_with("f16") { Precision::F16 } else { Precision::F32 };
    Ok((aligner.name(), conformance::check(aligner.as_ref(), config.precision.unwrap_or(chosen))))
}

fn check(config: &AlignerConfig, output: &mut Output) -> Result<()> {
    let (mut results, mut lines, mut failed) = (Vec::new(), Vec::new(), 0);
    for config in to_check(config, &output.progress) {
        let (name, checks) = run_checks(config, &output.progress)?;
        failed += checks.iter().filter(|check| check.failure.is_some()).count();
        lines.push(name.clone());
        lines.extend(checks.iter().map(|check| {
            check
                .failure
                .as_ref()
                .map_or(format!("  ok      {}", check.name), |why| format!("  FAILED  {}: {why}", check.name))
        }));
        results.push(json!({"aligner": name, "checks": checks}));
    }
    output.report(&results, lines)?;
    output.flush()?;
    ensure!(failed == 0, "{failed} conformance checks failed");
    Ok(())
}

/// Gives a built-in neural backend a generated test model if it names none. The returned folder holds the model.
fn with_tiny_model(config: &mut AlignerConfig) -> Result<tempfile::TempDir> {
    let folder = tempfile::tempdir()?;
    if config.model.is_none() && matches!(config.backend.as_deref(), Some("candle" | "onnx" | "libtorch")) {
        #[cfg(feature = "neural")]
        crate::aligners::write_tiny_model(&folder, crate::aligners::Family::Bert)?;
        config.model = Some(folder.path().display().to_string());
    }
    Ok(folder)
}
