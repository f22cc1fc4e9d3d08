use std::ops::ControlFlow;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use kintok::{
    Algorithm::*, Corpus, Error, Event, GroupedTokenizer, Grouping, MockAligner, Progress, Trainer,
};

use crate::support::*;

#[test]
fn the_default_finds_translations_and_orders_them_by_language() {
    let tokenizer = Trainer::new(config(ByteBpe, 2048)).unwrap().train(&sample("en,fr,de")).unwrap();
    assert_eq!(tokenizer.group_of(" roi").unwrap(), [" king", " roi", " König"]);
    assert_eq!(tokenizer.group_of("Ġdog").unwrap(), [" dog", " chien", " Hund"]);
    let ids = tokenizer.encode(" king roi").unwrap();
    assert_eq!([ids[0], ids[1]].map(|id| tokenizer.token_language(id).unwrap()), ["en", "fr"]);
    let evidence = tokenizer.assess().unwrap().unwrap().evidence(ids[0]).unwrap();
    assert!(evidence.members.iter().all(|member| member.links >= 5 && member.score > 0.5));
}

#[test]
fn every_kind_of_tokenizer_can_be_grouped() {
    for algorithm in [ClassicBpe, Wordpiece, Unigram, Regex, Cobpe] {
        let mut config = config(algorithm, 4000);
        config.vocabulary.regex.pattern = (algorithm == Regex).then(|| r"\w+".into());
        let tokenizer =
            Trainer::new(config).unwrap().with_aligner(MockAligner::new()).train(&sample("en,fr")).unwrap();
        let is_king = |group: &Vec<String>| {
            ["king", "roi"].iter().all(|word| group.iter().any(|member| member.trim() == *word))
        };
        assert!(tokenizer.readable_groups(2).iter().any(is_king), "{algorithm}");
    }
}

#[test]
fn pooled_pairs_in_both_orders_need_no_languages() {
    let rows = sample_rows();
    let pairs = (0..3).flat_map(|round| {
        rows.iter()
            .enumerate()
            .map(move |(index, row)| (&row[(index + round) % 3], &row[(index + round + 1) % 3]))
    });
    let tokenizer = GroupedTokenizer::train(pairs, &config(ByteBpe, 2048)).unwrap();
    assert_eq!(tokenizer.counts().unwrap().unwrap().languages().len(), 3);
    assert_eq!(tokenizer.group_of(" king").unwrap().len(), 3);
}

#[test]
fn a_text_is_not_taken_for_the_byte_that_is_stored_like_it() {
    let tokenizer = Trainer::new(config(ByteBpe, 259)).unwrap().train(&texts("é")).unwrap();
    assert!(matches!(tokenizer.group_of("é"), Err(Error::UnknownToken(_))));
}

#[test]
fn a_grouping_must_be_one_to_one() {
    let grouping = Grouping::from_groups(&[vec![2, 0], vec![1]], None).unwrap();
    assert_eq!((grouping.pair(0), grouping.token(0, 0), grouping.token(1, 1)), (Some((0, 1)), Some(2), None));
    assert!(Grouping::from_groups(&[vec![0, 0]], None).is_err());
    assert_has(Grouping::new(vec![0, 0], vec![1, 1], None).unwrap_err(), &["one-to-one"]);
    assert_has(Grouping::new(vec![0, 2], vec![0, 0], None).unwrap_err(), &["group 1"]);
}

#[test]
fn a_stopped_run_resumes_to_the_same_files() {
    let (scratch, rows) = (Scratch::new(), sample_rows());
    let corpus = Corpus::from_pairs(rows.iter().cycle().take(12_000).map(|row| (&row[0], &row[1]))).unwrap();
    let destination =
        kintok::counting::Destination { out: scratch.path("tok"), checkpoint_every: Some(Duration::ZERO) };
    let run = |progress| {
        kintok::jobs::train::run(
            &corpus,
            &config(ByteBpe, 1000),
            Some(&destination),
            &kintok::Context::new(progress),
        )
    };
    let pool = rayon::ThreadPoolBuilder::new().num_threads(2).build().unwrap();
    let stop = |event: Event<'_>| {
        if matches!(event, Event::Advanced { step: "linking", done: 1.., .. }) {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    };
    assert!(matches!(pool.install(|| run(Progress::new(stop))), Err(Error::Interrupted)));

    let notes = Arc::new(Mutex::new(String::new()));
    let log = notes.clone();
    let record = move |event: Event<'_>| {
        log.lock().unwrap().extend(if let Event::Note(note) = event { Some(note) } else { None });
        ControlFlow::Continue(())
    };
    let resumed = run(Progress::new(record)).unwrap();
    assert_has(notes.lock().unwrap(), &["resuming", "16 of 47"]);
    assert!(!scratch.path("tok.checkpoint").exists());
    assert!(resumed.tokenizer.snapshot() == run(Progress::default()).unwrap().tokenizer.snapshot());
}

