//! The counting plan: the languages and the fitted aligner, learned from a bounded, seeded sample before any pair
//! is counted.

use indexmap::IndexSet;
use kintok_base::error::{Error, Result};
use kintok_base::files;
use kintok_base::progress::Progress;
use kintok_base::random::is_drawn;
use kintok_base::text::is_fragment;
use kintok_base::texts::Part;
use kintok_corpus::{Chunk, Corpus};
use kintok_vocab::Tokenizer;
use serde::{Deserialize, Serialize};

use super::lists::Lists;
use super::{AlreadyCounted, CountOptions};
use crate::context::{Context, Fitted, Linkers, Units};
use crate::grouping::{Knowledge, LinkCounts, Portion, Shard};
use crate::linking::{Batched, Batcher, CorpusSample, FIT_BYTES, Languages, check_pairs, tokenize_rows};
use crate::traits::{Sample, Sentence, Token};

/// The size in bytes of the sample from which unnamed languages are discovered.
const DISCOVERY_BYTES: f64 = (2 << 20) as f64;

/// Everything that workers must share so that a chunk gets the same links on any of them.
pub(crate) struct Plan {
    pub(super) tokenizer: Tokenizer,
    pub(super) shared: Shared,
    pub(super) fitted: Fitted,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Shared {
    pub parts: Vec<Part>,
    /// For each source, the language of each column. `None` means that each pair's languages are identified.
    pub columns: Vec<Option<Vec<usize>>>,
    pub languages: Languages,
    pub corpus: String,
    vocab_hash: String,
    pub knowledge: Knowledge,
    pub draw: RowDraw,
    pub counted_before: AlreadyCounted,
    /// A hash of the linkers' settings and the draw, which all shards of a corpus must share.
    linking: String,
}

/// The random sample of rows to link: `taken` rows out of `all`.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct RowDraw {
    pub taken: u64,
    pub all: u64,
    seed: u64,
}

/// The ids of a sentence's whole-word tokens, which identify its language. Punctuation, numbers and word
/// fragments are left out because many languages share them.
fn word_ids<'a>(Sentence { text, tokens, .. }: &'a Sentence<'_>) -> impl Iterator<Item = u32> + 'a {
    let words = tokens.iter().filter(|token| {
        text.get(token.span.clone())
            .is_none_or(|word| word.contains(char::is_alphabetic) && !is_fragment(text, &token.span))
    });
    words.map(|token| token.id)
}

/// Each column's index in `names`, or `None` for a source that names no language and may mix several.
fn name_columns(number: usize, part: &Part, names: &mut IndexSet<String>) -> Option<Vec<usize>> {
    if part.is_unnamed() {
        return None;
    }
    let column_names = (1..)
        .zip(&part.languages)
        .map(|(column, name)| name.clone().unwrap_or_else(|| format!("und-{number}.{column}")));
    let column_names: Vec<String> = column_names.collect();
    // Languages are numbered in the order of the column pairs, which puts a pivot language first.
    names.extend(part.pairs.iter().flatten().map(|&column| column_names[column].clone()));
    Some(column_names.iter().filter_map(|name| names.get_index_of(name)).collect())
}

/// A batcher for use before the languages are known. It labels each sentence with its column index.
struct ByColumn<'a>(&'a Plan);

impl Batcher for ByColumn<'_> {
    fn languages(&self) -> &[String] {
        &[]
    }

    fn tokenize(&self, text: &str) -> Result<Vec<Token>> {
        self.0.tokenize(text)
    }

    fn batch<'a>(&self, chunk: &'a Chunk, wants: &dyn Fn(u64) -> bool) -> Result<Batched<'a>> {
        tokenize_rows(self, chunk, &self.0.shared.parts[chunk.part as usize], wants)
    }
}

impl Batcher for Plan {
    fn languages(&self) -> &[String] {
        &self.shared.languages.names
    }

    fn tokenize(&self, text: &str) -> Result<Vec<Token>> {
        self.tokenizer.units(text)
    }

    fn batch<'a>(&self, chunk: &'a Chunk, wants: &dyn Fn(u64) -> bool) -> Result<Batched<'a>> {
        let RowDraw { taken, all, seed } = self.shared.draw;
        let mut batched =
            ByColumn(self).batch(chunk, &|row| wants(row) && is_drawn(row, taken, all, seed))?;
        if let Some(languages) = &self.shared.columns[chunk.part as usize] {
            batched.name_columns(languages);
            return Ok(batched);
        }
        let batch = &mut batched.batch;
        for pair in &batch.pairs {
            let languages =
                self.shared.languages.identify(pair.sides.map(|side| word_ids(&batch.sentences[side])));
            for (side, language) in pair.sides.into_iter().zip(languages) {
                batch.sentences[side].language = language;
            }
        }
        Ok(batched)
    }
}

