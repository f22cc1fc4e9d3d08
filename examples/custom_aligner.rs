//! An aligner of your own, which links words that share letters: `cargo run --example custom_aligner`.

use kintok::{Aligner, Encoding, GroupedTokenizer, TokenizerConfig};

struct Letters;

impl Aligner for Letters {
    fn encode(&self, texts: &[&str]) -> anyhow::Result<Encoding> {
        let words = |text: &&str| {
            let (mut pieces, mut start) = (Vec::new(), 0);
            for word in text.split(' ') {
                // Spans count characters, not bytes.
                let end = start + word.chars().count();
                pieces.push((
                    start..end,
                    Vec::from_iter(('a'..='z').map(|letter| word.matches(letter).count() as f32)),
                ));
                start = end + 1;
            }
            pieces
        };
        Ok(Encoding::from_pieces(texts, 26, texts.iter().map(words))?)
    }
}

fn main() -> anyhow::Result<()> {
    let pairs = [("a letter about music", "une lettre sur la musique")].repeat(5);
    let tokenizer = GroupedTokenizer::train_with_aligner(pairs, &TokenizerConfig::default(), Letters)?;
    println!("{:?}", tokenizer.readable_groups(2));
    Ok(())
}
