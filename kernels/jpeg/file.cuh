// A baseline JPEG in GPU memory. src/backend/cuda/jpeg/file.rs declares the same structs.
#pragma once

#include "../instructions.cuh"

namespace jpeg {

// A piece of the scan can be entered in at most this many states.
constexpr u32 kSlots = 64;
// A link of one level stands for this many of the level below.
constexpr u32 kFanIn = 16;
// The entries of one Huffman table. `code_index` in reader.cuh explains them.
constexpr u32 kTableCodes = 2816;

// The data from one restart marker to the next. A file without such markers has one interval.
struct Interval {
  u32 first_piece, first_word;
};

// Where a reader gets to from one slot, and what it counts on the way.
struct Link {
  u32 blocks;
  short dc[3];
  u8 slot;
  u8 restarts;  // Whether the counts replace those so far, in place of adding to them.
};

struct File {
  const u32* words;           // The scan without its stuffing and markers, and then three more words.
  const u16* codes;           // Four tables: the luma's DC and AC, and then the chroma's.
  const Interval* intervals;  // One more follows the last.
  // These three start as zeroes.
  u32* ends;            // For each interval the bit after its last block, and then whether the data is at fault.
  short* coefficients;  // 64 for each block, both in the scan's order.
  u32* states;          // For each piece, its slots.
  Link* links;          // For each level, a link for each slot of each piece or run of pieces.
  u8* guesses;          // For each piece and each block of an MCU, the slot that this guess has claimed.
  u32 pieces, piece_words, levels, interval_count, interval_blocks, blocks;
  u32 width, height, components, mcus_across, mcu_blocks;
  u16 subsampling[2];      // The pixels for each chroma sample, across and down.
  u32 across[2], down[2];  // The blocks in an MCU, of the luma and of each chroma component.
  u16 quantisation[3][64];
};

}  // namespace jpeg
