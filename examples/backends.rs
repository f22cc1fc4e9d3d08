//! Runs a model on the lines of a file, saves its vectors, and prints the seconds that it took. `benches/gpu.py`
//! uses this to compare the backends with each other and with PyTorch.
//!
//! ```text
//! cargo run --release --example backends -- '{"model": "DIR", "backend": "candle"}' lines.txt vectors.f32
//! ```

use std::time::Instant;

use kintok::{Progress, anyhow, registry};

fn main() -> anyhow::Result<()> {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    let [config, lines, out] = arguments.as_slice() else { anyhow::bail!("give CONFIG LINES OUT") };
    let aligner = registry::build(&serde_json::from_str(config)?, &Progress::default())?;
    let text = std::fs::read_to_string(lines)?;
    let lines = Vec::from_iter(text.lines());

    // The first call also chooses kernels and claims memory.
    aligner.encode(&lines[..lines.len().min(64)])?;
    let started = Instant::now();
    let encoding = aligner.encode(&lines)?;
    println!("{}", started.elapsed().as_secs_f64());

    let values = (0..lines.len()).flat_map(|line| encoding.pieces(line)).flat_map(|(_, vector)| vector);
    Ok(std::fs::write(out, Vec::from_iter(values.flat_map(|value| value.to_le_bytes())))?)
}
