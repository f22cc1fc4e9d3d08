//! Finding and starting ONNX Runtime.

use std::env::{self, consts};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;

use anyhow::{Result, anyhow, bail};
use kintok_base::error::Error;
use kintok_base::files;
use ort::environment::{Environment, EnvironmentBuilder};
use ort::ep::cuda::{CUDA_DYLIBS, CUDNN_DYLIBS};
use ort::ep::{CUDA, ExecutionProvider};
use ort::session::Session;
use ort::session::builder::SessionBuilder;

use crate::aligners::Device;

const ADVICE: &str = "run `pip install onnxruntime` (1.22 or later), or name the library with `onnx_runtime` or ORT_DYLIB_PATH";

/// ONNX Runtime allows one environment per process.
static ENVIRONMENT: Mutex<Option<Environment>> = Mutex::new(None);

fn library_in(folder: &Path) -> Option<PathBuf> {
    let is_runtime = |path: &PathBuf| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        name.trim_start_matches("lib").starts_with("onnxruntime.") && name.contains(consts::DLL_SUFFIX)
    };
    folder.read_dir().ok()?.flatten().map(|entry| entry.path()).filter(is_runtime).max()
}

/// Finds the library in the `onnxruntime` wheel of the user's Python. The working folder is left out of
/// `sys.path`.
fn from_wheel() -> Option<PathBuf> {
    let script = "import sys; sys.path[:] = filter(None, sys.path); import importlib.util as u; \
        print(u.find_spec('onnxruntime').submodule_search_locations[0], end='')";
    // The Python package names its own interpreter's wheel.
    if let Some(folder) = env::var_os("KINTOK_ONNX_WHEEL") {
        return library_in(&Path::new(&folder).join("capi"));
    }
    ["python3", "python"].iter().find_map(|python| {
        let folder =
            String::from_utf8(Command::new(python).args(["-c", script]).output().ok()?.stdout).ok()?;
        if folder.is_empty() { None } else { library_in(&Path::new(&folder).join("capi")) }
    })
}

/// Finds CUDA's libraries in the wheels beside `onnxruntime`, where the system's loader does not look. Once they
/// are preloaded, the runtime finds them by name.
fn cuda_libraries(runtime: &Path) -> Vec<PathBuf> {
    let has_cuda = runtime
        .with_file_name(format!("{}onnxruntime_providers_cuda{}", consts::DLL_PREFIX, consts::DLL_SUFFIX))
        .exists();
    let wheels = runtime.ancestors().nth(3).map(|packages| packages.join("nvidia"));
    let (true, Some(wheels)) = (has_cuda, wheels) else {
        return Vec::new();
    };
    let present = files::under(&wheels);
    let mut found = Vec::new();
    // Load them in dependency order, in whichever version the wheels have.
    for wanted in CUDA_DYLIBS.iter().chain(CUDNN_DYLIBS) {
        let start = format!("/{}", wanted.trim_end_matches(".dll").trim_end_matches(char::is_numeric));
        found.extend(present.iter().filter(|name| name.contains(&start)).map(|name| wheels.join(name)));
    }
    found
}

fn load(path: PathBuf) -> Result<EnvironmentBuilder, Error> {
    for library in cuda_libraries(&path) {
        // One that does not load leaves the GPU unavailable, which is reported if it is asked for.
        let _ = ort::util::preload_dylib(library);
    }
    ort::init_from(&path)
        .map_err(|error| Error::Unavailable(format!("ONNX Runtime cannot be used: {error}; {ADVICE}")))
}

pub fn environment(given: Option<&Path>) -> Result<Environment> {
    let mut slot = ENVIRONMENT.lock().expect("starting the runtime did not panic");
    if let Some(environment) = &*slot {
        return Ok(environment.clone());
    }
    let named = given
        .map(PathBuf::from)
        .or_else(|| env::var_os("ORT_DYLIB_PATH").filter(|path| !path.is_empty()).map(PathBuf::from));
    let builder = match named {
        Some(path) => load(std::path::absolute(library_in(&path).unwrap_or(path))?)?,
        None => match ort::init_from(format!("{}onnxruntime{}", consts::DLL_PREFIX, consts::DLL_SUFFIX)) {
            Ok(builder) => builder,
            Err(error) => match (from_wheel(), error) {
                (Some(path), _) => load(path)?,
                (None, error @ ort::LoadDynamicError::BadVersion { .. }) => {
                    bail!(Error::Unavailable(format!("{error}; {ADVICE}")))
                }
                (None, _) => bail!(Error::Unavailable(format!("ONNX Runtime was not found; {ADVICE}"))),
            },
        },
    };
    let environment = builder.with_telemetry(false).build()?;
    environment.set_log_level(ort::logging::LogLevel::Fatal);
    Ok(slot.insert(environment).clone())
}

pub fn builder(environment: &Environment, device: Device) -> Result<SessionBuilder> {
    let failed = |error: ort::Error<SessionBuilder>| anyhow!("{error}");
    // Threads that spin while they wait would take the cores from tokenizing and linking.
    let builder =
        Session::builder(environment)?.with_intra_threads(rayon::current_num_threads()).map_err(failed)?;
    let builder = builder
        .with_config_entry("session.force_spinning_stop", "1")
        .map_err(failed)?
        .with_memory_pattern(false)
        .map_err(failed)?;
    match device {
        // Without `error_on_failure` the runtime would fall back to the CPU and say nothing.
        Device::Cuda(number) => builder
            .with_execution_providers([CUDA::default()
                .with_device_id(number as i32)
                // Runtimes from before mid-2026 would otherwise sum a layer norm in f16, which overflows.
                .with_skip_layer_norm_strict_mode(true)
                .build()
                .error_on_failure()])
            .map_err(failed),
        _ => Ok(builder),
    }
}

pub fn gpus(environment: &Environment) -> impl Iterator<Item = Device> {
    let works = |&device: &Device| {
        let session =
            || anyhow::Ok(builder(environment, device)?.commit_from_memory(&super::graph::identity())?);
        CUDA::is_available().unwrap_or(false) && session().is_ok()
    };
    (0..64).map(Device::Cuda).take_while(works)
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn cuda_is_found_in_the_wheels_beside_the_runtime() {
        let packages = tempfile::tempdir().unwrap();
        let [runtime, provider, cudnn, cudart] = [
            "onnxruntime/capi/libonnxruntime.so.1",
            "onnxruntime/capi/libonnxruntime_providers_cuda.so",
            "nvidia/cudnn/lib/libcudnn.so.9",
            "nvidia/cuda_runtime/lib/libcudart.so.12",
        ]
        .map(|name| packages.path().join(name));
        for path in [&runtime, &cudnn, &cudart] {
            kintok_base::output::write(path, "").unwrap();
        }
        assert!(cuda_libraries(&runtime).is_empty());
        kintok_base::output::write(&provider, "").unwrap();
        assert_eq!(cuda_libraries(&runtime), [cudart, cudnn]);
    }
}
