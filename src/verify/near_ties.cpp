// A position from argmax, top-k or sort is judged by the reference's score at that position. Anything else, such as a
// mask, a count or a label that is looked up, is worked out again many times from floats with noise added.
#include "verify/near_ties.h"

#include <algorithm>
#include <cmath>

#include "base/process.h"
#include "engine/executor.h"
#include "ir/interpret.h"
#include "ops/elementwise.h"
#include "ops/reduce.h"
#include "ops/shape.h"
#include "ops/state.h"
#include "verify/judge.h"

namespace ptec::inline verification {
namespace {

// One float may be off by this many times the noise that is allowed on average.
constexpr double peak_to_mean = 3;
// An offset that all scores share decides nothing. So it may bring only this share of the noise that its size would,
// and never more than 8-bit rounding does.
constexpr double offset_share = 0.1, most_offset_noise = 0.01;
constexpr int noisy_trials = 64, control_trials = 3;

bool gives_positions(const Node& node) { return node.as<ArgReduce>() || node.as<TopK>(); }

// Whether its floats are some of those that it reads, with no rounding of its own.
bool only_selects(const Node& node) {
  if (const auto* reduce = node.as<Reduce>()) return reduce->fn == Reduce::max || reduce->fn == Reduce::min;
  if (node.as<Cast>()) return !is_float(node.input().dtype()) || node.input().dtype() == node.output().dtype();
  return node.as<Constant>() || node.as<Clamp>() || node.as<Where>() ||
         (node.op().has(moves_data) && !node.inputs().empty());
}

// The last part of the way to an output: all that follows the arithmetic on floats.
struct Tail {
  std::vector<const Node*> nodes;  // In order.
  Values leaves;                   // What they read from the rest of the graph.
};

Tail tail_of(Value output) {
  const Graph& graph = output.graph();
  std::vector<bool> needed(graph.value_limit());
  needed[output.id()] = true;
  const auto is_needed = [&](Value y) -> bool { return needed[y.id()]; };
  Tail tail;
  const std::vector<Node*> nodes = graph.nodes();
  for (auto at = nodes.rbegin(); at != nodes.rend(); ++at) {
    const Node& node = **at;
    const auto pulls_in = [&](Value y) { return is_needed(y) && (!is_float(y.dtype()) || only_selects(node)); };
    if (std::ranges::any_of(node.outputs(), pulls_in)) {
      tail.nodes.push_back(&node);
      for (const Value x : node.inputs()) needed[x.id()] = true;
    } else {
      std::ranges::copy_if(node.outputs(), std::back_inserter(tail.leaves), is_needed);
    }
  }
  std::ranges::copy_if(graph.inputs(), std::back_inserter(tail.leaves), is_needed);
  std::ranges::reverse(tail.nodes);
  return tail;
}

// The floats among the leaves that a program works out in its own way. Those of constants alone it stores.
Values rounded_leaves(const Graph& graph, const Tail& tail, const Rounding& rounding) {
  std::vector<bool> varies(graph.value_limit());
  for (const Value x : graph.inputs()) varies[x.id()] = true;
  for (const Node* node : graph.nodes())
    for (const Value y : node->outputs())
      varies[y.id()] =
          node->as<ReadState>() || std::ranges::any_of(node->inputs(), [&](Value x) -> bool { return varies[x.id()]; });
  Values rounded;
  for (const Value x : tail.leaves)
    if (is_float(x.dtype()) && varies[x.id()] && !(rounding.full_floats && graph.is_input(x))) rounded.push_back(x);
  return rounded;
}

// Makes the call again for these values. The session is left with the sizes that it had, and the state from before it.
Tensors replay_for(const Replay& call, const Values& wanted, Session& session, int threads) {
  Graph copy;
  Values copies(call.graph.value_limit());
  const auto copies_of = [&](Values values) {
    for (Value& x : values) x = copies[x.id()];
    return values;
  };
  for (const Value x : call.graph.inputs()) copies[x.id()] = copy.add_input(x.type());
  for (const Node* node : call.graph.nodes()) {
    const Values results = copy.add_node(node->op(), copies_of(node->inputs())).outputs();
    for (size_t k = 0; k < results.size(); ++k) copies[node->output(k).id()] = results[k];
  }
  copy.set_outputs(copies_of(wanted));
  session = {bind_sizes(types_of(copy.inputs()), call.inputs, std::vector<std::string>(call.inputs.size())),
             call.state};
  Tensors results = Executor(copy, threads).run(call.inputs, session);
  session.state = call.state;
  return results;
}

// The error that each float of a tensor may have on average.
class Noise {
 public:
  Noise(std::span<const double> values, double snr) {
    const double ratio = std::pow(10, -snr / 20);
    relative_ = std::min(offset_share * ratio, most_offset_noise);
    double count = 0, sum = 0, squares = 0;
    for (const double x : values) {
      if (!std::isfinite(x) || std::abs(x) >= least_filling) continue;
      count += 1;
      sum += x;
      squares += x * x;
    }
    if (count == 0) return;
    const double mean = sum / count, deviation = std::sqrt(std::max(squares / count - mean * mean, 0.0));
    least_ = std::max(ratio * deviation, relative_ * std::abs(mean));
  }
  double at(double x) const { return std::isfinite(x) ? std::max(least_, relative_ * std::abs(x)) : 0; }