impl Plan {
    pub fn fit(
        corpus: &Corpus,
        tokenizer: &Tokenizer,
        options: &CountOptions,
        linkers: &Linkers,
        lists: &Lists,
        counted_before: AlreadyCounted,
        progress: &Progress,
    ) -> Result<Self> {
        check_pairs(corpus, progress)?;
        linkers.hint_at_model(corpus.rows());
        let all = corpus.rows();
        let draw = RowDraw { taken: options.sample.unwrap_or(all).min(all), all, seed: options.seed };
        let mut names = IndexSet::new();
        let shared = Shared {
            parts: corpus.parts.clone(),
            columns: (1..)
                .zip(&corpus.parts)
                .map(|(number, part)| name_columns(number, part, &mut names))
                .collect(),
            languages: Languages::default(),
            corpus: corpus.fingerprint(),
            vocab_hash: tokenizer.vocab_hash(),
            knowledge: lists.resolve(tokenizer, progress)?,
            linking: files::hash(files::to_json(&(linkers.identity(), (draw.taken < all).then_some(draw)))),
            draw,
            counted_before,
        };
        let mut plan = Self { tokenizer: tokenizer.clone(), shared, fitted: Fitted::default() };
        plan.shared.languages.names = names.into_iter().collect();
        if plan.shared.columns.contains(&None) {
            plan.shared.languages = plan.discover_languages(corpus, progress)?;
        }

        if linkers.needs_fitting() {
            // With the `sample` option most rows are filtered out, so the byte budget is scaled up to make up for
            // it.
            let bytes = FIT_BYTES * all as f64 / draw.taken.max(1) as f64;
            let dictionaries = lists.dictionaries();
            plan.fitted = linkers.fit(&CorpusSample::new(corpus, &plan, bytes, &dictionaries))?;
        }
        Ok(plan)
    }

    fn discover_languages(&self, corpus: &Corpus, progress: &Progress) -> Result<Languages> {
        let by_column = ByColumn(self);
        let sample = CorpusSample::new(corpus, &by_column, DISCOVERY_BYTES, &[]);
        let (mut named, mut unnamed) = (Vec::new(), Vec::new());
        for index in 0..sample.batch_count() {
            sample.visit_batch(index, &mut |batch| match &self.shared.columns[sample.part_of(index)] {
                Some(columns) => named.extend(
                    batch
                        .sentences
                        .iter()
                        .map(|sentence| (columns[sentence.language], word_ids(sentence).collect())),
                ),
                None => unnamed.extend(
                    batch
                        .pairs
                        .iter()
                        .map(|pair| batch.sides(pair).map(|sentence| word_ids(sentence).collect())),
                ),
            })?;
        }
        let languages = Languages::discover(self.languages().to_vec(), &named, &unnamed);
        let found = languages.names.len() - self.languages().len();
        if found > 2 {
            progress.note(format!("found {found} languages in the pairs that name none"));
        }
        Ok(languages)
    }

    /// The batch of the rows of `chunk` that `wants` accepts, without the pairs that were counted before.
    pub(super) fn batch_to_count<'a>(
        &self,
        chunk: &'a Chunk,
        wants: &dyn Fn(u64) -> bool,
    ) -> Result<Batched<'a>> {
        let mut batched = self.batch(chunk, wants)?;
        batched.batch.pairs.retain(|pair| !self.shared.counted_before.skips(pair.number));
        Ok(batched)
    }

    /// Empty counts for `shard`, with its provenance filled in, to which its chunks' counts are added.
    pub fn empty_counts(&self, shard: Shard) -> LinkCounts {
        let linking = (shard != Shard::ALL).then(|| self.shared.linking.clone());
        let mut counts = self.blank_counts();
        counts.portions.push(Portion {
            corpus: self.shared.corpus.clone(),
            shard,
            linking,
            runs: self.shared.counted_before.runs.clone(),
        });
        counts.knowledge = self.shared.knowledge.clone();
        counts
    }

    pub(super) fn blank_counts(&self) -> LinkCounts {
        let mut counts = LinkCounts::default();
        counts.vocab_hash = Some(self.shared.vocab_hash.clone());
        counts.languages = self.languages().to_vec();
        counts
    }

    /// The plan as a message for workers that run the same version of kintok. It is not a saved format.
    pub(super) fn to_message(&self) -> String {
        files::to_json(&(self.tokenizer.to_json(), &self.shared, &self.fitted))
    }

    /// Reads what [`to_message`](Self::to_message) wrote.
    pub(super) fn from_message(
        message: &str,
        options: &CountOptions,
        context: &Context,
    ) -> Result<(Self, Linkers)> {
        let (tokenizer, shared, mut fitted): (String, Shared, Fitted) = serde_json::from_str(message)
            .map_err(|error| {
                Error::Invalid(format!(
                    "the plan is unreadable ({error}); run the same kintok on every worker"
                ))
            })?;
        let linkers = Linkers::choose(options.aligner(), &shared.parts, Units::Tokens, context)?;
        linkers.make_ready(&mut fitted)?;
        Ok((Self { tokenizer: Tokenizer::from_json(tokenizer)?, shared, fitted }, linkers))
    }
}
