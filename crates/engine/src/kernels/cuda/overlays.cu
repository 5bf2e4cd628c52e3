// Applies LoRA adapters and steering to some tokens of a pass. The number of launches does not depend on how many
// different adapters or edits the pass has.

// These constants and `AdapterTile` mirror those in backends/cuda/overlays.rs.
constexpr int TILE_TOKENS = 8, TILE_RANKS = 8, ADAPTER_THREADS = 128;

// Some tokens that are under the same adapter. Tokens under none are in tiles with a rank of 0.
struct AdapterTile {
  const float* down;  // [rank, input]
  const float* up;    // [output, rank]
  int rank, count;
  // The entries from `count` on repeat the last token.
  int tokens[TILE_TOKENS];
};

// Multiplies each token's row of x [token, inputs] by the transpose of its `down`, which gives inner [token, max_rank].
// The grid is (tile, ranks), and a block's threads share out the inputs.
KERNEL __launch_bounds__(ADAPTER_THREADS)
    adapt_down(const AdapterTile* tiles, const Value* __restrict__ x, int inputs, float* inner, int max_rank) {
  // The extra column spreads a row of sums over the banks.
  __shared__ float partials[TILE_TOKENS * TILE_RANKS][ADAPTER_THREADS + 1];
  const AdapterTile tile = tiles[blockIdx.x];
  int first_rank = blockIdx.y * TILE_RANKS;
  if (first_rank >= tile.rank) return;
  float sums[TILE_TOKENS * TILE_RANKS] = {};
#pragma unroll 2
  for (int at = threadIdx.x; at < inputs; at += ADAPTER_THREADS) {
    float values[TILE_TOKENS], factors[TILE_RANKS];
#pragma unroll
    for (int i = 0; i < TILE_TOKENS; i++) values[i] = widen(x[(Index)tile.tokens[i] * inputs + at]);
#pragma unroll
    for (int i = 0; i < TILE_RANKS; i++) factors[i] = tile.down[min(first_rank + i, tile.rank - 1) * inputs + at];
#pragma unroll
    for (int i = 0; i < TILE_TOKENS * TILE_RANKS; i++) sums[i] += values[i / TILE_RANKS] * factors[i % TILE_RANKS];
  }
#pragma unroll
  for (int i = 0; i < TILE_TOKENS * TILE_RANKS; i++) partials[i][threadIdx.x] = sums[i];
  __syncthreads();
  int index = threadIdx.x / TILE_RANKS, rank = first_rank + threadIdx.x % TILE_RANKS;
  if (index >= tile.count || rank >= tile.rank) return;
  float sum = 0.0f;
  for (int thread = 0; thread < ADAPTER_THREADS; thread++) sum += partials[threadIdx.x][thread];
  inner[tiles[blockIdx.x].tokens[index] * max_rank + rank] = sum;
}

// Writes y [token, outputs] plus any bias and each token's `inner` times the transpose of its `up` to `out`, as floats,
// so that a small change is not lost to rounding. The grid is (tile, outputs), with one thread for each output.
KERNEL __launch_bounds__(ADAPTER_THREADS)
    adapt_up(const AdapterTile* tiles, const float* inner, int max_rank, const void* y, int is_f32, const float* bias,
             float* out, int outputs) {
  // A step takes this many ranks. Both factors go through shared memory, so that neighbouring threads load neighbouring
  // values.
  constexpr int STEP = ADAPTER_THREADS / TILE_TOKENS;
  __shared__ float factors[ADAPTER_THREADS][STEP + 1];
  __shared__ Vector<float, TILE_TOKENS> values[STEP];
  const AdapterTile& tile = tiles[blockIdx.x];
  int first_output = blockIdx.y * ADAPTER_THREADS, ranks = tile.rank;
  float sums[TILE_TOKENS] = {};
  for (int first_rank = 0; first_rank < ranks; first_rank += STEP) {
    int column = threadIdx.x % STEP, index = threadIdx.x / STEP, rank = first_rank + column;
    __syncthreads();
    values[column].at[index] = rank < ranks ? inner[tile.tokens[index] * max_rank + rank] : 0.0f;
#pragma unroll
    for (int i = 0; i < STEP; i++) {
      int row = index + i * TILE_TOKENS, output = min(first_output + row, outputs - 1);
      factors[row][column] = rank < ranks ? tile.up[(Index)output * ranks + rank] : 0.0f;
    }
    __syncthreads();
#pragma unroll
    for (int at = 0; at < STEP; at++) {
      Vector<float, TILE_TOKENS> each = values[at];
#pragma unroll
      for (int i = 0; i < TILE_TOKENS; i++) sums[i] += each.at[i] * factors[threadIdx.x][at];
    }
  }
  int output = first_output + threadIdx.x;
  if (output >= outputs) return;
#pragma unroll
  for (int i = 0; i < TILE_TOKENS; i++) sums[i] += Row(y, is_f32, (Index)tile.tokens[i] * outputs, bias)[output];
#pragma unroll
  for (int i = 0; i < TILE_TOKENS; i++) {
    if (i < tile.count) out[(Index)tile.tokens[i] * outputs + output] = sums[i];
  }
}

KERNEL adapt_down_plain(const AdapterTile* tiles, const Value* x, int inputs, float* inner, int max_rank) {
  const AdapterTile& tile = tiles[blockIdx.x];
  int index = threadIdx.x / TILE_RANKS, rank = blockIdx.y * TILE_RANKS + threadIdx.x % TILE_RANKS;
  if (index >= tile.count || rank >= tile.rank) return;
  Index token = tile.tokens[index];
  float sum = 0.0f;
  for (int at = 0; at < inputs; at++) sum += widen(x[token * inputs + at]) * tile.down[rank * inputs + at];
  inner[token * max_rank + rank] = sum;
}

KERNEL adapt_up_plain(const AdapterTile* tiles, const float* inner, int max_rank, const void* y, int is_f32,
                      const float* bias, float* out, int outputs) {
  const AdapterTile& tile = tiles[blockIdx.x];
  Index output = blockIdx.y * blockDim.x + threadIdx.x;
  for (int index = 0; output < outputs && index < tile.count; index++) {
    Index token = tile.tokens[index];
    float sum = 0.0f;
    for (int rank = 0; rank < tile.rank; rank++)
      sum += inner[token * max_rank + rank] * tile.up[output * tile.rank + rank];
    out[token * outputs + output] = Row(y, is_f32, token * outputs, bias)[output] + sum;
  }
}

// Adds each token's shift to its row of heads [token, width]. A null shift leaves its row as it is. The grid is (token,
// columns).
KERNEL shift_heads(Value* heads, const float* const* shifts, int width) {
  const float* shift = shifts[blockIdx.x];
  heads += (Index)blockIdx.x * width;
  for (int at = blockIdx.y * blockDim.x + threadIdx.x; shift && at < width; at += gridDim.y * blockDim.x) {
    heads[at] = narrow(widen(heads[at]) + shift[at]);
  }
}
