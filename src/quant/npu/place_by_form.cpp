#include <algorithm>
#include <cmath>

#include "ops/elementwise.h"
#include "ops/index.h"
#include "ops/matmul.h"
#include "ops/reduce.h"
#include "ops/state.h"
#include "passes/placement.h"
#include "passes/work.h"
#include "quant/npu/epsilons.h"
#include "quant/npu/placing.h"

namespace ptec {
namespace {

// fp16 has every whole number up to the first. Up to the second, it has an angle to within a sixteenth of a radian.
constexpr double largest_exact_count = 2048, largest_angle = 256;
// An integer input that picks from no table is taken to reach this many times what it does in the samples.
constexpr double id_headroom = 16;
// And where it is hashed, at least this: a vocabulary.
constexpr double least_hashed_id = 1 << 18;

// How large a value may be that is worked out from integers, flags and constants alone.
struct Bound {
  double reach = 0;
  bool open = false;  // It follows from an input or a counter that has no known limit, so `reach` is a guess.
};

bool is_plain(const Node& node) {
  return node.op().has(elementwise | moves_data) || node.as<Reduce>() || node.as<CumSum>();
}

// The size of the smallest table that `x` picks from, as it is or after moves.
double table_size(Value x, int depth = 0) {
  double size = INFINITY;
  for (const auto& [user, input] : x.uses()) {
    visit_op<Take, Put, Gather, Scatter>(*user, [&, user = user, input = input](const auto& op) {
      if (input == 1) size = std::min(size, static_cast<double>(user->input().size(op.axis).upper()));
    });
    const bool keeps_all = user->op().has(moves_data) && user->inputs().size() == 1 && depth < 8 &&
                           element_count(user->output()) >= element_count(x);
    if (keeps_all) size = std::min(size, table_size(user->output(), depth + 1));
  }
  return size;
}

class Forms {
 public:
  Forms(Graph& graph, const Extents& extents) : graph_(graph), extents_(extents), bounds_(graph.value_limit()) {}

  void place() {
    for (const Value x : graph_.inputs()) bounds_[x.id()] = bound_of_source(x);
    for (Node* node : graph_.nodes()) {
      for (const Value y : node->outputs()) bounds_[y.id()] = bound_of(*node, y);
      place_angles(*node);
      place_counts(*node);
      place_hashes(*node);
      place_nan_tests(*node);
      place_logarithms(*node);
    }
  }

 private:
  std::optional<Bound> bound_of_source(Value x) const {
    if (is_float(x.dtype())) return std::nullopt;
    if (byte_size(x.dtype()) == 1) return Bound{highest(x.dtype())};
    if (const double size = table_size(x); std::isfinite(size)) return Bound{size};
    return Bound{std::max(extents_[x.id()].largest, 1.0) * id_headroom, true};
  }

  std::optional<Bound> operand_bound(Value x) const {
    if (!x.constant()) return bounds_[x.id()];
    double largest = 0;
    for (const double element : x.constant()->load().values<double>()) largest = std::max(largest, std::abs(element));
    return Bound{largest};
  }

  std::optional<Bound> bound_of(const Node& node, Value y) const {
    if (y.dtype() == DType::boolean) return Bound{1};
    if (node.as<ReadState>()) return bound_of_source(y);
    if (node.as<ArgReduce>() || (node.as<TopK>() && y == node.output(1))) return Bound{element_count(node.input())};
    // An outer product is how angles are often made.
    const bool is_outer_product = (node.as<MatMul>() || node.as<Linear>()) && node.input().size(-1) == 1;
    Values operands = node.inputs();
    if (node.as<Take>() || node.as<Gather>()) operands.resize(1);
    if (node.as<Where>()) operands.erase(operands.begin());
    const auto is_known = [&](Value x) { return x.constant() || bounds_[x.id()]; };
    // What is looked up in a table of floats is no count, and the table may be large.
    const bool is_lookup = is_float(y.dtype()) && std::ranges::all_of(operands, &Value::constant) && !node.as<Where>();
    if ((!is_plain(node) && !is_outer_product) || is_lookup || !std::ranges::all_of(operands, is_known))
      return node.inputs().empty() ? std::nullopt : bound_of_source(y);
    std::vector<Bound> in;
    for (const Value x : operands) in.push_back(*operand_bound(x));
    Bound result{std::ranges::max(in, {}, &Bound::reach).reach, std::ranges::any_of(in, &Bound::open)};
    if (is_outer_product) return Bound{in[0].reach * in[1].reach, result.open};
    if (const auto* op = node.as<Binary>()) return bound_of_binary(*op, node, in[0], in[1]);
    if (const auto* op = node.as<Clamp>(); op && std::isfinite(op->max) && std::isfinite(op->min))
      return Bound{std::max(op->max, -op->min)};
    if (const auto* op = node.as<Unary>(); op && op->fn > Unary::trunc) return std::nullopt;
    if (const auto* op = node.as<CumSum>()) result.reach *= static_cast<double>(y.size(op->axis).upper());
    if (const auto* op = node.as<Reduce>(); op && op->fn == Reduce::sum)
      result.reach *= element_count(node.input()) / element_count(y);
    return result;
  }

