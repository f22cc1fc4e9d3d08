//! Models and other aligners beside the statistical one.

use std::ops::ControlFlow;
use std::sync::{Arc, Mutex};

use kintok::aligners::conformance::check_linker;
use kintok::jobs::align::{self, AlignOptions};
use kintok::linking::{LinkRule, PairLinking};
use kintok::traits::{Link, PairLinker, TokenPair};
use kintok::{Aligner, Context, Corpus, Encoding, Event, MockAligner, Progress, anyhow};

use crate::support::*;

/// The mock under a model's name, so that it is weighed as one.
struct Model(MockAligner);

impl Aligner for Model {
    fn encode(&self, texts: &[&str]) -> anyhow::Result<Encoding> {
        self.0.encode(texts)
    }
}

fn knowing_nothing() -> Model {
    Model(MockAligner::with_lexicon([["", ""]]))
}

fn knowing_french() -> Model {
    let lexicon = Scratch::new().ok("lexicon --pairs sample.tsv:en,fr --top 1 --min-confidence 0.5");
    Model(MockAligner::with_lexicon(lexicon.lines().skip(1).map(|row| row.split('\t').take(2))))
}

/// Each pair's links, and the run's notes.
fn aligned(
    corpus: &Corpus,
    options: &AlignOptions,
    lend: impl FnOnce(&mut Context),
) -> kintok::Result<(Vec<Vec<Link>>, String)> {
    let notes = Arc::new(Mutex::new(String::new()));
    let kept = notes.clone();
    let mut context = Context::new(Progress::new(move |event| {
        if let Event::Note(note) = event {
            *kept.lock().unwrap() += &format!("{note}\n");
        }
        ControlFlow::Continue(())
    }));
    lend(&mut context);
    let mut links = Vec::new();
    align::run(corpus, options, &context)?.for_each(corpus, |pair| {
        links.push(pair.links);
        kintok::Result::<()>::Ok(())
    })?;
    Ok((links, notes.lock().unwrap().clone()))
}

#[test]
fn a_model_that_knows_nothing_changes_nothing() {
    let (corpus, options) = (sample("en,fr"), AlignOptions::default());
    let (plain, _) = aligned(&corpus, &options, |_| {}).unwrap();
    let (joint, notes) =
        aligned(&corpus, &options, |own| own.aligner = Some(Arc::new(knowing_nothing()))).unwrap();
    assert!(plain == joint);
    assert_has(notes, &["Model for en and fr: 0.00"]);
}

#[test]
fn trust_is_for_one_language_pair_and_is_saved() {
    let (scratch, corpus, mut options) = (Scratch::new(), sample("en,fr,de"), AlignOptions::default());
    let lend = |own: &mut Context| own.aligner = Some(Arc::new(knowing_french()));
    let (plain, _) = aligned(&corpus, &options, |_| {}).unwrap();
    options.save_aligner = Some(scratch.path("saved"));
    let (joint, notes) = aligned(&corpus, &options, lend).unwrap();
    assert_has(notes, &["for en and fr: 1.00", "for en and de: 0.00"]);
    let are_same =
        |first| plain.iter().zip(&joint).skip(first).step_by(3).all(|(plain, joint)| plain == joint);
    assert_eq!([are_same(0), are_same(1)], [false, true]);

    options.load_aligner = options.save_aligner.take();
    let (loaded, notes) = aligned(&corpus, &options, lend).unwrap();
    assert!(loaded == joint && !notes.contains("trust"), "{notes}");
}

/// Gives each pair these links.
struct Fixed(Vec<Link>, usize);

impl PairLinker for Fixed {
    fn link(&self, pairs: &[TokenPair<'_>]) -> anyhow::Result<Vec<Vec<Link>>> {
        Ok(vec![self.0.clone(); pairs.len() + self.1])
    }
}

fn lending(linker: impl PairLinker + 'static) -> impl FnOnce(&mut Context) {
    |context| context.linker = Some(Arc::new(PairLinking::new(Box::new(linker))))
}

#[test]
fn a_linker_stands_alone_or_is_weighed() {
    let (corpus, mut options) = (sample("en,fr"), AlignOptions::default());
    let twice = || Fixed(vec![Link::new(0, 0, 0.5), Link::new(0, 0, 0.75)], 0);
    let (alone, _) = aligned(&corpus, &options, lending(twice())).unwrap();
    assert_eq!(alone, vec![[Link::new(0, 0, 0.75)]; 518]);

    let (plain, _) = aligned(&corpus, &options, |_| {}).unwrap();
    options.aligner.link_rule = Some(LinkRule::Joint);
    assert!(aligned(&corpus, &options, lending(twice())).unwrap().0 == plain);
    options.aligner.link_rule = Some(LinkRule::Cosine);
    assert_has(aligned(&corpus, &options, lending(twice())).unwrap_err(), &["gives links and no vectors"]);
}

#[test]
fn a_faulty_linker_is_named() {
    for (linker, cause) in [
        (Fixed(vec![Link::new(0, 99, 1.0)], 0), "0-99 is out of range"),
        (Fixed(vec![Link::new(0, 0, f32::NAN)], 0), "NaN"),
        (Fixed(vec![Link::new(0, 0, 1.5)], 0), "from 0 to 1"),
        (Fixed(Vec::new(), 1), "257 pairs of 256"),
    ] {
        let error = aligned(&sample("en,fr"), &AlignOptions::default(), lending(linker)).unwrap_err();
        assert_has(error, &["Fixed", cause]);
    }
}

#[test]
fn the_checks_find_a_linker_that_does_not_say_what_it_learned() {
    struct Secretive(bool);

    impl PairLinker for Secretive {
        fn link(&self, pairs: &[TokenPair<'_>]) -> anyhow::Result<Vec<Vec<Link>>> {
            let links = |pair: &TokenPair<'_>| self.0 && pair.iter().all(|side| !side.tokens.is_empty());
            Ok(pairs.iter().map(|pair| Vec::from_iter(links(pair).then(|| Link::new(0, 0, 1.0)))).collect())
        }

        fn fit(&mut self, _: &[TokenPair<'_>]) -> anyhow::Result<Vec<u8>> {
            self.0 = true;
            Ok(Vec::new())
        }
    }
    let checks = check_linker(&|| Ok(Box::new(Secretive(false))));
    let failed = checks.iter().filter(|check| check.failure.is_some()).map(|check| check.name);
    assert_eq!(Vec::from_iter(failed), ["the same links after loading"]);
}

/// Gives each word a vector of noise that depends on its sentence, as a model with random weights does.
struct Noise;

impl kintok::Aligner for Noise {
    fn encode(&self, texts: &[&str]) -> kintok::anyhow::Result<kintok::Encoding> {
        let rows = texts.iter().map(|text| {
            let mut random = kintok_base::random::Random::new(xxhash_rust::xxh3::xxh3_64(text.as_bytes()));
            let words = kintok::char_spans(text, kintok_base::text::word_spans(text)).into_iter();
            words.map(move |span| (span, [(); 32].map(|()| random.unit() as f32 - 0.5)))
        });
        Ok(kintok::Encoding::from_pieces(texts, 32, rows)?)
    }
}

#[test]
fn a_model_with_random_weights_gets_no_trust_from_a_few_pairs() {
    let corpus = Corpus::from_pairs(sample_rows().iter().step_by(50).map(|row| (&row[0], &row[1]))).unwrap();
    let (_, notes) =
        aligned(&corpus, &AlignOptions::default(), |own| own.aligner = Some(Arc::new(Noise))).unwrap();
    assert_has(notes, &[": 0.00"]);
}
