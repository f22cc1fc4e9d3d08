//! The command that scores a model on the user's test data.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use kintok_base::error::excerpt;

use super::output::{Output, table};
use super::reading::SourceFlags;
use crate::jobs::evaluate::{self, EvaluateOptions, LanguageScore, Miss, ModelScores};

#[derive(Args)]
pub struct EvalModel {
    /// An embedder or a classifier, adapted or not: a folder or a Hub name
    dir: PathBuf,
    #[command(flatten)]
    options: EvaluateOptions,
    #[command(flatten)]
    read: SourceFlags,
}

fn summary(ModelScores { source, languages }: &ModelScores) -> Vec<String> {
    let share = |value: Option<f64>| value.map_or("-".into(), |value| format!("{value:.1}%"));
    let headings =
        ["language", "queries", "candidates", "unadapted", "this model", &format!("in {source} (ceiling)")];
    let rows = languages.iter().map(|score| {
        let counts = [score.language.clone(), score.queries.to_string(), score.candidates.to_string()];
        [counts, [score.unadapted, Some(score.accuracy), score.source_accuracy].map(share)].concat()
    });
    let mut lines = vec!["top-1 accuracy".to_owned()];
    lines.extend(table(&Vec::from_iter([headings.map(String::from).into()].into_iter().chain(rows))));
    for LanguageScore { language, left_out, worst, .. } in languages {
        lines.extend((*left_out > 0).then(|| {
            format!("{language}: {left_out} rows are left out, since the model was adapted on them")
        }));
        lines.extend((!worst.is_empty()).then(|| format!("\nworst cases in {language}:")));
        for Miss { query, expected, found, rank } in worst {
            let [query, expected, found] = [query, expected, found].map(|text| excerpt(text));
            lines.extend([
                format!("  {query}"),
                format!("    chosen: {found}"),
                format!("    right, at rank {rank}: {expected}"),
            ]);
        }
    }
    lines
}

impl EvalModel {
    pub fn run(mut self, output: &mut Output) -> Result<()> {
        let options = &mut self.options;
        self.read.apply(if options.pairs.is_empty() { &mut options.queries } else { &mut options.pairs })?;
        options.answers.iter_mut().for_each(|answers| self.read.apply_to_any(answers));
        let scores = evaluate::run(&self.dir, options, &self.read.options(), &output.context())?;
        output.report(&scores, summary(&scores))
    }
}
