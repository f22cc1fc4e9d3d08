//! Alternates between aligning the documents and learning from their sure pairs. This is self-training.

use std::path::Path;
use std::sync::Arc;

use kintok_base::error::Result;
use kintok_base::progress::Progress;
use kintok_base::texts::Part;
use kintok_corpus::{Corpus, PairList};
use rustc_hash::FxHashSet;

use super::document::Document;
use super::lengths::LengthModel;
use super::lexicon::Lexicon;
use super::links::{LinkCounts, MOST_WORDS, WordLinker, WordPair, orient};
use super::model::{Alignment, Model};
use super::search::{Bead, Priors};
use super::vocabulary::Vocabulary;
use super::{Resources, matching, vectors};
use crate::aligners::AlignerConfig;
use crate::context::{Context, Linkers, Units};
use crate::linking::LinkRule;
use crate::traits::Aligner;

const MOST_ROUNDS: usize = 6;
/// The rounds end when no more than this share of the pairs is new.
const CONVERGED_SHARE: f32 = 0.02;
/// A saved aligner also judges each sentence with those this far from its present partner.
const SAVED_RADIUS: usize = 2;

/// The documents of both languages, before they are aligned.
pub struct Collection {
    pub sides: [Vec<Document>; 2],
    pub languages: [Option<String>; 2],
    /// The pairs of documents whose names match.
    pub named: Vec<[usize; 2]>,
    /// Whether a document may have a partner with another name.
    pub seeks_partners: bool,
}

/// The word linker and the aligners with vectors that `resources` and `context` name.
fn aligners(
    resources: &Resources,
    languages: &[Option<String>; 2],
    context: &Context,
) -> Result<(WordLinker, Vec<Arc<dyn Aligner>>)> {
    let part = Part { pairs: vec![[0, 1]], ..Part::default() };
    let linkers = Linkers::choose(resources.aligner.clone(), &[part], Units::Words, context)?;
    let with_vectors = linkers.vector_aligners()?;
    let (config, mut context) = match linkers.has_external_links() {
        true => {
            (AlignerConfig { link_rule: Some(LinkRule::Joint), ..resources.aligner.clone() }, context.clone())
        }
        false => (AlignerConfig::default(), Context::statistical(Progress::default())),
    };
    (context.progress, context.cluster) = (Progress::default(), None);
    Ok((WordLinker { config, context, languages: languages.clone() }, with_vectors))
}

/// A sample of the pairs of `corpus` that may be in `languages`, with their sides in the documents' order.
fn known_pairs(
    corpus: &Corpus,
    languages: &[Option<String>; 2],
    vocabulary: &mut Vocabulary,
) -> Result<Vec<[Vec<u32>; 2]>> {
    /// A chunk of a corpus has up to this many words.
    const CHUNK_WORDS: usize = 10_000;
    let mut known = Vec::new();
    for (number, part) in corpus.parts.iter().enumerate() {
        let may_be_ours = |column: &usize| {
            part.languages[*column].is_none()
                || languages.contains(&None)
                || languages.contains(&part.languages[*column])
        };
        let Some(columns) = part.pairs.iter().find(|columns| columns.iter().all(may_be_ours)) else {
            continue;
        };
        let texts = corpus.spread_texts(number, (MOST_WORDS / CHUNK_WORDS / corpus.parts.len()).max(1))?;
        let mut pairs = Vec::from_iter(
            texts
                .chunks(part.languages.len())
                .map(|row| columns.map(|column| vocabulary.uncounted_words(&row[column]))),
        );
        orient(&mut pairs, vocabulary);
        known.append(&mut pairs);
    }
    Ok(known)
}

