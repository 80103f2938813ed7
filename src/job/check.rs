//! Checking a deck without running it.
