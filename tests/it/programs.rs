//! The `exec:` component.
