// Kernels in their simplest form: the plain twins of the fast kernels, and the kernels that need no fast form. Unless a
// comment says otherwise, a twin is launched with the same grid as its fast kernel, and most threads do nothing.

// For each row i, sets to[to_rows[i]] to from[from_rows[i]] x scale x row_scales[i], or adds that if `is_added`. Each
// of the three lists may be null, and either side may hold Values or floats. With a `from_stride` of 0, every row is
// read from the first. One thread takes every four columns, and the grid is (row, columns).
KERNEL move_rows(void* to, int to_is_f32, const unsigned* to_rows, int to_stride, const void* from, int from_is_f32,
                 const unsigned* from_rows, int from_stride, int width, float scale, const float* row_scales,
                 int is_added) {
  Index target = (Index)(to_rows ? to_rows[blockIdx.x] : blockIdx.x) * to_stride;
  Row source(from, from_is_f32, (Index)(from_rows ? from_rows[blockIdx.x] : blockIdx.x) * from_stride);
  if (row_scales) scale *= row_scales[blockIdx.x];
  for (int at = blockIdx.y * blockDim.x + threadIdx.x; at < width; at += gridDim.y * blockDim.x) {
    float value = scale * source[at] + (is_added ? Row(to, to_is_f32, target)[at] : 0.0f);
    if (to_is_f32) {
      ((float*)to)[target + at] = value;
    } else {
      ((Value*)to)[target + at] = narrow(value);
    }
  }
}

// Writes `changes` [i, index | slot] into the slot tables. One thread takes each change.
KERNEL put_slots(unsigned* tables, const unsigned* changes, Index count) {
  if (thread_in_grid() < count) tables[changes[2 * thread_in_grid()]] = changes[2 * thread_in_grid() + 1];
}

// Writes the rotary angles to out [token, cosines | sines]. `tokens` is [token, position | is long], and `frequencies`
// is [short | long, pair]. One thread takes each token and pair.
KERNEL rope_angles(const unsigned* tokens, const float* frequencies, float* out, int count, int pairs, float gain) {
  Index token = thread_in_grid() / pairs;
  int pair = thread_in_grid() % pairs;
  if (token >= count) return;
  float angle = (float)tokens[2 * token] * frequencies[tokens[2 * token + 1] * pairs + pair];
  out[2 * token * pairs + pair] = cosf(angle) * gain;
  out[(2 * token + 1) * pairs + pair] = sinf(angle) * gain;
}

// Soft-caps logits in place. One thread takes each logit.
KERNEL cap_logits(float* logits, Index count, float cap) {
  if (thread_in_grid() < count) logits[thread_in_grid()] = capped(logits[thread_in_grid()], cap);
}

// Copies the blocks of 128 logits that `wanted` [i, position | block] lists. A block of 128 threads copies each.
KERNEL fetch_blocks(const void* logits, int is_f32, const unsigned* wanted, float* out, int vocabulary) {
  int token = wanted[2 * blockIdx.x + 1] * 128 + threadIdx.x;
  Row own(logits, is_f32, (Index)wanted[2 * blockIdx.x] * vocabulary);
  out[thread_in_grid()] = token < vocabulary ? own[token] : NEGATIVE_INFINITY;
}

DEVICE float plain_scale(Row x, int width, float eps) {
  double squares = 0.0;
  for (int at = 0; at < width; at++) squares += x[at] * x[at];
  return norm_scale(squares, width, eps);
}

KERNEL add_norm_plain(float* stream, const void* update, int is_f32, const float* bias, const float* update_weight,
                      float update_scale, const float* weight, Value* out, int width, float eps) {
  if (threadIdx.x > 0) return;
  Index row = (Index)blockIdx.x * width;
  if (update) {
    Row own(update, is_f32, row, bias);
    float scale = update_weight ? plain_scale(own, width, eps) : 1.0f;
    for (int at = 0; at < width; at++) {
      stream[row + at] += update_scale * (update_weight ? own[at] * scale * update_weight[at] : own[at]);
    }
  }
  float scale = plain_scale(Row(stream, true, row), width, eps);
  for (int at = 0; at < width; at++) out[row + at] = narrow(stream[row + at] * (weight ? scale * weight[at] : 1.0f));
}

KERNEL gate_plain(const void* x, int is_f32, Value* out, int width, float linear, float cubic, float limit) {
  Index row = (Index)blockIdx.x * width;
  Row own(x, is_f32, 2 * row);
  for (int at = blockIdx.y * blockDim.x + threadIdx.x; at < width; at += gridDim.y * blockDim.x) {
    out[row + at] = narrow(Gate{linear, cubic, limit}.of(own[at], own[width + at]));
  }
}

