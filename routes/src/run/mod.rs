//! What a compiled route works with while it runs.

pub(crate) mod consumer;
pub(crate) mod descriptors;
pub(crate) mod exception;
pub(crate) mod exchange;
pub(crate) mod exits;
pub(crate) mod headers;
pub(crate) mod pipeline;
pub(crate) mod program;
pub(crate) mod value;

pub use self::exception::Exception;
pub use self::exchange::Exchange;
pub use self::headers::Headers;
