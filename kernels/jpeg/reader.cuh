// Reads the symbols of one piece of a baseline scan, as ITU-T T.81 codes them in annex F.
#pragma once

#include "file.cuh"

namespace jpeg {

// All that a reader knows at the start of a piece: the bit (5 bits), the block of the MCU (4) and the coefficient (6).
// The bit above them is set, so that no state is an empty slot's 0.
using State = u32;

__device__ inline State state_of(u32 bit, u32 block, u32 coefficient) { return bit | block << 5 | coefficient << 9 | 1 << 15; }

// Codes grow longer towards the top of the 16-bit values, and a table has at most 256. So unless it leaves values unused,
// 10 bits tell the codes apart below 0xe000, and 13 below 0xfc00. Each range's entries follow those of the one before.
__device__ inline u32 code_index(int top) { return max(max(top >> 6, (top >> 3) - 6272), top - 62720); }

// What a table's entry adds to the coefficient's number at the end of a block. An invalid code adds more.
constexpr u32 kEndOfBlock = 64;

struct Symbol {
  u32 component, coefficient;
  int value;
  bool is_dc, is_valid, ends_block;
};

class Reader {
 public:
  __device__ Reader(const File& file, const u16* codes, u32 first_word, State state)
      : codes_(codes),
        words_(file.words),
        word_(first_word),
        bit_(state & 31),
        block_(state >> 5 & 15),
        coefficient_(state >> 9 & 63),
        mcu_blocks_(file.mcu_blocks),
        first_blue_(file.across[0] * file.down[0]),
        first_red_(first_blue_ + file.across[1] * file.down[1]),
        high_(big_endian(__ldg(words_ + word_))),
        low_(big_endian(__ldg(words_ + word_ + 1))),
        ahead_(__ldg(words_ + word_ + 2)) {}

  __device__ u32 word() const { return word_; }
  __device__ u32 position() const { return word_ * 32 + bit_; }
  __device__ State state() const { return state_of(bit_, block_, coefficient_); }

  // It always moves on, even over an invalid code, since a reader that has guessed its state meets many.
  __device__ Symbol read() {
    Symbol symbol;
    symbol.component = (block_ >= first_blue_) + (block_ >= first_red_);
    symbol.is_dc = coefficient_ == 0;
    const u32 table = (block_ >= first_blue_ ? 2 * kTableCodes : 0) + (symbol.is_dc ? 0 : kTableCodes);
    const u32 window = __funnelshift_l(low_, high_, bit_);
    // An entry has the bits of the code and its value (5 bits), the coefficients passed (7) and the value's bits (4).
    const u32 entry = codes_[table + code_index(window >> 16)];
    const u32 bits = entry & 31, passed = entry >> 5 & 127, mask = (1 << (entry >> 12)) - 1;

    const u32 value = window >> (32 - bits) & mask;
    symbol.value = value <= mask >> 1 ? value - mask : value;
    coefficient_ += passed;
    symbol.coefficient = coefficient_ - 1;
    symbol.is_valid = coefficient_ <= 64 || passed == kEndOfBlock;
    symbol.ends_block = coefficient_ >= 64;
    if (symbol.ends_block) {
      coefficient_ = 0;
      block_ = block_ + 1 == mcu_blocks_ ? 0 : block_ + 1;
    }
    bit_ += bits;
    if (bit_ >= 32) next_word();
    return symbol;
  }

 private:
  __device__ static u32 big_endian(u32 word) { return __byte_perm(word, 0, 0x0123); }

  // A word is loaded well before it is needed, so that no symbol waits for it.
  __device__ void next_word() {
    bit_ -= 32;
    ++word_;
    high_ = low_;
    low_ = big_endian(ahead_);
    ahead_ = __ldg(words_ + word_ + 2);
  }

  const u16* codes_;
  const u32* words_;
  u32 word_, bit_, block_, coefficient_;
  u32 mcu_blocks_, first_blue_, first_red_;
  u32 high_, low_, ahead_;
};

}  // namespace jpeg
