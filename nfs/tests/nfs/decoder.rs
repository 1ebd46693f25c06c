//! Calls that are wrong, cut short or damaged at random.

use crate::{client::*, fixture::Fixture};

const GARBAGE_ARGS: [u32; 5] = [1, 0, 0, 0, 4];

#[test]
fn a_wrong_head_gets_the_refusal_that_names_it() {
    let fixture = Fixture::new();
    let mut client = fixture.connect();
    let bad_credentials = &[1, 1, 1, 1][..];
    for (word, value, refusal) in [
        (2, 3, &[1, 1, 0, 2, 2][..]),
        (3, 100_227, &[1, 0, 0, 0, 1]),
        (4, 2, &[1, 0, 0, 0, 2, 3, 3]),
        (4, 4, &[1, 0, 0, 0, 2, 3, 3]),
        (5, 22, &[1, 0, 0, 0, 3]),
        (5, 1, &GARBAGE_ARGS),
        (6, 6, bad_credentials),
        (7, u32::MAX, bad_credentials),
        (9, 256, bad_credentials),
        (12, 17, bad_credentials),
    ] {
        let mut call = words(&client.encode_to([PROGRAM, 3, 0], &Void));
        call[word] = value;
        assert_eq!(words(&client.exchange(&bytes(&call))[4..]), refusal, "word {word}");
    }
    assert!(client.is_served());
}

#[test]
fn what_is_no_call_ends_only_its_own_connection() {
    let fixture = Fixture::new();
    let mut bystander = fixture.connect();
    for record in [Vec::new(), vec![1; 7], bytes(&[1, 1, 0, 0, 0, 0])] {
        let mut client = fixture.connect();
        client.send(&record);
        assert_eq!(client.receive(), None);
        assert!(bystander.is_served());
    }
}

#[test]
fn a_call_that_is_cut_anywhere_is_refused_and_changes_nothing() {
    let fixture = Fixture::new();
    let mut client = fixture.mount("/w");
    for call in client.one_of_each() {
        for len in Client::HEAD..call.len() {
            let reply = client.exchange(&call[..len]);
            assert_eq!(words(&reply[4..]), GARBAGE_ARGS, "{len} bytes of {}", number(&call));
        }
    }
    assert!(fixture.changes().is_empty());
}

#[test]
fn a_write_whose_count_is_not_its_length_is_refused() {
    let fixture = Fixture::new();
    let mut client = fixture.mount("/w");
    let file = client.find("base").unwrap();
    let args = WRITE3args { count: 9, ..write(&file, 0, b"x", stable_how::FILE_SYNC) };
    assert_eq!((client.request(args).err(), fixture.changes()), (Some(NFS3ERR_INVAL), Vec::new()));
}

/// Returns a copy of `call` with one to three random mutations.
fn damage(random: &mut fastrand::Rng, call: &[u8], others: &[Vec<u8>]) -> Vec<u8> {
    const EDGES: [u32; 10] = [0, 1, 2, 3, 255, 1 << 20, 999_999_999, (1 << 31) - 1, 1 << 31, !0];
    // The first word after the first handle. Damage to that handle ends a call before the rest is
    // decoded.
    const TAIL: usize = Client::HEAD / 4 + 11;
    let mut call = words(call);
    for _ in 0..random.usize(1..4) {
        let first = if call.len() > TAIL && random.u8(..8) > 0 { TAIL } else { 2 };
        let index = random.usize(first..call.len());
        match random.u8(..8) {
            0..4 => call[index] = EDGES[random.usize(..EDGES.len())],
            4 => call[index] ^= 1 << random.u32(..32),
            5 => call.insert(index, random.u32(..3)),
            6 => call[5] = random.u32(..23),
            _ => call.extend(words(&others[random.usize(..others.len())]).iter().skip(TAIL)),
        }
    }
    call[0] = random.u32(..);
    bytes(&call)
}

/// Set `SANDFS_SEED` to get other mutations.
#[test]
#[cfg_attr(windows, ignore = "takes minutes under Wine")]
fn every_damaged_call_gets_a_reply_that_is_well_formed() {
    let seed = std::env::var("SANDFS_SEED").map_or(1, |seed| seed.parse().unwrap());
    let mut random = fastrand::Rng::with_seed(seed);
    let mut carried_out = 0;
    for round in 0..40 {
        let fixture = Fixture::new();
        let mut client = fixture.mount("/w");
        client.uid *= round % 2;
        let mut calls = client.one_of_each();
        calls.push(client.encode_to([mount::PROGRAM, 3, 1], &Opaque::borrowed(b"/w/dir")));
        let top = fixture.mount("/").root;
        let dir = top.clone();
        let cookieverf = cookieverf3::default();
        calls.push(client.encode(&READDIR3args { dir, cookie: 0, cookieverf, count: 4096 }));
        calls.push(client.encode(&LOOKUP3args { what: at(&top, "w") }));
        for _ in 0..1000 {
            let original = &calls[random.usize(..calls.len())];
            let call = damage(&mut random, original, &calls);
            let reply = client.exchange(&call);
            let is_accepted = words(&reply[4..]).starts_with(&[1, 0, 0, 0, 0]);
            if is_accepted && words(&call)[3] == PROGRAM && number(&call) != 0 {
                carried_out += u32::from(status_of(number(&call), result(&reply)) == NFS3_OK);
            }
        }
        assert_eq!(fixture.after_kill().changes(), fixture.changes(), "seed {seed}, round {round}");
    }
    assert!(carried_out > 4000, "only {carried_out} calls got past the decoder");
}
