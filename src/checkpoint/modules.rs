//! `modules.json`: the stages by which sentence-transformers turns a model's hidden states into one embedding.

use std::collections::BTreeMap;
use std::fs;

use kintok_base::error::{Error, Result};
use kintok_base::files;
use kintok_base::folder::Folder;
use serde::Deserialize;
use serde_json::Value;

use super::tensors;

const MODULES_FILE: &str = "modules.json";

/// A way to reduce the hidden states of a text's tokens to one vector.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Pooling {
    /// The first token's state.
    Cls,
    /// The maximum of each dimension.
    Max,
    /// The mean.
    Mean,
    /// The sum, divided by the square root of the length.
    MeanSqrtLength,
    /// A mean in which each token is weighted by its position, counted from 1.
    WeightedMean,
    /// The last token's state.
    LastToken,
}

/// Each mode with its name in a recent config and its flag in an older one, in the order of concatenation.
const POOLING_MODES: [(Pooling, &str, &str); 6] = [
    (Pooling::Cls, "cls", "pooling_mode_cls_token"),
    (Pooling::Max, "max", "pooling_mode_max_tokens"),
    (Pooling::Mean, "mean", "pooling_mode_mean_tokens"),
    (Pooling::MeanSqrtLength, "mean_sqrt_len_tokens", "pooling_mode_mean_sqrt_len_tokens"),
    (Pooling::WeightedMean, "weightedmean", "pooling_mode_weightedmean_tokens"),
    (Pooling::LastToken, "lasttoken", "pooling_mode_lasttoken"),
];

impl Pooling {
    /// The mode's name in sentence-transformers.
    pub fn name(self) -> &'static str {
        POOLING_MODES[self as usize].1
    }

    /// The modes that a `Pooling` module's config lists, or `None` if one is unknown.
    fn listed_in(config: &Value) -> Option<Vec<Self>> {
        let named = |name: &Value| POOLING_MODES.iter().find(|mode| name == mode.1).map(|mode| mode.0);
        match &config["pooling_mode"] {
            Value::Null => {
                Some(POOLING_MODES.iter().filter(|mode| config[mode.2] == true).map(|mode| mode.0).collect())
            }
            Value::Array(names) => names.iter().map(named).collect(),
            name => Some(vec![named(name)?]),
        }
    }
}

/// The activation function of a [`Dense`] layer.
#[derive(Debug, Clone, Copy, PartialEq)]
#[expect(missing_docs, reason = "these are PyTorch's names")]
pub enum Activation {
    Identity,
    Tanh,
    Relu,
}

/// A linear layer on the pooled vector.
#[derive(Debug, Clone)]
pub struct Dense {
    /// The `[outputs, inputs]` matrix, row-major.
    pub weight: Vec<f32>,
    /// One value for each output. It is all zeros for a layer without a bias.
    pub bias: Vec<f32>,
    /// The function that is applied to the result.
    pub activation: Activation,
}

/// A stage after pooling.
#[derive(Debug, Clone)]
pub enum Layer {
    /// A linear layer.
    Dense(Dense),
    /// Scaling to unit length.
    Normalize,
}

/// How a model embeds a text. A folder without `modules.json` gets mean pooling, as in sentence-transformers.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct SentenceModules {
    /// The pooling modes, whose results are concatenated.
    pub pooling: Vec<Pooling>,
    /// The stages after pooling, in order.
    pub layers: Vec<Layer>,
    /// Whether the folder has a `modules.json`.
    pub is_declared: bool,
    /// The class names of the modules that kintok cannot run.
    pub unsupported: Vec<String>,
    /// The subfolders that hold modules.
    pub folders: Vec<String>,
    /// The most tokens of a text, if the model sets a limit below its tokenizer's.
    pub max_length: Option<usize>,
    /// The texts that are put before an input, by name, such as `query`.
    pub prompts: BTreeMap<String, String>,
    /// The prompt that is used when none is named. It may be empty.
    pub default_prompt: String,
    /// Whether a prompt's tokens are pooled with the text's.
    pub pools_prompt: bool,
}

#[derive(Deserialize)]
struct Module {
    path: String,
    #[serde(rename = "type")]
    class: String,
}

