//! Rules and settings that cannot work, and must not pass.
