//! Archives and compressed files. They are read with the reader of the `archive:` source.

mod compress;
mod members;
mod tar;
mod unzip;
mod zip;

use super::{Arguments, Command, Failure, Outcome, Process};

pub(super) const COMMANDS: &[&[Command]] =
    &[&[tar::TAR, zip::ZIP, unzip::UNZIP], compress::COMMANDS];
