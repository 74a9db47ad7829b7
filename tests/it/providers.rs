//! What each model provider is sent, and what is made of its answers.
