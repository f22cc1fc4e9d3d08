//! With the feature `libtorch`, records where its library is, so that programs find it when they run.

use std::env;
use std::process::Command;

fn main() {
    println!("cargo::rerun-if-env-changed=LIBTORCH");
    println!("cargo::rerun-if-env-changed=LIBTORCH_USE_PYTORCH");
    if env::var_os("CARGO_FEATURE_LIBTORCH").is_none() || env::var_os("CARGO_CFG_UNIX").is_none() {
        return;
    }
    let from_wheel = || {
        let script =
            "import importlib.util as u; print(u.find_spec('torch').submodule_search_locations[0], end='')";
        let output = Command::new("python3").args(["-c", script]).output().ok()?;
        String::from_utf8(output.stdout).ok().filter(|folder| !folder.is_empty())
    };
    let folder =
        if env::var_os("LIBTORCH_USE_PYTORCH").is_some() { from_wheel() } else { env::var("LIBTORCH").ok() };
    if let Some(folder) = folder {
        println!("cargo::rustc-link-arg=-Wl,-rpath,{folder}/lib");
        // Nothing names a symbol of the CUDA library, so the linker would drop it and with it the GPUs.
        if std::path::Path::new(&format!("{folder}/lib/libtorch_cuda.so")).exists() {
            println!(
                "cargo::rustc-link-arg=-Wl,--push-state,--no-as-needed,-L{folder}/lib,-ltorch_cuda,--pop-state"
            );
        }
    }
}
