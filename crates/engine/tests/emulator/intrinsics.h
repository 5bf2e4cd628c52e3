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
#define __shared__ static
#define __launch_bounds__(...)

using std::max;
using std::min;

typedef char* SharedAddress;

inline void __syncthreads() { emulator::stop_at(emulator::State::AtBlockBarrier); }
inline void __syncwarp() { emulator::stop_at(emulator::State::AtWarpBarrier); }
inline SharedAddress shared_memory() { return emulator::block->shared; }
inline float __uint_as_float(unsigned bits) { return std::bit_cast<float>(bits); }
// Fibers switch only at barriers, so every addition is atomic.
inline int atomicAdd(int* sum, int more) { return std::exchange(*sum, *sum + more); }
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

// `held` has each lane's four registers of a [16, 16], and then its two of b [16, 8]. It reads none of the kernel's
// memory, so the sanitizers need not slow it.
UNCHECKED inline void multiply_tiles(const unsigned long (&held)[32][8], float (&product)[16][8]) {
  float left[16][16], right[16][8];
  for (unsigned k = 0; k < 16; k++) {
    for (unsigned row = 0; row < 16; row++) {
      left[row][k] = widen(held[row % 8 * 4 + k % 8 / 2][row / 8 + k / 8 * 2] >> k % 2 * 16);
    }
    for (unsigned column = 0; column < 8; column++) {
      right[k][column] = widen(held[column * 4 + k % 8 / 2][4 + k / 8] >> k % 2 * 16);
    }
  }
  for (unsigned at = 0; at < 16 * 8; at++) {
    float sum = 0;
    for (unsigned k = 0; k < 16; k++) sum += left[at / 8][k] * right[k][at % 8];
    product[at / 8][at % 8] = sum;
  }
}

// The first lane to go on computes the whole product, so that each factor is widened only once.
inline void multiply_add(float (&sums)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) {
  static float product[16][8];
  auto& held = emulator::exchange(a[0], a[1], a[2], a[3], b0, b1);
  unsigned lane = threadIdx.x % 32;
  if (lane == 0) multiply_tiles(held, product);
  for (unsigned i = 0; i < 4; i++) sums[i] += product[lane / 4 + i / 2 * 8][lane % 4 * 2 + i % 2];
}

#endif
