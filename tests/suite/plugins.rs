use crate::support::*;

#[test]
#[ignore = "needs a C compiler"]
fn the_c_plugin_trains_and_faulty_ones_are_refused() {
    let (scratch, source) = (Scratch::new(), include_str!("../../plugins/c/cognates.c"));
    let build = |name: &str, from: &str, to: &str| scratch.compile(name, &source.replace(from, to));
    build("libgood.so", "", "");
    assert_eq!(
        finish(scratch.command("backends --check --plugin good").env("KINTOK_PLUGIN_PATH", scratch.path("")))
            .code,
        Some(0)
    );
    scratch.ok("train --pairs sample.tsv:en,fr --plugin libgood.so --out t");
    std::fs::remove_file(scratch.path("libgood.so")).unwrap();
    assert_has(scratch.ok("inspect t --word ~music"), &["' musique'"]);

    let faults = [
        ("*kintok_plugin(", "*other(", "entry point"),
        ("KINTOK_PLUGIN_VERSION,", "7,", "version 7"),
        ("{count, length, DIM", "{count + 1, length, DIM", "wrong shape"),
        ("!vectors || !spans", "1", "out of memory"),
        ("+= 2.0f", "= 0.0f / 0.0f", "NaN"),
    ];
    for (from, to, cause) in faults {
        build("bad.so", from, to);
        scratch.fails("align --pairs sample.tsv --plugin bad.so", 1, &["bad.so", cause]);
    }
    scratch.fails("align --pairs sample.tsv --plugin sample.tsv", 1, &["cannot be loaded as a library"]);
    scratch.fails("align --pairs sample.tsv --plugin libm.so.6", 1, &["is no file"]);
}

#[test]
#[ignore = "needs the word-vectors plugin to be built"]
fn the_rust_plugin_trains_and_conforms() {
    let scratch = Scratch::new();
    scratch.copy_built("libword_vectors.so", "vectors.so");
    scratch.write("words.vec", format!("2 64\nking{0}\nroi{0}\n", " 1".repeat(64)));
    let plugin = "--plugin vectors.so --option vectors=words.vec";
    scratch.ok(&format!("backends --check {plugin}"));
    scratch.ok(&format!("train --pairs sample.tsv:en,fr --out t {plugin}"));
    assert_has(scratch.ok("inspect t --word ~king"), &["' king': [' king', ' roi']"]);
    scratch.fails("align --pairs sample.tsv --plugin vectors.so", 1, &["vectors", "--option"]);
}

#[test]
#[ignore = "needs the kit's examples to be built"]
fn a_plugins_panic_is_an_error() {
    let scratch = Scratch::new();
    scratch.copy_built("examples/libpanicking.so", "bad.so");
    let train = "train --pairs sample.tsv --out t --plugin bad.so";
    scratch.fails(train, 1, &["bad.so", "the plugin panicked (lost among", "its author"]);
    scratch.fails(&format!("{train} --option when=starting"), 1, &["could not start", "lost at the start"]);
    assert!(!scratch.path("t").exists());
}

#[test]
#[ignore = "needs the kit's examples to be built"]
fn the_kit_passes_on_the_fingerprint_and_limits_and_any_option() {
    let scratch = Scratch::new();
    scratch.copy_built("examples/libpanicking.so", "plugin.so");
    // As kintok's own setting, this would be no valid layer.
    let config = serde_json::json!({"plugin": scratch.path("plugin.so"), "options": {"layer": "last"}});
    let aligner =
        kintok::registry::build(&serde_json::from_value(config).unwrap(), &Default::default()).unwrap();
    assert_has(aligner.fingerprint(), &["ever the same"]);
    assert_eq!((aligner.batch_limits().texts, aligner.batch_limits().concurrent), (3, false));
}

#[test]
#[ignore = "builds a crate, and so needs the registry"]
fn the_guides_plugin_builds_without_the_library() {
    let (scratch, guide) = (Scratch::new(), include_str!("../../docs/plugins.md"));
    let kit = concat!(env!("CARGO_MANIFEST_DIR"), "/plugins/kit");
    let package = "[package]\nname = 'letters'\nedition = '2024'\n[lib]\ncrate-type = ['cdylib']";
    scratch.write(
        "Cargo.toml",
        format!("{package}\n[dependencies]\nkintok-plugin = {{ path = '{kit}', default-features = false }}"),
    );
    scratch.write("src/lib.rs", guide.split_once("```rust").unwrap().1.split_once("```").unwrap().0);
    let built = finish(
        std::process::Command::new(env!("CARGO"))
            .args(["build", "--target-dir", "target"])
            .current_dir(scratch.path("")),
    );
    assert!(built.code == Some(0) && !built.err.contains("Compiling kintok v"), "{}", built.err);
    scratch.ok("backends --check --plugin target/debug/libletters.so");
}
