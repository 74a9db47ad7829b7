//! The answer to a message that is past a limit.

use cameleer_runtime_agent::OverLimit;
use rmcp::ErrorData;

pub(super) fn error(limit: OverLimit) -> ErrorData {
    if limit.passes() {
        ErrorData::internal_error(format!("{limit}, so nothing ran; try again later"), None)
    } else {
        ErrorData::invalid_request(format!("{limit}, so nothing ran"), None)
    }
}
