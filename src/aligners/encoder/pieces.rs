//! Tokenizes text with a model's own tokenizer, into windows that fit its maximum length.

use std::ops::Range;

use anyhow::{Context, Result};
use kintok_base::files;
use kintok_base::text::char_spans;

use super::model::EncoderModel;

pub struct Window {
    pub ids: Vec<u32>,
    /// Each piece's span in the text. It is empty for special tokens and other pieces that get no vector.
    pub spans: Vec<Range<usize>>,
}

pub struct Pieces {
    tokenizer: tokenizers::Tokenizer,
    start_id: u32,
    end_id: u32,
    /// The ids of `[UNK]` and of a lone `▁`, whose vectors say nothing about a word.
    blanks: Vec<u32>,
    max_length: usize,
    pub dim: usize,
}

impl Pieces {
    pub fn load(model: &EncoderModel) -> Result<Self> {
        let path = model.folder.require(&["tokenizer.json", "vocab.txt"])?;
        let json = if path.ends_with("vocab.txt") {
            kintok_vocab::vocab_txt_json(&path, model.folder.as_ref())?
        } else {
            files::read_text(&path)?
        };
        let mut tokenizer =
            kintok_vocab::parse_with_crate(&json).map_err(|cause| files::damaged(&path, cause))?;
        tokenizer.set_encode_special_tokens(!model.keeps_blank_pieces);
        let id = |names: [&str; 3]| {
            names
                .iter()
                .find_map(|name| tokenizer.token_to_id(name))
                .with_context(|| format!("{} has no {}", path.display(), names[0]))
        };
        let (start_id, end_id) = (id(["[CLS]", "<s>", "<bos>"])?, id(["[SEP]", "</s>", "<eos>"])?);
        let blank_names = if model.keeps_blank_pieces { &[][..] } else { &["[UNK]", "<unk>", "▁"] };
        let blanks = blank_names.iter().filter_map(|name| tokenizer.token_to_id(name)).collect();
        Ok(Self { tokenizer, start_id, end_id, blanks, max_length: model.max_length, dim: model.shape.width })
    }

    /// Windows that cover the text and overlap by a quarter.
    pub fn windows(&self, text: &str) -> Result<Vec<Window>> {
        let encoding = self.tokenizer.encode(text, false).map_err(anyhow::Error::from_boxed)?;
        let ids = encoding.get_ids();
        let offsets = ids.iter().zip(encoding.get_offsets());
        let spans = char_spans(
            text,
            offsets.map(|(id, &(start, end))| if self.blanks.contains(id) { 0..0 } else { start..end }),
        );
        let (size, overlap) = (self.max_length - 2, self.max_length / 4);
        let mut windows = Vec::new();
        for start in (0..ids.len()).step_by(size - overlap) {
            // If the remainder lies within the overlap, the previous window has covered it.
            if start > 0 && start + overlap >= ids.len() {
                break;
            }
            let part = start..ids.len().min(start + size);
            let mut own_spans = vec![0..0; part.len() + 2];
            own_spans[1..=part.len()].clone_from_slice(&spans[part.clone()]);
            windows.push(Window {
                ids: [&[self.start_id], &ids[part], &[self.end_id]].concat(),
                spans: own_spans,
            });
        }
        Ok(windows)
    }
}
