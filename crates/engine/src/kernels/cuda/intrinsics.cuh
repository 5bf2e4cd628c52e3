// All the GPU-specific instructions that the kernels use. The tests replace this file with ordinary functions
// (tests/emulator/intrinsics.h), so that a host compiler can build the same kernels.
//
// The compiler is given one of BF16, F16 and F32: the checkpoint's type, which is called Value here.

#ifdef __CUDACC__

#define KERNEL extern "C" __global__ void
#define DEVICE __device__ __forceinline__
#define NEGATIVE_INFINITY __int_as_float(0xff800000)

typedef unsigned SharedAddress;

// The start of the shared memory that the launch asked for.
DEVICE SharedAddress shared_memory() {
  extern __shared__ __align__(128) char memory[];
  return (SharedAddress)__cvta_generic_to_shared(memory);
}

// The value held by the lane whose number is this one's XOR `mask`.
DEVICE float shuffle_xor(float value, int mask) { return __shfl_xor_sync(0xffffffff, value, mask); }

DEVICE float fast_exp2(float x) {
  float y;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x));
  return y;
}

#ifdef F32

typedef float Value;
DEVICE float widen(Value value) { return value; }
DEVICE Value narrow(float value) { return value; }

#else

typedef unsigned short Value;

#ifdef BF16
#define PTX_TYPE "bf16"
DEVICE float widen(Value value) { return __uint_as_float((unsigned)value << 16); }
#else
#define PTX_TYPE "f16"
DEVICE float widen(Value value) {
  float wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(value));
  return wide;
}
#endif

// Rounds two floats to the nearest Value, and packs them into one register.
DEVICE unsigned pack(float low, float high) {
  unsigned both;
  asm("cvt.rn." PTX_TYPE "x2.f32 %0, %1, %2;" : "=r"(both) : "f"(high), "f"(low));
  return both;
}

DEVICE Value narrow(float value) { return (Value)pack(value, 0.0f); }

// Starts a copy of 16 bytes. `commit_copies` closes a group of copies, and `wait_for_copies` returns when at most
// PENDING of this thread's groups are unfinished.
DEVICE void copy_async(SharedAddress to, const void* from) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(to), "l"(from) : "memory");
}
DEVICE void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }
template <int PENDING>
DEVICE void wait_for_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
}

// A warp loads four 8 x 8 matrices. Lanes 8i to 8i + 7 give the addresses of matrix i's rows.
DEVICE void load_matrices(unsigned (&to)[4], SharedAddress row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
               : "r"(row));
}
DEVICE void load_matrices_transposed(unsigned (&to)[4], SharedAddress row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
               : "r"(row));
}

// A warp adds a [16, 16] x b [16, 8] to sums [16, 8] on the tensor cores. A lane holds the sums of rows lane / 4 and
// lane / 4 + 8, in columns 2 (lane % 4) and the next.
DEVICE void multiply_add(float (&sums)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32." PTX_TYPE "." PTX_TYPE
      ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

#endif
#endif
