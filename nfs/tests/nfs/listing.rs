//! Listings and their cookies.

use std::collections::BTreeSet;

use crate::{client::*, fixture::Fixture};

/// Returns a directory with `count` names, of which every third is a link to one file.
fn crowded(client: &mut Client, count: usize) -> nfs_fh3 {
    let dir = client.find("dir").unwrap();
    let file = client.find("dir/inner").unwrap();
    for number in 1..count {
        let link = at(&dir, &format!("{number}{}", "-".repeat(number % 7)));
        match number % 3 {
            0 => drop(client.request(LINK3args { file: file.clone(), link }).unwrap()),
            _ => drop(client.create(link).unwrap()),
        }
    }
    dir
}

fn plus(dir: &nfs_fh3, cookie: u64, maxcount: u32) -> READDIRPLUS3args {
    // No verifier is ever checked.
    let dir = dir.clone();
    let cookieverf = cookieverf3([9; 8]);
    READDIRPLUS3args { dir, cookie, cookieverf, dircount: maxcount, maxcount }
}

#[test]
fn both_listings_give_each_name_once_with_the_same_cookie_in_pages_of_any_size() {
    let fixture = Fixture::new();
    let mut client = fixture.mount("/w");
    let dir = crowded(&mut client, 100);
    let (whole, is_end) = client.page(&dir, 0, 1 << 20).unwrap();
    assert!(is_end && whole.iter().map(|(name, _)| name).collect::<BTreeSet<_>>().len() == 102);

    for size in (290..900).step_by(7) {
        let mut plain = Vec::<(String, u64)>::new();
        let mut detailed = Vec::<(String, u64)>::new();
        while plain.len() < whole.len() {
            plain.extend(client.page(&dir, plain.last().map_or(0, |e| e.1), size).unwrap().0);
        }
        loop {
            let args = plus(&dir, detailed.last().map_or(0, |entry| entry.1), size);
            let page = client.request(args).unwrap();
            assert!(page.packed_size() <= size as usize);
            detailed.extend(page.reply.entries.0.iter().map(|e| (text(&e.name), e.cookie)));
            if page.reply.eof {
                break;
            }
        }
        assert_eq!([&plain, &detailed], [&whole; 2]);
    }
    assert_eq!(client.page(&dir, 0, 110).err(), Some(NFS3ERR_TOOSMALL));
}

#[test]
fn readdirplus_gives_the_handles_and_attributes_that_lookup_does() {
    let fixture = Fixture::new();
    let mut client = fixture.mount("/w");
    let dir = crowded(&mut client, 10);
    let entries = client.request(plus(&dir, 0, 1 << 20)).unwrap().reply.entries.0;
    assert_eq!(entries.len(), 12);
    for entry in entries {
        let found = client.request(LOOKUP3args { what: at(&dir, &text(&entry.name)) }).unwrap();
        assert_eq!(format!("{:?}", entry.name_attributes), format!("{:?}", found.obj_attributes));
        assert_eq!(entry.fileid, found.obj_attributes.unwrap().fileid);
        assert_eq!(entry.name_handle.unwrap(), found.object);
    }
}

#[test]
fn a_cookie_outlives_its_entry_and_the_server() {
    let fixture = Fixture::new();
    let mut client = fixture.mount("/w");
    let dir = crowded(&mut client, 60);
    let whole = client.page(&dir, 2, 1 << 20).unwrap().0;
    for (name, _) in &whole[..30] {
        client.request(REMOVE3args { object: at(&dir, name) }).unwrap();
    }
    for fixture in [&fixture, &fixture.after_kill()] {
        for (after, from) in [(0, 30), (29, 30), (44, 45), (59, 60)] {
            let page = fixture.connect().page(&dir, whole[after].1, 1 << 20);
            assert_eq!(page, Ok((whole[from..].to_vec(), true)));
        }
        assert_eq!(fixture.connect().page(&dir, u64::MAX, 4096), Ok((Vec::new(), true)));
    }
}

#[test]
fn a_listing_under_way_meets_no_entry_twice_while_each_is_renamed() {
    let fixture = Fixture::new();
    let mut client = fixture.mount("/w");
    let dir = crowded(&mut client, 60);
    let mut cookie = 2;
    let mut met = 0;
    while let [(name, next), ..] = &client.page(&dir, cookie, 200).unwrap().0[..] {
        assert!(!name.starts_with("new"));
        let to = at(&dir, &format!("new{name}"));
        client.request(RENAME3args { from: at(&dir, name), to }).unwrap();
        (cookie, met) = (*next, met + 1);
    }
    assert_eq!(met, 60);
}
