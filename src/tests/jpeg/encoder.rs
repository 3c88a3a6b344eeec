//! Writes seeded baseline JPEGs straight from coefficients, in forms that no one library's encoder offers.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use fastrand::Rng;

use crate::frame::jpeg::huffman::standard_segment;

pub const END: [u8; 2] = [0xff, 0xd9];

/// Those of the luma and of the chroma. FFmpeg writes 4:4:4 and 4:2:2 with two rows of blocks.
const SAMPLINGS: [[[usize; 2]; 2]; 9] = [
    [[1, 1], [1, 1]],
    [[2, 1], [1, 1]],
    [[2, 2], [1, 1]],
    [[2, 2], [1, 1]],
    [[1, 2], [1, 1]],
    [[4, 1], [1, 1]],
    [[4, 2], [1, 1]],
    [[1, 2], [1, 2]],
    [[2, 2], [1, 2]],
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tables {
    Standard,
    Absent,
    Optimised,
}

#[derive(Clone, Copy, Debug)]
pub struct Jpeg {
    pub size: [usize; 2],
    pub is_gray: bool,
    pub sampling: [[usize; 2]; 2],
    pub tables: Tables,
    pub restart_interval: usize,
    pub seed: u64,
}

/// A symbol of one of the four tables, and the bits of the value that follows it.
#[derive(Clone, Copy)]
enum Token {
    Symbol { table: usize, symbol: u8, value: u32 },
    Restart,
}

impl Jpeg {
    pub fn draw(size: [usize; 2], rng: &mut Rng) -> Self {
        Self {
            size,
            is_gray: rng.u8(..5) == 0,
            sampling: rng.choice(SAMPLINGS).unwrap(),
            tables: rng.choice([Tables::Standard, Tables::Absent, Tables::Optimised]).unwrap(),
            restart_interval: rng.choice([0, 0, 0, 1, 3, 8, 50]).unwrap(),
            seed: rng.u64(..),
        }
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut rng = Rng::with_seed(self.seed);
        let coarsest = rng.choice([1, 6, 40]).unwrap();
        let steps: [[u8; 64]; 2] = [(); 2].map(|()| std::array::from_fn(|_| rng.u8(1..=coarsest)));
        let tokens = self.tokens(&steps, &mut rng);
        let tables = if self.tables == Tables::Optimised { optimised(&tokens) } else { standard_segment()[4..].into() };

        let mut file = vec![0xff, 0xd8];
        let mut segment = |marker: u8, contents: &[u8]| {
            file.extend([&[0xff, marker], &(contents.len() as u16 + 2).to_be_bytes(), contents].concat());
        };
        segment(0xdb, &[&[0][..], &steps[0], &[1], &steps[1]].concat());
        let components = if self.is_gray { 1 } else { 3 };
        let [width, height] = self.size.map(|side| (side as u16).to_be_bytes());
        let (mut frame, mut scan) = ([&[8][..], &height, &width, &[components]].concat(), vec![components]);
        for (id, kind) in (1..=components).zip([0, 1, 1]) {
            let [across, down] = self.sampling[usize::from(kind)];
            frame.extend([id, (across << 4 | down) as u8, kind]);
            scan.extend([id, kind * 0x11]);
        }
        segment(0xc0, &frame);
        if self.tables != Tables::Absent {
            segment(0xc4, &tables);
        }
        if self.restart_interval > 0 {
            segment(0xdd, &(self.restart_interval as u16).to_be_bytes());
        }
        segment(0xda, &[&scan[..], &[0, 63, 0]].concat());
        [file, coded(&tokens, &tables), END.into()].concat()
    }

    /// The scene has stretches that are flat, smooth, detailed, or such noise that no block ends early.
    fn tokens(&self, steps: &[[u8; 64]; 2], rng: &mut Rng) -> Vec<Token> {
        let [[across, down], chroma] = if self.is_gray { [[1, 1], [0, 0]] } else { self.sampling };
        let mcus = self.size[0].div_ceil(8 * across) * self.size[1].div_ceil(8 * down);
        let (mut tokens, mut predictions, mut detail) = (Vec::new(), [0; 3], 0);
        for mcu in 0..mcus {
            if mcu > 0 && mcu.is_multiple_of(self.restart_interval) {
                tokens.push(Token::Restart);
                predictions = [0; 3];
            }
            if mcu == 0 || rng.usize(..mcus) < 2 {
                detail = rng.choice([0, 0, 3, 12, 12, 30, 64]).unwrap();
            }
            for (component, blocks) in
                [across * down, chroma[0] * chroma[1], chroma[0] * chroma[1]].into_iter().enumerate()
            {
                let kind = usize::from(component > 0);
                for _ in 0..blocks {
                    let mut block = [0; 64];
                    block[0] = if detail == 0 { 9 } else { rng.i32(-1000..1000) / i32::from(steps[kind][0]) };
                    for n in 1..64 {
                        if rng.usize(..64) < detail && (detail == 64 || rng.usize(..n) < detail) {
                            block[n] = rng.i32(-120..120) / i32::from(steps[kind][n]);
                        }
                    }
                    let prediction = std::mem::replace(&mut predictions[component], block[0]);
                    block[0] -= prediction;
                    add_block(&block, 2 * kind, &mut tokens);
                }
            }
        }
        tokens
    }
}

fn add_block(block: &[i32; 64], dc_table: usize, tokens: &mut Vec<Token>) {
    let mut add = |table: usize, zeroes: u8, number: i32| {
        let bits = 32 - number.unsigned_abs().leading_zeros();
        let value = (if number < 0 { number - 1 } else { number }) as u32 & ((1 << bits) - 1);
        tokens.push(Token::Symbol { table, symbol: zeroes << 4 | bits as u8, value });
    };
    add(dc_table, 0, block[0]);
    let mut zeroes = 0;
    for &number in &block[1..] {
        if number == 0 {
            zeroes += 1;
            continue;
        }
        (0..zeroes / 16).for_each(|_| add(dc_table + 1, 15, 0));
        add(dc_table + 1, std::mem::take(&mut zeroes) % 16, number);
    }
    if zeroes > 0 {
        add(dc_table + 1, 0, 0);
    }
}

/// The definitions of Huffman's own codes for these tokens, in the order of the standard ones.
fn optimised(tokens: &[Token]) -> Vec<u8> {
    let mut counts = [[0_usize; 256]; 4];
    for token in tokens {
        if let Token::Symbol { table, symbol, .. } = *token {
            counts[table][usize::from(symbol)] += 1;
        }
    }
    let mut definitions = Vec::new();
    for (name, mut counts) in [0x00, 0x10, 0x01, 0x11].into_iter().zip(counts) {
        counts[0] += 1;
        let mut lengths = (0..).map(|shift| code_lengths(&counts, 1 << shift));
        let lengths = lengths.find(|lengths| lengths.iter().all(|&length| length <= 16)).unwrap();
        let of_length = |length: u8| (0..=255).filter(move |&symbol| lengths[usize::from(symbol)] == length);
        definitions.push(name);
        definitions.extend((1..=16).map(|length| of_length(length).count() as u8));
        definitions.extend((1..=16).flat_map(of_length));
    }
    definitions
}

/// No symbol weighs less than `least`. One more, which weighs nothing, keeps the code of all ones free.
fn code_lengths(counts: &[usize; 256], least: usize) -> [u8; 256] {
    let used = (0..256).filter(|&symbol| counts[symbol] > 0);
    let mut trees: BinaryHeap<_> = used.map(|symbol| Reverse((counts[symbol].max(least), vec![symbol]))).collect();
    trees.push(Reverse((0, Vec::new())));
    let mut lengths = [0; 256];
    while let (Some(Reverse(a)), Some(Reverse(b))) = (trees.pop(), trees.pop()) {
        let symbols = [a.1, b.1].concat();
        symbols.iter().for_each(|&symbol| lengths[symbol] += 1);
        trees.push(Reverse((a.0 + b.0, symbols)));
    }
    lengths
}

/// The scan's bytes, with its stuffing and restart markers.
fn coded(tokens: &[Token], mut definitions: &[u8]) -> Vec<u8> {
    let mut codes = [[(0, 0); 256]; 4];
    for table in &mut codes {
        let (counts, mut code) = (&definitions.split_off(..17).unwrap()[1..], 0);
        for (length, &count) in (1..).zip(counts) {
            for &symbol in definitions.split_off(..usize::from(count)).unwrap() {
                table[usize::from(symbol)] = (code, length);
                code += 1;
            }
            code <<= 1;
        }
    }
    let mut scan = Vec::new();
    for (number, interval) in tokens.split(|token| matches!(token, Token::Restart)).enumerate() {
        if number > 0 {
            scan.extend([0xff, 0xd0 + (number - 1) as u8 % 8]);
        }
        let (mut pending, mut count) = (0_u64, 0);
        let mut put = |bits: u32, length: u32| {
            (pending, count) = (pending << length | u64::from(bits), count + length);
            while count >= 8 {
                count -= 8;
                let byte = (pending >> count) as u8;
                scan.extend(&[byte, 0][..1 + usize::from(byte == 0xff)]);
            }
        };
        for token in interval {
            let Token::Symbol { table, symbol, value } = *token else { unreachable!() };
            let (code, length) = codes[table][usize::from(symbol)];
            put(code, length);
            put(value, u32::from(symbol & 15));
        }
        put(0x7f, 7);
    }
    scan
}
