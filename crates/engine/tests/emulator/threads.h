// Runs a kernel's grid on the host. Blocks run one after another, and each thread of a block is a fiber.
//
// One warp runs as far as the next __syncthreads before the next warp starts, so a missing barrier changes the result.
// Odd blocks run their warps last to first, so that it shows whichever warp should have waited.
#pragma once

#include <sys/mman.h>
#include <ucontext.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <mutex>
#include <utility>

// Switches between fibers' stacks are hidden from the sanitizer, which would mistake them for exceptions.
#define SWITCHES __attribute__((noinline, no_sanitize("address", "undefined")))

// For the emulator's own bookkeeping, which would otherwise take most of the time.
#define UNCHECKED __attribute__((no_sanitize("address", "undefined")))

struct Dimensions {
  unsigned x, y;
};
static Dimensions threadIdx, blockIdx, blockDim, gridDim;

namespace emulator {

enum class State { Running, AtWarpBarrier, AtBlockBarrier, Finished };

struct Copy {
  char* to;
  const void* from;
  int group;
};

struct Thread {
  void* context[5];
  char* stack;
  State state;
  // The number of exchanges that this thread has made with its warp.
  unsigned exchanges;
  // The thread's unfinished asynchronous copies, oldest first. `groups` counts the groups that it has committed.
  Copy copies[192];
  int pending, groups;
};

constexpr size_t STACK_BYTES = 1 << 18;

struct Block {
  Thread threads[1024];
  void* scheduler[5];
  std::function<void()> kernel;
  char* shared;
  // The words that each lane passes to its warp. There are two buffers, so that a lane can go on while others still
  // read.
  unsigned long offered[2][32][8];
};

// One grid runs at a time. Thread-local state would need no lock, but the sanitizer makes it several times slower.
static std::mutex launching;
static Block* block;

inline Thread& self() { return block->threads[threadIdx.x]; }

[[noreturn]] inline void fail(const char* what) {
  fprintf(stderr, "emulator: %s, in block (%u, %u)\n", what, blockIdx.x, blockIdx.y);
  abort();
}

SWITCHES inline void jump(void** to) { __builtin_longjmp(to, 1); }

SWITCHES inline void switch_to(void** to, void** from) {
  if (!__builtin_setjmp(from)) jump(to);
}

inline void stop_at(State state) {
  self().state = state;
  switch_to(block->scheduler, self().context);
}

inline void run_kernels() {
  for (;;) {
    block->kernel();
    stop_at(State::Finished);
  }
}

SWITCHES inline void start(Thread& thread) {
  ucontext_t first;
  thread.stack = (char*)mmap(nullptr, STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  getcontext(&first);
  first.uc_stack = {thread.stack, 0, STACK_BYTES};
  makecontext(&first, run_kernels, 0);
  if (!__builtin_setjmp(block->scheduler)) setcontext(&first);
}

// Runs a warp to the next block barrier or to its end. Returns whether any of its lanes waits at a block barrier.
UNCHECKED inline bool run_warp(unsigned warp) {
  for (;;) {
    int at_warp_barrier = 0, at_block_barrier = 0;
    for (threadIdx.x = 32 * warp; threadIdx.x < 32 * warp + 32; threadIdx.x++) {
      if (self().state == State::Finished) continue;
      if (self().stack) {
        switch_to(self().context, block->scheduler);
      } else {
        start(self());
      }
      at_warp_barrier += self().state == State::AtWarpBarrier;
      at_block_barrier += self().state == State::AtBlockBarrier;
    }
    if (at_warp_barrier == 0) return at_block_barrier > 0;
    if (at_warp_barrier < 32) fail("only some lanes of a warp reached an operation that needs them all");
  }
}

inline void run_block() {
  for (unsigned index = 0; index < blockDim.x; index++) {
    Thread& thread = block->threads[index];
    thread.state = State::Running;
    thread.exchanges = thread.pending = thread.groups = 0;
  }
  for (bool waits = true; waits;) {
    waits = false;
    for (unsigned turn = 0, warps = blockDim.x / 32; turn < warps; turn++) {
      waits |= run_warp(blockIdx.x % 2 ? warps - 1 - turn : turn);
    }
  }
}

// Calls the kernel with the arguments that cuLaunchKernel was given.
template <typename... Parameters, size_t... INDEXES>
void call(void (*kernel)(Parameters...), void** arguments, std::index_sequence<INDEXES...>) {
  static_assert(sizeof...(Parameters) <= 16 && ((sizeof(Parameters) <= 8) && ...), "see MAX_PARAMETERS in module.rs");
  kernel(*(Parameters*)arguments[INDEXES]...);
}

template <typename... Parameters>
void launch(void (*kernel)(Parameters...), Dimensions grid, unsigned threads, unsigned shared_bytes, void** arguments) {
  std::lock_guard lock(launching);
  if (!block) block = new Block();
  gridDim = grid;
  blockDim = {threads, 1};
  block->kernel = [=] { call(kernel, arguments, std::index_sequence_for<Parameters...>()); };
  block->shared = (char*)malloc(shared_bytes);
  for (blockIdx.y = 0; blockIdx.y < grid.y; blockIdx.y++) {
    for (blockIdx.x = 0; blockIdx.x < grid.x; blockIdx.x++) {
      // These bytes are NaN in every type, so reading what was never written shows.
      memset(block->shared, 0xff, shared_bytes);
      run_block();
    }
  }
  free(block->shared);
}

// Passes some words from this lane to its warp, and returns the words of all 32 lanes.
template <typename... Words>
auto& exchange(Words... words) {
  auto& offers = block->offered[self().exchanges++ % 2];
  unsigned long* own = offers[threadIdx.x % 32];
  ((*own++ = words), ...);
  stop_at(State::AtWarpBarrier);
  return offers;
}

}  // namespace emulator

// Defines the function that the emulated driver looks up to launch a kernel.
#define LAUNCHER(kernel)                                                                                   \
  extern "C" void launch_##kernel(unsigned x, unsigned y, unsigned threads, unsigned shared, void** all) { \
    emulator::launch(kernel, {x, y}, threads, shared, all);                                                \
  }
