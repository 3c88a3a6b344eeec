// Makes the tables of linear interpolation for a frame's boxes, which would take the CPU longer than their pixels take
// the GPU. A block makes one table. src/plan/linear.rs and src/backend/cuda/tables.rs do the same on the host.

#include "job.cuh"

struct Linear {
  double scale;
  u32 origin, length, resized, skipped, content, reversed, clamps_position, is_float;
};

struct DeferredTable {
  Linear linear;
  u32 offset, is_for_rows;
};

struct LineRule {
  u32 first_row, last_row;
  int offsets[3];
  u32 shifts[3];
};

// The offsets are in bytes, from the start of the program's tables.
struct TapsJob {
  u32 list_offset, count;
  u32 is_staged, positions_offset, staged_column;
  u32 is_mosaic, red_y, first_column, last_column;
  LineRule rule;
};

struct Pair {
  ColumnTap first, second;
};

__device__ inline Pair pair_of(const Linear& linear, u32 output) {
  const double center = double(linear.skipped + output) + 0.5;
  const int last = linear.length - 1;
  int before, weights[2];
  if (linear.is_float) {
    const double position = clamp(center * linear.length / linear.resized - 0.5, 0.0, double(last));
    const double fraction = position - floor(position);
    before = int(position);
    weights[0] = __float_as_uint(float(1.0 - fraction));
    weights[1] = __float_as_uint(float(fraction));
  } else {
    float position = float(center * linear.scale - 0.5);
    if (linear.clamps_position) position = clamp(position, 0.0f, float(last));
    const float fraction = position - floorf(position);
    before = int(floorf(position));
    weights[0] = int(rintf((1.0f - fraction) * 2048.0f));
    weights[1] = int(rintf(fraction * 2048.0f));
  }
  const auto tap = [&](int n) {
    const int index = clamp(before + n, 0, last);
    return ColumnTap{linear.origin + (linear.reversed ? last - index : index), weights[n]};
  };
  if (weights[1] == 0) return {tap(0), {tap(0).x, 0}};
  if (weights[0] == 0) return {tap(1), {tap(1).x, 0}};
  return linear.reversed ? Pair{tap(1), tap(0)} : Pair{tap(0), tap(1)};
}

__device__ inline RowTap row_tap(const TapsJob& job, const u8* tables, ColumnTap tap) {
  const u32* positions = reinterpret_cast<const u32*>(tables + job.positions_offset);
  const u32 y = clamp(tap.x, job.rule.first_row, job.rule.last_row);
  const auto line = [&](int n) {
    const u32 number = (y + job.rule.offsets[n]) >> job.rule.shifts[n];
    return job.is_staged ? positions[number] : number;
  };
  if (job.is_mosaic) return {{line(0), y % 2 == job.red_y, 0}, tap.weight};
  return {{line(0), line(1), line(2)}, tap.weight};
}

__device__ inline void make_taps(const TapsJob& job, u8* tables, u32 index, u32 first_output, u32 step) {
  const DeferredTable table = reinterpret_cast<const DeferredTable*>(tables + job.list_offset)[index];
  RowTap* rows = reinterpret_cast<RowTap*>(tables + table.offset);
  ColumnTap* columns = reinterpret_cast<ColumnTap*>(tables + table.offset);
  const u32 outputs = table.linear.content;
  for (u32 output = first_output; output < outputs; output += step) {
    const Pair pair = pair_of(table.linear, output);
    const auto column = [&](ColumnTap tap) { return clamp(tap.x, job.first_column, job.last_column) - job.staged_column; };
    if (table.is_for_rows) {
      rows[output] = row_tap(job, tables, pair.first);
      rows[outputs + output] = row_tap(job, tables, pair.second);
    } else if (table.linear.is_float) {
      columns[output] = {column(pair.first), pair.first.weight};
      columns[outputs + output] = {column(pair.second), pair.second.weight};
    } else {
      columns[output] = {column(pair.first) | column(pair.second) << 16, pair.first.weight | pair.second.weight << 16};
    }
  }
}

#ifdef __CUDACC__
extern "C" __global__ void taps(const TapsJob job, u8* tables) { make_taps(job, tables, blockIdx.x, threadIdx.x, blockDim.x); }
#endif
