//! The families of encoders. Each reads its `config.json` and says which tensors form which blocks.

mod bert;
mod distilbert;
mod modernbert;
mod xlm_roberta;

use super::architecture::Description;

/// Generates the public enum of families and the private table from one list.
macro_rules! families {
    ($($(#[$attribute:meta])* $name:ident => $description:expr,)*) => {
        /// An architecture that the backends run.
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum Family {
            $($(#[$attribute])* $name,)*
        }

        /// In the order of [`Family`]'s variants.
        pub const FAMILIES: &[Description] = &[$($description,)*];
    };
}

families! {
    /// BERT.
    Bert => bert::FAMILY,
    /// XLM-R.
    XlmRoberta => xlm_roberta::FAMILY,
    /// DistilBERT.
    DistilBert => distilbert::FAMILY,
    /// ModernBERT, which is also mmBERT's architecture.
    ModernBert => modernbert::FAMILY,
}
