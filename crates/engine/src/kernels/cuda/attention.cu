// Attention on the tensor cores, with an online softmax (Dao, 2023). It reads the KV cache in place, by slot.
//
// The work is a list of tiles. A tile has one row for each of its queries and each query head that shares one key-value
// head.
// - A large tile takes a block of four warps. It is part of a prompt, or many sequences reading a shared prefix.
// - A small tile has at most 16 rows and takes one warp. It is usually one decoded token, and is bound by memory.
// A token that is in several tiles gets a partial result from each, and `merge` weights them by their log-sum-exp.
// A head's sink joins its softmax once, where the token's final result is written.
//
// compile.rs defines LARGE_GROUPS, LARGE_KEYS, SMALL_STAGES and SMALL_WARPS if the tensor cores can be used.

#ifdef LARGE_GROUPS

// The size of a query, key or value in shared memory. The 16 bytes of padding spread eight rows over all the banks.
constexpr int ROW_BYTES = 2 * PADDED + 16;
constexpr float LOG2_E = 1.4426950408889634f;

struct Attention {
  const Value* queries;  // [token, query head, PADDED]
  const Value* cache;
  const Query* listed;
  const unsigned* slots;
  const float* sinks;  // [query head], or null
  Value* out;          // [token, query head, WIDTH]
  Value* partials;     // [part, query head, WIDTH]
  float* log_sums;     // [part, query head], in base 2
  int query_heads, key_value_heads, window;
  float scale, cap;
};

// Computes one tile for one key-value head. Each of WARPS warps has GROUPS groups of 16 rows. Each step processes KEYS
// keys, and STAGES steps are in shared memory or being copied there.
template <int WARPS, int GROUPS, int KEYS, int STAGES>
struct TileAttention {
  static constexpr int THREADS = 32 * WARPS, STAGE_BYTES = 2 * KEYS * ROW_BYTES;
  // Eight threads copy one key and its value, so each thread helps to copy this many of a step's keys.
  static constexpr int COPIED = KEYS * 8 / THREADS;

  const Attention& all;
  const Tile tile;
  const int head;
  // Shared memory holds the stages, each with its keys and then its values. A large tile's queries follow the stages.
  const SharedAddress shared;

  // A small tile has room for its queries in registers.
  unsigned held_queries[WARPS == 1 ? PADDED / 16 : 1][4];
  unsigned next_slots[COPIED];
  float sums[GROUPS][PADDED / 8][4], peaks[GROUPS][2], totals[GROUPS][2];

  DEVICE TileAttention(const Attention& all, Tile tile, int head, SharedAddress shared)
      : all(all), tile(tile), head(head), shared(shared) {}

  DEVICE int thread() const { return threadIdx.x % THREADS; }
  DEVICE int heads_per_key() const { return all.query_heads / all.key_value_heads; }
  DEVICE int first_row() const { return thread() / 32 * 16 * GROUPS; }
  // The index of one of the rows whose sums this lane holds.
  DEVICE int row(int group, int half) const { return first_row() + 16 * group + 8 * half + lane() / 4; }
  // Rows past the tile's last query repeat it, and are not stored.
  DEVICE const Query& query(int row) const {
    return all.listed[tile.first_query + min(row / heads_per_key(), tile.queries - 1)];
  }
  DEVICE int query_head(int row) const { return head * heads_per_key() + row % heads_per_key(); }
  DEVICE const Value* query_values(int row) const {
    return all.queries + ((Index)query(row).token * all.query_heads + query_head(row)) * PADDED;
  }
  // The factor that turns a score, after any soft cap, into an exponent in base 2.
  DEVICE float exponent_scale() const { return all.cap > 0.0f ? LOG2_E : all.scale * LOG2_E; }

  DEVICE void copy_row(SharedAddress to, const Value* from) const {
#pragma unroll
    for (int first = 0; first < PADDED / 8; first += 8) {
      int piece = first + thread() % 8;
      if (first + 8 <= PADDED / 8 || piece < PADDED / 8) copy_async(to + 16 * piece, from + 8 * piece);
    }
  }

