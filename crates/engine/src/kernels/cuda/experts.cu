// Multiplies each pick's row by its expert's matrix, for all the experts in one launch. routing.cu explains picks.
//
// A block takes up to 64 picks of one expert, and 128 of its matrix's rows. The host does not know how many picks each
// expert has, so it launches as many blocks as could be needed, and the spare ones return at once.
//
// Nothing goes through shared memory. A sum does not depend on the order of its terms, so each lane loads eight
// consecutive inputs and the eight weights for them, and hands those to the tensor cores as they are.

#ifdef EXPERTS

// This constant and `ProductKind` mirror those in backends/cuda/experts.rs.
constexpr int TILE_PICKS = 64;

enum ProductKind {
  // x times the transpose of the matrix, plus the bias, as floats.
  FORWARD,
  // The same, but the matrix is [gate | up], and the result is activation(gate) x up, as Values.
  GATED,
  // x times the matrix itself, as floats.
  BACKWARD,
};

// Decodes the MXFP4 value in the low four bits of `code`: a sign, two bits of exponent and one of mantissa. In the
// lowest bits of a float's exponent and the highest of its mantissa, they give the value times 2^-126.
DEVICE float from_mxfp4(unsigned code, unsigned scale) {
  return __uint_as_float((code & 8) << 28 | (code & 7) << 22) * 0x1p126f * __uint_as_float(scale << 23);
}

// One block's share of the product.
struct ExpertTile {
  // The weights are [expert, output, input]. They are Values if `scales` is null. Otherwise they are MXFP4, with two
  // weights in each byte, the first in its low bits, and one scale for every 32.
  const unsigned char* weights;
  const unsigned char* scales;
  int outputs, inputs, kind;
  int expert = 0;
  // This block's picks. There are none if `count` is 0.
  const int* picks = nullptr;
  int count = 0;

  // Finds the expert and the picks of the tile with the number blockIdx.y, and moves `weights` and `scales` on to that
  // expert's. The experts' tiles are numbered in order.
  DEVICE void find(Groups groups) {
    int first_tile = 0;
#pragma unroll 8
    for (int candidate = 0; candidate < groups.experts; candidate++) {
      int size = groups.size(candidate), first = ((int)blockIdx.y - first_tile) * TILE_PICKS;
      if (first >= 0 && first < size) {
        expert = candidate;
        picks = groups.list(candidate) + first;
        count = min(TILE_PICKS, size - first);
      }
      first_tile += (size + TILE_PICKS - 1) / TILE_PICKS;
    }
    Index skipped = (Index)expert * outputs * inputs;
    weights += scales ? skipped / 2 : skipped * sizeof(Value);
    if (scales) scales += skipped / 32;
  }

  // The length of the sums, and the width of the result.
  DEVICE int inner() const { return kind == BACKWARD ? outputs : inputs; }
  DEVICE int width() const { return kind == BACKWARD ? inputs : kind == GATED ? outputs / 2 : outputs; }

  // The weight that takes one term of a sum to a column of the product.
  template <bool IS_MXFP4>
  DEVICE Value weight(int column, int term) const {
    unsigned at = column * (kind == BACKWARD ? 1 : inputs) + term * (kind == BACKWARD ? inputs : 1);
    return IS_MXFP4 ? narrow(from_mxfp4(weights[at / 2] >> at % 2 * 4, scales[at / 32])) : ((const Value*)weights)[at];
  }
  DEVICE float bias(const float* biases, int column) const { return biases ? biases[expert * outputs + column] : 0.0f; }
};

