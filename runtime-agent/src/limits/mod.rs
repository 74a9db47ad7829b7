//! What keeps one caller from taking out another, or the operator.

pub mod descriptors;
mod quota;
mod room;
mod settings;
mod shape;
mod weight;

pub use self::quota::{Quota, QuotaFull, Share};
pub use self::room::Room;
pub(crate) use self::settings::{LimitMet, Limits};
pub(crate) use self::shape::JsonLimits;
pub use self::weight::JsonSize;
