// The kernels that only training needs, all on floats. Each `_back` kernel takes the gradient of an operation's output,
// and writes the gradient of its input. Unless a comment says otherwise, one block takes each row.

#define EACH_COLUMN(at, width) for (int at = threadIdx.x; at < (width); at += blockDim.x)

KERNEL norm_back(const float* gradient, const float* x, const float* weight, float* out, int width, float eps) {
  Index row = (Index)blockIdx.x * width;
  float squares = 0.0f, along = 0.0f;
  EACH_COLUMN(at, width) {
    squares += x[row + at] * x[row + at];
    along += gradient[row + at] * weight[at] * x[row + at];
  }
  float scale = norm_scale(over_block<Sum>(squares), width, eps);
  along = over_block<Sum>(along) * scale * scale / width;
  EACH_COLUMN(at, width) out[row + at] = (gradient[row + at] * weight[at] - x[row + at] * along) * scale;
}

// Reads gradient [row, width] and x [row, gate | up], and writes out [row, gate | up].
KERNEL gate_back(const float* gradient, const void* x, int is_f32, float* out, int width, float linear, float cubic,
                 float limit) {
  Index row = (Index)blockIdx.x * width;
  Row own(x, is_f32, 2 * row);
  Gate activation = {linear, cubic, limit};
  EACH_COLUMN(at, width) {
    float gate = activation.limited(own[at]), up = activation.multiplied(own[width + at]);
    float opening = activation.opening(gate), passed = gradient[row + at] * opening;
    float slope = 1.0f + gate * (1.0f - opening) * (linear + 3.0f * cubic * gate * gate);
    // No gradient passes through an input that is past the limit.
    out[2 * row + at] = activation.is_past_limit(own[at]) ? 0.0f : passed * up * slope;
    out[2 * row + width + at] = activation.is_past_limit(fabsf(own[width + at])) ? 0.0f : passed * gate;
  }
}

// For each row, writes the power of two that brings its largest magnitude to between 1 and 2, and the inverse of that
// power. A gradient that is scaled by it neither underflows nor overflows in f16.
KERNEL gradient_scales(const float* x, float* scales, float* inverses, int width) {
  float largest = 0.0f;
  EACH_COLUMN(at, width) largest = fmaxf(largest, fabsf(x[(Index)blockIdx.x * width + at]));
  int exponent = max(-100, min(100, ilogbf(over_block<Max>(largest))));
  if (threadIdx.x > 0) return;
  scales[blockIdx.x] = ldexpf(1.0f, -exponent);
  inverses[blockIdx.x] = ldexpf(1.0f, exponent);
}

// The softmax of the columns in [first, end), after a scale and a soft cap. A sink is one more score, which takes its
// share but is not a column. The whole block must construct it together.
struct Softmax {
  const float* row;
  float scale, cap, peak, log_total;

  DEVICE Softmax(const float* row, int first, int end, float scale, float cap, float sink = NEGATIVE_INFINITY)
      : row(row), scale(scale), cap(cap) {
    float largest = sink, total = 0.0f;
    EACH_COLUMN(at, end - first) largest = fmaxf(largest, score(first + at));
    peak = over_block<Max>(largest);
    EACH_COLUMN(at, end - first) total += expf(score(first + at) - peak);
    log_total = logf(over_block<Sum>(total) + expf(sink - peak));
  }
  DEVICE float score(int at) const { return capped(row[at] * scale, cap); }
  DEVICE float log_prob(int at) const { return score(at) - peak - log_total; }
  DEVICE float slope(int at) const { return scale * cap_slope(score(at), cap); }
};

// Writes each row's cross-entropy loss on its target, and overwrites the uncapped logits with the loss's gradient times
// `weight`.
KERNEL cross_entropy(float* logits, const unsigned* targets, float* losses, int vocabulary, float cap, float weight) {
  float* row = logits + (Index)blockIdx.x * vocabulary;
  Softmax softmax(row, 0, vocabulary, 1.0f, cap);
  EACH_COLUMN(at, vocabulary) {
    bool is_target = at == targets[blockIdx.x];
    if (is_target) losses[blockIdx.x] = -softmax.log_prob(at);
    row[at] = weight * (expf(softmax.log_prob(at)) - is_target) * softmax.slope(at);
  }
}

// Writes each row's KL(original || current), and overwrites the uncapped logits with its gradient times `weight`.
KERNEL divergence(float* logits, const float* original, float* losses, int vocabulary, float cap, float weight) {
  float* row = logits + (Index)blockIdx.x * vocabulary;
  Softmax now(row, 0, vocabulary, 1.0f, cap),
      before(original + (Index)blockIdx.x * vocabulary, 0, vocabulary, 1.0f, cap);
  float loss = 0.0f;
  EACH_COLUMN(at, vocabulary) {
    float prob = expf(before.log_prob(at));
    loss += prob * (before.log_prob(at) - now.log_prob(at));
    row[at] = weight * (expf(now.log_prob(at)) - prob) * now.slope(at);
  }
  loss = over_block<Sum>(loss);
  if (threadIdx.x == 0) losses[blockIdx.x] = loss;
}

// One AdamW update. One thread takes each weight, and backends/adam.rs computes the coefficients.
KERNEL adam(float* weights, float* firsts, float* seconds, const float* gradients, Index count, float first_decay,
            float first_gain, float second_decay, float second_gain, float rate, float unbiasing, float kept,
            float epsilon) {
  Index at = thread_in_grid();
  if (at >= count) return;
  float first = firsts[at] * first_decay + gradients[at] * first_gain;
  float second = seconds[at] * second_decay + gradients[at] * gradients[at] * second_gain;
  weights[at] = weights[at] * kept - first * rate / (sqrtf(second) * unbiasing + epsilon);
  firsts[at] = first;
  seconds[at] = second;
}