  DEVICE void load_queries() {
    if constexpr (WARPS == 1) {
#pragma unroll
      for (int half = 0; half < 2; half++) {
        const unsigned* pairs = (const unsigned*)query_values(row(0, half)) + lane() % 4;
#pragma unroll
        for (int k = 0; k < PADDED / 16; k++) {
          held_queries[k][half] = pairs[8 * k];
          held_queries[k][2 + half] = pairs[8 * k + 4];
        }
      }
    } else {
      for (int row = thread() / 8; row < WARPS * GROUPS * 16; row += THREADS / 8) {
        copy_row(shared + STAGES * STAGE_BYTES + row * ROW_BYTES, query_values(row));
      }
    }
  }

  // Loads the slots one step before the copies that need them. Positions past the tile's end repeat its last position,
  // and are masked later.
  DEVICE void look_up_slots(int first) {
#pragma unroll
    for (int i = 0; i < COPIED; i++) {
      next_slots[i] = all.slots[tile.table + min(first + i * (THREADS / 8) + thread() / 8, tile.to - 1)];
    }
  }

  DEVICE void start_copies(int first, int stage) {
    if (first < tile.to) {
#pragma unroll
      for (int i = 0; i < COPIED; i++) {
        const Value* key = all.cache + cache_offset(next_slots[i], head, all.key_value_heads);
        SharedAddress to = shared + stage * STAGE_BYTES + (i * (THREADS / 8) + thread() / 8) * ROW_BYTES;
        copy_row(to, key);
        copy_row(to + KEYS * ROW_BYTES, key + PADDED);
      }
      look_up_slots(first + KEYS);
    }
    commit_copies();
  }

  DEVICE void score(float (&scores)[GROUPS][KEYS / 8][4], SharedAddress keys) const {
    SharedAddress query_row =
        shared + STAGES * STAGE_BYTES + (first_row() + lane() % 16) * ROW_BYTES + lane() / 16 * 16;
    SharedAddress key_row = keys + (lane() % 8 + lane() / 16 * 8) * ROW_BYTES + lane() / 8 % 2 * 16;
    // A large tile's sums and scores take up to 192 of the 255 registers. Unrolled whole, this loop would spill.
    [[maybe_unused]] constexpr int UNROLLED = GROUPS == 2 && PADDED > 64 ? PADDED / 32 : PADDED / 16;
#pragma unroll UNROLLED
    for (int k = 0; k < PADDED / 16; k++) {
      unsigned queries[GROUPS][4];
#pragma unroll
      for (int group = 0; group < GROUPS; group++) {
        if constexpr (WARPS == 1) {
#pragma unroll
          for (int i = 0; i < 4; i++) queries[group][i] = held_queries[k][i];
        } else {
          load_matrices(queries[group], query_row + 16 * group * ROW_BYTES + 32 * k);
        }
      }
#pragma unroll
      for (int n = 0; n < KEYS / 16; n++) {
        unsigned key[4];
        load_matrices(key, key_row + 16 * n * ROW_BYTES + 32 * k);
#pragma unroll
        for (int group = 0; group < GROUPS; group++) {
          multiply_add(scores[group][2 * n], queries[group], key[0], key[1]);
          multiply_add(scores[group][2 * n + 1], queries[group], key[2], key[3]);
        }
      }
    }
  }

  DEVICE void cap_and_mask(float (&scores)[GROUPS][KEYS / 8][4], int first) const {
    if (all.cap > 0.0f) {
#pragma unroll
      for (int i = 0; i < GROUPS * KEYS / 2; i++) {
        float& score = scores[i / (KEYS / 2)][i / 4 % (KEYS / 8)][i % 4];
        score = capped(score * all.scale, all.cap);
      }
    }
    bool all_are_seen = first + KEYS <= min(tile.to, tile.earliest + 1) && tile.latest - first < all.window;
    if (all_are_seen) return;
#pragma unroll
    for (int own = 0; own < 2 * GROUPS; own++) {
      int position = query(row(own / 2, own % 2)).position, offset = first + lane() % 4 * 2;
      int after = position - all.window - offset, last = min(position, tile.to - 1) - offset;
#pragma unroll
      for (int i = 0; i < KEYS / 4; i++) {
        int key = i / 2 * 8 + i % 2;
        if (key <= after || key > last) scores[own / 2][i / 2][own % 2 * 2 + i % 2] = NEGATIVE_INFINITY;
      }
    }
  }

