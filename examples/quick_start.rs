//! Trains on the bundled sample, with no download: `cargo run --release --example quick_start`.

use kintok::{Corpus, GroupedTokenizer, Progress, ReadOptions, Source, TokenizerConfig, Trainer};

fn main() -> anyhow::Result<()> {
    let source = Source::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/sample.tsv:en,fr,de"));
    let corpus = Corpus::read(&[source], &ReadOptions::default(), &Progress::default())?;
    let mut config = TokenizerConfig::default();
    config.vocab_size = 2048;
    Trainer::new(config)?.train(&corpus)?.save_pretrained("my-tokenizer")?;

    let tokenizer = GroupedTokenizer::from_pretrained("my-tokenizer")?;
    println!("{:?}", tokenizer.group_of(" king")?);
    println!("{:?}", tokenizer.pairs(&tokenizer.encode(" king roi")?)?);
    Ok(())
}
