//! Lending a workspace out as ordinary files, for a program that has no mount, and taking back
//! what it did to them.

mod doubts;
mod intake;
mod outline;
mod permit;
mod take_back;

pub use self::{
    intake::Left,
    outline::{Outline, Piece},
    take_back::{Loan, Returned},
};
