//! The `latqcd` command.

fn main() {}
