// Routes tokens to experts, and mixes the experts' outputs, with no copy to the host.
//
// A pick is one token going through one expert. Pick number token x active + r is the token's r-th likeliest expert.

#ifdef EXPERTS

// The picks of each expert. It is one buffer: every expert's number of picks, and then each expert's list of picks,
// which has room for all the tokens.
struct Groups {
  int* all;
  int experts, tokens;

  DEVICE int& size(int expert) const { return all[expert]; }
  DEVICE int* list(int expert) const { return all + experts + (Index)expert * tokens; }
};

// Turns the router's logits [expert, token] into its softmax `probs` [expert, token], the expert of each pick in
// `chosen`, and `groups`. `bias` may be null. One block takes each expert, and one thread each token.
//
// The order of an expert's list depends on timing. No result depends on that order.
KERNEL __launch_bounds__(1024)
    route(const float* logits, const float* bias, float* probs, int* chosen, int* groups, int tokens, int active) {
  __shared__ int size;
  int expert = blockIdx.x, experts = gridDim.x;
  Groups lists = {groups, experts, tokens};
  if (threadIdx.x == 0) size = 0;
  __syncthreads();
  for (int token = threadIdx.x; token < tokens; token += blockDim.x) {
    auto logit = [&](int of) { return logits[(Index)of * tokens + token] + (bias ? bias[of] : 0.0f); };
    // `fmaxf` ranks a NaN last, so each rank has exactly one expert. The NaN reaches the output through `probs`.
    float own = fmaxf(logit(expert), NEGATIVE_INFINITY), peak = own, total = 0.0f;
    int rank = 0;
#pragma unroll 8
    for (int other = 0; other < experts; other++) {
      float theirs = fmaxf(logit(other), NEGATIVE_INFINITY);
      rank += theirs > own || (theirs == own && other < expert);
      peak = fmaxf(peak, theirs);
    }
#pragma unroll 8
    for (int other = 0; other < experts; other++) total += expf(logit(other) - peak);
    probs[(Index)expert * tokens + token] = expf(own - peak) / total;
    if (rank < active) {
      chosen[token * active + rank] = expert;
      lists.list(expert)[atomicAdd(&size, 1)] = token * active + rank;
    }
  }
  __syncthreads();
  if (threadIdx.x == 0) lists.size(expert) = size;
}

// The picks of this block's token. The grid's first dimension must be the tokens.
struct TokenPicks {
  const float* probs;
  const int* chosen;
  // The sum that the weights are divided by: that of the chosen experts' probabilities, or 1.
  float total;

  DEVICE TokenPicks(const float* all_probs, const int* all_chosen, int active, int renormalises)
      : probs(all_probs + blockIdx.x), chosen(all_chosen + blockIdx.x * active), total(renormalises ? 0.0f : 1.0f) {
    for (int rank = 0; renormalises && rank < active; rank++) total += prob(chosen[rank]);
  }
  DEVICE float prob(int expert) const { return probs[(Index)expert * gridDim.x]; }
  DEVICE float weight(int rank) const { return prob(chosen[rank]) / total; }
};

// Writes each token's weighted sum of its rows of x [pick, width] to out [token, width]. The grid is (token, columns).
KERNEL mix_picks(const float* probs, const int* chosen, int active, int renormalises, const float* __restrict__ x,
                 float* out, int width) {
  TokenPicks picks(probs, chosen, active, renormalises);
  x += (Index)blockIdx.x * active * width;
  for (int at = blockIdx.y * blockDim.x + threadIdx.x; at < width; at += gridDim.y * blockDim.x) {
    float sum = 0.0f;
#pragma unroll 4
    for (int rank = 0; rank < active; rank++) sum += picks.weight(rank) * x[rank * width + at];
    out[(Index)blockIdx.x * width + at] = sum;
  }
}

// Takes the gradient of the mixed outputs and the experts' outputs, both [pick, width], and writes the gradient of the
// router's logits to out [token, expert]. One block takes each token.
KERNEL route_back(const float* probs, const int* chosen, int active, int renormalises, const float* gradient,
                  const float* outputs, float* out, int width, int experts) {
  TokenPicks picks(probs, chosen, active, renormalises);
  out += (Index)blockIdx.x * experts;
  for (int expert = threadIdx.x; expert < experts; expert += blockDim.x) out[expert] = 0.0f;
  float total = 0.0f;
  for (int rank = 0; rank < active; rank++) {
    Index row = ((Index)blockIdx.x * active + rank) * width;
    float product = 0.0f;
    for (int at = threadIdx.x; at < width; at += blockDim.x) product += gradient[row + at] * outputs[row + at];
    product = picks.weight(rank) * over_block<Sum>(product);
    if (threadIdx.x == 0) out[picks.chosen[rank]] = product;
    total += product;
  }
  __syncthreads();
  for (int at = threadIdx.x; at < (renormalises ? active : experts); at += blockDim.x) {
    int expert = renormalises ? picks.chosen[at] : at;
    out[expert] -= picks.prob(expert) / picks.total * total;
  }
}

#endif
