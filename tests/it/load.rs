//! No caller can take out another caller, or the operator.