  // Turns scores into weights relative to each row's largest score so far, and rescales the sums where that score has
  // risen.
  DEVICE void weigh(float (&scores)[GROUPS][KEYS / 8][4]) {
    float factor = exponent_scale();
#pragma unroll
    for (int own = 0; own < 2 * GROUPS; own++) {
      int group = own / 2, half = own % 2;
      float peak = peaks[group][half];
#pragma unroll
      for (int i = 0; i < KEYS / 4; i++) peak = fmaxf(peak, scores[group][i / 2][2 * half + i % 2]);
      peak = over_warp<Max, 4>(peak);
      float kept = fast_exp2((peaks[group][half] - peak) * factor), total = 0.0f, shift = peak * factor;
#pragma unroll
      for (int i = 0; i < KEYS / 4; i++) {
        float& score = scores[group][i / 2][2 * half + i % 2];
        score = fast_exp2(score * factor - shift);
        total += score;
      }
#pragma unroll
      for (int i = 0; i < PADDED / 4; i++) sums[group][i / 2][2 * half + i % 2] *= kept;
      peaks[group][half] = peak;
      totals[group][half] = totals[group][half] * kept + total;
    }
  }

  DEVICE void mix(const float (&weights)[GROUPS][KEYS / 8][4], SharedAddress values) {
    SharedAddress value_row = values + lane() % 16 * ROW_BYTES + lane() / 16 * 16;
#pragma unroll
    for (int k = 0; k < KEYS / 16; k++) {
      unsigned packed[GROUPS][4];
#pragma unroll
      for (int i = 0; i < 4 * GROUPS; i++) {
        const float (&own)[4] = weights[i / 4][2 * k + i % 4 / 2];
        packed[i / 4][i % 4] = pack(own[i % 2 * 2], own[i % 2 * 2 + 1]);
      }
#pragma unroll
      for (int n = 0; n < PADDED / 16; n++) {
        unsigned value[4];
        load_matrices_transposed(value, value_row + 16 * k * ROW_BYTES + 32 * n);
#pragma unroll
        for (int group = 0; group < GROUPS; group++) {
          multiply_add(sums[group][2 * n], packed[group], value[0], value[1]);
          multiply_add(sums[group][2 * n + 1], packed[group], value[2], value[3]);
        }
      }
    }
  }

  DEVICE void store() const {
#pragma unroll
    for (int own = 0; own < 2 * GROUPS; own++) {
      int group = own / 2, half = own % 2, at = row(group, half);
      float total = over_warp<Sum, 4>(totals[group][half]), peak = peaks[group][half] * exponent_scale();
      if (at >= tile.queries * heads_per_key()) continue;
      Query of = query(at);
      bool is_whole = of.part < 0;
      Index place = (Index)(is_whole ? of.token : of.part) * all.query_heads + query_head(at);
      if (is_whole && all.sinks) total += fast_exp2(all.sinks[query_head(at)] * LOG2_E - peak);
      if (!is_whole && lane() % 4 == 0) all.log_sums[place] = peak + log2f(total);
      Value* to = (is_whole ? all.out : all.partials) + place * WIDTH;
      float share = 1.0f / total;
#pragma unroll
      for (int n = 0; n < PADDED / 8; n++) {
        int column = 8 * n + lane() % 4 * 2;
        unsigned pair = pack(sums[group][n][2 * half] * share, sums[group][n][2 * half + 1] * share);
        if (column < WIDTH) *(unsigned*)(to + column) = pair;
      }
    }
  }

