//! `latqcd report`.

use crate::comm::Comm;
use crate::job::JobError;

#[derive(clap::Args)]
pub struct Arguments {}

pub fn run(_: &Arguments, _: &Comm) -> Result<(), JobError> {
    todo!()
}