// Attention within one example is a series of cuBLAS products, with the kernels below between them.

// Locates this warp's head in an example's [token, queries | keys | values]. The example's first `shared` tokens are
// the pass's first rows, and have no queries. Its other tokens are the rows from `first_row` on.
struct ExampleHead {
  int token;
  bool is_absent, is_query, is_value;
  // The head's offsets in the pass's [row, queries | keys | values] and in the example's heads. The example's heads are
  // the queries [key-value head, token, query head in the group, WIDTH], and then the keys and the values [key-value
  // head, token, WIDTH].
  Index in_pass, in_example;

  DEVICE ExampleHead(int tokens, int shared, int first_row, int query_heads, int key_value_heads) {
    int heads = query_heads + 2 * key_value_heads, head = warp_in_grid() % heads, group = query_heads / key_value_heads;
    token = warp_in_grid() / heads;
    is_query = head < query_heads;
    is_value = head >= query_heads + key_value_heads;
    is_absent = token >= tokens || (is_query && token < shared);
    in_pass = ((Index)(token < shared ? token : first_row + token - shared) * heads + head) * WIDTH;
    in_example = WIDTH * (is_query ? ((Index)(head / group) * tokens + token) * group + head % group
                                   : (Index)head * tokens + token);
  }
};

// Normalises and rotates an example's heads. One warp takes each token and head.
KERNEL split_heads(const float* projected, float* heads, const float* query_weight, const float* key_weight,
                   const float* angles, int tokens, int shared, int first_row, int query_heads, int key_value_heads,
                   int pairs, float eps) {
  ExampleHead own(tokens, shared, first_row, query_heads, key_value_heads);
  if (own.is_absent) return;
  Row x(projected, true, own.in_pass);
  const float* weight = own.is_value ? nullptr : own.is_query ? query_weight : key_weight;
  float scale = weight ? head_scale(x, eps) : 1.0f;
  angles += (Index)own.token * 2 * pairs;
  for (int column = lane(); column < WIDTH; column += 32) {
    heads[own.in_example + column] = rotated(x, column, weight, scale, angles, own.is_value ? 0 : pairs);
  }
}

// The backward pass of RoPE for one column, which is the transposed rotation.
DEVICE float rotated_back(const float* gradient, int column, const float* angles, int pairs) {
  if (column >= 2 * pairs) return gradient[column];
  if (column < pairs) return gradient[column] * angles[column] + gradient[column + pairs] * angles[pairs + column];
  return gradient[column] * angles[column - pairs] - gradient[column - pairs] * angles[column];
}

// The backward pass of `split_heads`. It adds to `out`, because the examples of a pass share rows. One warp takes each
// token and head.
KERNEL split_heads_back(const float* projected, const float* gradient, const float* query_weight,
                        const float* key_weight, const float* angles, int tokens, int shared, int first_row,
                        int query_heads, int key_value_heads, int pairs, float eps, float* out) {
  ExampleHead own(tokens, shared, first_row, query_heads, key_value_heads);
  if (own.is_absent) return;
  Row x(projected, true, own.in_pass);
  const float* weight = own.is_value ? nullptr : own.is_query ? query_weight : key_weight;
  angles += (Index)own.token * 2 * pairs;
  gradient += own.in_example;
  if (own.is_value) pairs = 0;
  float scale = 1.0f, along = 0.0f;
  if (weight) {
    scale = head_scale(x, eps);
    for (int at = lane(); at < WIDTH; at += 32) along += rotated_back(gradient, at, angles, pairs) * weight[at] * x[at];
    along = over_warp<Sum>(along) * scale * scale / WIDTH;
  }
  for (int at = lane(); at < WIDTH; at += 32) {
    float unturned = rotated_back(gradient, at, angles, pairs);
    out[own.in_pass + at] += weight ? (unturned * weight[at] - x[at] * along) * scale : unturned;
  }
}

// Transposes from [a, b, width] to [b, a, width]. The grid has a x b blocks.
KERNEL transpose(const float* from, float* to, int a, int b, int width) {
  Index target = (Index)(blockIdx.x % b) * a + blockIdx.x / b;
  EACH_COLUMN(at, width) to[target * width + at] = from[(Index)blockIdx.x * width + at];
}

// Replaces scores [key-value head, query, query head in the group, key] with their softmax over the keys that each
// query attends to. The first query is at the position of key number `first_query`. If `gradients` is not null, it
// holds the weights' gradients and is replaced with the scores' gradients. `sinks` may be null. The grid is (query x
// query head in the group, key-value head).
KERNEL attention_weights(float* scores, float* gradients, int keys, int group, int first_query, int window, float scale,
                         float cap, const float* sinks) {
  Index row = ((Index)blockIdx.y * gridDim.x + blockIdx.x) * keys;
  int end = first_query + blockIdx.x / group + 1, first = max(0, end - window);
  float sink = sinks ? sinks[blockIdx.y * group + blockIdx.x % group] : NEGATIVE_INFINITY;
  Softmax softmax(scores + row, first, end, scale, cap, sink);
  float along = 0.0f;
  if (gradients) {
    EACH_COLUMN(at, end - first) along += expf(softmax.log_prob(first + at)) * gradients[row + first + at];
    along = over_block<Sum>(along);
  }
  EACH_COLUMN(at, keys) {
    float weight = at >= first && at < end ? expf(softmax.log_prob(at)) : 0.0f;
    if (gradients) gradients[row + at] = weight * (gradients[row + at] - along) * softmax.slope(at);
    scores[row + at] = weight;
  }
}
