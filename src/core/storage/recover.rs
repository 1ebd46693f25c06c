//! Opens a store: loads the saved catalog, then applies each later record up to the first damaged
//! one.

use super::{
    Storage,
    catalog::{Catalog, Record, Span},
    catalog_files,
    disk::Disk,
    format, frame,
    heap::Heap,
    host_disk,
};
use crate::{Error, ErrorKind, Result};

/// Numbers below this one are the root and the directory cookies of `.` and `..`.
pub(super) const FIRST_NUMBER: u64 = 3;
/// More node numbers or chains than are given out in the second that a power cut can lose.
const LOST_NUMBERS: u64 = 1 << 20;

/// Brings both heaps to the last intact state, and returns its catalog.
pub(super) fn recover(storage: &Storage, log: &Heap) -> Result<Catalog> {
    let Storage { disk, data, aliases, .. } = storage;
    let disk = &**disk;
    let names = disk.list().map_err(|cause| Error::disk("the folder", cause))?;
    if !names.iter().any(|name| name == format::FILE) {
        initialise(disk, &names)?;
    }
    format::check(disk)?;
    let mut catalog = catalog_files::load(disk)?;
    log.register_files(&names)?;
    data.register_files(&names)?;
    aliases.register_files(&names)?;

    let log_durable = catalog.log_end;
    let data_durable = catalog.data_end;
    loop {
        match take_next_record(&mut catalog, log, storage) {
            Ok(()) => {}
            Err(error) if error.kind() == ErrorKind::Damaged => break,
            // The record may be intact, so a read error must not cut it off.
            Err(error) => return Err(error),
        }
    }
    log.resume(log_durable, catalog.log_end)?;
    data.resume(data_durable, catalog.data_end)?;
    if !catalog.closed {
        catalog.next_number += LOST_NUMBERS;
        catalog.next_chain += LOST_NUMBERS;
    }
    catalog.closed = false;
    Ok(catalog)
}

/// Makes an empty store, unless the folder holds files of something else.
fn initialise(disk: &dyn Disk, names: &[String]) -> Result<()> {
    let [first_copy, second_copy] = catalog_files::FILES;
    let harmless = [host_disk::LOCK, format::TEMP_FILE, first_copy, second_copy];
    if let Some(name) = names.iter().find(|name| !harmless.contains(&name.as_str())) {
        return Err(Error::damaged(format_args!("it holds {name:?} but no file \"format\"")));
    }
    let empty =
        Catalog { closed: true, next_number: FIRST_NUMBER, next_chain: 1, ..<_>::default() };
    catalog_files::rewrite(disk, &empty, false)?;
    format::write(disk)
}

/// Applies the record after the catalog's end. Fails with `Damaged` if there is no intact one.
fn take_next_record(catalog: &mut Catalog, log: &Heap, storage: &Storage) -> Result<()> {
    let address = catalog.log_end;
    let segment = log.segment(address)?;
    let mut header = [0; frame::HEADER];
    segment.read(&mut header, address)?;
    let left = (segment.start + segment.size()?).saturating_sub(address);
    let len = frame::len(&header).filter(|&len| len <= left).ok_or(ErrorKind::Damaged)?;
    let mut bytes = vec![0; len as usize];
    segment.read(&mut bytes, address)?;
    let record: Record<'_> = frame::open(address, &bytes).ok_or(ErrorKind::Damaged)?;
    record.blobs.iter().try_for_each(|&blob| storage.verify_blob(blob))?;
    catalog.apply(Span { address, len }, &record);
    Ok(())
}
