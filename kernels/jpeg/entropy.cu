// Decodes baseline scans to their coefficients, with a thread for each short piece. The grid's height counts the files.
//
// Nobody knows in which state a piece is entered without reading all before it. But a reader that starts in a wrong state
// soon falls into step with the codes, and two readers that share a state stay together. So:
//
//   guess    reads the piece before in several ways, and puts the states that result into this piece's slots.
//   link     reads the piece from each slot, and links that to the next piece's slot with the state that results. If there
//            is no such slot, it claims one and reads on. The true states now form a chain from the first slot.
//   compose  joins runs of links into longer ones, level by level.
//   decode   follows the chain to its piece in a few long steps, and reads it once more, for the coefficients.
//
// No result rests on a guess: where the chain breaks, an interval does not reach its end, and the host sees that.

#include "reader.cuh"

namespace jpeg {

// In place of a slot, where the slots are full or a reader has given up.
constexpr u8 kNoSlot = 255;
// The most that one thread reads while it links, which bounds the time that any file can take.
constexpr u32 kMostLinkedWords = 4096;

struct Piece {
  u32 number, interval, first_word, end_word;
  bool is_first, is_last;  // Of its interval.
};

__device__ inline Piece piece_in(const File& file, u32 interval, u32 number) {
  const Interval own = file.intervals[interval], next = file.intervals[interval + 1];
  const u32 first_word = own.first_word + (number - own.first_piece) * file.piece_words;
  const u32 end_word = min(first_word + file.piece_words, next.first_word);
  return {number, interval, first_word, end_word, number == own.first_piece, number + 1 == next.first_piece};
}

__device__ inline Piece find_piece(const File& file, u32 number) {
  u32 low = 0, high = file.interval_count;
  while (high - low > 1) {
    const u32 middle = (low + high) / 2;
    (file.intervals[middle].first_piece <= number ? low : high) = middle;
  }
  return piece_in(file, low, number);
}

struct Claim {
  u8 slot;
  bool is_new;
};

// A piece's slots are a hash table of states.
__device__ inline Claim claim(const File& file, u32 piece, State state) {
  const u32 hash = state * 0x9e3779b1u >> 16;
  for (u32 probe = 0; probe < kSlots; ++probe) {
    const u8 slot = (hash + probe) % kSlots;
    const State found = atomicCAS(file.states + piece * kSlots + slot, 0u, state);
    if (found == 0 || found == state) return {slot, found == 0};
  }
  return {kNoSlot, false};
}

// A reader is slow to find which block of the MCU it is in, so there is a guess for each.
__device__ inline void guess(const File& file, const u16* codes, u32 thread) {
  const Piece piece = find_piece(file, thread / file.mcu_blocks);
  const u32 block = thread % file.mcu_blocks;
  if (piece.is_first) {
    if (block == 0) file.states[piece.number * kSlots] = state_of(0, 0, 0);
    file.guesses[thread] = block == 0 ? 0 : kNoSlot;
    return;
  }
  // In a flat area the same few bits repeat, and a wrong reader may stay wrong. Another first bit in each piece ends that.
  Reader reader(file, codes, piece.first_word - file.piece_words, state_of(piece.number % 7, block, 0));
  while (reader.word() < piece.first_word) reader.read();
  const Claim claimed = claim(file, piece.number, reader.state());
  file.guesses[thread] = claimed.is_new ? claimed.slot : kNoSlot;
}

// The DC predictions. Indexing an array by a variable would take it out of the registers.
struct Predictions {
  int luma, blue, red;

  __device__ int add(const Symbol& symbol) {
    const int difference = symbol.is_dc ? symbol.value : 0;
    luma += symbol.component == 0 ? difference : 0;
    blue += symbol.component == 1 ? difference : 0;
    red += symbol.component == 2 ? difference : 0;
    return symbol.component == 0 ? luma : symbol.component == 1 ? blue : red;
  }
};

__device__ inline void link(const File& file, const u16* codes, u32 thread) {
  u32 slot = file.guesses[thread];
  if (slot == kNoSlot) return;
  Piece piece = find_piece(file, thread / file.mcu_blocks);
  const u32 last_word = piece.first_word + kMostLinkedWords;
  Reader reader(file, codes, piece.first_word, file.states[piece.number * kSlots + slot]);
  while (!piece.is_last) {
    u32 blocks = 0;
    Predictions dc = {};
    while (reader.word() < piece.end_word) {
      const Symbol symbol = reader.read();
      dc.add(symbol);
      blocks += symbol.ends_block;
    }
    const Claim next = piece.end_word > last_word ? Claim{kNoSlot, false} : claim(file, piece.number + 1, reader.state());
    file.links[piece.number * kSlots + slot] = {blocks, {short(dc.luma), short(dc.blue), short(dc.red)}, next.slot, false};
    if (!next.is_new) return;
    slot = next.slot;
    piece = piece_in(file, piece.interval, piece.number + 1);
  }
  file.links[piece.number * kSlots + slot] = {(piece.interval + 1) * file.interval_blocks, {}, 0, true};
}

// The links of one level. Each row of them leads across `span` pieces.
struct Level {
  Link* links;
  u32 span;

