//! What keeps one caller from taking out another, or the operator.

pub mod descriptors;
mod quota;
mod shape;
mod weight;

pub use self::quota::{Quota, QuotaFull, Share};
pub(crate) use self::shape::JsonLimits;
pub use self::weight::JsonSize;
