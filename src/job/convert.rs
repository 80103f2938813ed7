//! Rewriting a gauge file.
