//! The evidence of a neural aligner, or of a plugin that returns vectors.
//!
//! The affinity of two subword pieces is exp(κ · cosine), divided by its mean over the sentences nearby. The evidence is
//! weighted by the aligner's trust, which is measured on the pairs that the statistical rounds are sure of:
//!
//! ```text
//! accuracy = the share of those that it prefers to both neighbours      trust = clamp((accuracy − 0.6) / 0.3, 0, 1)
//! ```

use std::ops::Range;

use kintok_base::error::{Error, Result};
use rayon::prelude::*;

use super::band::Band;
use super::document::{Document, Passage};
use super::evidence::{Evidence, Mutual, reach};
use super::model::{Alignment, Model};
use super::search::Bead;
use crate::simd::{dot, normalise, widest};
use crate::traits::Aligner;

/// κ above.
const SHARPNESS: f32 = 15.0;
/// The odds of a piece that nothing translates.
const FLOOR: f32 = 0.3;
/// The weight of the evidence at full trust. The pieces of a sentence are far from independent.
const WEIGHT: f32 = 0.25;
const PROBE_PAIRS: usize = 60;
/// Pseudo-counts of right answers, so that an aligner is trusted if there are too few sure pairs to test it.
const PRIOR_CORRECT: f32 = 3.0;
/// A long document is realigned in passages of about this many pairs, so that few vectors are in memory at once.
const PASSAGE_PAIRS: usize = 300;
const BATCH_TEXTS: usize = 16;

/// The vectors of the pieces of some sentences, centred and of unit length.
struct Pieces {
    vectors: Vec<Vec<f32>>,
    /// The number of pieces before each sentence, and after the last.
    offsets: Vec<usize>,
}

impl Pieces {
    fn encode(texts: &[String], aligner: &dyn Aligner) -> Result<Self> {
        let limits = aligner.batch_limits();
        let encode = |texts: &[String]| {
            aligner.encode(&Vec::from_iter(texts.iter().map(String::as_str))).map_err(Error::Caller)
        };
        let size = limits.texts.min(BATCH_TEXTS);
        let encodings: Result<Vec<_>> = if limits.concurrent {
            texts.par_chunks(size).map(encode).collect()
        } else {
            texts.chunks(size).map(encode).collect()
        };
        let (mut vectors, mut offsets) = (Vec::new(), vec![0]);
        for encoding in encodings? {
            for sentence in 0..encoding.len() {
                vectors.extend(encoding.pieces(sentence).map(|(_, vector)| vector.to_vec()));
                offsets.push(vectors.len());
            }
        }
        if offsets.len() != texts.len() + 1 {
            return Err(Error::Invalid(format!(
                "{} returned {} rows for {} texts",
                aligner.name(),
                offsets.len() - 1,
                texts.len()
            )));
        }
        // The mean vector mostly encodes the language.
        let mut mean = vec![0.0; vectors.first().map_or(0, Vec::len)];
        vectors.iter().for_each(|vector| {
            mean.iter_mut().zip(vector).for_each(|(mean, value)| *mean += value / (vectors.len() + 1) as f32)
        });
        for vector in &mut vectors {
            vector.iter_mut().zip(&mean).for_each(|(value, mean)| *value -= mean);
            normalise(vector);
        }
        Ok(Self { vectors, offsets })
    }

    fn of(&self, sentences: Range<usize>) -> &[Vec<f32>] {
        &self.vectors[self.offsets[sentences.start]..self.offsets[sentences.end]]
    }

    /// The evidence for these sentences as translations of `given`.
    fn evidence(&self, given: &Self, band: &Band) -> Evidence {
        let affinities = (0..given.offsets.len() - 1).into_par_iter().map(|sentence| {
            let (own, others, mut affinities) =
                (self.of(reach(band, sentence)), given.of(sentence..sentence + 1), Vec::new());
            widest(
                #[inline(always)]
                || {
                    for vector in own {
                        let mut sum = 0.0;
                        for other in others {
                            sum += (SHARPNESS * dot(vector, other)).exp();
                        }
                        affinities.push(sum);
                    }
                },
            );
            affinities
        });
        let affinities: Vec<Vec<f32>> = affinities.collect();
        let first_piece = |sentence: usize| self.offsets[reach(band, sentence).start];
        // For each piece, the sum of its affinities, and the number of pieces that they are with.
        let mut totals = vec![(f32::MIN_POSITIVE, 0); self.vectors.len()];
        for (sentence, values) in affinities.iter().enumerate() {
            for (total, value) in totals[first_piece(sentence)..].iter_mut().zip(values) {
                *total = (total.0 + value, total.1 + given.of(sentence..sentence + 1).len());
            }
        }
        Evidence::new(band, &self.offsets, &vec![FLOOR; totals.len()], &given.offsets, |sentence| {
            let values = affinities[sentence].iter().zip(&totals[first_piece(sentence)..]);
            values.map(|(value, &(sum, count))| (1.0 - FLOOR) * value / sum * count as f32).collect()
        })
    }
}