// `x` has one row for every `picks_per_row` picks, and `out` has one for each pick. `biases` is [expert, output], or
// null. The grid is (columns, tile), with 128 threads in a block.
KERNEL multiply_experts_plain(const Value* x, int picks_per_row, const unsigned char* weights,
                              const unsigned char* scales, const float* biases, int* groups, int experts, int tokens,
                              void* out, int outputs, int inputs, int kind, float linear, float cubic, float limit) {
  ExpertTile tile = {weights, scales, outputs, inputs, kind};
  tile.find({groups, experts, tokens});
  int column = thread_in_grid(), width = tile.width();
  for (int index = 0; column < width && index < tile.count; index++) {
    Index pick = tile.picks[index];
    auto product = [&](int column) {
      float sum = 0.0f;
      for (int term = 0; term < tile.inner(); term++) {
        Value weight = scales ? tile.weight<true>(column, term) : tile.weight<false>(column, term);
        sum += widen(x[pick / picks_per_row * tile.inner() + term]) * widen(weight);
      }
      return sum + tile.bias(biases, column);
    };
    if (kind == GATED) {
      Gate activation = {linear, cubic, limit};
      ((Value*)out)[pick * width + column] = narrow(activation.of(product(column), product(width + column)));
    } else {
      ((float*)out)[pick * width + column] = product(column);
    }
  }
}

#ifndef F32

// Eight Values, in the four registers that the tensor cores take them in.
typedef Vector<unsigned, 4> Piece;

// A piece whose values are loaded one by one. Those from `length` on are zero. There is no branch, so all eight loads
// can be in flight together.
template <typename Load>
DEVICE Piece gathered(int first, int length, Load load) {
  Piece piece = {};
#pragma unroll
  for (int i = 0; i < 8; i++) {
    unsigned value = load(min(first + i, length - 1));
    piece.at[i / 2] |= (first + i < length ? value : 0u) << i % 2 * 16;
  }
  return piece;
}

// One warp's share of a tile: four groups of 16 picks, and four strips of 8 columns. A lane loads the picks lane / 4
// and lane / 4 + 8 of each group, and the column lane / 4 of each strip.
struct ExpertWarp {
  const ExpertTile& tile;
  const Value* x;
  // The row of `x` for each pick that this lane loads.
  int rows[4][2];
  float sums[4][4][4];

  // The first column of a strip. In a gated product, strips 2 and 3 take the same columns as 0 and 1, but of `up`.
  DEVICE int first_column(int strip) const {
    int warp = warp_in_grid();
    return tile.kind == GATED ? 16 * warp + 8 * (strip % 2) : 32 * warp + 8 * strip;
  }
  // The column of the product that this lane loads weights for. Columns past the last repeat it, and are not stored.
  DEVICE int loaded_column(int strip) const {
    int column = min(first_column(strip) + lane() / 4, tile.width() - 1);
    return tile.kind == GATED && strip >= 2 ? tile.width() + column : column;
  }

  template <bool IS_MXFP4, bool GATHERS>
  DEVICE Piece load_weights(int column, int first) const {
    unsigned at = column * tile.inputs + first;
    if constexpr (GATHERS) {
      return gathered(first, tile.inner(), [&](int term) { return tile.weight<IS_MXFP4>(column, term); });
    } else if constexpr (IS_MXFP4) {
      unsigned codes = ((const unsigned*)tile.weights)[at / 8], scale = tile.scales[at / 32];
      Piece piece;
#pragma unroll
      for (int i = 0; i < 4; i++)
        piece.at[i] = pack(from_mxfp4(codes >> 8 * i, scale), from_mxfp4(codes >> (8 * i + 4), scale));
      return piece;
    } else {
      return ((const Piece*)tile.weights)[at / 8];
    }
  }

  template <bool GATHERS>
  DEVICE Piece load_inputs(int row, int first) const {
    const Value* own = x + (Index)row * tile.inner();
    if (!GATHERS || tile.inner() % 32 == 0) return *(const Piece*)(own + first);
    return gathered(first, tile.inner(), [&](int term) { return own[term]; });
  }

