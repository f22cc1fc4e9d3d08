//! Exports an embedder as ONNX.

use std::path::Path;

use kintok_base::error::{Error, Result, fail};
use kintok_base::progress::Progress;
use kintok_base::{files, output};
use serde::Serialize;

use super::adapt::model::inspect;
use crate::aligners::config::Precision;
use crate::checkpoint::{Activation, Dense, Layer, Pooling, SentenceModules};
use crate::traits::runtime::ModelKind;

/// What a program must know to use the file.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Exported {
    /// The pooling modes that turn the file's output into a sentence embedding, as sentence-transformers names them.
    pub pooling: Vec<&'static str>,
    /// The size of that embedding.
    pub dimensions: usize,
}

/// The `Dense` layers, if applying them to each token before pooling gives the same embedding as after it. Runtimes
/// do the pooling themselves, and nothing after it but the normalisation.
fn layers_before_pooling(modules: &SentenceModules) -> Option<Vec<&Dense>> {
    let count =
        modules.layers.iter().rposition(|layer| matches!(layer, Layer::Dense(_))).map_or(0, |last| last + 1);
    let commuting = modules.layers[..count].iter().map(|layer| match (layer, &modules.pooling[..]) {
        (Layer::Dense(dense), [Pooling::Cls | Pooling::LastToken]) => Some(dense),
        (Layer::Dense(dense), [Pooling::Mean]) if dense.activation == Activation::Identity => Some(dense),
        _ => None,
    });
    commuting.collect::<Option<_>>().filter(|_| modules.unsupported.is_empty())
}

/// Writes the embedder `name`, a folder or a Hub model, to `path`.
pub fn run(name: &Path, path: &Path, precision: Precision, progress: &Progress) -> Result<Exported> {
    if precision == Precision::F16 {
        fail!(Config, "ONNX Runtime has few f16 kernels for CPUs; set `precision` to f32 or int8");
    }
    let inputs =
        files::under(name).into_iter().filter(|file| !file.ends_with(".onnx")).map(|file| name.join(file));
    output::check_file(path, &Vec::from_iter(inputs))?;
    let (_, _, modules, kind) = inspect(name, progress)?;
    let advice = "export it with Optimum, or with sentence-transformers' ONNX backend";
    if kind != ModelKind::Embedder {
        return Err(Error::in_file(
            name,
            format!("is not an embedder, and its head would be lost; {advice}"),
        ));
    }
    let Some(layers) = layers_before_pooling(&modules) else {
        return Err(Error::in_file(
            name,
            format!("has layers after its pooling that an ONNX runtime would skip; {advice}"),
        ));
    };
    #[cfg(feature = "onnx")]
    {
        let width =
            crate::aligners::export_onnx(name, &layers, precision, path, progress).map_err(Error::Caller)?;
        let pooling = Vec::from_iter(modules.pooling.iter().map(|mode| mode.name()));
        Ok(Exported { dimensions: width * pooling.len(), pooling })
    }
    #[cfg(not(feature = "onnx"))]
    {
        let _ = (layers, precision);
        Err(Error::needs_feature("exporting to ONNX", "onnx"))
    }
}
