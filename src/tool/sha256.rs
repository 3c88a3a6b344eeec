//! SHA-256 of several tensors.
//!
//! Each round of a hash waits for the one before, which leaves half of the processor's SHA unit idle. So two hashes take
//! turns in it. All the rest is `sha2`'s.

use std::fmt;
use std::io::{self, BufRead};

use sha2::block_api::compress256;
use sha2::{Digest as _, Sha256};

const BLOCK_BYTES: usize = 64;
type Block = [u8; BLOCK_BYTES];
type State = [u32; 8];

const INITIAL_STATE: State =
    [0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a, 0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19];

/// It is shown as in `frames.jsonl`.
#[derive(Debug, PartialEq)]
pub(super) struct Digest([u8; 32]);

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("sha256:")?;
        self.0.iter().try_for_each(|byte| write!(f, "{byte:02x}"))
    }
}

pub(super) fn of_stream(mut stream: impl BufRead) -> io::Result<Digest> {
    let mut hasher = Sha256::new();
    loop {
        let bytes = stream.fill_buf()?;
        let length = bytes.len();
        if length == 0 {
            return Ok(Digest(hasher.finalize().into()));
        }
        hasher.update(bytes);
        stream.consume(length);
    }
}

pub(super) fn of_each(messages: &[&[u8]]) -> Vec<Digest> {
    let (pairs, rest) = messages.as_chunks();
    let mut digests = Vec::with_capacity(messages.len());
    for &[first, second] in pairs {
        let mut states = [INITIAL_STATE; 2];
        let blocks = compress_both(&mut states, [first.as_chunks().0, second.as_chunks().0]);
        digests.extend([finish(states[0], first, blocks), finish(states[1], second, blocks)]);
    }
    digests.extend(rest.iter().map(|message| finish(INITIAL_STATE, message, 0)));
    digests
}

/// Returns how many blocks of each it has taken, which is none if the processor lacks the instructions.
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
fn compress_both(states: &mut [State; 2], blocks: [&[Block]; 2]) -> usize {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("sha") && is_x86_feature_detected!("sse4.1") {
        // SAFETY: the processor has the features that the function is compiled for.
        unsafe { x86::compress_both(states, blocks) };
        return blocks[0].len().min(blocks[1].len());
    }
    0
}

/// `state` has taken in so many blocks of the message already.
fn finish(mut state: State, message: &[u8], blocks_done: usize) -> Digest {
    let (blocks, rest) = message.as_chunks();
    compress256(&mut state, &blocks[blocks_done..]);
    // The message ends with a set bit, zeros, and its length in bits.
    let length = (message.len() as u64 * 8).to_be_bytes();
    let mut end = [rest, &[0x80]].concat();
    end.resize((end.len() + length.len()).next_multiple_of(BLOCK_BYTES) - length.len(), 0);
    end.extend(length);
    compress256(&mut state, end.as_chunks().0);
    Digest(bytemuck::cast(state.map(u32::to_be_bytes)))
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::{
        __m128i, _mm_add_epi32, _mm_alignr_epi8, _mm_sha256msg1_epu32, _mm_sha256msg2_epu32, _mm_sha256rnds2_epu32,
        _mm_shuffle_epi8, _mm_shuffle_epi32,
    };

    use bytemuck::cast;

    use super::{Block, State};

    #[rustfmt::skip]
    const ROUND_CONSTANTS: [u32; 64] = [
        0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4, 0xab1c5ed5,
        0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe, 0x9bdc06a7, 0xc19bf174,
        0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f, 0x4a7484aa, 0x5cb0a9dc, 0x76f988da,
        0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7, 0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967,
        0x27b70a85, 0x2e1b2138, 0x4d2c6dfc, 0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85,
        0xa2bfe8a1, 0xa81a664b, 0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070,
        0x19a4c116, 0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
        0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7, 0xc67178f2,
    ];
    const FROM_BIG_ENDIAN: [u8; 16] = [3, 2, 1, 0, 7, 6, 5, 4, 11, 10, 9, 8, 15, 14, 13, 12];

    /// The state's words a to h, as the instructions want them.
    #[derive(Clone, Copy)]
    struct Registers {
        abef: __m128i,
        cdgh: __m128i,
    }

    /// Goes on until the shorter message ends.
    #[target_feature(enable = "sha,sse4.1")]
    pub fn compress_both(states: &mut [State; 2], [first, second]: [&[Block]; 2]) {
        let constants: [[__m128i; 4]; 4] = cast(ROUND_CONSTANTS);
        let mut hashes =
            states.map(|[a, b, c, d, e, f, g, h]| Registers { abef: cast([f, e, b, a]), cdgh: cast([h, g, d, c]) });
        for (first, second) in first.iter().zip(second) {
            let before = hashes;
            let mut words = [load(first), load(second)];
            for (quarter, constants) in constants.iter().enumerate() {
                for &constants in constants {
                    for (hash, words) in hashes.iter_mut().zip(&mut words) {
                        four_rounds(hash, _mm_add_epi32(words[0], constants));
                        // The last sixteen rounds have all their words.
                        let next = if quarter < 3 { next_words(*words) } else { words[0] };
                        *words = [words[1], words[2], words[3], next];
                    }
                }
            }
            for (hash, before) in hashes.iter_mut().zip(before) {
                hash.abef = _mm_add_epi32(hash.abef, before.abef);
                hash.cdgh = _mm_add_epi32(hash.cdgh, before.cdgh);
            }
        }
        *states = hashes.map(|Registers { abef, cdgh }| {
            let [f, e, b, a, h, g, d, c]: State = cast([abef, cdgh]);
            [a, b, c, d, e, f, g, h]
        });
    }

    #[inline]
    #[target_feature(enable = "sha,sse4.1")]
    fn load(block: &Block) -> [__m128i; 4] {
        let mut words: [__m128i; 4] = cast(*block);
        for four in &mut words {
            *four = _mm_shuffle_epi8(*four, cast(FROM_BIG_ENDIAN));
        }
        words
    }

    #[inline]
    #[target_feature(enable = "sha,sse4.1")]
    fn four_rounds(hash: &mut Registers, inputs: __m128i) {
        hash.cdgh = _mm_sha256rnds2_epu32(hash.cdgh, hash.abef, inputs);
        hash.abef = _mm_sha256rnds2_epu32(hash.abef, hash.cdgh, _mm_shuffle_epi32::<0b1110>(inputs));
    }

    /// The four words of the message's schedule that follow these sixteen.
    #[inline]
    #[target_feature(enable = "sha,sse4.1")]
    fn next_words([a, b, c, d]: [__m128i; 4]) -> __m128i {
        _mm_sha256msg2_epu32(_mm_add_epi32(_mm_sha256msg1_epu32(a, b), _mm_alignr_epi8::<4>(d, c)), d)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn messages_of_any_lengths_get_the_librarys_digests() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut bytes = vec![0; 5000];
        random.fill(&mut bytes);
        for length in 0..300 {
            let other = &bytes[random.usize(..bytes.len())..];
            let messages = [&bytes[..length], other, other, &bytes[1..=length], &bytes[..length]];
            assert_eq!(of_each(&messages), messages.map(|message| of_stream(message).unwrap()));
        }
    }
}