  static std::optional<Bound> bound_of_binary(const Binary& op, const Node& node, Bound a, Bound b) {
    const bool open = a.open || b.open;
    switch (op.fn) {
      case Binary::add:
      case Binary::sub: return Bound{a.reach + b.reach, open};
      case Binary::mul: return Bound{a.reach * b.reach, open};
      case Binary::remainder:
      case Binary::fmod: return b;
      case Binary::div:
      case Binary::floor_div: {
        if (!node.input(1).constant()) return Bound{a.reach, open};
        double smallest = INFINITY;
        for (const double x : node.input(1).constant()->load().values<double>())
          smallest = std::min(smallest, std::abs(x));
        return Bound{a.reach / smallest, open};
      }
      case Binary::shift_left: return Bound{a.reach * std::exp2(b.reach), open};
      case Binary::pow: return Bound{std::pow(a.reach, b.reach), open};
      default: return Bound{std::max(a.reach, b.reach), open};
    }
  }

  // Places `last`, and before it the nodes that work out values for which `follows` holds.
  template <class Follows>
  static void place_chain(Node& last, const std::string& reason, const Follows& follows) {
    std::vector<Node*> pending{&last};
    while (!pending.empty()) {
      Node& node = *pending.back();
      pending.pop_back();
      raise_placement(node, {Placement::on_cpu, reason});
      for (const Value x : node.inputs())
        if (!x.producer().inputs().empty() && x.producer().placement() < Placement::on_cpu && follows(x))
          pending.push_back(&x.producer());
    }
  }

  void place_with_its_floats(Node& last, const std::string& reason) const {
    place_chain(last, reason, [&](Value x) { return is_float(x.dtype()) && bounds_[x.id()]; });
  }

  void place_angles(Node& node) const {
    const auto* op = node.as<Unary>();
    if (!op || op->fn < Unary::sin || op->fn > Unary::tan) return;
    if (const std::optional<Bound>& angle = bounds_[node.input().id()];
        angle && (angle->open || angle->reach > largest_angle))
      place_with_its_floats(node, "it works out angles from positions, which can grow too large for fp16's digits");
  }

  void place_counts(Node& node) const {
    const auto* unary = node.as<Unary>();
    const auto* binary = node.as<Binary>();
    const bool needs_whole_numbers =
        (node.as<Cast>() && is_integer(node.output().dtype())) ||
        (unary && unary->fn >= Unary::floor && unary->fn <= Unary::trunc) ||
        (binary && (binary->compares() || (binary->fn >= Binary::floor_div && binary->fn <= Binary::fmod)));
    const auto is_long_count = [&](Value x) {
      // Beyond fp16, it is a mask.
      return is_float(x.dtype()) && bounds_[x.id()] && bounds_[x.id()]->reach > largest_exact_count &&
             bounds_[x.id()]->reach < 1e30;
    };
    if (needs_whole_numbers && std::ranges::any_of(node.inputs(), is_long_count))
      place_with_its_floats(node,
                            fmt::format("it counts past {}, where fp16 skips whole numbers", largest_exact_count));
  }

  void place_hashes(Node& node) {
    const auto is_wide = [&](Value x) {
      return x.dtype() == DType::i64 && bounds_[x.id()] && bounds_[x.id()]->reach > INT32_MAX;
    };
    const auto* op = node.as<Binary>();
    const bool may_hash = op && (op->fn == Binary::mul || op->fn == Binary::shift_left) &&
                          node.output().dtype() == DType::i64 && bounds_[node.output().id()] &&
                          bounds_[node.output().id()]->open;
    const auto is_large_factor = [&](Value x) {
      return x.constant() && operand_bound(x)->reach * least_hashed_id > INT32_MAX;
    };
    if (may_hash && std::ranges::any_of(node.inputs(), is_large_factor)) bounds_[node.output().id()]->reach = INFINITY;
    if (std::ranges::any_of(node.inputs(), is_wide) || std::ranges::any_of(node.outputs(), is_wide))
      raise_placement(node, {Placement::on_cpu, "its integers can pass the 32 bits that the NPU's have"});
    // Ids are folded into a table because they have no limit.
    const bool folds = op && (op->fn == Binary::remainder || op->fn == Binary::fmod || op->fn == Binary::bitwise_xor);
    const auto is_open_id = [&](Value x) {
      return x.dtype() == DType::i64 && bounds_[x.id()] && bounds_[x.id()]->open;
    };
    if (folds && is_open_id(node.input()))
      place_chain(node, "it works on ids that can pass the 32 bits that the NPU's integers have", is_open_id);
  }

  static void place_nan_tests(Node& node) {
    const auto* op = node.as<Binary>();
    if (!op || (op->fn != Binary::ne && op->fn != Binary::eq) || node.input(0) != node.input(1) ||
        !is_float(node.input().dtype()))
      return;
    const std::string reason = "the model tests its values for NaN, which the NPU does not keep";
    place_chain(node, reason, [](Value x) { return is_float(x.dtype()) && !is_product(x.producer()); });
  }

  static void place_logarithms(Node& node) {
    const auto* op = node.as<Unary>();
    if (!op || (op->fn != Unary::log && op->fn != Unary::log2 && op->fn != Unary::log10)) return;
    Node* epsilon = lost_epsilon(node.input());
    if (!epsilon) return;
    const Placement placement{Placement::on_cpu, "its epsilon ahead of a logarithm is too small for fp16"};
    for (Node* step = &node; step != epsilon; step = &step->input().producer()) raise_placement(*step, placement);
    raise_placement(*epsilon, placement);
    // So are the numbers that the epsilon is there for, such as probabilities and powers.
    for (const Value x : epsilon->inputs())
      if (!is_product(x.producer())) raise_placement(x.producer(), placement);
  }

  Graph& graph_;
  const Extents& extents_;
  std::vector<std::optional<Bound>> bounds_;  // By value.
};

}  // namespace

void place_by_form(Graph& graph, const Extents& extents) { Forms(graph, extents).place(); }

}  // namespace ptec
