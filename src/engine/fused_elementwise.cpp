#include "engine/fused_elementwise.h"

#include <algorithm>
#include <utility>

#include "ops/elementwise.h"
#include "ops/quantize.h"

namespace ptec::inline engine {
namespace {

using kernels::Set;

const std::map<Unary::Fn, kernels::UnaryKernel Set::*> unary_kernels{{Unary::abs, &Set::abs},
                                                                     {Unary::neg, &Set::neg},
                                                                     {Unary::sqrt, &Set::sqrt},
                                                                     {Unary::rsqrt, &Set::rsqrt},
                                                                     {Unary::exp, &Set::exp},
                                                                     {Unary::sigmoid, &Set::sigmoid},
                                                                     {Unary::tanh, &Set::tanh},
                                                                     {Unary::gelu, &Set::gelu},
                                                                     {Unary::gelu_tanh, &Set::gelu_tanh},
                                                                     {Unary::silu, &Set::silu},
                                                                     {Unary::hardswish, &Set::hardswish},
                                                                     {Unary::hardsigmoid, &Set::hardsigmoid}};
const std::map<Binary::Fn, kernels::BinaryKernel Set::*> binary_kernels{
    {Binary::add, &Set::add}, {Binary::sub, &Set::sub},         {Binary::mul, &Set::mul},
    {Binary::div, &Set::div}, {Binary::minimum, &Set::minimum}, {Binary::maximum, &Set::maximum}};

kernels::Quantization quantization_of(const Encoding& e) {
  return {.inverse_scale = 1 / e.scales[0],
          .min = static_cast<float>(e.min - e.zero_points[0]),
          .max = static_cast<float>(e.max - e.zero_points[0])};
}

// Whether it ends a QDQ pair that runs as one step. An i8 with several readers is stored instead: a layer among them
// would ask for it anyway, and its producer would run twice.
// An i16 is never loaded or stored, but may lie between two steps.
bool ends_fused_qdq(const Node& dequantize) {
  const Value x = dequantize.input();
  return x.from<Quantize>() && ((has_one_use(x) && has_one_use(dequantize.output())) || x.dtype() != DType::i8);
}

}  // namespace

bool FusedElementwise::takes(const Node& node) {
  if (!node.op().has(elementwise) || node.output().rank() > max_axes) return false;
  const Value x = node.input(), y = node.output();
  if (node.as<Quantize>()) return y.dtype() == DType::i8;
  if (node.as<Dequantize>())
    return is_f32(y) && x.type().encoding->block.empty() && (x.dtype() == DType::i8 || ends_fused_qdq(node));
  if (node.as<Cast>()) return (is_half(x.dtype()) && is_f32(y)) || (is_f32(x) && is_half(y.dtype()));
  return is_f32(x) && (node.as<Clamp>() || (node.as<Unary>() && unary_kernels.contains(node.as<Unary>()->fn)) ||
                       (node.as<Binary>() && binary_kernels.contains(node.as<Binary>()->fn)));
}

FusedElementwise::FusedElementwise(const Node& last) : dtypes_(), result_(last.output().dtype()) {
  last_ = result_ == DType::f32 ? add(last, last, 0) : operand(last.input(), last, 0);
  if (const auto* op = last.as<Quantize>())
    store_ = {.limits = quantization_of(*op->to.encoding),
              .zero_point = static_cast<float>(op->to.encoding->zero_points[0])};
  if (result_ == DType::i8) absorb_limits(last_, store_.limits);
}

int FusedElementwise::input(Value x) {
  inputs.push_back(x);
  dtypes_.push_back(x.dtype());
  return static_cast<int>(inputs.size()) - 1;
}

// Quantizing saturates anyway, so it takes over the clamps that have just been added, and QDQ pairs of the same scale.
void FusedElementwise::absorb_limits(int& operand, kernels::Quantization& r) {
  for (; !steps_.empty() && operand == max_inputs + std::ssize(steps_) - 1; steps_.pop_back()) {
    const Step& step = steps_.back();
    const bool repeated = step.kind == Step::qdq && step.limits.inverse_scale == r.inverse_scale;
    if (step.kind != Step::clamp && !repeated) return;
    const float to_levels = repeated ? 1 : r.inverse_scale;
    r = {.inverse_scale = r.inverse_scale,
         .min = std::clamp(step.limits.min * to_levels, r.min, r.max),
         .max = std::clamp(step.limits.max * to_levels, r.min, r.max)};
    operand = step.a;
  }
}

int FusedElementwise::push(Step step) {
  if (step.kind == Step::qdq) absorb_limits(step.a, step.limits);
  steps_.push_back(step);
  return max_inputs + static_cast<int>(steps_.size()) - 1;
}

// `waiting` counts the ops above, each of which is yet to take a step.
int FusedElementwise::operand(Value x, const Node& last, int waiting) {
  const Node& node = x.producer();
  // Reading an i8 again is cheaper than keeping their floats.
  const bool reloads = node.as<Dequantize>() && !ends_fused_qdq(node);
  const bool room =
      std::ssize(steps_) + waiting + 2 <= max_steps && std::ssize(inputs) + pending_inputs_ + 2 <= max_inputs;
  return room && takes(node) && (reloads || (has_one_use(x) && x.shape() == last.output().shape()))
             ? add(node, last, waiting)
             : input(x);
}

int FusedElementwise::add(const Node& node, const Node& last, int waiting) {
  const auto next = [&](Value x) { return operand(x, last, waiting + 1); };
  if (node.as<Dequantize>()) {
    const Encoding& e = *node.input().type().encoding;
    if (ends_fused_qdq(node)) {
      // If others read the integers too, each of them would work out these floats again.
      const Value floats = node.input().producer().input();
      const int a = has_one_use(node.input()) ? next(floats) : input(floats);
      return push({.kind = Step::qdq, .a = a, .limits = quantization_of(e), .scale = e.scales[0]});
    }
    return push({.kind = Step::dequantize,
                 .a = input(node.input()),
                 .zero_point = static_cast<float>(e.zero_points[0]),
                 .scale = e.scales[0]});
  }
  if (node.as<Cast>()) return push({Step::from_half, input(node.input())});
  if (const auto* op = node.as<Clamp>())
    return push({.kind = Step::clamp,
                 .a = next(node.input()),
                 .limits = {.min = static_cast<float>(op->min), .max = static_cast<float>(op->max)}});
  if (const auto* op = node.as<Unary>())
    return push({.kind = Step::unary_op, .a = next(node.input()), .unary = unary_kernels.at(op->fn)});
  ++pending_inputs_;
  const int a = next(node.input(0));
  --pending_inputs_;
  return push(
      {.kind = Step::binary_op, .a = a, .b = next(node.input(1)), .binary = binary_kernels.at(node.as<Binary>()->fn)});
}

void FusedElementwise::remove(std::vector<Step>::iterator step, int replacement) {
  const int gone = max_inputs + static_cast<int>(step - steps_.begin());
  steps_.erase(step);
  const auto renumber = [&](int& k) { k = k == gone ? replacement : k - (k > gone); };
  for (Step& other : steps_) {
    renumber(other.a);
    renumber(other.b);
  }
  renumber(last_);
}

int FusedElementwise::take_addend(int k) {
  const auto step =
      std::ranges::find_if(steps_, [&](const Step& s) { return s.binary == &Set::add && (s.a == k || s.b == k); });
  const int other = step == steps_.end() ? max_inputs : step->a + step->b - k;
  if (other >= max_inputs || inputs[other].shape() != inputs[k].shape()) return -1;
  remove(step, k);
  return other;
}

void FusedElementwise::take_clamp(int k, kernels::Epilogue& epilogue) {
  const auto step = std::ranges::find_if(steps_, [&](const Step& s) { return s.kind == Step::clamp && s.a == k; });
  if (step == steps_.end()) return;
  epilogue.min = step->limits.min;
  epilogue.max = step->limits.max;
  remove(step, k);
}

std::optional<kernels::Requantization> FusedElementwise::as_requantization(int k, int& addend) const {
  const auto made_by = [&](int operand, Step::Kind kind) {
    return operand >= max_inputs && steps_[operand - max_inputs].kind == kind ? &steps_[operand - max_inputs] : nullptr;
  };
  kernels::Requantization r{.output = store_.limits, .zero_point = store_.zero_point};
  int rest = last_;
  if (const Step* sum = made_by(rest, Step::binary_op); sum && sum->binary == &Set::add) {
    const bool bytes_first = made_by(sum->a, Step::dequantize);
    const Step* bytes = made_by(bytes_first ? sum->a : sum->b, Step::dequantize);
    if (!bytes || inputs[bytes->a].shape() != inputs[k].shape()) return std::nullopt;
    addend = bytes->a;
    r.addend_zero_point = bytes->zero_point;
    r.addend_scale = bytes->scale;
    rest = bytes_first ? sum->b : sum->a;
  }
  if (const Step* first = made_by(rest, Step::qdq)) {
    r.inner = first->limits;
    r.inner_scale = first->scale;
    rest = first->a;
  }
  return result_ == DType::i8 && rest == k ? std::optional(r) : std::nullopt;
}

void FusedElementwise::run(const Set& set, const Source* sources, int64_t count, std::byte* result) const {
  constexpr int64_t length = 512;
  alignas(64) float between[max_steps][length];
  Source at[max_inputs + max_steps];
  const auto floats = [&](int k) { return reinterpret_cast<const float*>(at[k].first); };
  for (int64_t done = 0; done < count; done += length) {
    const int64_t all = std::min(length, count - done);
    for (size_t k = 0; k < dtypes_.size(); ++k)
      at[k] = {sources[k].first + (done ? done * sources[k].step * byte_size(dtypes_[k]) : 0), sources[k].step};
    for (int k = 0; k < std::ssize(steps_); ++k) {
      const Step& s = steps_[k];
      const bool is_result = result_ == DType::f32 && max_inputs + k == last_;
      const int64_t step = at[s.a].step | (s.kind == Step::binary_op ? at[s.b].step : 0), n = step ? all : 1;
      float* y = is_result ? reinterpret_cast<float*>(result) + done : between[k];
      switch (s.kind) {
        case Step::unary_op: (set.*s.unary)(floats(s.a), n, y); break;
        case Step::binary_op: (set.*s.binary)(floats(s.a), at[s.a].step, floats(s.b), at[s.b].step, n, y); break;
        case Step::clamp: set.clamp(floats(s.a), n, s.limits.min, s.limits.max, y); break;
        case Step::qdq: set.fake_quantize(floats(s.a), n, s.limits, s.scale, y); break;
        case Step::dequantize:
          set.dequantize(reinterpret_cast<const int8_t*>(at[s.a].first), n, s.zero_point, s.scale, y);
          break;
        case Step::from_half:
          std::transform(reinterpret_cast<const uint16_t*>(at[s.a].first),
                         reinterpret_cast<const uint16_t*>(at[s.a].first) + n, y,
                         dtypes_[s.a] == DType::f16 ? f16_to_float : bf16_to_float);
      }
      at[max_inputs + k] = {reinterpret_cast<std::byte*>(y), step};
    }
    if (result_ == DType::i8)
      set.quantize(floats(last_), all, store_.limits, store_.zero_point, reinterpret_cast<int8_t*>(result) + done);
    if (result_ == DType::f16) set.to_halves(floats(last_), all, reinterpret_cast<uint16_t*>(result) + done);
    if (result_ == DType::bf16)
      std::transform(floats(last_), floats(last_) + all, reinterpret_cast<uint16_t*>(result) + done, float_to_bf16);
  }
}

Epilogue::Epilogue(FusedElementwise fused, int layer, Value result, Planner& planner)
    : fused_(std::move(fused)), layer_(layer), result_(result.id()), dtype_(result.dtype()) {
  for (int k = 0; k < std::ssize(fused_.inputs); ++k) {
    const Value x = fused_.inputs[k];
    inputs_.push_back({k == layer ? -1 : planner.read(x), x.type().count() == 1 ? 0 : byte_size(x.dtype())});
  }
  requantization_ = fused_.as_requantization(layer, int8_addend_);
  if (const int addend = in_place() ? fused_.take_addend(layer) : -1; addend >= 0) addend_ = inputs_[addend].slot;
  fused_.take_clamp(layer, limits_);
}

kernels::Epilogue Epilogue::in_kernel(const Call& call, int64_t at) const {
  return {.addend = addend_ < 0 ? nullptr : call.at(addend_) + at, .min = limits_.min, .max = limits_.max};
}

kernels::Requantization Epilogue::requantization(const Call& call, int64_t at) const {
  if (!requantization_) return {};
  kernels::Requantization r = *requantization_;
  r.y = call.at<int8_t>(result_) + at;
  if (int8_addend_ >= 0) r.addend = call.at<int8_t>(inputs_[int8_addend_].slot) + at;
  return r;
}

void Epilogue::complete(const Call& call, const float* block, int64_t stride, int64_t rows, int64_t columns, int64_t at,
                        int64_t width) const {
  if (fused_.is_empty()) return;
  if (columns == width && stride == width) {
    columns *= rows;
    rows = 1;
  }
  FusedElementwise::Source sources[FusedElementwise::max_inputs];
  for (int64_t row = 0; row < rows; ++row, at += width) {
    for (int k = 0; k < std::ssize(inputs_); ++k)
      sources[k] = k == layer_ ? FusedElementwise::Source{reinterpret_cast<const std::byte*>(block + row * stride), 1}
                               : FusedElementwise::Source{call.at<std::byte>(inputs_[k].slot) + at * inputs_[k].bytes,
                                                          inputs_[k].bytes > 0};
    fused_.run(call.kernels, sources, columns, call.at<std::byte>(result_) + at * byte_size(dtype_));
  }
}

}  // namespace ptec::inline engine
