//! What keeps one caller from taking out another, or the operator.

pub mod descriptors;
mod quota;
mod weight;

pub use self::quota::{Quota, QuotaFull, Share};
pub use self::weight::JsonSize;