  __device__ Level(const File& file, u32 number) : links(file.links), span(1) {
    for (; number > 0; --number, span *= kFanIn) links += file.pieces / span * kSlots;
  }

  __device__ Link follow(Link from, u32 row) const {
    if (from.slot == kNoSlot) return from;
    Link to = links[row * kSlots + from.slot];
    if (to.restarts) return to;
    to.blocks += from.blocks;
    for (int c = 0; c < 3; ++c) to.dc[c] += from.dc[c];
    to.restarts = from.restarts;
    return to;
  }
};

__device__ inline void compose(const File& file, u32 number, u32 thread) {
  if (number >= file.levels) return;
  const Level below(file, number - 1), level(file, number);
  const u32 row = thread / kSlots, slot = thread % kSlots;
  if (row >= file.pieces / level.span || file.states[row * level.span * kSlots + slot] == 0) return;
  Link link = {0, {}, u8(slot), false};
  for (u32 n = 0; n < kFanIn; ++n) link = below.follow(link, row * kFanIn + n);
  level.links[thread] = link;
}

__device__ inline Link link_from_start(const File& file, u32 piece) {
  Link link = {};
  u32 reached = 0;
  for (u32 number = file.levels; number-- > 0;) {
    const Level level(file, number);
    for (u32 row = reached / level.span; reached + level.span <= piece; ++row, reached += level.span) {
      link = level.follow(link, row);
    }
  }
  return link;
}

__device__ inline void decode(const File& file, const u16* codes, u32 number) {
  const Link start = link_from_start(file, number);
  const Piece piece = find_piece(file, number);
  const u32 end_block = min((piece.interval + 1) * file.interval_blocks, file.blocks);
  u32 block = start.blocks;
  if (start.slot == kNoSlot || block >= end_block) return;

  Reader reader(file, codes, piece.first_word, file.states[number * kSlots + start.slot]);
  short* const coefficients = file.coefficients;
  Predictions dc = {start.dc[0], start.dc[1], start.dc[2]};
  bool is_at_fault = false;
  while (reader.word() < piece.end_word && block < end_block) {
    const Symbol symbol = reader.read();
    const int prediction = dc.add(symbol), value = symbol.is_dc ? prediction : symbol.value;
    // No picture has such a level. It would overflow the links' sums, and decoders disagree on its pixels.
    if (symbol.is_dc) is_at_fault |= u64(abs(value)) * __ldg(file.quantisation[symbol.component]) > 0x7fff;
    is_at_fault |= !symbol.is_valid;
    if (value != 0 && symbol.coefficient < 64) coefficients[u64(block) * 64 + symbol.coefficient] = value;
    block += symbol.ends_block;
  }
  if (block == end_block) file.ends[piece.interval] = reader.position();
  if (is_at_fault) atomicOr(file.ends + file.interval_count, 1u);
}

#ifdef __CUDACC__
// Runs `work` on so many of the file's threads, with its Huffman tables in shared memory.
template <class Work>
__device__ inline void with_codes(const File& file, u32 threads, Work work) {
  constexpr u32 kVectors = 4 * kTableCodes * sizeof(u16) / sizeof(uint4);
  __shared__ uint4 codes[kVectors];
  const u32 first = blockIdx.x * blockDim.x;
  if (first >= threads) return;
  const uint4* stored = reinterpret_cast<const uint4*>(file.codes);
  for (u32 n = threadIdx.x; n < kVectors; n += blockDim.x) codes[n] = __ldg(stored + n);
  __syncthreads();
  if (first + threadIdx.x < threads) work(reinterpret_cast<const u16*>(codes), first + threadIdx.x);
}

extern "C" __global__ void jpeg_guess(const File* __restrict__ files, u32) {
  const File& file = files[blockIdx.y];
  with_codes(file, file.pieces * file.mcu_blocks, [&](const u16* codes, u32 thread) { guess(file, codes, thread); });
}

extern "C" __global__ void jpeg_link(const File* __restrict__ files, u32) {
  const File& file = files[blockIdx.y];
  with_codes(file, file.pieces * file.mcu_blocks, [&](const u16* codes, u32 thread) { link(file, codes, thread); });
}

extern "C" __global__ void jpeg_compose(const File* __restrict__ files, u32 level) {
  compose(files[blockIdx.y], level, blockIdx.x * blockDim.x + threadIdx.x);
}

extern "C" __global__ void jpeg_decode(const File* __restrict__ files, u32) {
  const File& file = files[blockIdx.y];
  with_codes(file, file.pieces, [&](const u16* codes, u32 thread) { decode(file, codes, thread); });
}
#endif

}  // namespace jpeg