  // Each piece adds 32 terms to every sum. With GATHERS the weights are loaded one by one, which suits any shape and
  // the backward product. All of a step's weights are requested before the first is used.
  template <bool IS_MXFP4, bool GATHERS>
  DEVICE void accumulate() {
    constexpr int PIECES = GATHERS ? 1 : 2;
    for (int step = 0; step < tile.inner(); step += 32 * PIECES) {
      int first = step + lane() % 4 * 8;
      Piece weights[4][PIECES];
#pragma unroll
      for (int i = 0; i < 4 * PIECES; i++) {
        int strip = i / PIECES, piece = i % PIECES;
        weights[strip][piece] = load_weights<IS_MXFP4, GATHERS>(loaded_column(strip), first + 32 * piece);
      }
#pragma unroll
      for (int group = 0; group < 4; group++) {
        if (16 * group >= tile.count) continue;
#pragma unroll
        for (int piece = 0; piece < PIECES; piece++) {
          Piece upper = load_inputs<GATHERS>(rows[group][0], first + 32 * piece);
          Piece lower = load_inputs<GATHERS>(rows[group][1], first + 32 * piece);
#pragma unroll
          for (int i = 0; i < 8; i++) {
            int strip = i % 4, at = i / 4 * 2;
            unsigned inputs[4] = {upper.at[at], lower.at[at], upper.at[at + 1], lower.at[at + 1]};
            multiply_add(sums[group][strip], inputs, weights[strip][piece].at[at], weights[strip][piece].at[at + 1]);
          }
        }
      }
    }
  }

  DEVICE void store(const float* biases, void* out, Gate activation) const {
    int width = tile.width();
#pragma unroll
    for (int own = 0; own < 8; own++) {
      int group = own / 2, half = own % 2, index = 8 * own + lane() / 4;
      if (index >= tile.count) continue;
      Index row = (Index)tile.picks[index] * width;
#pragma unroll
      for (int i = 0; i < 8; i++) {
        int strip = i / 2, at = 2 * half + i % 2, column = first_column(strip) + lane() % 4 * 2 + i % 2;
        if (column >= width) continue;
        float sum = sums[group][strip][at] + tile.bias(biases, column);
        if (tile.kind != GATED) {
          ((float*)out)[row + column] = sum;
        } else if (strip < 2) {
          float up = sums[group][2 + strip % 2][at] + tile.bias(biases, width + column);
          ((Value*)out)[row + column] = narrow(activation.of(sum, up));
        }
      }
    }
  }
};

template <bool GATHERS>
DEVICE void multiply_tile(ExpertTile tile, Groups groups, const Value* x, int picks_per_row, const float* biases,
                          void* out, Gate activation) {
  tile.find(groups);
  ExpertWarp warp = {tile, x, {}, {}};
  if (tile.count == 0 || warp.first_column(0) >= tile.width()) return;
  // Picks past the tile's last repeat it, and are not stored.
#pragma unroll
  for (int own = 0; own < 8; own++) {
    warp.rows[own / 2][own % 2] = tile.picks[min(8 * own + lane() / 4, tile.count - 1)] / picks_per_row;
  }
  tile.scales ? warp.accumulate<true, GATHERS>() : warp.accumulate<false, GATHERS>();
  warp.store(biases, out, activation);
}

// Both fast kernels take the same arguments and grid as their plain twin. This one is for forward products whose inputs
// are a multiple of 64, as in every published model.
KERNEL __launch_bounds__(128, 3)
    multiply_experts(const Value* x, int picks_per_row, const unsigned char* weights, const unsigned char* scales,
                     const float* biases, int* groups, int experts, int tokens, void* out, int outputs, int inputs,
                     int kind, float linear, float cubic, float limit) {
  multiply_tile<false>({weights, scales, outputs, inputs, kind == GATED ? GATED : FORWARD}, {groups, experts, tokens},
                       x, picks_per_row, biases, out, {linear, cubic, limit});
}

// This one is for all other products. It is a kernel of its own because it needs more registers.
KERNEL __launch_bounds__(128, 2)
    gather_experts(const Value* x, int picks_per_row, const unsigned char* weights, const unsigned char* scales,
                   const float* biases, int* groups, int experts, int tokens, void* out, int outputs, int inputs,
                   int kind, float linear, float cubic, float limit) {
  multiply_tile<true>({weights, scales, outputs, inputs, kind}, {groups, experts, tokens}, x, picks_per_row, biases,
                      out, {linear, cubic, limit});
}

#endif
#endif
