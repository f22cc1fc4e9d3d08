//! All that one round knows, and the alignment of two documents with it.

use std::ops::Range;

use super::band::{Band, RADIUS};
use super::document::{Document, Passage};
use super::evidence::Mutual;
use super::lengths::LengthModel;
use super::lexicon::Lexicon;
use super::search::{Bead, Priors, best_path};
use super::times::TimeEvidence;
use super::vocabulary::Vocabulary;
use super::{anchors, keys};

pub struct Model<'a> {
    pub vocabulary: &'a Vocabulary,
    pub lexicon: Lexicon,
    pub lengths: LengthModel,
    pub priors: Priors,
}

/// The sentence pairs of two documents.
#[derive(Clone)]
pub struct Alignment {
    /// The index of each document on its side.
    pub documents: [usize; 2],
    pub beads: Vec<Bead>,
    /// The log-likelihood ratio of the documents being translations of each other.
    pub odds: f32,
    /// Whether the pairs were joined by their keys, and so are final.
    pub is_keyed: bool,
}

impl Model<'_> {
    /// The best beads in `band` and their log odds. `earlier` are the last round's, and `neural` is further evidence.
    pub fn search(
        &self,
        passages: &[Passage<'_>; 2],
        band: &Band,
        earlier: &[Bead],
        neural: &[Mutual],
    ) -> (Vec<Bead>, f32) {
        let (lexical, topics) = self.lexicon.evidence(passages, band, self.vocabulary);
        let (lengths, times) = (self.lengths.evidence(passages), TimeEvidence::new(passages, earlier));
        let ratio = |runs: &[Range<usize>; 2]| {
            let further = neural
                .iter()
                .map(|evidence| evidence.ratio(runs))
                .chain(times.as_ref().map(|times| times.ratio(runs)));
            further.fold(lengths.ratio(runs) + lexical.ratio(runs), |sum, ratio| sum + ratio)
        };
        let (beads, odds) = best_path(band, &self.priors, ratio);
        let topic: f32 = beads
            .iter()
            .flat_map(|bead| (0..2).flat_map(|side| &topics[side][bead.runs[side].clone()]))
            .sum();
        (beads, odds + topic)
    }

    /// Aligns the documents with these indices. `earlier` is the last round's result for the same two.
    pub fn align(
        &self,
        sides: &[Vec<Document>; 2],
        documents: [usize; 2],
        earlier: Option<&Alignment>,
    ) -> Alignment {
        if let Some(earlier) = earlier.filter(|earlier| earlier.is_keyed) {
            return earlier.clone();
        }
        let passages = [0, 1].map(|side| sides[side][documents[side]].whole());
        if let Some((beads, odds)) = keys::join(&passages, &self.lengths) {
            return Alignment { documents, beads, odds, is_keyed: true };
        }
        let earlier = earlier.map_or(&[][..], |earlier| &earlier.beads);
        let end = passages.map(|passage| passage.len);
        let chain = if end[0].min(end[1]) > RADIUS {
            anchors::chain(&passages, self.vocabulary, &self.lexicon, earlier)
        } else {
            Vec::new()
        };
        let (beads, odds) = self.search(&passages, &Band::around(&chain, end), earlier, &[]);
        Alignment { documents, beads, odds, is_keyed: false }
    }
}
