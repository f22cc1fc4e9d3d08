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

#[test]
#[ignore = "needs the diagonal plugin to be built"]
fn a_plugin_that_links_conforms_is_saved_and_is_joined() {
    let scratch = Scratch::new();
    scratch.copy_built("libdiagonal.so", "libdiagonal.so");
    assert_has(
        scratch.ok("backends --check --plugin libdiagonal.so"),
        &["ok      the same links after loading"],
    );
    scratch.ok("train --pairs sample.tsv:en,fr,de --plugin libdiagonal.so --out t");
    assert_has(scratch.ok("inspect t --word ~king"), &["' roi'", "' König'"]);

    let align = "align --pairs sample.tsv:en,fr --plugin libdiagonal.so";
    for rule in ["--link-rule joint", "--threads 1"] {
        let links = scratch.ok(&format!("{align} {rule} --save-aligner saved"));
        assert!(links.len() > 5000 && links == scratch.ok(&format!("{align} {rule} --load-aligner saved")));
    }
    scratch.fails("align --pairs sample.tsv:en,fr --load-aligner saved", 2, &["diagonal alone"]);
    scratch.warns(&format!("{align} --link-rule joint"), &["trust in diagonal for en and fr: 1.00"]);
    scratch.ok("align --pairs sample.tsv:en,fr --save-aligner saved");
    scratch.fails(&format!("{align} --load-aligner saved"), 2, &["fitted without diagonal"]);
    scratch.fails(&format!("{align} --option tension=-1"), 1, &["libdiagonal.so", "tension"]);
}

#[test]
#[ignore = "needs a C compiler"]
fn a_c_plugin_links_and_faulty_ones_are_refused() {
    let source = r#"
        #include <stdlib.h>
        #include "kintok_plugin.h"
        static void *create(const char *options, char **error) { return malloc(1); }
        static void free_error(char *error) {}
        static void free_links(KintokLinks *out) { free((void *)out->counts); free((void *)out->links); }
        static int32_t link_last(void *own, const KintokPair *pairs, size_t count, KintokLinks *out, char **error) {
            size_t *counts = calloc(count + 1, sizeof *counts), found = 0;
            KintokLink *links = calloc(count + 1, sizeof *links);
            for (size_t at = 0; at < count; at++) {
                const KintokSentence *sides = pairs[at].sides;
                if ((counts[at] = sides[0].count && sides[1].count && sides[1].language.bytes[0] == 'f'))
                    links[found++] = (KintokLink){sides[0].count - 1, sides[1].count - 1, 0.5f};
            }
            *out = (KintokLinks){count, counts, links};
            return 0;
        }
        static const KintokPlugin TABLE = {KINTOK_PLUGIN_VERSION, sizeof TABLE, .create = create, .destroy = free,
            .free_error = free_error, .link = link_last, .free_links = free_links};
        const KintokPlugin *kintok_plugin(void) { return &TABLE; }
    "#;
    let scratch = Scratch::new();
    scratch.write("pair", "the king\tle vieux roi\n");
    scratch.compile("good.so", source);
    scratch.ok("backends --check --plugin good.so");
    assert_eq!(scratch.ok("align --pairs pair:en,fr --plugin good.so"), "1-2\n");
    for (from, to, cause) in [
        ("sides[1].count - 1", "sides[1].count", "out of range"),
        ("0.5f", "0.0f / 0.0f", "NaN"),
        ("{count, counts", "{count + 1, counts", "2 pairs of 1"),
        ("counts, links}", "counts, NULL}", "null"),
        (", .free_links = free_links", "", "free_links"),
    ] {
        scratch.compile("bad.so", &source.replace(from, to));
        scratch.fails("align --pairs pair:en,fr --plugin bad.so", 1, &["bad.so", cause]);
    }
}
