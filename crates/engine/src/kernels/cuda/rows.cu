// The fused operations on rows of activations. Each has a plain twin in plain.cu that takes the same arguments.

template <int N>
DEVICE void add_norm_row(float* stream, const float* update, const float* update_weight, const float* weight,
                         Value* out, int width, float eps) {
  typedef Vector<float, N> Floats;
  float update_scale = 1.0f, squares = 0.0f;
  if (update_weight) {
    for (int at = threadIdx.x; at < width; at += blockDim.x) squares += update[at] * update[at];
    update_scale = norm_scale(over_block<Sum>(squares), width, eps);
    squares = 0.0f;
  }
  for (int at = threadIdx.x * N; at < width; at += blockDim.x * N) {
    Floats x = *(Floats*)(stream + at);
    if (update) {
      Floats more = *(const Floats*)(update + at);
#pragma unroll
      for (int i = 0; i < N; i++) {
        x.at[i] += update_weight ? more.at[i] * update_scale * update_weight[at + i] : more.at[i];
      }
      *(Floats*)(stream + at) = x;
    }
#pragma unroll
    for (int i = 0; i < N; i++) squares += x.at[i] * x.at[i];
  }
  float scale = norm_scale(over_block<Sum>(squares), width, eps);
  for (int at = threadIdx.x * N; at < width; at += blockDim.x * N) {
    Floats x = *(Floats*)(stream + at), weights = *(const Floats*)(weight + at);
    Vector<Value, N> normed;
#pragma unroll
    for (int i = 0; i < N; i++) normed.at[i] = narrow(x.at[i] * scale * weights.at[i]);
    *(Vector<Value, N>*)(out + at) = normed;
  }
}

// Adds `update` to the residual `stream`, and writes the normalised sum to `out`. All are [row, width]. `update` may be
// null. If `update_weight` is not null, the update is normalised before it is added. One block takes each row.
KERNEL add_norm(float* stream, const float* update, const float* update_weight, const float* weight, Value* out,
                int width, float eps) {
  Index row = (Index)blockIdx.x * width;
  if (update) update += row;
  if (width % 4 == 0) {
    add_norm_row<4>(stream + row, update, update_weight, weight, out + row, width, eps);
  } else {
    add_norm_row<1>(stream + row, update, update_weight, weight, out + row, width, eps);
  }
}

template <int N>
DEVICE void gate_values(const float* gates, const float* ups, Value* out, float linear, float cubic) {
  Vector<float, N> gate = *(const Vector<float, N>*)gates, up = *(const Vector<float, N>*)ups;
  Vector<Value, N> gated;
#pragma unroll
  for (int i = 0; i < N; i++) gated.at[i] = narrow(gate.at[i] * gate_opening(gate.at[i], linear, cubic) * up.at[i]);
  *(Vector<Value, N>*)out = gated;
}

// Computes activation(gate) x up, from x [row, gate | up] to out [row, width]. One thread takes every four columns, and
// the grid is (row, columns).
KERNEL gate(const float* x, Value* out, int width, float linear, float cubic) {
  int first = (blockIdx.y * blockDim.x + threadIdx.x) * 4;
  x += (Index)blockIdx.x * 2 * width;
  out += (Index)blockIdx.x * width;
  if (width % 4 == 0 && first < width) {
    gate_values<4>(x + first, x + width + first, out + first, linear, cubic);
  } else {
    for (int at = first; at < min(first + 4, width); at++)
      gate_values<1>(x + at, x + width + at, out + at, linear, cubic);
  }
}

// Normalises and rotates projected [token, queries | keys | values]. The queries go to [token, query head, PADDED], and
// the keys and values go to their slots in the cache. The norms' weights may be null. One warp takes each token and
// head.
KERNEL rotate_and_store(const float* __restrict__ projected, const float* __restrict__ query_weight,
                        const float* __restrict__ key_weight, const float* __restrict__ angles,
                        const unsigned* __restrict__ slots, Value* queries, Value* cache, int tokens, int query_heads,
                        int key_value_heads, int pairs, float eps) {
  int heads = query_heads + 2 * key_value_heads, warp = warp_in_grid(), token = warp / heads, head = warp % heads;
  if (token >= tokens) return;
  const float* own = projected + (Index)warp * WIDTH;
  bool is_value = head >= query_heads + key_value_heads;
  const float* weight = is_value ? nullptr : head < query_heads ? query_weight : key_weight;
  float scale = weight ? head_scale(own, eps) : 1.0f, values[(PADDED + 31) / 32];
  angles += (Index)token * 2 * pairs;
#pragma unroll
  for (int i = 0; i < (PADDED + 31) / 32; i++) {
    int column = 32 * i + lane();
    values[i] = column < WIDTH ? rotated(own, column, weight, scale, angles, is_value ? 0 : pairs) : 0.0f;
  }
  Value* to = head_place(queries, cache, token, slots[token], head, query_heads, key_value_heads);
#pragma unroll
  for (int i = 0; i < (PADDED + 31) / 32; i++) {
    if (32 * i + lane() < PADDED) to[32 * i + lane()] = narrow(values[i]);
  }
}

// For each block of 128 logits in [position, vocabulary], writes the largest logit (the peak) and the sum of exp((logit
// - peak) x sharpness). `sharpness` is 1 / temperature, and `summary` is [peaks | sums, position, block]. One warp
// takes each position and block.
KERNEL summarise(const float* logits, const float* sharpness, float* summary, int positions, int vocabulary) {
  int blocks = (vocabulary + 127) / 128, warp = warp_in_grid(), position = warp / blocks;
  if (position >= positions) return;
  float own[4], peak = NEGATIVE_INFINITY, sum = 0.0f;
#pragma unroll
  for (int i = 0; i < 4; i++) {
    int token = warp % blocks * 128 + 32 * i + lane();
    own[i] = token < vocabulary ? logits[(Index)position * vocabulary + token] : NEGATIVE_INFINITY;
    peak = fmaxf(peak, own[i]);
  }
  peak = over_warp<Max>(peak);
#pragma unroll
  for (int i = 0; i < 4; i++) sum += expf((own[i] - peak) * sharpness[position]);
  sum = over_warp<Sum>(sum);
  if (lane() == 0) {
    summary[warp] = peak;
    summary[positions * blocks + warp] = sum;
  }
}
