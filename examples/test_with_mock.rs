//! Testing your own code with the mock aligner: `cargo test --example test_with_mock`.

use kintok::{GroupedTokenizer, MockAligner, TokenizerConfig};

fn small_tokenizer() -> kintok::Result<GroupedTokenizer> {
    let pairs = [("the moon and the sea", "la luna y el mar")].repeat(5);
    let aligner = MockAligner::with_lexicon([["moon", "luna"], ["sea", "mar"]]);
    GroupedTokenizer::train_with_aligner(pairs, &TokenizerConfig::default(), aligner)
}

fn main() -> kintok::Result<()> {
    println!("{:?}", small_tokenizer()?.readable_groups(2));
    Ok(())
}

#[test]
fn translations_share_a_group() -> kintok::Result<()> {
    assert_eq!(small_tokenizer()?.group_of(" moon")?, [" moon", " luna"]);
    Ok(())
}
