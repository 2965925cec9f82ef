#include "quant/techniques/gptq.h"

#include <cmath>
#include <numeric>

#include "ops/index.h"
#include "ops/matmul.h"
#include "quant/calibrate.h"
#include "quant/technique.h"

namespace ptec::inline quant {
namespace {

constexpr int64_t block = Channels::block;
// Added to the Hessian's diagonal, as a share of its mean, so that few samples cannot make it singular.
constexpr double least_damping = 0.05;

// Few rows show correlations that are only chance, and rounding for those harms new inputs. This is the oracle
// approximating shrinkage of Chen and others, from a block's trace and the sum of its squares.
double damping_for(double rows, double size, double trace, double squares) {
  constexpr double most_shrinkage = 0.99;
  const double spread = std::max(squares - trace * trace / size, 0.0);
  const double shrinkage = std::min((squares + trace * trace) / ((rows + 1) * spread), most_shrinkage);
  return std::max(least_damping, shrinkage / (1 - shrinkage));
}

template <class T>
void subtract_scaled(T* __restrict from, T factor, const T* __restrict numbers, int64_t count) {
  for (int64_t k = 0; k < count; ++k) from[k] -= factor * numbers[k];
}

// The one linear layer that has this weight, if its other users are all table lookups.
const Node* find_sole_linear(Value weight) {
  const Node* found = nullptr;
  for (const auto& [user, input] : weight.uses()) {
    if (user->as<Take>()) continue;
    if (found || !user->as<Linear>() || input != 1 || !is_layer(*user)) return nullptr;
    found = user;
  }
  return found;
}

class Gptq : public Technique {
 public:
  explicit Gptq(const LayerInputs& inputs) : inputs_(inputs) {}

  void plan_weights(const LayerToQuantize& layer, WeightPlan& plan) override {
    const Node* linear = layer.precision.has_coarse_weights() ? linear_to_fit(layer) : nullptr;
    const Channels* input = linear ? inputs_.of(*linear) : nullptr;
    if (!input || input->hessian.empty()) return;
    // 8 bits have too little to gain for the risk of fitting a few rows.
    if (layer.precision.weight_bits == 8 && input->count < 2 * block) return;
    plan.rounding = &roundings_.try_emplace(linear->input().id(), input->hessian, input->count).first->second;
  }

 private:
  // The layer whose Hessian counts, if any. A head's errors matter far more than those of the table that it is tied to,
  // so their weight is quantized for the head.
  static const Node* linear_to_fit(const LayerToQuantize& layer) {
    const Node* linear = find_sole_linear(weight_of(layer.node));
    if (!linear || linear == &layer.node) return linear;
    const auto head = layer.assignment.layers.find(linear->id());
    const bool same_encoding = head != layer.assignment.layers.end() &&
                               head->second.weight_bits == layer.precision.weight_bits &&
                               head->second.group == layer.precision.group;
    return same_encoding ? linear : nullptr;
  }

  const LayerInputs& inputs_;
  std::map<int, GptqRounding> roundings_;  // By the layer's input.
};

}  // namespace

const TechniqueInfo techniques::gptq{
    .name = "error-compensation",
    .changes_weights = true,
    .fits_samples = true,
    .needs_hessian = [](const Precision& precision) { return precision.has_coarse_weights(); },
    .make = make_technique<Gptq>};

GptqRounding::GptqRounding(std::span<const float> hessian, uint64_t rows)
    : order_(hessian.size() / block), shares_(hessian.size()), importance_(order_.size(), 1) {
  std::iota(order_.begin(), order_.end(), 0);
  for (int64_t first = 0; first < std::ssize(order_); first += block)
    factor_block(&hessian[first * block], first, std::min(block, std::ssize(order_) - first), rows);
}

// With the Hessian as U D U^T, and U upper triangular with ones on its diagonal, U holds the shares of each column's
// whole error, and D what is left of it. That gives the same levels as the paper's Cholesky form, and needs no inverse.
void GptqRounding::factor_block(const float* hessian, int64_t first, int64_t size, uint64_t rows) {
  const auto entry = [&](int64_t a, int64_t b) -> double { return hessian[(a - first) * block + b - first]; };
  const std::span order = std::span(order_).subspan(first, size);
  double mean = 0;
  for (const int64_t k : order) mean += entry(k, k) / static_cast<double>(size);
  if (!(mean > 0) || std::isinf(mean)) return;
  double squares = 0;
  for (const int64_t a : order)
    for (const int64_t b : order) squares += entry(a, b) * entry(a, b);
  const auto columns = static_cast<double>(size);
  const double damping = damping_for(static_cast<double>(rows), columns, mean * columns, squares);
  std::ranges::stable_sort(order, std::greater<>(), [&](int64_t k) { return entry(k, k); });
  std::vector<double> rest(size * size);  // The lower triangle.
  for (int64_t i = 0; i < size; ++i)
    for (int64_t j = 0; j <= i; ++j) rest[i * size + j] = entry(order[i], order[j]) / mean + (i == j ? damping : 0);
  for (int64_t j = size - 1; j >= 0; --j) {
    const double* column = &rest[j * size];
    const double pivot = std::max(column[j], damping);
    importance_[order[j]] = static_cast<float>(pivot);
    for (int64_t i = 0; i < j; ++i) {
      const double share = column[i] / pivot;
      subtract_scaled(&rest[i * size], share, column, i + 1);
      shares_[(first + i) * block + j] = std::isfinite(share) ? static_cast<float>(share) : 0;
    }
  }
}

void GptqRounding::adjust(std::span<float> row, std::span<const float> scales, int64_t group, Levels levels) const {
  constexpr int64_t lanes = 16;
  for (int64_t first = 0; first < std::ssize(row); first += block) {
    const int64_t size = std::min(block, std::ssize(row) - first), padded = (size + lanes - 1) / lanes * lanes;
    float corrections[block] = {};
    for (int64_t k = 0; k < size; ++k) {
      const int64_t column = order_[first + k];
      const float scale = scales[static_cast<uint32_t>(column) / static_cast<uint32_t>(group)], exact = row[column];
      row[column] += corrections[k];
      const float error = levels.nearest(row[column] * (1 / scale)) * scale - exact;
      // The shares up to k are zeros. Starting on a whole vector lets each load find the last store to its place.
      const int64_t start = k / lanes * lanes;
      subtract_scaled(corrections + start, error, &shares_[(first + k) * block + start], padded - start);
    }
  }
}

}  // namespace ptec::inline quant
