//! Tests of an in-process server, through a client that uses another library's XDR encoding.

mod access;
mod client;
mod decoder;
mod disk;
mod fixture;
mod limits;
mod listing;
mod macos;
mod overview;
mod procedures;
mod retransmissions;
mod sources;
