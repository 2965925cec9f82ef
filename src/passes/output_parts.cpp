#include "passes/output_parts.h"

#include <algorithm>
#include <cmath>

#include "ir/interpret.h"
#include "ops/elementwise.h"
#include "ops/shape.h"

namespace ptec::inline passes {
namespace {

constexpr int max_output_parts = 16, max_depth = 16;
constexpr size_t min_elements = 8;

// Factors that differ by this much make unlike things of what they scale.
constexpr double min_factor_gap = 16;

// The operand whose elements become those of the result one for one, if there is just one.
Value source_of(const Node& node) {
  if (node.as<Reshape>() || node.as<Permute>() || node.as<Slice>()) return node.input();
  if (!node.op().has(elementwise) || std::ranges::count(node.inputs(), nullptr, &Value::constant) != 1) return {};
  const Value x = *std::ranges::find(node.inputs(), nullptr, &Value::constant);
  return x.shape() == node.output().shape() ? x : Value();
}

// For a product with a constant that has large and small factors: 1 for each of the small, and 0 for the others.
std::optional<Tensor> small_factors(const Node& node) {
  if (!node.as<Binary>() || node.as<Binary>()->fn != Binary::mul || !source_of(node)) return std::nullopt;
  const Tensor factors = node.input(node.input(0).constant() ? 0 : 1).constant()->load();
  std::vector<double> sizes = factors.values<double>();
  for (double& size : sizes) size = std::abs(size);
  std::vector<double> sorted = sizes;
  std::erase_if(sorted, [](double size) { return !(size > 0); });
  std::ranges::sort(sorted, std::greater<>());
  const auto gap = std::ranges::adjacent_find(sorted, [](double a, double b) { return a >= b * min_factor_gap; });
  // A few stray ones among many, as in a learned gain, are no part.
  if (gap == sorted.end() || (sorted.end() - gap - 1) * 8 < std::ssize(sorted)) return std::nullopt;
  for (double& size : sizes) size = size < *gap;
  return Tensor::of(DType::i32, factors.sizes(), sizes);
}

bool is_joined(Value x) {
  while (!small_factors(x.producer()) && source_of(x.producer())) x = source_of(x.producer());
  return x.from<Concat>() || small_factors(x.producer());
}

// Numbers the parts, and moves the numbers as the graph moves the elements.
class Labeller {
 public:
  explicit Labeller(const Bindings& sizes) : session_{sizes} {}

  Tensor labels(Value x, int depth = 0) {
    if (depth == max_depth || count > max_output_parts || !is_joined(x)) {
      const Tensor whole(DType::i32, evaluate(x.shape(), session_.sizes));
      return whole.assign(Ints(whole.count(), count++));
    }
    const Node& node = x.producer();
    if (const std::optional<Tensor> small = small_factors(node)) {
      const Ints sizes = evaluate(x.shape(), session_.sizes);
      Ints parts = small->view(sizes, 0, broadcast_strides(small->sizes(), x.rank())).values<int64_t>();
      for (int64_t& part : parts) part += count;
      count += 2;
      return Tensor::of(DType::i32, sizes, parts);
    }
    if (node.op().has(elementwise)) return labels(source_of(node), depth + 1);
    Tensors operands;
    for (const Value input : node.inputs()) operands.push_back(labels(input, depth + 1));
    return node.op().run({operands, {x.type().with(DType::i32)}, session_})[0];
  }

  int count = 0;

 private:
  Session session_;
};

}  // namespace

std::vector<OutputPart> output_parts(Value output, const Bindings& sizes) {
  if (!is_float(output.dtype()) || !is_joined(output)) return {};
  Labeller labeller(sizes);
  Ints labels;
  try {
    labels = labeller.labels(output).values<int64_t>();
  } catch (const Error&) {
    return {};  // Some size depends on the data.
  }
  if (labeller.count > max_output_parts) return {};
  std::vector<OutputPart> parts(labeller.count);
  for (int64_t at = 0; at < std::ssize(labels); ++at) parts[labels[at]].positions.push_back(at);
  std::erase_if(parts, [](const OutputPart& part) { return part.positions.empty(); });
  if (parts.size() < 2) return {};
  for (size_t k = 0; k < parts.size(); ++k) parts[k].name = fmt::format("part {} of {}", k + 1, parts.size());
  std::erase_if(parts, [](const OutputPart& part) { return part.positions.size() < min_elements; });
  return parts;
}

}  // namespace ptec::inline passes
