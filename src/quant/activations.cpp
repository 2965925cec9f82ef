#include "quant/activations.h"

#include <algorithm>
#include <cmath>

#include "ops/elementwise.h"
#include "ops/quantize.h"
#include "ops/reduce.h"
#include "passes/masks.h"

namespace ptec::inline quant {
namespace {

// Anywhere, a number under this is a mask or the like, and no range should hold it.
constexpr float mask_anywhere = -1e8;
// A mask is raised to this far below the lowest score, which leaves it a weight of 0.005% at the very most.
constexpr float mask_margin = 10;
// With 16 bits there is room for more, which thousands of hidden keys need, whose values may be anything.
constexpr float wide_mask_margin = 20;
// GELU is within 2e-5 of zero from here down, while the NPU's is off by a 4,096th of its input, however large.
constexpr float gelu_floor = -4.5;

bool is_real(Value x) { return x.dtype() == DType::f32; }

bool feeds_only_gelu(Value x) {
  return std::ranges::all_of(x.uses(), [](const Use& use) {
    const auto* op = use.node->as<Unary>();
    return op && (op->fn == Unary::gelu || op->fn == Unary::gelu_tanh);
  });
}

bool makes_integers(const Node& node) { return node.as<Cast>() && is_integer(node.output().dtype()); }
bool rounds(const Node& node) { return node.as<Unary>() && node.as<Unary>()->rounds(); }

// What a value can be that a few constants make of a flag, such as 1 - mask. The samples may have set it one way only.
std::optional<Range> range_from_flag(Value x, int depth = 0) {
  constexpr int deepest = 8;
  const Node& node = x.producer();
  if (node.inputs().empty() || depth == deepest) return std::nullopt;
  if (node.as<Cast>() && !is_float(node.input().dtype())) return Range{0, 1};
  if (node.op().has(moves_data) && node.inputs().size() == 1) return range_from_flag(node.input(), depth + 1);
  if (const auto* limits = node.as<Clamp>()) {
    const auto limited = [&](float end) {
      return static_cast<float>(std::clamp<double>(end, limits->min, limits->max));
    };
    const std::optional<Range> flag = range_from_flag(node.input(), depth + 1);
    return flag ? std::optional(Range{limited(flag->low), limited(flag->high)}) : std::nullopt;
  }
  const auto* op = node.as<Binary>();
  if (!op || (op->fn != Binary::add && op->fn != Binary::sub && op->fn != Binary::mul)) return std::nullopt;
  const int side = node.input(0).constant() ? 1 : 0;
  const std::optional<double> number = node.input(1 - side).uniform();
  const std::optional<Range> flag = number ? range_from_flag(node.input(side), depth + 1) : std::nullopt;
  if (!flag) return std::nullopt;
  const auto apply = [&](float end) {
    const double a = side == 0 ? end : *number, b = side == 0 ? *number : end;
    return static_cast<float>(op->fn == Binary::add ? a + b : op->fn == Binary::sub ? a - b : a * b);
  };
  const float first = apply(flag->low), second = apply(flag->high);
  return Range{std::min(first, second), std::max(first, second)};
}

Type from_step(float low, float scale, int bits) {
  const int half = 1 << (bits - 1);
  const int32_t zero = std::clamp(static_cast<int32_t>(std::lround(-low / scale)) - half, -half, half - 1);
  return encoded(bits == 8 ? DType::i8 : DType::i16,
                 {.min = -half, .max = half - 1, .scales = {scale}, .zero_points = {zero}});
}
Type fixed_encoding(Range range, int bits) {
  return from_step(range.low, std::ldexp(range.high - range.low, -bits), bits);
}

}  // namespace

const Node* sole_clamp(Value x) {
  return x.uses().size() == 1 && x.uses()[0].node->as<Clamp>() ? x.uses()[0].node : nullptr;
}

Type activation_encoding(Range range, EncodingRules::Levels levels) {
  const auto steps = static_cast<float>((1 << levels.bits) - 1), half = (steps + 1) / 2;
  const float least = std::ldexp(1.0F, -12 - levels.bits);
  if (!levels.symmetric)
    return from_step(range.low, std::max(range.high / steps - range.low / steps, least), levels.bits);
  const float scale = std::max(std::max(range.high, -range.low) / (half - 1), least);
  return from_step(-half * scale, scale, levels.bits);
}

Activations::Activations(const Graph& graph, const Assignment& assignment, const EncodingRules& rules,
                         RangeMethod method, HistogramOf histogram_of)
    : graph_(graph),
      assignment_(assignment),
      rules_(rules),
      method_(method),
      histogram_of_(std::move(histogram_of)),
      bits_(graph.node_limit()),
      sets_(graph.value_limit()) {
  if (rules.throughout)
    choose_throughout();
  else
    choose_between_layers();
  form_groups();
}

bool Activations::calibrated(const Node& node) const {
  const auto found = assignment_.layers.find(node.id());
  return found != assignment_.layers.end() && found->second.activations == Precision::calibrated;
}

bool Activations::shares(const Node& node) const {
  return integer(node) && !calibrated(node) && rules_.role(node) >= EncodingRules::shares;
}

bool Activations::fused_away(Value x) const {
  return integer(x.producer()) && !shares(x.producer()) && sole_clamp(x) && integer(*sole_clamp(x)) &&
         !rules_.fixed_range(x.producer());
}

std::string Activations::reason(const Node& node) const {
  if (node.placement() != Placement::anywhere) return node.origin().placement.reason;
  if (rules_.role(node) == EncodingRules::real_only) return "the backend has no integer form of it, or none as exact";
  if (rules_.throughout) return "it meets infinities, NaNs or masks, works out positions, or lies between float ops";
  return std::ranges::any_of(bits_, std::identity()) ? "it is not between calibrated layers"
                                                     : "it has no weights, and no activations are calibrated";
}

// An op between calibrated layers joins them if its operands are integers already and a layer wants its result.
// Elsewhere, quantizing would cost accuracy and save nothing.
void Activations::choose_between_layers() {
  const std::vector<Node*> nodes = graph_.nodes();
  const auto is_ready = [&](Value x) { return is_real(x) && (x.constant() || integer(x.producer())); };
  for (const Node* node : nodes)
    if (calibrated(*node) || (!node->inputs().empty() && std::ranges::all_of(node->inputs(), is_ready) &&
                              rules_.role(*node) != EncodingRules::real_only))
      bits_[node->id()] = 8;
  for (auto at = nodes.rbegin(); at != nodes.rend(); ++at) {
    const Node& node = **at;
    if (!integer(node) || calibrated(node) || (calibrated(node.input().producer()) && sole_clamp(node.input())))
      continue;
    if (std::ranges::none_of(node.output().uses(), [&](const Use& use) { return integer(*use.node); }))
      bits_[node.id()] = 0;
  }
}

// The ops that lie between the same layers have one width, so that it changes only next to a layer.
void Activations::choose_throughout() {
  find_masks();
  std::vector<bool> unfit(graph_.value_limit());
  const auto look = [&](const Values& values) {
    for (const Value x : values) {
      // Weights were checked as they were quantized.
      if (!is_real(x) || floors_.contains(x.id()) ||
          (x.constant() && !x.uses().empty() && calibrated(*x.uses()[0].node)))
        continue;
      const Histogram seen = histogram_of_(x);
      // A product that a mask has switched off in every sample has shown nothing of its range.
      const bool unseen =
          x.from<Binary>() && x.from<Binary>()->fn == Binary::mul && seen.extremes.low == seen.extremes.high;
      unfit[x.id()] = unseen || !seen.finite() || seen.extremes.low < mask_anywhere;
    }
  };
  look(graph_.inputs());
  const std::vector<Node*> nodes = graph_.nodes();
  DisjointSets regions(graph_.value_limit());
  const auto reals = [](const Node& node) {
    Values values = node.inputs();
    values.insert(values.end(), node.outputs().begin(), node.outputs().end());
    std::erase_if(values, std::not_fn(is_real));
    return values;
  };
  for (const Node* node : nodes) {
    look(node->outputs());
    const Values values = reals(*node);
    if (calibrated(*node)) {
      bits_[node->id()] = assignment_.layers.at(node->id()).activation_bits;
    } else if (!values.empty() && !node->inputs().empty() && rules_.role(*node) != EncodingRules::real_only &&
               node->placement() == Placement::anywhere &&
               std::ranges::none_of(values, [&](Value x) { return unfit[x.id()]; })) {
      bits_[node->id()] = assignment_.least_bits;
    }
  }
  keep_positions_exact();
  // An op between float ones stays in float too, or it would quantize what they were meant to see exactly.
  std::vector<bool> wanted(graph_.node_limit());
  const auto is_wanted = [&](const Use& use) { return graph_.is_return(*use.node) || wanted[use.node->id()]; };
  for (auto at = nodes.rbegin(); at != nodes.rend(); ++at) {
    const Node& node = **at;
    wanted[node.id()] = integer(node) && (calibrated(node) || std::ranges::any_of(node.output().uses(), is_wanted));
  }
  for (const Node* node : nodes) {
    if (!wanted[node->id()] && std::ranges::none_of(node->inputs(), [&](Value x) { return integer(x.producer()); }))
      bits_[node->id()] = 0;
    const Values values = integer(*node) && !calibrated(*node) ? reals(*node) : Values();
    for (const Value x : values)
      if (!x.constant()) regions.join(x.id(), values.back().id());
  }
  std::vector<bool> wide(graph_.value_limit());
  for (const Node* node : nodes)
    if (calibrated(*node) && bits_[node->id()] == 16)
      for (const Value x : {node->input(), node->output()}) wide[regions.find(x.id())] = true;
  for (const Node* node : nodes) {
    if (!integer(*node) || calibrated(*node)) continue;
    if (wide[regions.find(reals(*node).back().id())]) bits_[node->id()] = 16;
    if (node->as<Clamp>() && fused_away(node->input())) bits_[node->id()] = bits_[node->input().producer().id()];
  }
}

// A mask would leave no levels for the scores, so it is left to saturate at a floor.
void Activations::find_masks() {
  const Values values = all_values(graph_);
  const std::vector<bool> scores = find_scores(graph_);
  std::vector<bool> masked(graph_.value_limit());
  // A mask that no sample happened to set is known by the constant that it comes from.
  for (const Value x : values)
    masked[x.id()] =
        scores[x.id()] &&
        (histogram_of_(x).has_below(highest_mask) || range_from_flag(x).value_or(Range()).low < highest_mask ||
         std::ranges::any_of(x.producer().inputs(), [&](Value y) { return masked[y.id()]; }));
  const bool is_wide = assignment_.least_bits == 16;
  for (auto x = values.rbegin(); x != values.rend(); ++x) {
    if (!masked[x->id()]) continue;
    const Histogram rest = histogram_of_(*x).without_below(highest_mask);
    std::optional<float> floor = rest.extremes.low - (is_wide ? wide_mask_margin : mask_margin);
    for (const auto& [user, input] : x->uses()) {
      // If all of a softmax's scores are that low, they are no mask.
      if (passes_masks(*user) ? !floors_.contains(user->output().id())
                              : std::ranges::none_of(rest.counts, std::identity()))
        floor.reset();
      if (!floor || !passes_masks(*user)) continue;
      const float highest_score = user->as<Binary>() ? histogram_of_(user->input(1 - input)).extremes.high : 0;
      floor = std::min(*floor, floors_[user->output().id()] - highest_score * (is_wide ? activation_headroom : 1));
    }
    if (floor) floors_[x->id()] = *floor;
  }
}

// Positions, remainders and the like are small differences of large numbers. So the elementwise ops that lead to a
// rounding stay in float, and so do those that follow it, until they meet a value that is quantized anyway.
void Activations::keep_positions_exact() {
  const std::vector<Node*> nodes = graph_.nodes();
  const auto is_step = [&](const Node& node) { return makes_integers(node) || (rounds(node) && !integer(node)); };
  const auto is_plain = [&](const Node& node) { return node.op().has(elementwise | moves_data); };
  std::vector<bool> leads(graph_.node_limit()), follows(graph_.node_limit());
  for (auto at = nodes.rbegin(); at != nodes.rend(); ++at) {
    if (!is_step(**at) && !(leads[(*at)->id()] && is_plain(**at))) continue;
    bits_[(*at)->id()] = 0;
    for (const Value x : (*at)->inputs()) leads[x.producer().id()] = leads[x.producer().id()] || is_real(x);
  }
  for (const Node* node : nodes) {
    const auto any_input = [&](const auto& test) {
      return std::ranges::any_of(node->inputs(), [&](Value x) { return is_real(x) && test(x.producer()); });
    };
    follows[node->id()] =
        is_step(*node) || (is_plain(*node) && any_input([&](const Node& from) { return follows[from.id()]; }) &&
                           !any_input([&](const Node& from) { return integer(from); }));
    if (follows[node->id()]) bits_[node->id()] = 0;
  }
}

void Activations::form_groups() {
  const auto selects = [&](const Node& node) { return shares(node) && rules_.role(node) == EncodingRules::selects; };
  const auto is_source = [&](Value x) { return !shares(x.producer()) || selects(x.producer()); };
  const auto only_selected = [&](Value x) {
    return is_source(x) && x.uses().size() == 1 && selects(*x.uses()[0].node);
  };
  const std::vector<Node*> nodes = graph_.nodes();
  for (const Node* node : nodes)
    for (const Value x : shares(*node) ? node->inputs() : Values())
      if (is_real(x) && !x.constant() && (!selects(*node) || only_selected(x))) sets_.join(x.id(), node->output().id());
  std::vector<bool> listed(graph_.value_limit());
  const auto list = [&](Value x) {
    if (!listed[x.id()] && is_source(x) && !only_selected(x)) groups_[sets_.find(x.id())].members.push_back(x);
    listed[x.id()] = true;
  };
  for (const Node* node : nodes) {
    if (!integer(*node)) continue;
    for (size_t k = 0; k < (calibrated(*node) ? 1 : node->inputs().size()); ++k) {
      const Value x = node->input(k);
      if (!is_real(x) || fused_away(x)) continue;
      if (x.constant()) {
        if (shares(*node)) groups_[sets_.find(node->output().id())].members.push_back(x);
        continue;
      }
      list(x);
      // It costs one bit of 16, and saves a conversion.
      const EncodingRules::Levels levels = rules_.operand(*node, k, bits_[node->id()]);
      groups_[sets_.find(x.id())].symmetric |= levels.symmetric && levels.bits == 16;
    }
    if (is_real(node->output()) && !fused_away(node->output())) list(node->output());
  }
}

Range Activations::range(const Values& members, int bits) const {
  Histogram all;
  Range kept, limits;
  for (const Value x : members) {
    const auto floor = floors_.find(x.id());
    const Histogram seen = floor == floors_.end() ? histogram_of_(x) : histogram_of_(x).without_below(highest_mask);
    all.add(seen);
    if (floor != floors_.end()) kept.low = std::min(kept.low, floor->second);
    if (const std::optional<Range> flag = range_from_flag(x); flag && rules_.throughout && flag->low > highest_mask)
      kept = kept | *flag;
    // A mask that hides more than in any sample leaves the rest larger weights.
    if (bits == 16 && x.from<Softmax>() && floors_.contains(x.producer().input().id()))
      kept.high = std::max(kept.high, 1.0F);
    if (seen.counts.empty() || (x.constant() && rules_.throughout)) kept = kept | seen.extremes;
    const Clamp clamp = x.from<Clamp>() ? *x.from<Clamp>() : Clamp();
    limits =
        limits | (x.constant() ? seen.extremes : Range{static_cast<float>(clamp.min), static_cast<float>(clamp.max)});
  }
  Range chosen = bits == 8 || method_ == RangeMethod::percentile
                     ? all.choose(method_, 1 << bits)
                     : Range{.low = std::max(all.extremes.low * activation_headroom, limits.low),
                             .high = std::min(all.extremes.high * activation_headroom, limits.high)};
  // If nothing is positive, the far tail may be all there is.
  if (rules_.throughout && all.extremes.high > 0 && std::ranges::all_of(members, feeds_only_gelu))
    chosen.low = std::max(chosen.low, gelu_floor);
  return kept | chosen;
}

Type Activations::encoding(Value x, EncodingRules::Levels levels) {
  Group& group = groups_[sets_.find(x.id())];
  levels.symmetric |= group.symmetric && levels.bits == 16;
  if (group.members.size() == 1 && integer(group.members[0].producer()) && !levels.symmetric)
    if (const std::optional<Range> fixed = rules_.fixed_range(group.members[0].producer()))
      return fixed_encoding(*fixed, levels.bits);
  if (!group.ranges.contains(levels.bits)) group.ranges[levels.bits] = range(group.members, levels.bits);
  return activation_encoding(group.ranges[levels.bits], levels);
}

Type Activations::operand(const Node& node, size_t input) {
  const Value x = node.input(input);
  if (!integer(node) || !is_real(x) || fused_away(x) || (calibrated(node) && input > 0)) return {};
  if (shares(node)) return encoding(node.output(), {bits_[node.id()]});
  const EncodingRules::Levels levels = rules_.operand(node, input, bits_[node.id()]);
  if (levels.bits == 32) return {};
  return x.constant() ? activation_encoding(range({x}, levels.bits), levels) : encoding(x, levels);
}

Type Activations::result(Value x) {
  const Node& node = x.producer();
  if (!integer(node) || !is_real(x) || fused_away(x)) return {};
  const std::optional<Range> fixed = rules_.fixed_range(node);
  return fixed ? fixed_encoding(*fixed, bits_[node.id()]) : encoding(x, {bits_[node.id()]});
}

}  // namespace ptec::inline quant
