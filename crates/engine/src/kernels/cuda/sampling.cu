// Samples a token, or reads a log-probability, from one position's logits. Its plain twin is the host's code in
// src/sampling.
//
// Nothing is sorted. Each token has an integer key that gives its place in the order, and a binary search over the keys
// finds where the running sum of the weights reaches a target. The order of every sum is fixed, so the same inputs give
// the same token.

typedef unsigned long long Key;

// A token's weight is exp(-depth), where its depth is its distance below the largest logit, divided by the temperature.
// Deeper tokens are left out: 262,144 of them hold less than 1e-8 of the probability.
constexpr float MAX_DEPTH = 32.0f;
// A key holds a depth in fixed point, with this many steps in each unit.
constexpr float DEPTH_STEPS = 1 << 26;

// This struct mirrors the one in backends/cuda/sampling.rs.
struct LogitsQuery {
  int position;
  // The token whose log-probability is wanted, or -1 to sample a token.
  int token;
  // 0 means that there is no limit.
  int top_k;
  float top_p, uniform;
  int is_likeliest_first;
};

// Sums over some tokens.
struct Tally {
  float weight, count;
};

// The tokens whose keys are below `end`. The last of them has a key of at least `last_from`.
struct Prefix {
  Key last_from, end;
  float weight, count;
};

// One position's tokens. Every thread of a block must call each method, and all get the same result.
struct Distribution {
  const float* logits;
  // The largest logit in each block of 128 tokens, and the largest of all.
  const float* peaks;
  float peak, sharpness;
  int vocabulary;
  // Whether the tokens are in order of depth, with ties broken by id, or in order of id alone.
  bool is_likeliest_first;

  DEVICE float depth(float logit) const { return (peak - logit) * sharpness; }
  DEVICE Key key(float depth, int token) const {
    return (is_likeliest_first ? (Key)(unsigned)(depth * DEPTH_STEPS) << 32 : 0) | token;
  }

  // Shares out the tokens with keys in [low, high) among the threads, and calls `visit` with each token and its depth.
  // A warp reads a block of the vocabulary only if the block may hold one.
  template <typename Visit>
  DEVICE void each_token(Key low, Key high, Visit visit) const {
    for (int first = threadIdx.x / 32 * 128; first < vocabulary; first += 4 * blockDim.x) {
      float least = depth(peaks[first / 128]);
      if (least >= MAX_DEPTH || key(least, first) >= high || (!is_likeliest_first && first + 128 <= low)) continue;
      float depths[4];
#pragma unroll
      for (int i = 0; i < 4; i++) depths[i] = depth(logits[min(first + 32 * i + lane(), vocabulary - 1)]);
#pragma unroll
      for (int i = 0; i < 4; i++) {
        int token = first + 32 * i + lane();
        if (token >= vocabulary || depths[i] >= MAX_DEPTH) continue;
        Key place = key(depths[i], token);
        if (place >= low && place < high) visit(token, depths[i]);
      }
    }
  }

  DEVICE Tally tally(Key low, Key high) const {
    Tally own = {0.0f, 0.0f};
    each_token(low, high, [&](int, float depth) { own = {own.weight + expf(-depth), own.count + 1.0f}; });
    return {over_block<Sum>(own.weight), over_block<Sum>(own.count)};
  }

  // The last token of a prefix that `shortest` returned.
  DEVICE float last_token(Prefix prefix) const {
    float own = 0.0f;
    each_token(prefix.last_from, prefix.end, [&](int token, float) { own = token; });
    return over_block<Max>(own);
  }

  // The tokens with keys below `end`.
  DEVICE Prefix prefix(Key end) const {
    Tally all = tally(0, end);
    return {0, end, all.weight, all.count};
  }

  // The shortest prefix of `whole` with at least this weight and this many tokens, or else `whole`. It is never empty.
  DEVICE Prefix shortest(Prefix whole, float weight, float count) const {
    // The answer's last token is one of the `left` tokens in [low, high). `before` sums over the tokens below `low`.
    Key low = 0, high = whole.end;
    Tally before = {0.0f, 0.0f};
    for (float left = whole.count; left > 1.0f;) {
      Key middle = low + (high - low) / 2;
      Tally half = tally(low, middle);
      Tally through = {before.weight + half.weight, before.count + half.count};
      if (half.count == left || (half.count > 0.0f && through.weight >= weight && through.count >= count)) {
        high = middle;
        left = half.count;
      } else {
        low = middle;
        left -= half.count;
        before = through;
      }
    }
    return {low, high, before.weight + tally(low, high).weight, before.count + 1.0f};
  }
};

// Writes each query's token or log-probability to `out`, or NaN if a logit at its position is NaN or infinite. `logits`
// is [position, vocabulary], and `sharpness` and `summary` are as for `summarise`. One block takes each query.
KERNEL __launch_bounds__(1024) read_logits(const float* logits, const float* sharpness, const float* summary,
                                           const LogitsQuery* queries, float* out, int positions, int vocabulary) {
  LogitsQuery query = queries[blockIdx.x];
  int blocks = (vocabulary + 127) / 128;
  const float *peaks = summary + query.position * blocks, *sums = peaks + positions * blocks;
  logits += (Index)query.position * vocabulary;

  // A block's sum is finite exactly when its logits are, and 0 times any other number is NaN.
  float peak = NEGATIVE_INFINITY, result = 0.0f;
  for (int at = threadIdx.x; at < blocks; at += blockDim.x) {
    peak = fmaxf(peak, peaks[at]);
    result += 0.0f * sums[at];
  }
  peak = over_block<Max>(peak);
  result = over_block<Sum>(result);

  if (result == 0.0f) {
    Distribution tokens = {logits, peaks, peak, sharpness[query.position], vocabulary, query.is_likeliest_first != 0};
    // The likeliest token has a depth of 0, so greedy decoding need look no deeper.
    Prefix kept = tokens.prefix(tokens.key(query.top_k == 1 ? 0.0f : MAX_DEPTH, vocabulary));
    if (query.token >= 0) {
      result = logits[query.token] - peak - logf(kept.weight);
    } else {
      if (query.top_k > 0) kept = tokens.shortest(kept, 0.0f, query.top_k);
      if (query.top_p < 1.0f) kept = tokens.shortest(kept, query.top_p * kept.weight, 0.0f);
      result = tokens.last_token(tokens.shortest(kept, query.uniform * kept.weight, 0.0f));
    }
  }
  if (threadIdx.x == 0) out[blockIdx.x] = result;
}