 private:
  double relative_ = 0, least_ = 0;
};

// The node whose positions these are, in their own order, or null.
const Node* chooser_of(Value y) {
  while (is_integer(y.dtype()) && (y.from<Reshape>() || y.from<Cast>())) y = y.producer().input();
  return is_integer(y.dtype()) && gives_positions(y.producer()) && y == y.producer().outputs().back() ? &y.producer()
                                                                                                      : nullptr;
}

// The scores that the program picked must be as near to the right ones as a float output would have to be.
bool picks_equal_scores(const Node& chooser, const Tensor& scores, const Ints& actual, const Ints& expected,
                        double snr) {
  const Lanes lanes(scores.sizes(), chooser.as<TopK>() ? chooser.as<TopK>()->axis : chooser.as<ArgReduce>()->axis);
  const int64_t picks = std::ssize(actual) / lanes.count();
  const Lanes results({lanes.outer, picks, lanes.inner}, 1);
  const std::vector<double> values = scores.values<double>();
  const Noise noise(values, snr);
  const auto is_position = [&](int64_t k) { return k >= 0 && k < lanes.size; };
  if (!std::ranges::all_of(actual, is_position) || !std::ranges::all_of(expected, is_position)) return false;
  std::vector<bool> taken(values.size());
  double squares = 0;
  for (int64_t lane = 0; lane < lanes.count(); ++lane)
    for (int64_t k = 0; k < picks; ++k) {
      const int64_t place = lanes.at(lane, actual[results.at(lane, k)]);
      if (taken[place]) return false;
      taken[place] = true;
      const double picked = values[place], right = values[lanes.at(lane, expected[results.at(lane, k)])];
      if (picked != right && !(std::isnan(picked) && std::isnan(right)))
        squares += std::pow((picked - right) / noise.at(right), 2);
    }
  // Two scores swap by the errors of both.
  return squares <= peak_to_mean * peak_to_mean + 2 * static_cast<double>(actual.size() - 1);
}

// Runs a tail on floats with noise added. The noise is the same from run to run of ptec.
class Trials {
 public:
  Trials(const Tail& tail, Value output, const Tensors& leaves, Session session)
      : tail_(tail), output_(output), session_(std::move(session)), exact_(output.graph().value_limit()) {
    for (size_t k = 0; k < leaves.size(); ++k) exact_[tail.leaves[k].id()] = leaves[k];
  }

  // Each of the `rounded` leaves moves as a whole by up to `bias` times its noise, and each of its floats by up to
  // `spread` times. Nothing if the model then refuses.
  std::optional<Tensor> run(const Values& rounded, double snr, double bias, double spread) {
    allow_interrupt();
    Tensors tensors = exact_;
    for (const Value leaf : rounded) {
      std::vector<double> values = tensors[leaf.id()].values<double>();
      const Noise noise(values, snr);
      const double shift = bias * uniform();
      for (double& x : values) x += noise.at(x) * (shift + spread * uniform());
      tensors[leaf.id()] = Tensor::of(leaf.dtype(), tensors[leaf.id()].sizes(), values);
    }
    Session session = session_;
    try {
      for (const Node* node : tail_.nodes) {
        Tensors inputs;
        for (const Value x : node->inputs()) inputs.push_back(tensors[x.id()]);
        const Tensors results = run_reference(*node, inputs, session);
        for (size_t k = 0; k < results.size(); ++k) tensors[node->output(k).id()] = results[k];
      }
    } catch (const Error&) {
      return std::nullopt;
    }
    return tensors[output_.id()];
  }

 private:
  // From -1 to 1.
  double uniform() { return static_cast<double>(mix_hash(mix_hash(++draws_, 0), 0) >> 11) * 0x1p-52 - 1; }