KERNEL rotate_and_store_plain(const void* projected, int is_f32, const float* bias, const float* query_weight,
                              const float* key_weight, int is_over_all_heads, const float* angles,
                              const unsigned* slots, Value* queries, Value* cache, int query_heads, int key_value_heads,
                              int pairs, float eps) {
  int heads = query_heads + 2 * key_value_heads, token = blockIdx.x;
  Row all(projected, is_f32, (Index)token * heads * WIDTH, bias);
  for (int head = threadIdx.x; head < heads; head += blockDim.x) {
    Row own = all.from(head * WIDTH);
    const float* weight =
        head_norm_weight(query_weight, key_weight, is_over_all_heads, head, query_heads, key_value_heads);
    float scale = !is_over_all_heads   ? plain_scale(own, WIDTH, eps)
                  : head < query_heads ? plain_scale(all, query_heads * WIDTH, eps)
                                       : plain_scale(all.from(query_heads * WIDTH), key_value_heads * WIDTH, eps);
    Value* to = head_place(queries, cache, token, slots[token], head, query_heads, key_value_heads);
    for (int column = 0; column < PADDED; column++) {
      if (column >= WIDTH) {
        to[column] = narrow(0.0f);
      } else if (head >= query_heads + key_value_heads) {
        to[column] = narrow(own[column]);
      } else {
        to[column] = narrow(rotated(own, column, weight, scale, angles + (Index)token * 2 * pairs, pairs));
      }
    }
  }
}

KERNEL summarise_plain(const float* logits, const float* sharpness, float* summary, int positions, int vocabulary) {
  int blocks = (vocabulary + 127) / 128, position = warp_in_grid() / blocks, first = warp_in_grid() % blocks * 128;
  if (position >= positions || lane() > 0) return;
  const float* own = logits + (Index)position * vocabulary;
  float peak = NEGATIVE_INFINITY, sum = 0.0f;
  for (int token = first; token < min(first + 128, vocabulary); token++) peak = fmaxf(peak, own[token]);
  for (int token = first; token < min(first + 128, vocabulary); token++) {
    sum += expf((own[token] - peak) * sharpness[position]);
  }
  summary[warp_in_grid()] = peak;
  summary[positions * blocks + warp_in_grid()] = sum;
}

// Attention without tensor cores, which also serves f32 checkpoints. Each tile is one token and every key that it
// attends to. A block of one warp takes each tile and query head: each lane scores one key, and then sums some columns.
KERNEL attend_plain(const Value* queries, const Value* cache, const Tile* tiles, const Query* listed,
                    const unsigned* slots, Value* out, int query_heads, int key_value_heads, float scale, float cap,
                    const float* sinks) {
  __shared__ float scores[32], sums[WIDTH];
  Tile tile = tiles[blockIdx.x];
  Index own = (Index)listed[tile.first_query].token * query_heads + blockIdx.y;
  int head = blockIdx.y / (query_heads / key_value_heads);
  float peak = sinks ? sinks[blockIdx.y] : -1e30f, total = sinks ? 1.0f : 0.0f;
  for (int column = lane(); column < WIDTH; column += 32) sums[column] = 0.0f;
  for (int first = tile.from; first < tile.to; first += 32) {
    int count = min(32, tile.to - first);
    if (lane() < count) {
      const Value* key = cache + cache_offset(slots[tile.table + first + lane()], head, key_value_heads);
      float product = 0.0f;
      for (int column = 0; column < WIDTH; column++)
        product += widen(queries[own * PADDED + column]) * widen(key[column]);
      scores[lane()] = capped(product * scale, cap);
    }
    __syncwarp();
    for (int i = 0; i < count; i++) {
      const Value* value = cache + cache_offset(slots[tile.table + first + i], head, key_value_heads) + PADDED;
      float higher = fmaxf(peak, scores[i]), kept = expf(peak - higher), weight = expf(scores[i] - higher);
      for (int column = lane(); column < WIDTH; column += 32)
        sums[column] = sums[column] * kept + weight * widen(value[column]);
      total = total * kept + weight;
      peak = higher;
    }
    __syncwarp();
  }
  for (int column = lane(); column < WIDTH; column += 32) out[own * WIDTH + column] = narrow(sums[column] / total);
}
