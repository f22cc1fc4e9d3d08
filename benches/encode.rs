//! Prints the seconds that `encode_batch` takes on a file's lines with an empty cache: the best of three.
//!
//! `cargo bench --bench encode -- TOKENIZER FILE`

use std::time::Instant;

fn main() -> anyhow::Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    let [name, path] = arguments.as_slice() else { anyhow::bail!("give a tokenizer and a text file") };
    let text = std::fs::read_to_string(path)?;
    let lines: Vec<&str> = text.split('\n').collect();
    let mut best = f64::MAX;
    for _ in 0..3 {
        let tokenizer = kintok::GroupedTokenizer::open(name, &kintok::Progress::default())?;
        let started = Instant::now();
        let _ids = std::hint::black_box(tokenizer.encode_batch(&lines, kintok::EncodeOptions::default())?);
        best = best.min(started.elapsed().as_secs_f64());
    }
    println!("{best}");
    Ok(())
}
