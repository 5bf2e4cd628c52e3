// Helpers for all the kernels: reductions, vector loads, and the formulas that several kernels share.
//
// The compiler is given WIDTH, the width of a head, and PADDED, which is WIDTH rounded up to a multiple of 16.

typedef long long Index;

// Neighbouring elements that are loaded or stored in one instruction.
template <typename T, int N>
struct alignas(sizeof(T) * N) Vector {
  T at[N];
};

// The number of a head's columns that a lane loads together. WIDTH is always even.
constexpr int HEAD_VECTOR = WIDTH % 4 == 0 ? 4 : 2;

// A row of activations, which are floats or Values, and a bias that is added as they are read. The bias may be null.
struct Row {
  const char* values;
  int is_f32;
  const float* bias;

  // The row that starts at the element `first` of `all`.
  DEVICE Row(const void* all, int is_f32, Index first, const float* bias = nullptr)
      : values((const char*)all + first * (is_f32 ? sizeof(float) : sizeof(Value))), is_f32(is_f32), bias(bias) {}

  // The rest of the row, from this column on.
  DEVICE Row from(int column) const { return Row(values, is_f32, column, bias ? bias + column : nullptr); }

  template <int N>
  DEVICE Vector<float, N> load(int column) const {
    Vector<float, N> wide;
    if (is_f32) {
      wide = *(const Vector<float, N>*)((const float*)values + column);
    } else {
      Vector<Value, N> stored = *(const Vector<Value, N>*)((const Value*)values + column);
#pragma unroll
      for (int i = 0; i < N; i++) wide.at[i] = widen(stored.at[i]);
    }
#pragma unroll
    for (int i = 0; i < N; i++) wide.at[i] += bias ? bias[column + i] : 0.0f;
    return wide;
  }

  DEVICE float operator[](int column) const { return load<1>(column).at[0]; }
};

DEVICE int lane() { return threadIdx.x % 32; }

// This thread's number, and its warp's, along the grid's first dimension.
DEVICE Index thread_in_grid() { return (Index)blockIdx.x * blockDim.x + threadIdx.x; }
DEVICE Index warp_in_grid() { return thread_in_grid() / 32; }

struct Sum {
  static DEVICE float of(float a, float b) { return a + b; }
};
struct Max {
  static DEVICE float of(float a, float b) { return fmaxf(a, b); }
};

// Reduces a value over a warp, and gives every lane the result. LANES is a power of two, and each group of that many
// lanes is reduced separately.
template <typename Op, int LANES = 32>
DEVICE float over_warp(float value) {
#pragma unroll
  for (int mask = LANES / 2; mask > 0; mask /= 2) value = Op::of(value, shuffle_xor(value, mask));
  return value;
}

// Reduces a value over a block, and gives every thread the result. The order is fixed, so the same inputs give the same
// bits.
template <typename Op>
DEVICE float over_block(float value) {
  __shared__ float of_warps[32];
  value = over_warp<Op>(value);
  __syncthreads();
  if (lane() == 0) of_warps[threadIdx.x / 32] = value;
  __syncthreads();
  value = of_warps[0];
  for (int warp = 1; warp < blockDim.x / 32; warp++) value = Op::of(value, of_warps[warp]);
  return value;
}

// The factor by which RMSNorm scales a row, from the row's sum of squares.
DEVICE float norm_scale(float squares, int width, float eps) { return 1.0f / sqrtf(squares / width + eps); }

// The RMSNorm factor for the first `width` columns of a row. A whole block must call this together.
DEVICE float row_scale(Row row, int width, float eps) {
  float squares = 0.0f;
  for (int at = threadIdx.x; at < width; at += blockDim.x) squares += row[at] * row[at];
  return norm_scale(over_block<Sum>(squares), width, eps);
}

// The activation of a gated MLP, as `Activation` in config/layer.rs describes it. A limit of 0 means that there is
// none.
struct Gate {
  float linear, cubic, limit;

