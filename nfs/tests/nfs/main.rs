//! A server in this process, and a client whose encoding is another library's.

mod access;
mod client;
mod decoder;
mod disk;
mod limits;
mod listing;
mod macos;
mod overview;
mod procedures;
mod repeats;
mod rig;
mod sources;