  const Tail& tail_;
  Value output_;
  Session session_;
  Tensors exact_;
  uint64_t draws_ = 0;
};

// A result, and which of its elements the trials have accounted for.
class Coverage {
 public:
  explicit Coverage(const Tensor& result) : values_(result.values<int64_t>()), sides_(values_.size()) {}

  // A count or a rounded number may lie between those of two trials. A position has to be met.
  void add_trial(const Ints& trial, bool ordered) {
    for (size_t k = 0; k < values_.size(); ++k)
      if (trial[k] == values_[k])
        sides_[k] = below | above;
      else if (ordered)
        sides_[k] |= trial[k] < values_[k] ? below : above;
  }
  int64_t unexplained() const { return std::ssize(sides_) - std::ranges::count(sides_, below | above); }

 private:
  static constexpr uint8_t below = 1, above = 2;
  Ints values_;
  std::vector<uint8_t> sides_;
};

// Trials cannot meet every outcome where there are many, as in a long sort. So a few more runs, with about the noise
// that is allowed, show how much of a right result they would miss.
bool trials_explain(Trials& trials, const Values& rounded, double snr, bool ordered, const Tensor& actual,
                    const Tensor& expected) {
  const auto run = [&](double bias, double spread) {
    const std::optional<Tensor> result = trials.run(rounded, snr, bias, spread);
    return result && result->sizes() == expected.sizes() ? *result : expected;
  };
  Coverage program(actual);
  std::vector<Coverage> controls;
  controls.reserve(control_trials);
  for (int k = 0; k < control_trials; ++k) controls.emplace_back(run(0, peak_to_mean / 2));
  const auto add_trial = [&](const Tensor& result) {
    const Ints values = result.values<int64_t>();
    program.add_trial(values, ordered);
    for (Coverage& control : controls) control.add_trial(values, ordered);
  };
  add_trial(expected);
  int64_t most_differing = 0;
  for (int k = 1; k <= noisy_trials; ++k) {
    const Tensor result = run(0, peak_to_mean * k / noisy_trials);
    most_differing = std::max(most_differing, count_differing(result, expected));
    add_trial(result);
    // Rounding to a grid moves all the floats near a threshold the same way, which shifts a count.
    if (k % 4 == 0) add_trial(run(1, 0));
  }
  int64_t missed = INT64_MAX;
  for (const Coverage& control : controls) missed = std::min(missed, control.unexplained());
  // Clipping gives a few floats far more than their share of the noise.
  const int64_t outliers = most_differing / 50;
  return count_differing(actual, expected) <= most_differing && program.unexplained() <= missed + outliers;
}

}  // namespace

int64_t count_differing(const Tensor& a, const Tensor& b) {
  const Ints first = a.values<int64_t>(), second = b.values<int64_t>();
  int64_t count = 0;
  for (size_t k = 0; k < first.size(); ++k) count += first[k] != second[k];
  return count;
}

bool near_ties_explain(const Replay& reference, Value output, const Tensor& actual, const Tensor& expected,
                       const Rounding& rounding, int threads) {
  const Tail tail = tail_of(output);
  // The floats inside a branch or a loop are out of reach, so there only a majority can be asked for.
  if (std::ranges::any_of(tail.nodes, [](const Node* node) { return !node->op().bodies().empty(); }))
    return !rounding.full_floats && 2 * count_differing(actual, expected) < expected.count();

  const Values rounded = rounded_leaves(reference.graph, tail, rounding);
  const auto choosers = std::ranges::count_if(tail.nodes, [](const Node* node) { return gives_positions(*node); });
  const Node* chooser = choosers == 1 ? chooser_of(output) : nullptr;
  Session session;
  const auto by_scores = [&](double snr) {
    const Tensor scores = replay_for(reference, {chooser->input()}, session, threads)[0];
    return picks_equal_scores(*chooser, scores, actual.values<int64_t>(), expected.values<int64_t>(), snr);
  };
  // With nothing rounded, all that is left open is the order of equal scores in a top-k or a sort.
  if (rounded.empty()) return chooser && chooser->as<TopK>() && by_scores(INFINITY);
  if (chooser && is_float(chooser->input().dtype())) return by_scores(rounding.snr);

  const Tensors leaves = replay_for(reference, tail.leaves, session, threads);
  Trials trials(tail, output, leaves, session);
  return trials_explain(trials, rounded, rounding.snr, choosers == 0, actual, expected);
}

}  // namespace ptec::inline verification