fn evidence(texts: &[Vec<String>; 2], band: &Band, aligner: &dyn Aligner, trust: f32) -> Result<Mutual> {
    let (first, second) = (Pieces::encode(&texts[0], aligner)?, Pieces::encode(&texts[1], aligner)?);
    Ok(Mutual {
        directions: [first.evidence(&second, band), second.evidence(&first, &band.transposed())],
        weight: trust * WEIGHT,
    })
}

/// How far `aligner` is trusted for these documents, from 0 to 1.
pub fn trust(aligner: &dyn Aligner, sides: &[Vec<Document>; 2], alignments: &[Alignment]) -> Result<f32> {
    let sure = alignments.iter().flat_map(|alignment| {
        alignment.beads.iter().filter(|bead| bead.is_sure()).map(|bead| (alignment.documents, bead))
    });
    let sure = Vec::from_iter(sure.take(PROBE_PAIRS));
    if sure.len() < 3 {
        return Ok(1.0);
    }
    let texts = [0, 1].map(|side| {
        Vec::from_iter(
            sure.iter().map(|(documents, bead)| sides[side][documents[side]].text(bead.runs[side].clone())),
        )
    });
    let evidence = evidence(
        &texts,
        &Band::around(&Vec::from_iter((0..sure.len()).map(|index| [index; 2])), [sure.len(); 2]),
        aligner,
        1.0,
    )?;
    let ratio = |i: usize, j: usize| evidence.ratio(&[i..i + 1, j..j + 1]);
    let correct = (1..sure.len() - 1).filter(|&i| ratio(i, i) > ratio(i, i - 1).max(ratio(i, i + 1))).count();
    let accuracy = (correct as f32 + PRIOR_CORRECT) / ((sure.len() - 2) as f32 + PRIOR_CORRECT);
    Ok(((accuracy - 0.6) / 0.3).clamp(0.0, 1.0))
}

/// Aligns two documents again, near their earlier `beads`, with the evidence of `aligners`, each with its trust.
pub fn realign(
    documents: [&Document; 2],
    beads: &[Bead],
    model: &Model<'_>,
    aligners: &[(&dyn Aligner, f32)],
) -> Result<Vec<Bead>> {
    let (mut realigned, mut start, mut rest) = (Vec::new(), [0, 0], beads);
    loop {
        let cut =
            (PASSAGE_PAIRS..rest.len()).find(|&index| rest[index - 1].is_sure() && rest[index].is_sure());
        let (earlier, later) = rest.split_at(cut.unwrap_or(rest.len()));
        let end =
            [0, 1].map(|side| later.first().map_or(documents[side].len(), |bead| bead.runs[side].start));
        let passages = [0, 1].map(|side| Passage {
            document: documents[side],
            start: start[side],
            len: end[side] - start[side],
        });
        let moved = |bead: &Bead, place: &dyn Fn(usize, usize) -> usize| Bead {
            runs: [0, 1].map(|side| {
                place(bead.runs[side].start, start[side])..place(bead.runs[side].end, start[side])
            }),
            ..*bead
        };
        let earlier = Vec::from_iter(earlier.iter().map(|bead| moved(bead, &|at, start| at - start)));
        let chain = Vec::from_iter(earlier.iter().filter(|bead| bead.is_sure()).map(Bead::start));
        let band = Band::around(&chain, passages.map(|passage| passage.len));
        let texts = passages.map(|passage| {
            passage.range().map(|sentence| passage.document.text(sentence..sentence + 1)).collect()
        });
        let neural = aligners
            .iter()
            .map(|&(aligner, trust)| evidence(&texts, &band, aligner, trust))
            .collect::<Result<Vec<_>>>()?;
        realigned.extend(
            model
                .search(&passages, &band, &earlier, &neural)
                .0
                .iter()
                .map(|bead| moved(bead, &|at, start| at + start)),
        );
        if later.is_empty() {
            return Ok(realigned);
        }
        (start, rest) = (end, later);
    }
}
