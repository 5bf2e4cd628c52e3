// The fused operations on rows of activations. Each has a plain twin in plain.cu that takes the same arguments.

template <int N>
DEVICE void add_norm_row(float* stream, bool has_update, Row update, const float* update_weight, float update_scale,
                         const float* weight, Value* out, int width, float eps) {
  typedef Vector<float, N> Floats;
  if (update_weight) update_scale *= row_scale(update, width, eps);
  float squares = 0.0f;
  for (int at = threadIdx.x * N; at < width; at += blockDim.x * N) {
    Floats x = *(Floats*)(stream + at);
    if (has_update) {
      Floats more = update.load<N>(at);
#pragma unroll
      for (int i = 0; i < N; i++) x.at[i] += more.at[i] * update_scale * (update_weight ? update_weight[at + i] : 1.0f);
      *(Floats*)(stream + at) = x;
    }
#pragma unroll
    for (int i = 0; i < N; i++) squares += x.at[i] * x.at[i];
  }
  float scale = norm_scale(over_block<Sum>(squares), width, eps);
  for (int at = threadIdx.x * N; at < width; at += blockDim.x * N) {
    Floats x = *(Floats*)(stream + at), weights = weight ? *(const Floats*)(weight + at) : x;
    Vector<Value, N> normed;
#pragma unroll
    for (int i = 0; i < N; i++) normed.at[i] = narrow(weight ? x.at[i] * scale * weights.at[i] : x.at[i]);
    *(Vector<Value, N>*)(out + at) = normed;
  }
}

// Adds `update` to the residual `stream`, and writes the sum to `out` after a norm with `weight`. All three are [row,
// width]. The update first gets its bias, then a norm with `update_weight`, and then its scale. The update, the bias
// and both weights may be null. One block takes each row.
KERNEL add_norm(float* stream, const void* update, int is_f32, const float* bias, const float* update_weight,
                float update_scale, const float* weight, Value* out, int width, float eps) {
  Index row = (Index)blockIdx.x * width;
  Row own(update, is_f32, update ? row : 0, bias);
  if (width % 4 == 0) {
    add_norm_row<4>(stream + row, update, own, update_weight, update_scale, weight, out + row, width, eps);
  } else {
    add_norm_row<1>(stream + row, update, own, update_weight, update_scale, weight, out + row, width, eps);
  }
}

template <int N>
DEVICE void gate_values(Row x, int first, int width, Value* out, Gate activation) {
  Vector<float, N> gate = x.load<N>(first), up = x.load<N>(width + first);
  Vector<Value, N> gated;
#pragma unroll
  for (int i = 0; i < N; i++) gated.at[i] = narrow(activation.of(gate.at[i], up.at[i]));
  *(Vector<Value, N>*)(out + first) = gated;
}

// Computes activation(gate) x up, from x [row, gate | up] to out [row, width]. One thread takes every four columns, and
// the grid is (row, columns).
KERNEL gate(const void* x, int is_f32, Value* out, int width, float linear, float cubic, float limit) {
  int first = (blockIdx.y * blockDim.x + threadIdx.x) * 4;
  Row own(x, is_f32, (Index)blockIdx.x * 2 * width);
  out += (Index)blockIdx.x * width;
  if (width % 4 == 0 && first < width) {
    gate_values<4>(own, first, width, out, {linear, cubic, limit});
  } else {
    for (int at = first; at < min(first + 4, width); at++) gate_values<1>(own, at, width, out, {linear, cubic, limit});
  }
}

// Adds the bias to projected [token, queries | keys | values], and normalises and rotates the heads. The queries go to
// [token, query head, PADDED], and the keys and values go to their slots in the cache. The bias and the norms' weights
// may be null. One block takes each token, and its warps share out the heads.
KERNEL __launch_bounds__(512)
    rotate_and_store(const void* projected, int is_f32, const float* bias, const float* query_weight,
                     const float* key_weight, int is_over_all_heads, const float* angles, const unsigned* slots,
                     Value* queries, Value* cache, int query_heads, int key_value_heads, int pairs, float eps) {
  __shared__ Vector<float, HEAD_VECTOR> copies[16][WIDTH / HEAD_VECTOR];
  Vector<float, HEAD_VECTOR>* copy = copies[threadIdx.x / 32];
  int heads = query_heads + 2 * key_value_heads, token = blockIdx.x;
  Row all(projected, is_f32, (Index)token * heads * WIDTH, bias);
  float query_scale = 1.0f, key_scale = 1.0f;
  if (is_over_all_heads) {
    query_scale = row_scale(all, query_heads * WIDTH, eps);
    key_scale = row_scale(all.from(query_heads * WIDTH), key_value_heads * WIDTH, eps);
  }
  angles += (Index)token * 2 * pairs;
  unsigned slot = slots[token];
  for (int head = threadIdx.x / 32; head < heads; head += blockDim.x / 32) {
    // Each value is needed twice, so the head is first copied to shared memory in wide loads.
    __syncwarp();
    for (int at = lane(); at < WIDTH / HEAD_VECTOR; at += 32)
      copy[at] = all.load<HEAD_VECTOR>(head * WIDTH + at * HEAD_VECTOR);
    __syncwarp();
    Row own(copy, true, 0);
    const float* weight =
        head_norm_weight(query_weight, key_weight, is_over_all_heads, head, query_heads, key_value_heads);
    float scale = head < query_heads ? query_scale : key_scale, values[(PADDED + 31) / 32];
    if (weight && !is_over_all_heads) scale = head_scale(own, eps);
    int turned = head < query_heads + key_value_heads ? pairs : 0;
#pragma unroll
    for (int i = 0; i < (PADDED + 31) / 32; i++) {
      int column = 32 * i + lane();
      values[i] = column < WIDTH ? rotated(own, column, weight, scale, angles, turned) : 0.0f;
    }
    Value* to = head_place(queries, cache, token, slot, head, query_heads, key_value_heads);
#pragma unroll
    for (int i = 0; i < (PADDED + 31) / 32; i++) {
      if (32 * i + lane() < PADDED) to[32 * i + lane()] = narrow(values[i]);
    }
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
