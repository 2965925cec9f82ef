// Rounds a linear layer's weights so that their errors cancel on inputs like the samples.
#include "ops/index.h"
#include "ops/matmul.h"
#include "quant/calibrate.h"
#include "quant/gptq_rounding.h"
#include "quant/hadamard.h"
#include "quant/technique.h"

namespace ptec::inline quant {
namespace {

// That of the input as the quantized layer will get it.
std::vector<float> rescaled_hessian(const Channels& input, const ChannelScaling& scaling) {
  std::vector<float> hessian = input.hessian;
  const std::span<const float> divisors = scaling.input_divisors;
  const int64_t block = input.block();
  for (int64_t row = 0; row < std::ssize(divisors); ++row) {
    const int64_t first = row / block * block, size = std::min(block, std::ssize(divisors) - first);
    for (int64_t k = 0; k < size; ++k) hessian[row * block + k] /= divisors[row] * divisors[first + k];
  }
  if (scaling.mixed_channels != 0) {
    hadamard(hessian, scaling.mixed_channels);
    hadamard(hessian, scaling.mixed_channels, block);
  }
  return hessian;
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
    const bool is_worth_it = layer.precision.has_coarse_weights() || inputs_.language_head();
    const Node* linear = is_worth_it && layer.precision.weight_bits <= 8 ? linear_to_fit(layer) : nullptr;
    const Channels* input = linear ? inputs_.of(*linear) : nullptr;
    if (!input || input->hessian.empty()) return;
    if (layer.precision.weight_bits == 8 && input->count < fewest_rows_for_8_bits) return;
    const InputForm form{linear->input().id(), !plan.scaling.input_divisors.empty(), plan.scaling.mixed_channels};
    if (!rounding_ || form != rounded_for_)
      rounding_.emplace(rescaled_hessian(*input, plan.scaling), std::ssize(input->sums), input->count);
    rounded_for_ = form;
    plan.rounding = &*rounding_;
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

  // With fewer, 8 bits have too little to gain for the risk of fitting them.
  static constexpr uint64_t fewest_rows_for_8_bits = 512;

  const LayerInputs& inputs_;
  // Only the last is kept, as it is large, and the layers that read one value follow one another.
  std::optional<GptqRounding> rounding_;
  using InputForm = std::tuple<int, bool, int64_t>;  // The value, whether it is divided, and how it is mixed.
  InputForm rounded_for_;
};

}  // namespace

const TechniqueInfo techniques::gptq{
    .name = "error-compensation",
    .changes_weights = true,
    .fits_samples = true,
    .needs_hessian = [](const Precision& precision) { return precision.has_coarse_weights(); },
    .make = make_technique<Gptq>};

}  // namespace ptec::inline quant