#[test]
fn shards_and_thread_counts_change_nothing() {
    let scratch = Scratch::new();
    scratch.write("big.tsv", scratch.read("sample.tsv") + &scratch.read("sample.tsv")[9..].repeat(2));
    for aligner in ["statistical", "mock"] {
        let input = format!("--pairs big.tsv:en,fr,de --aligner {aligner} --sample 1200");
        scratch.ok(&format!("train {input} --vocab-size 1500 --out one --threads 1"));
        scratch.ok(&format!("train {input} --vocab-size 1500 --out three --threads 3"));
        assert!(
            ["groups.json", "link-counts.json"]
                .iter()
                .all(|name| scratch.read(&format!("one/{name}")) == scratch.read(&format!("three/{name}")))
        );
        (1..=4).for_each(|shard| {
            _ = scratch.ok(&format!("count --tokenizer one {input} --shard {shard}/4 --out {shard}.json"))
        });
        scratch.ok("regroup one --counts 3.json 1.json 2.json 4.json --out added");
        assert!(scratch.read("one/groups.json") == scratch.read("added/groups.json"));
    }
    scratch.fails("regroup one --counts 1.json 1.json", 1, &["1.json", "twice"]);
    scratch.fails("regroup one --counts 1.json", 1, &["only 25%", "--partial"]);
    scratch.ok("regroup one --counts 1.json --partial --out part");
    scratch.ok("train --text sample.tsv:en --vocab-size 1500 --out other");
    scratch.fails("regroup other --counts 1.json", 1, &["1.json", "another vocabulary"]);
}

#[test]
fn another_rule_brings_its_own_least_link_count_unless_one_was_chosen() {
    let scratch = Scratch::new();
    scratch.ok("train --pairs sample.tsv:en,fr --out t");
    let classic_groups = |arguments: &str| {
        scratch.ok(&format!("regroup {arguments} --classic --out classic"));
        GroupedTokenizer::from_pretrained(scratch.path("classic")).unwrap().grouping().num_groups()
    };
    assert_eq!(classic_groups("t"), classic_groups("t --min-link-count 5"));
    assert_ne!(classic_groups("t"), classic_groups("t --min-link-count 3"));
    scratch.ok("regroup t --min-link-count 2 --out chosen");
    assert_eq!(classic_groups("chosen"), classic_groups("t --min-link-count 2"));
}

#[test]
fn the_users_lists_count() {
    let scratch = Scratch::new();
    scratch.write("always.txt", "king\treine\n");
    scratch.write("never.txt", "dog chien\n");
    scratch.write("words.txt", "umbrella\tparapluie\n");
    scratch.ok(
        "train --pairs sample.tsv:en,fr --out t --always always.txt --never never.txt --dictionary words.txt",
    );
    scratch.ok("regroup t --max-group-size 6");
    let tokenizer = GroupedTokenizer::from_pretrained(scratch.path("t")).unwrap();
    let together = |a: &str, b: &str| tokenizer.group_of(a).unwrap().iter().any(|member| member == b);
    assert!(
        together(" king", " reine") && together(" umbrella", " parapluie") && !together(" dog", " chien")
    );
    assert_has(scratch.ok("inspect t --word ~dog"), &["' chien'", "left out: --never"]);
    scratch.write("always.txt", "king\tnotatoken\n");
    scratch.fails("regroup t --always always.txt", 1, &["always.txt, line 1", "notatoken"]);
}

#[test]
fn word_links_go_out_and_come_back_in() {
    let scratch = Scratch::new();
    let lines: Vec<String> = sample_rows().iter().map(|row| format!("{} ||| {}\n", row[0], row[1])).collect();
    scratch.write("pairs.txt", format!(" ||| seul\n\n{}", lines.concat()));
    let links = scratch.ok("align --pairs pairs.txt --save-aligner model.json");
    assert_eq!(links.lines().count(), lines.len() + 2);
    assert!(links.starts_with("\n\n0-0 1-1 2-2 3-3\n"));
    scratch.write("links.txt", &links);
    scratch.ok("train --pairs pairs.txt --links links.txt --out t");
    assert_has(scratch.ok("inspect t --word ~king"), &["' king': [' king', ' roi']"]);
    scratch.write("new.txt", "my dog and Zorro ||| mon chien et Zorro\n");
    assert_eq!(
        scratch.json("align --pairs new.txt --load-aligner model.json")["links"][3]["words"],
        serde_json::json!(["Zorro", "Zorro"])
    );
    scratch.fails("train --pairs new.txt --links links.txt --out u", 1, &["links.txt", "for 1 pairs"]);
    scratch.write("found.txt", "0-0 1-1 9-2\n");
    scratch.fails("train --pairs new.txt --links found.txt --out u", 1, &["found.txt, line 1", "9-2"]);
    scratch.write("gold.txt", "1-1 2p2 3-3\n");
    assert_has(
        scratch.ok("eval alignment --gold gold.txt --links found.txt"),
        &["AER 40.0  precision 66.7  recall 50.0"],
    );
}