impl Module {
    fn file(&self, name: &str) -> String {
        if self.path.is_empty() { name.to_owned() } else { format!("{}/{name}", self.path) }
    }

    /// Reads a `Dense` module, or returns `None` if its activation is not supported.
    fn dense(&self, folder: &dyn Folder) -> Result<Option<Dense>> {
        let config = folder.json(&self.file("config.json"))?;
        let activation = match config["activation_function"].as_str().and_then(|name| name.rsplit('.').next())
        {
            Some("Identity") => Activation::Identity,
            Some("Tanh") => Activation::Tanh,
            Some("ReLU") => Activation::Relu,
            _ => return Ok(None),
        };
        let path = folder.require(&[&self.file("model.safetensors"), &self.file("pytorch_model.bin")])?;
        let bytes = fs::read(&path).map_err(Error::io(&path))?;
        let listed = tensors::list(&path, &bytes)?;
        let find = |wanted: &str| listed.iter().find(|(name, _)| name == wanted).map(|(_, stored)| stored);
        let decode = |stored: &tensors::Stored| tensors::decode(stored.dtype, &bytes[stored.bytes.clone()]);
        let Some(weight) =
            find("linear.weight").filter(|weight| weight.shape.len() == 2 && !weight.is_transposed)
        else {
            return Err(files::damaged(&path, "it has no matrix linear.weight"));
        };
        let bias = find("linear.bias").map_or_else(|| Ok(vec![0.0; weight.shape[0]]), decode)?;
        Ok(Some(Dense { weight: decode(weight)?, bias, activation }))
    }
}

impl SentenceModules {
    /// The first of the prompts with these `names` that the model has, or else its default one.
    pub fn prompt(&self, names: &[&str]) -> &str {
        let mut named = names.iter().filter_map(|name| self.prompts.get(*name));
        named.find(|prompt| !prompt.is_empty()).unwrap_or(&self.default_prompt)
    }

    /// Reads the modules of the model in `folder`.
    pub fn read(folder: &dyn Folder) -> Result<Self> {
        let mut modules = Self {
            pooling: vec![Pooling::Mean],
            layers: Vec::new(),
            is_declared: false,
            unsupported: Vec::new(),
            folders: Vec::new(),
            max_length: None,
            prompts: BTreeMap::new(),
            default_prompt: String::new(),
            pools_prompt: true,
        };
        let Some(path) = folder.optional(MODULES_FILE)? else { return Ok(modules) };
        modules.is_declared = true;
        modules.max_length = folder.json("sentence_bert_config.json")?["max_seq_length"]
            .as_u64()
            .map(|length| length as usize);
        let mut settings = folder.json("config_sentence_transformers.json")?;
        modules.prompts = serde_json::from_value(settings["prompts"].take()).unwrap_or_default();
        let default_prompt =
            settings["default_prompt_name"].as_str().and_then(|name| modules.prompts.get(name));
        modules.default_prompt = default_prompt.cloned().unwrap_or_default();

        for module in files::read_json::<Vec<Module>>(&path)? {
            let class = module.class.rsplit('.').next().unwrap_or_default();
            let is_in_subfolder = !["", "."].contains(&module.path.as_str());
            modules.folders.extend(is_in_subfolder.then(|| module.path.clone()));
            let is_supported = match class {
                "Transformer" => !is_in_subfolder,
                // Dropout does nothing at inference.
                "Dropout" => true,
                "Pooling" => {
                    let config = folder.json(&module.file("config.json"))?;
                    modules.pools_prompt = config["include_prompt"] != false;
                    let modes = Pooling::listed_in(&config);
                    modes.filter(|modes| !modes.is_empty()).map(|modes| modules.pooling = modes).is_some()
                }
                "Dense" => {
                    module.dense(folder)?.map(|dense| modules.layers.push(Layer::Dense(dense))).is_some()
                }
                "Normalize" => {
                    modules.layers.push(Layer::Normalize);
                    true
                }
                _ => false,
            };
            if !is_supported {
                modules.unsupported.push(class.to_owned());
            }
        }
        Ok(modules)
    }
}
