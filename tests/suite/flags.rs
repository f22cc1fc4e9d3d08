//! Each flag is honoured or refused, and text stays text.

use crate::support::*;

#[test]
fn a_flag_without_effect_is_a_usage_error() {
    let scratch = Scratch::trained();
    let cases = [
        ("train --out t --text sample.tsv:en", "--links none"),
        ("train --out t --text sample.tsv:en", "--aligner mock"),
        ("train --out t --text sample.tsv:en", "--sample 5"),
        ("train --out t --text sample.tsv:en", "--checkpoint-every 1"),
        ("train --out t --pairs sample.tsv:en,fr", "--words unicode"),
        ("pack tok sample.tsv:en --out p", "--seed 1"),
        ("backends", "--layer 1"),
        ("inspect tok --word king", "--limit 1"),
        ("pairs sample.tsv:en,fr", "--split test"),
        ("pack tok sample.tsv:en --out p", "--subset x"),
        ("align --pairs sample.tsv:en,fr", "--batch-size 4"),
        ("count --tokenizer tok --out c --pairs sample.tsv:en,fr", "--seed 4"),
        ("encode tok king", "--seed 4"),
    ];
    for (command, flag) in cases {
        scratch.ok(command);
        scratch.fails(&format!("{command} {flag}"), 2, &[flag.split(' ').next().unwrap()]);
    }
    scratch.write("lines", "{\"text\": \"a\"}\n{\"text\": \"b\"}\n{\"text\": \"c\"}\n");
    scratch.warns("train --text lines --limit 2 --format text --out t", &["lines: text, 2 documents read"]);
}

#[test]
fn reserved_tokens_stay_whole() {
    let scratch = Scratch::trained();
    scratch.fails("encode tok <|im_end|>", 1, &["<|im_end|>", "--ordinary", "--special"]);
    assert_eq!(scratch.ok("encode tok <|im_end|> --dropout 0 --ids --special"), "2\n");
    assert_ne!(scratch.ok("encode tok <|im_end|> --dropout 0 --ids --ordinary"), "2\n");
    scratch.write("text", "abba<sep>baab\n".repeat(9));
    scratch.ok("train --text text --algorithm sp-bpe --additional-tokens <sep> --out sp");
    let tokenizer = load(scratch.path("sp")).unwrap();
    let tokens = (0..tokenizer.vocab_size() as u32).filter_map(|id| tokenizer.id_to_token(id));
    assert_eq!(
        Vec::from_iter(tokens.filter(|token| token.contains("se") || token.contains("a<"))),
        ["<sep>"]
    );
}

#[test]
fn a_presets_name_is_not_taken_for_a_file() {
    let scratch = Scratch::new();
    scratch.write("en", "The king is in the house.\n");
    scratch.ok("train --text en --algorithm cobpe --modifiers en --out t");
    assert_has(scratch.read("t/modifiers.json"), &["\"the\""]);
}

#[test]
fn ids_and_configs_may_have_a_byte_order_mark() {
    let scratch = Scratch::trained();
    scratch.write("ids", format!("\u{feff}{}", scratch.ok("encode tok king --ids")));
    assert_eq!(scratch.ok("decode tok --input ids"), "king\n");
    scratch.write("ids", scratch.read("ids").replace('\n', "\r") + "2\r");
    assert_eq!(scratch.ok("decode tok --input ids --keep-special"), "king\n<|im_end|>");
    let config = "\u{feff}{\"sources\": [\"sample.tsv:en,fr\"], \"limit\": 4}";
    scratch.write("c.json", Vec::from_iter(config.encode_utf16().flat_map(u16::to_le_bytes)));
    assert_eq!(scratch.ok("pairs --config c.json").lines().count(), 4);
    for (config, field) in [
        (r#"{"limit":"4"}"#, "limit"),
        (r#"{"grouping":{"min_dice":"x"}}"#, "grouping.min_dice"),
        (r#"[{"path":"a","rows":"4"}]"#, "rows"),
    ] {
        scratch.write("c.json", config);
        scratch.fails("pairs --config c.json", 2, &["c.json", field]);
    }
}

#[test]
fn stats_reads_a_stream_once() {
    let scratch = Scratch::trained();
    scratch.write("text", "zebra\n");
    assert_has(scratch.piped("text", "stats tok --text - --html").out, &["\"runs\":[[\"z"]);
}

#[test]
fn nothing_to_score_against_is_an_error() {
    let scratch = Scratch::trained();
    scratch.write("empty", "\n");
    scratch.fails("eval alignment --gold empty --links empty", 1, &["empty", "no links"]);
    scratch.fails("eval groups tok --dictionary empty", 1, &["empty", "no entries"]);
    scratch.write("words", "king\troi\n");
    scratch.ok("train --pairs sample.tsv:en,fr --algorithm regex --pattern \\w+ --out regex");
    assert_eq!(scratch.json("eval groups regex --dictionary words")["f1"], 100.0);
}

#[test]
fn inspect_finds_a_bare_word() {
    assert_has(Scratch::trained().ok("inspect tok --word water"), &["'water': [' water'"]);
}

#[test]
fn short_help_fits_a_screen_and_has_an_example() {
    let scratch = Scratch::new();
    let overview = scratch.ok("-h");
    let listed =
        overview.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let names =
        listed.filter(|line| !line.starts_with("   ")).filter_map(|line| line.split_whitespace().next());
    let commands = Vec::from_iter(names.filter(|name| !["help", "eval"].contains(name)));
    assert!(commands.len() > 15 && overview.lines().count() <= 50, "{overview}");
    for command in commands.into_iter().chain(["eval groups", "eval alignment"]) {
        let help = scratch.ok(&format!("{command} -h"));
        assert!(help.lines().count() <= 50, "{help}");
        assert_has(help, &[&format!("Example:\n  kintok {command}")]);
    }
    assert!(!scratch.ok("train -h").contains("--onnx-runtime"));
    assert_has(scratch.ok("train --help"), &["--onnx-runtime"]);
    assert_has(scratch.ok("completions bash"), &["--vocab-size"]);
}
