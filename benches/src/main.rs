//! The suites of `scripts/bench` that need a native client or the library. For Linux.

mod client;
mod daemon;
mod echo;
mod floor;
mod landing;
mod scale;
mod shares;
mod store;
mod table;
mod wire;

use anyhow::{Result, bail};

const MIB: usize = 1 << 20;

/// Returns random bytes, which do not compress.
fn noise(len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::fill(&mut bytes);
    bytes
}

fn main() -> Result<()> {
    match &Vec::from_iter(std::env::args().skip(1))[..] {
        [suite] if suite == "wire" => wire::calls(),
        [suite] if suite == "streams" => wire::streams(),
        [suite] if suite == "shares" => shares::run(),
        [suite] if suite == "scale" => scale::run(),
        [suite] if suite == "store" => store::run(),
        [suite] if suite == "landing" => landing::run(),
        [suite, part] if suite == "scale" && part == "changed" => scale::changed_files(),
        [role, folder, how] if role == "floor" => floor::serve(folder.as_ref(), how == "poll"),
        [role, port] if role == "echo" => echo::serve(port.parse()?),
        _ => bail!("this suite takes no arguments; see \"scripts/bench --help\""),
    }
}