  DEVICE void run() {
    look_up_slots(tile.from);
    load_queries();
#pragma unroll
    for (int stage = 0; stage < STAGES - 1; stage++) start_copies(tile.from + stage * KEYS, stage);
#pragma unroll
    for (int own = 0; own < 2 * GROUPS; own++) {
      // The initial peak is finite, so that a step in which a row attends to no key gives weights of 0 and not NaN.
      peaks[own / 2][own % 2] = -1e30f;
      totals[own / 2][own % 2] = 0.0f;
#pragma unroll
      for (int i = 0; i < PADDED / 4; i++) sums[own / 2][i / 2][own % 2 * 2 + i % 2] = 0.0f;
    }
    for (int first = tile.from, stage = 0; first < tile.to;
         first += KEYS, stage = stage == STAGES - 1 ? 0 : stage + 1) {
      // After this barrier the step's keys have arrived, and no thread is still reading the previous stage.
      wait_for_copies<STAGES - 2>();
      if constexpr (WARPS == 1) {
        __syncwarp();
      } else {
        __syncthreads();
      }
      start_copies(first + (STAGES - 1) * KEYS, stage == 0 ? STAGES - 1 : stage - 1);
      if (first_row() >= tile.queries * heads_per_key()) continue;
      float scores[GROUPS][KEYS / 8][4] = {};
      score(scores, shared + stage * STAGE_BYTES);
      cap_and_mask(scores, first);
      weigh(scores);
      mix(scores, shared + stage * STAGE_BYTES + KEYS * ROW_BYTES);
    }
    store();
  }
};

// `tiles` lists the large tiles and then the small ones. Each of the first blocks takes one large tile and one
// key-value head. In the other blocks, each of SMALL_WARPS warps takes one small tile and one key-value head.
KERNEL __launch_bounds__(128)
    attend(const Value* queries, const Value* cache, const Tile* tiles, const Query* listed, const unsigned* slots,
           Value* out, int query_heads, int key_value_heads, float scale, float cap, const float* sinks, int window,
           int large_tiles, int small_tiles, Value* partials, float* log_sums) {
  const Attention all = {queries,  cache,       listed,          slots,  sinks, out, partials,
                         log_sums, query_heads, key_value_heads, window, scale, cap};
  int block = blockIdx.x, large_blocks = large_tiles * key_value_heads, warp = threadIdx.x / 32;
  if (block < large_blocks) {
    typedef TileAttention<4, LARGE_GROUPS, LARGE_KEYS, 2> Large;
    Large(all, tiles[block / key_value_heads], block % key_value_heads, shared_memory()).run();
    return;
  }
  typedef TileAttention<1, 1, 16, SMALL_STAGES> Small;
  int item = (block - large_blocks) * SMALL_WARPS + warp;
  if (warp >= SMALL_WARPS || item >= small_tiles * key_value_heads) return;
  SharedAddress own = shared_memory() + warp * SMALL_STAGES * Small::STAGE_BYTES;
  Small(all, tiles[large_tiles + item / key_value_heads], item % key_value_heads, own).run();
}

// Combines the partial results of tokens that are in several tiles. One warp takes each such token and query head.
KERNEL merge(const Merge* merges, const Value* __restrict__ partials, const float* __restrict__ log_sums,
             const float* sinks, Value* out, int count, int query_heads) {
  typedef Vector<Value, HEAD_VECTOR> Values;
  int warp = warp_in_grid(), head = warp % query_heads;
  if (warp / query_heads >= count) return;
  Merge own = merges[warp / query_heads];
  Index first = (Index)own.first_part * query_heads + head;
  float peak = NEGATIVE_INFINITY;
  for (int part = lane(); part < own.parts; part += 32) peak = fmaxf(peak, log_sums[first + part * query_heads]);
  peak = over_warp<Max>(peak);
  for (int column = HEAD_VECTOR * lane(); column < WIDTH; column += HEAD_VECTOR * 32) {
    float sums[HEAD_VECTOR] = {}, total = sinks ? fast_exp2(sinks[head] * LOG2_E - peak) : 0.0f;
#pragma unroll 4
    for (int part = 0; part < own.parts; part++) {
      Index place = first + part * query_heads;
      float weight = fast_exp2(log_sums[place] - peak);
      Values values = *(const Values*)(partials + place * WIDTH + column);
#pragma unroll
      for (int i = 0; i < HEAD_VECTOR; i++) sums[i] += weight * widen(values.at[i]);
      total += weight;
    }
    Values merged;
#pragma unroll
    for (int i = 0; i < HEAD_VECTOR; i++) merged.at[i] = narrow(sums[i] / total);
    *(Values*)(out + ((Index)own.token * query_heads + head) * WIDTH + column) = merged;
  }
}

#endif