  DEVICE bool is_past_limit(float x) const { return limit > 0.0f && x > limit; }
  // The gate, and the value that it multiplies, after any limit. A NaN stays a NaN.
  DEVICE float limited(float gate) const { return is_past_limit(gate) ? limit : gate; }
  DEVICE float multiplied(float up) const { return limit > 0.0f ? 1.0f - limited(-limited(up)) : up; }
  // SiLU and GELU are both x times this sigmoid, with different coefficients.
  DEVICE float opening(float x) const { return 1.0f / (1.0f + expf(-x * (linear + cubic * x * x))); }
  DEVICE float of(float gate, float up) const { return limited(gate) * opening(limited(gate)) * multiplied(up); }
};

// Applies a soft cap. A cap of 0 means that there is none.
DEVICE float capped(float x, float cap) { return cap > 0.0f ? cap * tanhf(x / cap) : x; }

// The soft cap's derivative, computed from its output y.
DEVICE float cap_slope(float y, float cap) { return cap > 0.0f ? 1.0f - (y / cap) * (y / cap) : 1.0f; }

// One column of a head after its norm and RoPE. `weight` is null if there is no norm. `angles` has the token's cosines
// and then its sines. Pair i is the columns i and i + pairs, and the columns after the pairs do not rotate.
DEVICE float rotated(Row head, int column, const float* weight, float scale, const float* angles, int pairs) {
  float own = weight ? head[column] * scale * weight[column] : head[column];
  if (column >= 2 * pairs) return own;
  bool is_first = column < pairs;
  int pair = is_first ? column : column - pairs, partner = is_first ? column + pairs : pair;
  float other = weight ? head[partner] * scale * weight[partner] : head[partner];
  return own * angles[pair] + (is_first ? -other : other) * angles[pairs + pair];
}

// The RMSNorm factor for one head. A whole warp must call this together.
DEVICE float head_scale(Row head, float eps) {
  float squares = 0.0f;
  for (int column = lane(); column < WIDTH; column += 32) squares += head[column] * head[column];
  return norm_scale(over_warp<Sum>(squares), WIDTH, eps);
}

// The weight of the norm on one of a token's [query | key | value] heads, or null if it has none. If
// `is_over_all_heads`, the queries are normalised as one vector, as are the keys, and each head has its own part of the
// weight.
DEVICE const float* head_norm_weight(const float* query_weight, const float* key_weight, int is_over_all_heads,
                                     int head, int query_heads, int key_value_heads) {
  if (!query_weight || head >= query_heads + key_value_heads) return nullptr;
  int stride = is_over_all_heads ? WIDTH : 0;
  return head < query_heads ? query_weight + head * stride : key_weight + (head - query_heads) * stride;
}

// The offset of one head's keys in a layer's cache, which is [slot, key-value head, keys | values, PADDED].
DEVICE Index cache_offset(unsigned slot, int head, int key_value_heads) {
  return ((Index)slot * key_value_heads + head) * (2 * PADDED);
}

// Where `rotate_and_store` puts one of a token's [query | key | value] heads.
DEVICE Value* head_place(Value* queries, Value* cache, int token, unsigned slot, int head, int query_heads,
                         int key_value_heads) {
  if (head < query_heads) return queries + ((Index)token * query_heads + head) * PADDED;
  int among = head - query_heads;
  return cache + cache_offset(slot, among % key_value_heads, key_value_heads) + among / key_value_heads * PADDED;
}

// The plan for attention. These structs mirror those in backends/cuda/tiles.rs.

// Some queries, and a range of positions whose keys they read together.
struct Tile {
  int first_query, queries;
  int from, to;
  // The slot of position p is slots[table + p].
  int table;
  // The smallest and the largest position among the tile's queries.
  int earliest, latest;
};

struct Query {
  int token, position;
  // The index of this query's partial result, or -1 if its token is in no other tile.
  int part;
};

// A token whose result is the merge of several partial ones.
struct Merge {
  int token, first_part, parts;
};
