//! Training and running each kind of tokenizer, behind the one type [`Tokenizer`].
//!
//! ```
//! use kintok_base::{progress::Progress, texts::PlainLines};
//! use kintok_vocab::{Learner, Reserved, VocabOptions};
//!
//! let learner = Learner::new(&VocabOptions::default(), 263, Reserved::default())?;
//! let tokenizer = learner.learn(&PlainLines::new("the king\nthe king"), &Progress::default())?;
//!
//! let ids = tokenizer.encode("the king")?;
//! assert_eq!(tokenizer.id_to_token(ids[1]), Some("Ġking"));
//! assert_eq!(tokenizer.decode(&ids)?, "the king");
//! # Ok::<(), kintok_base::error::Error>(())
//! ```

mod algorithms;
pub mod explain;
mod extend;
mod file;
pub mod gate;
mod learn;
mod merging;
mod notation;
mod pretrained;
mod subwords;
mod table;
mod tokenizer;
mod training;
mod word_cache;
mod word_table;

pub use algorithms::byte_bpe::RankFile;
pub use algorithms::cobpe;
pub use algorithms::regex::{RegexTokenizer, SpecialTokens};
pub use algorithms::wordpiece::{Score, vocab_txt_json};
pub use extend::{ExtendOptions, ExtendTexts, NewToken, TargetPiece, TargetVocabulary, TokenFilter};
pub use file::AddedToken;
pub use learn::Learner;
pub use pretrained::TokenizerClass;
pub use table::{Algorithm, VocabOptions};
pub use tokenizer::{
    Draw, NormalForm, Position, Recognise, Segmentation, Token, Tokenizer, parse_with_crate,
};
pub use training::Reserved;
