//! Word links, their scores, and the lexicon.

use std::collections::BTreeSet;

use kintok::aligners::{Family, write_tiny_model};
use serde_json::{Value, json};

use crate::support::*;

type Links = BTreeSet<(usize, usize)>;

fn links(printed: &str) -> Vec<Links> {
    let link =
        |text: &str| text.split_once('-').map(|(a, b)| (a.parse().unwrap(), b.parse().unwrap())).unwrap();
    printed.lines().map(|line| line.split_whitespace().map(link).collect()).collect()
}

fn records(printed: &str) -> Vec<Value> {
    printed.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn the_ways_to_symmetrize_nest() {
    let scratch = Scratch::new();
    for columns in ["en,de", "de,en"] {
        scratch.ok("align --pairs sample.tsv:en,de --save-aligner a.json");
        let [intersect, grown, union, forward, reverse] =
            ["intersect", "grow-diag-final-and", "union", "forward", "reverse"].map(|method| {
                links(&scratch.ok(&format!(
                    "align --pairs sample.tsv:{columns} --load-aligner a.json --symmetrize {method}"
                )))
            });
        for pair in 0..union.len() {
            assert_eq!(
                (&intersect[pair], &union[pair]),
                (&(&forward[pair] & &reverse[pair]), &(&forward[pair] | &reverse[pair]))
            );
            assert!(intersect[pair].is_subset(&grown[pair]) && grown[pair].is_subset(&union[pair]));
            assert_eq!(
                BTreeSet::from_iter(forward[pair].iter().map(|link| link.1)).len(),
                forward[pair].len()
            );
        }
        assert!(intersect != grown && grown != union);
    }
    scratch.fails(
        "align --pairs sample.tsv --aligner mock --classic --symmetrize union",
        2,
        &["--symmetrize"],
    );
}

#[test]
fn a_dictionary_and_spelling_link_what_the_corpus_cannot() {
    let scratch = Scratch::new();
    scratch.write("pair", "zebra apple ||| pomme cheval\nJerusalem won ||| gagna Jérusalem\n");
    scratch.write("words", "zebra\tcheval\napple\tpomme\n");
    assert_eq!(scratch.ok("align --pairs pair --dictionary words"), "0-1 1-0\n0-1\n");
}

#[test]
fn unspaced_text_is_cut_into_words() {
    let scratch = Scratch::new();
    scratch.write("pair", "The king, é. ||| 我们的国王在家里。\n");
    scratch.fails("align --pairs pair", 2, &["column 2", "--words unicode"]);
    let pair = scratch.json("align --pairs pair");
    assert_eq!(
        (&pair["words"][0], &pair["offsets"][0][3]),
        (&json!(["The", "king", ",", "é", "."]), &json!([10, 11]))
    );
    assert!(pair["words"][1].as_array().unwrap().contains(&json!("国王")));
}

#[test]
fn mismatched_pairs_and_copies_score_low_and_are_dropped() {
    let (scratch, rows) = (Scratch::new(), sample_rows());
    let bad = [
        ["The king is in the old house.", "Nous mangeons du pain ce soir."],
        ["The dog eats bread.", "The dog eats bread."],
    ];
    let pairs = rows.iter().map(|row| [row[0].as_str(), &row[1]]).chain(bad);
    scratch.write("pairs", String::from_iter(pairs.map(|pair| pair.join("\t") + "\n")));
    let scores = Vec::from_iter(
        records(&scratch.ok("align --pairs pairs --json")).iter().map(|pair| pair["score"].as_f64().unwrap()),
    );
    let (real, bad) = scores.split_at(rows.len());
    assert!(
        bad.iter().all(|&score| score < 0.4) && real.iter().filter(|&&score| score > 0.5).count() > 450,
        "{bad:?}"
    );

    let dropped = scores.iter().filter(|&&score| score < 0.4).count();
    let note = format!("{dropped} pairs score below 0.4");
    assert_eq!(
        scratch.warns("pairs pairs --min-score 0.4", &[&note]).lines().count(),
        scores.len() - dropped
    );
    scratch.warns("train --pairs pairs --min-score 0.4 --out t", &[&note]);
    assert_eq!(
        kintok::LinkCounts::load(scratch.path("t/link-counts.json")).unwrap().pairs() as usize,
        scores.len() - dropped
    );
    assert!(scratch.ok("align --pairs pairs --min-score 0.4").ends_with("\n\n\n"));
}

#[test]
fn the_lexicon_has_whole_words_and_is_read_back() {
    let scratch = Scratch::trained();
    let lexicon = scratch.ok("lexicon --pairs sample.tsv:en,fr");
    let best = |word: &str| lexicon.lines().find(|line| line.starts_with(&format!("{word}\t"))).unwrap();
    assert_eq!(best("king"), "king\troi\t11\t1.0000\t1.0000");
    assert!(best("house").starts_with("house\tmaison\t") && !lexicon.contains(['K', '?']));
    scratch.write("lexicon", &lexicon);
    scratch.warns(
        "regroup tok --dictionary lexicon:en,fr",
        &[&format!("of {} entries", lexicon.lines().count() - 1), "several tokens"],
    );
    scratch.fails("lexicon --pairs sample.tsv:en,fr,de", 2, &["two languages"]);
}

#[test]
fn two_models_are_joined_with_the_corpus() {
    let scratch = Scratch::new();
    write_tiny_model(scratch.path("a"), Family::Bert).unwrap();
    write_tiny_model(scratch.path("b"), Family::XlmRoberta).unwrap();
    let align = "align --pairs sample.tsv:en,fr --limit 50 --backend candle --aligner";
    let both = scratch.ok(&format!("{align} a,b"));
    assert_eq!(both, scratch.ok("align --pairs sample.tsv:en,fr --limit 50"), "random weights get no trust");
    assert_ne!(both, scratch.ok(&format!("{align} a --link-rule cosine")));
    assert_eq!(scratch.ok(&format!("{align} a,b --threads 1 --save-aligner s.json")), both);
    assert_eq!(scratch.ok(&format!("{align} a,b --load-aligner s.json")), both);

    // Once they are trusted, each model has its effect.
    let [one, twice, both] = ["a", "a,a", "a,b"].map(|models| {
        scratch.ok(&format!("{align} {models} --save-aligner s.json"));
        scratch.write("s.json", scratch.read("s.json").replace("\"trust\":0.0", "\"trust\":1.0"));
        scratch.ok(&format!("{align} {models} --load-aligner s.json"))
    });
    assert_eq!(one, twice);
    assert_ne!(one, both);
    scratch.fails(&format!("{align} a,b --classic"), 2, &["--link-rule joint"]);
}

#[test]
fn doubtful_pairs_are_refused_or_warned_of() {
    let scratch = Scratch::new();
    scratch.write("same", String::from_iter(sample_rows().iter().map(|row| format!("{0}\t{0}\n", row[0]))));
    for command in ["align", "lexicon", "train --out t"] {
        scratch.fails(&format!("{command} --pairs same"), 1, &["same text"]);
        for (source, warning) in [
            ("sample.tsv:1,2 --languages en,en", "both sides are in en"),
            ("sample.tsv:en,fr --limit 20", "20 pairs are too few"),
        ] {
            assert!(!scratch.warns(&format!("{command} --pairs {source}"), &[warning]).is_empty());
        }
    }
}

#[test]
fn copies_do_not_vouch_for_a_pair_and_swapped_sides_are_dropped() {
    let (scratch, rows) = (Scratch::new(), sample_rows());
    let line = |first: &str, second: &str| format!("{first}\t{second}\n");
    let clean = String::from_iter(rows.iter().map(|row| line(&row[0], &row[1])));
    let odd = line("Subscribe for weekly newsletter offers", "Tous droits réservés par notre société");
    let swapped = String::from_iter(rows.iter().step_by(10).map(|row| line(&row[1], &row[0])));
    scratch.write("clean.tsv", &clean);
    scratch.ok("align --pairs clean.tsv --save-aligner trusted.json");
    for (copies, flags) in [(2, ""), (40, ""), (40, " --load-aligner trusted.json")] {
        scratch.write("crawl.tsv", [clean.as_str(), &odd.repeat(copies), &swapped].concat());
        let kept = scratch.ok(&format!("pairs crawl.tsv --min-score 0.5{flags}"));
        let is_kept = |row: &&Vec<String>| kept.contains(&format!("[\"{}\"", row[1]));
        assert!(!kept.contains("Subscribe") && kept.lines().count() > rows.len() * 3 / 4, "{copies}{flags}");
        assert!(rows.iter().filter(is_kept).count() < rows.len() / 100, "{copies}{flags}");
    }
    let numbered = String::from_iter((1..=6).map(|number| odd.replace('\n', &format!(" {number} .\n"))));
    scratch.write("numbered.tsv", clean + &numbered);
    assert!(!scratch.ok("pairs numbered.tsv --min-score 0.5 --unique").contains("Subscribe"));
    scratch.write("few.tsv", String::from_iter(rows.iter().step_by(5).map(|row| line(&row[0], &row[1]))));
    scratch.fails("pairs few.tsv --min-score 0.5", 1, &["too few", "--load-aligner"]);
    assert_eq!(scratch.warns("pairs crawl.tsv --unique", &["39 copies"]).matches("Subscribe").count(), 1);
}

#[test]
fn the_lexicon_has_a_header_a_floor_and_examples_and_is_read_back() {
    let scratch = Scratch::trained();
    scratch.write("more", "Obama, \"the king\tObama, le roi\n".repeat(900));
    let lexicon = "lexicon --pairs sample.tsv:en,fr more:en,fr";
    let shown = scratch.ok(&format!("{lexicon} --examples"));
    let rows = Vec::from_iter(shown.lines().map(|line| Vec::from_iter(line.split('\t'))));
    assert_eq!(rows[0][..3], ["source", "target", "links"]);
    for row in &rows[1..] {
        assert!(row[3].parse::<f64>().unwrap() * row[4].parse::<f64>().unwrap() > 0.0098, "{row:?}");
        assert!(
            (0..2).all(|side| row[5 + side].to_lowercase().replace('’', "'").contains(row[side])),
            "{row:?}"
        );
    }
    let place = |word| rows.iter().position(|row| row[0] == word).unwrap();
    assert!(place("house") < place("obama"));
    assert!(scratch.ok(&format!("{lexicon} --min-confidence 0")).lines().count() > rows.len());
    scratch.fails(&format!("{lexicon} --min-confidence 2"), 2, &["--min-confidence"]);

    // As it is printed, below a title, and joined with itself.
    for (list, copies) in [(shown.clone(), 1), (format!("My words\n\n{shown}"), 1), (shown.repeat(2), 2)] {
        scratch.write("list", list);
        let list = kintok::corpus::PairList::read(
            &kintok::Source::new(scratch.path("list").to_str().unwrap()),
            &Default::default(),
        );
        let entries = list.unwrap().entries;
        assert_eq!(
            (entries.len(), &entries[0].words[..]),
            (copies * (rows.len() - 1), &[rows[1][0].to_owned(), rows[1][1].to_owned()][..])
        );
        assert!(entries.iter().all(|entry| entry.shares.is_some()));
    }
}
