// Elementwise ops that the kernels lack, as plain loops: comparisons, choices, casts and the arithmetic on positions
// and flags. In most models they only make masks, and the angles for RoPE.
#include <algorithm>
#include <array>
#include <numeric>

#include "engine/view.h"
#include "ops/create.h"
#include "ops/elementwise.h"

namespace ptec::inline engine {
namespace {

using Flag = uint8_t;  // Any byte but 0 is true.

// A row of an operand. Its step is 1, or 0 to repeat its one element.
struct OperandRow {
  template <class T>
  const T* as() const {
    return reinterpret_cast<const T*>(first);
  }
  const std::byte* first;
  int64_t step;
};
using RowFunction = void (*)(const OperandRow* operands, int64_t width, std::byte* result);

template <class T, auto fn>
void map_row(const OperandRow* x, int64_t width, std::byte* result) {
  std::transform(x[0].as<T>(), x[0].as<T>() + width, reinterpret_cast<decltype(fn(T()))*>(result), fn);
}

template <class T, auto fn>
void zip_row(const OperandRow* x, int64_t width, std::byte* result) {
  const T *a = x[0].as<T>(), *b = x[1].as<T>(), a0 = *a, b0 = *b;
  auto* y = reinterpret_cast<decltype(fn(a0, b0))*>(result);
  if (x[1].step == 0)
    for (int64_t k = 0; k < width; ++k) y[k] = fn(a[k], b0);
  else if (x[0].step == 0)
    for (int64_t k = 0; k < width; ++k) y[k] = fn(a0, b[k]);
  else
    for (int64_t k = 0; k < width; ++k) y[k] = fn(a[k], b[k]);
}

template <class T>
void choose_row(const OperandRow* x, int64_t width, std::byte* result) {
  const OperandRow flags = x[0], a = x[1], b = x[2];
  for (int64_t k = 0; k < width; ++k) {
    const T first = a.as<T>()[k * a.step], second = b.as<T>()[k * b.step];
    reinterpret_cast<T*>(result)[k] = flags.as<Flag>()[k * flags.step] ? first : second;
  }
}

template <class T>
RowFunction comparison(Binary::Fn fn) {
  switch (fn) {
    case Binary::eq: return zip_row<T, std::equal_to<T>{}>;
    case Binary::ne: return zip_row<T, std::not_equal_to<T>{}>;
    case Binary::lt: return zip_row<T, std::less<T>{}>;
    case Binary::le: return zip_row<T, std::less_equal<T>{}>;
    default: return nullptr;
  }
}

int64_t lower_position(int64_t a, int64_t b) { return std::min(a, b); }
int64_t higher_position(int64_t a, int64_t b) { return std::max(a, b); }
bool both_set(Flag a, Flag b) { return std::min(a, b) != 0; }
bool either_set(Flag a, Flag b) { return (a | b) != 0; }
bool is_clear(Flag x) { return x == 0; }
float sine(float x) { return std::sin(x); }
float cosine(float x) { return std::cos(x); }
template <class From, class To>
To converted(From x) {
  return static_cast<To>(x);
}
template <class To>
To zero_or_one(Flag x) {
  return x != 0;
}

RowFunction binary_row(Binary::Fn fn, DType dtype) {
  if (dtype == DType::f32) return comparison<float>(fn);
  if (dtype == DType::boolean && fn == Binary::bitwise_and) return zip_row<Flag, both_set>;
  if (dtype == DType::boolean && fn == Binary::bitwise_or) return zip_row<Flag, either_set>;
  if (dtype != DType::i64) return nullptr;
  switch (fn) {
    // Unsigned, so that they wrap around.
    case Binary::add: return zip_row<uint64_t, std::plus<uint64_t>{}>;
    case Binary::sub: return zip_row<uint64_t, std::minus<uint64_t>{}>;
    case Binary::mul: return zip_row<uint64_t, std::multiplies<uint64_t>{}>;
    case Binary::minimum: return zip_row<int64_t, lower_position>;
    case Binary::maximum: return zip_row<int64_t, higher_position>;
    default: return comparison<int64_t>(fn);
  }
}

RowFunction cast_row(DType from, DType to) {
  using enum DType;
  if (from == boolean && to == f32) return map_row<Flag, zero_or_one<float>>;
  if (from == boolean && to == i64) return map_row<Flag, zero_or_one<int64_t>>;
  if (from == u8 && to == f32) return map_row<uint8_t, converted<uint8_t, float>>;
  if (from == i32 && to == i64) return map_row<int32_t, converted<int32_t, int64_t>>;
  if (from == i64 && to == f32) return map_row<int64_t, converted<int64_t, float>>;
  if (from == i64 && to == boolean) return map_row<int64_t, converted<int64_t, bool>>;
  return nullptr;
}

RowFunction unary_row(Unary::Fn fn, const Type& type) {
  // Beyond this, a backend with vector code for them is the better place.
  constexpr int64_t most_angles = 1 << 16;
  if (type.dtype == DType::boolean && fn == Unary::bitwise_not) return map_row<Flag, is_clear>;
  if (type.dtype != DType::f32 || type.count().upper() > most_angles) return nullptr;
  if (fn == Unary::sin) return map_row<float, sine>;
  return fn == Unary::cos ? map_row<float, cosine> : nullptr;
}

RowFunction row_function(const Node& node) {
  if (const auto* op = node.as<Binary>()) return binary_row(op->fn, node.input().dtype());
  if (const auto* op = node.as<Cast>()) return cast_row(node.input().dtype(), op->to);
  if (const auto* op = node.as<Unary>()) return unary_row(op->fn, node.input().type());
  if (!node.as<Where>()) return nullptr;
  if (node.output().dtype() == DType::i64) return choose_row<int64_t>;
  return node.output().dtype() == DType::f32 ? choose_row<float> : nullptr;
}

FastStep row_by_row(const Node& node, RowFunction function, Planner& planner) {
  constexpr size_t most_operands = 3;
  const Value y = node.output();
  const auto last_size = [](Value x) { return x.rank() == 0 ? 1 : x.size(-1); };
  const int64_t leading = std::max<int64_t>(y.rank() - 1, 0);
  std::vector<std::pair<BroadcastRuns, int64_t>> operands;
  for (const Value x : node.inputs())
    operands.emplace_back(BroadcastRuns(x, y.shape(), leading, planner), last_size(x) == 1 ? 0 : 1);
  return [function, operands, out = y.id(), bytes = byte_size(y.dtype()), size = planner.share(last_size(y)),
          rows = planner.share(product(y.shape(), 0, leading))](const Call& call) {
    std::array<BroadcastRuns::Sized, most_operands> runs;
    for (size_t k = 0; k < operands.size(); ++k) runs[k] = operands[k].first(call);
    const int64_t width = call(size);
    call.workers.parallel_ranges(call(rows), width, [&](int64_t row, int64_t end, Workspace&) {
      for (OperandRow x[most_operands]; row < end; ++row) {
        for (size_t k = 0; k < operands.size(); ++k) x[k] = {runs[k].at<std::byte>(row), operands[k].second};
        function(x, width, call.at<std::byte>(out) + row * width * bytes);
      }
    });
  };
}

}  // namespace

FastStep fast_scalar_loops(const Node& node, Planner& planner) {
  const int out = node.output().id();
  if (const auto* op = node.as<Iota>())
    return [out, count = op->count](const Call& call) {
      std::iota(call.at<int64_t>(out), call.at<int64_t>(out) + call(count), int64_t{0});
    };
  if (const auto* op = node.as<SizeValue>())
    return [out, size = op->size](const Call& call) { *call.at<int64_t>(out) = call(size); };
  const RowFunction function = node.output().rank() <= max_axes ? row_function(node) : nullptr;
  return function ? row_by_row(node, function, planner) : FastStep();
}

}  // namespace ptec::inline engine
