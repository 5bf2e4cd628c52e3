// The host's stand-in for src/kernels/cuda/intrinsics.cuh. The layouts of the matrix instructions are those of the
// PTX manual's "Warp Level Matrix Multiply-Accumulate Instructions".
#pragma once

#include <algorithm>
#include <cmath>

#include "halves.h"
#include "threads.h"

#define KERNEL static void
#define DEVICE inline
#define NEGATIVE_INFINITY (-INFINITY)
#define __shared__ static thread_local
#define __launch_bounds__(threads)

using std::max;
using std::min;

typedef char* SharedAddress;

inline void __syncthreads() { emulator::stop_at(emulator::State::AtBlockBarrier); }
inline void __syncwarp() { emulator::stop_at(emulator::State::AtWarpBarrier); }
inline SharedAddress shared_memory() { return emulator::block->shared; }
inline float fast_exp2(float x) { return exp2f(x); }

inline float shuffle_xor(float value, int mask) {
  auto& offers = emulator::exchange(std::bit_cast<unsigned>(value));
  return std::bit_cast<float>((unsigned)offers[threadIdx.x % 32 ^ mask][0]);
}

#ifdef F32

typedef float Value;
inline float widen(Value value) { return value; }
inline Value narrow(float value) { return value; }

#else

typedef unsigned short Value;

#ifdef BF16
inline float widen(Value value) { return from_bf16(value); }
inline Value narrow(float value) { return to_bf16(value); }
#else
inline float widen(Value value) { return from_f16(value); }
inline Value narrow(float value) { return to_f16(value); }
#endif

inline unsigned pack(float low, float high) { return narrow(low) | (unsigned)narrow(high) << 16; }

// The copy happens as late as a GPU may make it, and its destination is overwritten with NaN as early as a GPU may
// write to it. A missing wait therefore changes the result.
inline void copy_async(SharedAddress to, const void* from) {
  emulator::Thread& thread = emulator::self();
  if (((size_t)to | (size_t)from) % 16) emulator::fail("an asynchronous copy is not aligned to 16 bytes");
  memset(to, 0xff, 16);
  thread.copies[thread.pending++] = {to, from, thread.groups};
}

inline void commit_copies() { emulator::self().groups++; }

template <int PENDING>
void wait_for_copies() {
  emulator::Thread& thread = emulator::self();
  int done = 0;
  for (; done < thread.pending && thread.copies[done].group < thread.groups - PENDING; done++) {
    memcpy(thread.copies[done].to, thread.copies[done].from, 16);
  }
  std::copy(thread.copies + done, thread.copies + thread.pending, thread.copies);
  thread.pending -= done;
}

inline void load_matrices(unsigned (&to)[4], SharedAddress row, bool is_transposed = false) {
  if ((size_t)row % 16) emulator::fail("a matrix's row is not aligned to 16 bytes");
  auto& rows = emulator::exchange((size_t)row);
  unsigned lane = threadIdx.x % 32;
  for (unsigned matrix = 0; matrix < 4; matrix++) {
    auto at = [&](unsigned row, unsigned column) -> unsigned {
      if (is_transposed) std::swap(row, column);
      return ((const Value*)rows[8 * matrix + row][0])[column];
    };
    to[matrix] = at(lane / 4, lane % 4 * 2) | at(lane / 4, lane % 4 * 2 + 1) << 16;
  }
}

inline void load_matrices_transposed(unsigned (&to)[4], SharedAddress row) { load_matrices(to, row, true); }

inline void multiply_add(float (&sums)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) {
  auto& held = emulator::exchange(a[0], a[1], a[2], a[3], b0, b1);
  unsigned lane = threadIdx.x % 32;
  for (unsigned i = 0; i < 4; i++) {
    unsigned row = lane / 4 + i / 2 * 8, column = lane % 4 * 2 + i % 2;
    for (unsigned k = 0; k < 16; k += 2) {
      unsigned left = held[row % 8 * 4 + k % 8 / 2][row / 8 + k / 8 * 2],
               right = held[column * 4 + k % 8 / 2][4 + k / 8];
      sums[i] += widen(left) * widen(right) + widen(left >> 16) * widen(right >> 16);
    }
  }
}

#endif
