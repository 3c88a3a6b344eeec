//! What cameras, cables and ill will do to a file.

use fastrand::Rng;

use super::encoder::{END, Jpeg};

/// A small file with up to three faults, of which some do no harm.
pub fn damaged_file(rng: &mut Rng) -> Vec<u8> {
    let jpeg = Jpeg::draw([rng.usize(5..70), rng.usize(1..50)], rng);
    let mut file = jpeg.encode();
    for _ in 0..rng.choice([1, 1, 1, 2, 3]).unwrap() {
        if file.len() > 16 {
            damage(&mut file, &jpeg, rng);
        }
    }
    file
}

fn damage(file: &mut Vec<u8>, jpeg: &Jpeg, rng: &mut Rng) {
    // A third of the faults are near the end, and a third among the first headers.
    let length = file.len();
    let part = rng.choice([2..length, 2..length.min(260), length - 12..length]).unwrap();
    let place = rng.usize(part);
    let some_bytes: Vec<u8> = (0..rng.usize(1..6)).map(|_| rng.u8(..)).collect();
    match rng.u8(..11) {
        0 | 1 => file[place] ^= 1 << rng.u8(..8),
        2 => file[place] = rng.u8(..),
        3 => file[place] = rng.choice([0, 1, 2, 0x11, 0x21, 0x22, 0xff]).unwrap(),
        4 => drop(file.drain(place..length.min(place + some_bytes.len()))),
        5 => drop(file.splice(place..place, some_bytes)),
        6 => drop(
            file.splice(place..place, [0xff, rng.choice([0, 1, 0xc4, 0xd0, 0xd1, 0xd8, 0xd9, 0xdc, 0xff]).unwrap()]),
        ),
        7 => {
            // A driver that reuses its buffer leaves the end of an earlier frame there.
            let earlier = Jpeg { seed: rng.u64(..), ..*jpeg }.encode();
            file.splice(place.., earlier.into_iter().skip(place));
        }
        8 => {
            // A table that gets another number is missing under its own.
            let tables = file.windows(2).position(|marker| marker == [0xff, 0xc4]);
            tables.and_then(|start| file.get_mut(start + 4)).into_iter().for_each(|name| *name ^= 2);
        }
        _ => {
            file.truncate(if rng.bool() { place } else { length - 2 });
            file.extend(
                rng.choice([&[][..], &[0], &[0x80], &some_bytes]).unwrap().repeat(rng.choice([1, 2, 300]).unwrap()),
            );
            file.extend(if rng.bool() { &END[..] } else { &[] });
        }
    }
}