/// Up to [`MOST_WORDS`] words of `pairs`, from all over them.
fn thinned(pairs: Vec<WordPair<'_>>) -> impl Iterator<Item = WordPair<'_>> {
    let words: usize = pairs.iter().flatten().map(|words| words.len()).sum();
    pairs.into_iter().step_by(words.div_ceil(MOST_WORDS).max(1))
}

fn beads(alignments: &[Alignment]) -> impl Iterator<Item = ([usize; 2], &Bead)> {
    alignments.iter().flat_map(|alignment| alignment.beads.iter().map(|bead| (alignment.documents, bead)))
}

/// Adds what a saved aligner knows about the sentences near the diagonal of each pair of documents, or near its beads.
fn add_saved(
    links: &mut LinkCounts,
    path: &Path,
    collection: &Collection,
    alignments: &[Alignment],
    linker: &WordLinker,
    vocabulary: &Vocabulary,
) -> Result<()> {
    let sides = &collection.sides;
    let aligned = FxHashSet::from_iter(alignments.iter().map(|alignment| alignment.documents));
    let unaligned =
        collection.named.iter().filter(|documents| !aligned.contains(*documents)).flat_map(|&documents| {
            let [first, second] = [0, 1].map(|side| sides[side][documents[side]].len());
            (0..first).map(move |i| (documents, [i, i * second / first]))
        });
    let points = beads(alignments).map(|(documents, bead)| (documents, bead.start())).chain(unaligned);
    let candidates = points.flat_map(|(documents, [i, j])| {
        let [first, second] = [0, 1].map(|side| &sides[side][documents[side]]);
        (j.saturating_sub(SAVED_RADIUS)..second.len().min(j + SAVED_RADIUS + 1))
            .map(move |j| [first.words_of(i..i + 1), second.words_of(j..j + 1)])
    });
    links.add_saved(&Vec::from_iter(thinned(candidates.collect())), path, linker, vocabulary)
}

impl Collection {
    /// Matches and aligns the documents. The pairs of `known` help to learn the languages.
    pub fn align(
        &mut self,
        known: &Corpus,
        resources: &Resources,
        context: &Context,
    ) -> Result<Vec<Alignment>> {
        let progress = &context.progress;
        let (linker, with_vectors) = aligners(resources, &self.languages, context)?;
        if self.sides.iter().any(Vec::is_empty) {
            return Ok(Vec::new());
        }
        let step = progress.step("aligning sentences", "rounds", None);
        let mut vocabulary = Vocabulary::default();
        for (side, documents) in self.sides.iter_mut().enumerate() {
            documents.iter_mut().for_each(|document| document.read_words(&mut vocabulary, side));
        }
        let (sides, mut listed) = (&self.sides, LinkCounts::default());
        for source in &resources.dictionary {
            listed.add_list(&PairList::read(source, &Progress::default())?, &mut vocabulary);
        }
        let known = known_pairs(known, &self.languages, &mut vocabulary)?;
        let learn = |sure: Vec<WordPair<'_>>, listed: &LinkCounts| {
            let pairs = thinned(sure).chain(known.iter().map(|pair| pair.each_ref().map(Vec::as_slice)));
            let mut links = listed.clone();
            links
                .add_fitted(&Vec::from_iter(pairs), &linker, &vocabulary)
                .map(|()| Lexicon::new(&links, &vocabulary))
        };
        let align = |earlier: &[Alignment], model: &Model<'_>| {
            matching::align_all(sides, &self.named, self.seeks_partners, earlier, model)
        };

        let candidates = LengthModel::candidates(sides);
        let mut model = Model {
            vocabulary: &vocabulary,
            lexicon: learn(Vec::new(), &listed)?,
            lengths: candidates[0],
            priors: Priors::estimate([].into_iter()),
        };
        let attempts = candidates.into_iter().map(|lengths| {
            model.lengths = lengths;
            (align(&[], &model), lengths)
        });
        let total = |alignments: &[Alignment]| alignments.iter().map(|alignment| alignment.odds).sum::<f32>();
        let (mut alignments, lengths) =
            attempts.max_by(|a, b| total(&a.0).total_cmp(&total(&b.0))).expect("there is a length model");
        model.lengths = lengths;
        if let Some(path) = &resources.load_aligner {
            add_saved(&mut listed, path, self, &alignments, &linker, &vocabulary)?;
        }

        for _ in 1..MOST_ROUNDS {
            step.advance(1)?;
            if alignments.len() == sides[0].len().min(sides[1].len())
                && alignments.iter().all(|alignment| alignment.is_keyed)
            {
                break;
            }
            let sure = || beads(&alignments).filter(|(_, bead)| bead.is_sure());
            let lengths = sure().map(|(documents, bead)| {
                [0, 1].map(|side| sides[side][documents[side]].characters(bead.runs[side].clone()))
            });
            model.lengths = model.lengths.refitted(&Vec::from_iter(lengths));
            model.priors = Priors::estimate(alignments.iter().map(|alignment| &alignment.beads[..]));
            model.lexicon = learn(
                sure()
                    .map(|(documents, bead)| {
                        [0, 1].map(|side| sides[side][documents[side]].words_of(bead.runs[side].clone()))
                    })
                    .collect(),
                &listed,
            )?;

            let later = align(&alignments, &model);
            let earlier = FxHashSet::from_iter(
                beads(&alignments).map(|(documents, bead)| (documents, bead.runs.clone())),
            );
            let new = beads(&later)
                .filter(|(documents, bead)| !earlier.contains(&(*documents, bead.runs.clone())))
                .count();
            alignments = later;
            if new as f32 <= CONVERGED_SHARE * earlier.len() as f32 {
                break;
            }
        }

        let mut trusted = Vec::new();
        for aligner in &with_vectors {
            let trust = vectors::trust(aligner.as_ref(), sides, &alignments)?;
            progress.note(format!("trust in {} for aligning sentences: {trust:.2}", aligner.name()));
            trusted.extend((trust > 0.0).then_some((aligner.as_ref(), trust)));
        }
        for alignment in alignments.iter_mut().filter(|alignment| !alignment.is_keyed && !trusted.is_empty())
        {
            step.advance(0)?;
            alignment.beads = vectors::realign(
                [0, 1].map(|side| &sides[side][alignment.documents[side]]),
                &alignment.beads,
                &model,
                &trusted,
            )?;
        }
        Ok(alignments)
    }
}
