//! Groups that reach stems, and that last through corrections and new languages.

use kintok::{GroupedTokenizer, Grouping};
use proptest::prelude::*;

use crate::support::*;

fn load(scratch: &Scratch, name: &str) -> GroupedTokenizer {
    GroupedTokenizer::from_pretrained(scratch.path(name)).unwrap()
}

fn moved(old: &Grouping, new: &Grouping) -> usize {
    (0..old.vocab_size() as u32).filter(|&id| old.pair(id) != new.pair(id)).count()
}

#[test]
fn a_correction_moves_only_the_tokens_that_it_concerns() {
    let scratch = Scratch::trained();
    scratch.write("never", "king\troi\n");
    scratch.ok("regroup tok --never never --keep-numbers=no --out fresh");
    scratch.ok("regroup tok --never never --out kept");
    let [old, fresh, kept] = ["tok", "fresh", "kept"].map(|name| load(&scratch, name));
    assert!(moved(old.grouping(), kept.grouping()) <= 4 && moved(old.grouping(), fresh.grouping()) > 100);
    assert!(!kept.group_of(" king").unwrap().contains(&" roi".into()));
    assert_has(scratch.ok("inspect kept --word ~king"), &["--never forbids it"]);
}

#[test]
fn a_new_language_adds_to_the_groups() {
    let scratch = Scratch::trained();
    scratch.ok("extend tok --text sample.tsv:de --add 600 --out wider");
    assert_has(scratch.ok("inspect wider --word ~king"), &["11 links"]);
    scratch.warns(
        "train --tokenizer wider --pairs sample.tsv:en,de --out three",
        &["adding to the links of 518 pairs"],
    );
    let [old, new] = ["tok", "three"].map(|name| load(&scratch, name));
    assert_eq!(new.group_of(" king").unwrap()[..3], [" king", " roi", " König"]);
    assert_eq!(
        new.pairs(&new.encode(" king roi").unwrap()).unwrap(),
        old.pairs(&old.encode(" king roi").unwrap()).unwrap()
    );
    // The same pairs are not counted twice.
    scratch.ok("train --tokenizer three --pairs sample.tsv:en,de --out again");
    assert_eq!(load(&scratch, "again").counts().unwrap().unwrap().pairs(), 2 * 518);
}

#[test]
fn a_run_says_how_far_its_groups_reach() {
    let scratch = Scratch::new();
    let trained = scratch.json("train --pairs sample.tsv:en,fr --vocab-size 1500 --out t");
    let (held_back, seen) = (&trained["reach"][0], scratch.json("eval groups t --pairs sample.tsv:en,fr"));
    assert_eq!((held_back["language"].as_str(), held_back["against"].as_str()), (Some("fr"), Some("en")));
    assert!(
        (10.0..seen["reach"].as_f64().unwrap() + 10.0).contains(&held_back["reach"].as_f64().unwrap()),
        "{trained} {seen}"
    );
    scratch.write("test", "the king\t roi\na dog\t maison\n");
    assert_eq!(scratch.json("eval groups t --pairs test")["reach"], 33.3);
}

#[test]
fn the_forms_of_a_word_share_its_translation() {
    let scratch = Scratch::new();
    // Each form has too few links of its own, and none is the one best match.
    let forms = ["amazwe", "ilizwe", "ezweni", "wezwe"].map(|form| format!("the land\tq{form} {form}\n"));
    scratch.write("pairs", forms.concat().repeat(3));
    scratch.write("links", "1-1\n".repeat(12));
    scratch.ok("train --pairs pairs:en,zu --links links --vocab-size 272 --out t");
    assert!(load(&scratch, "t").group_of(" land").unwrap().len() > 2);
}

#[test]
fn all_bad_lines_of_a_list_are_named_at_once() {
    let scratch = Scratch::trained();
    scratch.write("always", "king\tzebroid\ndog\tchien\nquagga\troi\n");
    scratch.fails("regroup tok --always always", 1, &["line 1", "zebroid", "line 3", "quagga"]);
}

fn grouping(labels: &[u32]) -> Grouping {
    let groups = (0..9)
        .map(|label| Vec::from_iter((0..labels.len() as u32).filter(|&id| labels[id as usize] == label)));
    Grouping::from_groups(&Vec::from_iter(groups.filter(|members| !members.is_empty())), Some(12)).unwrap()
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn renumbering_keeps_the_groups_and_the_pairs_of_unchanged_ones(old in prop::collection::vec(0..9u32, 12), new in prop::collection::vec(0..9u32, 12)) {
        let (old, new) = (grouping(&old), grouping(&new));
        let kept = new.numbered_like(&old).unwrap();
        let as_sets = |grouping: &Grouping| std::collections::BTreeSet::from_iter(grouping.groups().iter().map(|ids| std::collections::BTreeSet::from_iter(ids.clone())));
        prop_assert_eq!(as_sets(&kept), as_sets(&new));
        for members in old.groups().iter().take(new.num_groups()).filter(|members| new.groups().contains(members)) {
            prop_assert!(members.iter().all(|&id| kept.pair(id) == old.pair(id)));
        }
    }
}
