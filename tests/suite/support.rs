use std::path::{Path, PathBuf};
use std::process::Command;

pub use kintok::vocab::{Draw, Recognise};
use kintok::vocab::{Learner, Reserved};
use kintok::{Algorithm, Corpus, Progress, ReadOptions, Source, Tokenizer, TokenizerConfig};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

pub const SAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/sample.tsv");

pub const MBERT: &str = "google-bert/bert-base-multilingual-cased";

/// The folder of corpora that `KINTOK_DATA` names. `docs/benchmarks.md` lists its files.
pub fn data_folder() -> PathBuf {
    let folder = std::env::var_os("KINTOK_DATA").expect("set KINTOK_DATA to the folder of the data");
    std::fs::canonicalize(folder).expect("KINTOK_DATA must name a folder")
}

pub fn cosine(a: &[f32], b: &[f32]) -> f32 {
    let dot = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f32>();
    dot(a, b) / (dot(a, a) * dot(b, b)).sqrt()
}

/// Runs `oracle.py`, which says what transformers makes of a model.
pub fn oracle(arguments: &[&str]) -> String {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/suite/oracle.py");
    let ran = finish(Command::new("python3").arg(script).args(arguments));
    assert_eq!(ran.code, Some(0), "{}", ran.err);
    ran.out
}

pub fn vectors(aligner: &dyn kintok::Aligner, texts: &[&str]) -> Vec<Vec<f32>> {
    let encoding = aligner.encode(texts).unwrap();
    (0..texts.len()).flat_map(|row| encoding.pieces(row)).map(|(_, vector)| vector.to_vec()).collect()
}

pub fn least_cosine(first: &[Vec<f32>], second: &[Vec<f32>]) -> f32 {
    assert!(!first.is_empty() && first.len() == second.len());
    first
        .iter()
        .zip(second)
        .map(|(a, b)| cosine(a, b))
        .inspect(|cosine| assert!(!cosine.is_nan(), "a vector is zero"))
        .fold(1.0, f32::min)
}

pub fn sample(columns: &str) -> Corpus {
    Corpus::read(
        &[Source::new(&format!("{SAMPLE}:{columns}"))],
        &ReadOptions::default(),
        &Progress::default(),
    )
    .unwrap()
}

pub fn sample_rows() -> Vec<Vec<String>> {
    std::fs::read_to_string(SAMPLE)
        .unwrap()
        .lines()
        .skip(1)
        .map(|line| line.split('\t').map(String::from).collect())
        .collect()
}

pub fn config(algorithm: Algorithm, vocab_size: usize) -> TokenizerConfig {
    let mut config = TokenizerConfig::new(algorithm);
    config.vocab_size = vocab_size;
    config
}

pub fn texts(text: &str) -> Corpus {
    let mut corpus = Corpus::default();
    corpus.add_texts(None, text.lines().map(|line| kintok::Result::<_>::Ok(line.to_owned()))).unwrap();
    corpus
}

pub fn train(corpus: &Corpus, config: &TokenizerConfig) -> Tokenizer {
    try_train(corpus, config).unwrap()
}

/// The vocabulary alone.
pub fn try_train(corpus: &Corpus, config: &TokenizerConfig) -> kintok::Result<Tokenizer> {
    let reserved = Reserved::new(
        config.vocabulary.algorithm,
        config.folder.special_tokens.as_deref(),
        &config.folder.additional_tokens,
    )?;
    let options =
        if config.linking.classic { config.vocabulary.clone().classic() } else { config.vocabulary.clone() };
    Learner::new(&options, config.vocab_size, reserved)?.learn(corpus, &Progress::default())
}

pub fn load(name: impl AsRef<Path>) -> kintok::Result<Tokenizer> {
    Ok(kintok::GroupedTokenizer::open(name, &Progress::default())?.tokenizer().clone())
}

pub fn seeded() -> ProptestConfig {
    ProptestConfig {
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        cases: 1000,
        ..ProptestConfig::default()
    }
}

/// Any string, with the pieces that tokenizers trip over made likely.
pub fn tricky_text() -> impl Strategy<Value = String> {
    let pieces = " | |  |\n|\r\n|\t|\u{a0}|the |The |in |of|king|house|l'|L’|'s|'ll|’s|12345|٣|é|e\u{301}|É|ß|ẞ|İ|ǅ|NASA|किताब|\u{200d}|国王|👩‍👩‍👧|▁|##|</w>|<0x41>|<unk>|[UNK]|(|).|“|,| ;";
    let mut pieces: Vec<&str> = pieces.split('|').collect();
    pieces.push("<|im_end|>");
    let piece = prop_oneof![4 => prop::sample::select(pieces).prop_map(String::from), 1 => any::<char>().prop_map(String::from), 1 => "[a-zA-Z]{1,20}"];
    prop::collection::vec(piece, 0..16).prop_map(|pieces| pieces.concat())
}

#[track_caller]
pub fn assert_has(text: impl ToString, words: &[&str]) {
    let text = text.to_string();
    assert!(words.iter().all(|word| text.contains(word)), "{words:?} should be in: {text}");
}

/// A folder to run the command in.
pub struct Scratch(tempfile::TempDir);

pub struct Ran {
    pub code: Option<i32>,
    pub out: String,
    pub err: String,
}

impl Scratch {
    pub fn new() -> Self {
        let scratch = Self(tempfile::tempdir().unwrap());
        std::fs::copy(SAMPLE, scratch.path("sample.tsv")).unwrap();
        scratch
    }

    /// With a tokenizer in the folder `tok`.
    pub fn trained() -> Self {
        let scratch = Self::new();
        scratch.ok("train --pairs sample.tsv:en,fr --vocab-size 1500 --out tok");
        scratch
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), bytes).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    /// The documents that `pack` wrote in Megatron's layout, with the tokenizer in `tok`.
    pub fn documents(&self, prefix: &str) -> Vec<String> {
        let tokenizer = kintok::GroupedTokenizer::from_pretrained(self.path("tok")).unwrap();
        let bytes = std::fs::read(self.path(format!("{prefix}.bin"))).unwrap();
        let ids = Vec::from_iter(bytes.chunks(2).map(|id| u32::from(u16::from_le_bytes([id[0], id[1]]))));
        let documents = ids.split_inclusive(|&id| Some(id) == tokenizer.eos_id());
        documents.map(|ids| tokenizer.decode(ids).unwrap()).collect()
    }

    /// Copies in a file that Cargo built beside the binary.
    pub fn copy_built(&self, built: &str, name: &str) {
        std::fs::copy(Path::new(env!("CARGO_BIN_EXE_kintok")).with_file_name(built), self.path(name))
            .unwrap();
    }

    /// Compiles C `source`, which may include the plugin header, into the shared library `name`.
    pub fn compile(&self, name: &str, source: &str) {
        self.write("library.c", source);
        let headers = concat!("-I", env!("CARGO_MANIFEST_DIR"), "/plugins/include");
        let arguments = ["-shared", "-fPIC", headers, "library.c", "-o", name];
        assert!(Command::new("cc").current_dir(self.0.path()).args(arguments).status().unwrap().success());
    }

    /// Arguments are split at spaces, and `~` stands for a space inside one.
    pub fn command(&self, line: &str) -> Command {
        // A build for another processor is started through its emulator.
        let (program, runner) = (env!("CARGO_BIN_EXE_kintok"), std::env::var_os("KINTOK_RUNNER"));
        let mut command = Command::new(runner.as_deref().unwrap_or(program.as_ref()));
        command.args(runner.map(|_| program));
        command
            .current_dir(self.0.path())
            .env("KINTOK_CACHE", self.path("cache"))
            .args(line.split(' ').map(|word| word.replace('~', " ")));
        command
    }

    pub fn run(&self, line: &str) -> Ran {
        finish(&mut self.command(line))
    }

    #[track_caller]
    pub fn ok(&self, line: &str) -> String {
        let ran = self.run(line);
        assert_eq!(ran.code, Some(0), "{line}: {}", ran.err);
        ran.out
    }

    /// Runs with the file `input` on standard input.
    pub fn piped(&self, input: &str, line: &str) -> Ran {
        finish(self.command(line).stdin(std::fs::File::open(self.path(input)).unwrap()))
    }

    /// Succeeds, and says each of `words` on standard error.
    #[track_caller]
    pub fn warns(&self, line: &str, words: &[&str]) -> String {
        let ran = self.run(line);
        assert_eq!(ran.code, Some(0), "{line}: {}", ran.err);
        assert_has(ran.err, words);
        ran.out
    }

    #[track_caller]
    pub fn json(&self, line: &str) -> serde_json::Value {
        serde_json::from_str(&self.ok(&format!("{line} --json"))).unwrap()
    }

    #[track_caller]
    pub fn fails(&self, line: &str, code: i32, words: &[&str]) {
        let ran = self.run(line);
        assert_eq!(ran.code, Some(code), "{line}: {}", ran.err);
        assert_has(ran.err, words);
    }
}

pub fn finish(command: &mut Command) -> Ran {
    let output = command.output().unwrap();
    Ran {
        code: output.status.code(),
        out: String::from_utf8(output.stdout).unwrap(),
        err: String::from_utf8(output.stderr).unwrap(),
    }
}
