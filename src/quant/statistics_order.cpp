#include "quant/statistics_order.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "ops/conv.h"
#include "ops/elementwise.h"
#include "ops/shape.h"
#include "quant/calibrate.h"

namespace ptec::inline quant {
namespace {

uint64_t total_of(const Histogram& histogram) {
  return std::accumulate(histogram.counts.begin(), histogram.counts.end(), uint64_t{0});
}
bool same_range(Range a, Range b) { return a.low == b.low && a.high == b.high; }

Range extremes_of(const Channels& channels) {
  Range all;
  for (size_t c = 0; c < channels.sums.size(); ++c) all = all | Range{channels.low[c], channels.high[c]};
  return all;
}

// The value whose elements `x` has, in another shape or order.
Value unmoved(Value x) {
  while (x.from<Reshape>() || x.from<Permute>()) x = x.producer().input();
  return x;
}

// The mean of a layer's results follows from those of its input's channels, if each result has one row to itself.
std::optional<double> mean_result(const Node& layer, const Channels& input, uint64_t results) {
  const Constant& weight = *weight_of(layer).constant();
  const int64_t outputs = weight.type().size(0).value(), width = std::ssize(input.sums);
  const Conv* conv = layer.as<Conv>();
  if (weight.type().count() != outputs * width || input.count * outputs != results || results == 0) return std::nullopt;
  if (conv && (conv->transposed || conv->groups != 1)) return std::nullopt;
  double total = 0;
  weight.each_rows(ceil_div(1 << 15, width), false, [&](int64_t, const Tensor& rows) {
    for (const float* row = rows.data<float>(); row < rows.data<float>() + rows.count(); row += width)
      total += std::inner_product(input.sums.begin(), input.sums.end(), row, 0.0) / static_cast<double>(input.count);
  });
  if (layer.inputs().size() == 3)
    for (const double bias : layer.input(2).constant()->load().values<double>()) total += bias;
  return total / static_cast<double>(outputs);
}

// To within four standard deviations, were all of a bin's elements at one unknown point in it.
bool has_mean(const Histogram& histogram, double mean) {
  double sum = 0, variance = 0;
  for (uint32_t bin = 0; bin < histogram.counts.size(); ++bin) {
    if (histogram.counts[bin] == 0) continue;
    const double start = Histogram::start_of(bin), width = Histogram::start_of(bin + 1) - start;
    const auto count = static_cast<double>(histogram.counts[bin]);
    sum += count * (start + width / 2);
    variance += count * width * count * width / 12;
  }
  return std::abs(mean * static_cast<double>(total_of(histogram)) - sum) <= 4 * std::sqrt(variance);
}

// Rewrites leave layers in their order. So both graphs are cut into stretches, each from one layer's result up to the
// next one's, and a stretch that has changed loses only its own entries.
class OrderMatcher {
 public:
  OrderMatcher(const Statistics& saved, const Graph& graph)
      : saved_(saved), graph_(graph), layers_(weighing_layers(graph)), place_(places(graph)), matched_{saved.samples} {}

  std::optional<Statistics> run() {
    if (!match_layers()) return std::nullopt;
    const auto values = stretches_of_graph();
    const auto entries = stretches_of_file();
    for (size_t k = 0; k < values.size(); ++k) match_stretch(values[k], entries[k]);
    if (!weights_agree()) return std::nullopt;
    for (const Value x : calibrated_values(graph_))
      if (const Histogram* source = found(unmoved(x))) matched_.histograms.emplace(place_[x.id()], *source);
    return std::move(matched_);
  }

 private:
  const Histogram* found(Value x) const {
    const auto entry = matched_.histograms.find(place_[x.id()]);
    return entry == matched_.histograms.end() ? nullptr : &entry->second;
  }
  const Channels& input_of(const Node& layer) const { return matched_.channels.at(place_[layer.output().id()]); }

  bool match_layers() {
    if (layers_.size() != saved_.channels.size()) return false;
    auto entry = saved_.channels.begin();
    for (const Node* layer : layers_) {
      const Channels& input = (entry++)->second;
      if (layer->input().size(input_axis(*layer)) != std::ssize(input.sums)) return false;
      matched_.channels[place_[layer->output().id()]] = input;
    }
    return true;
  }

  // Without the values that only move another's elements, as passes add and remove those freely.
  std::vector<Values> stretches_of_graph() const {
    std::vector<Values> stretches(layers_.size() + 1);
    size_t passed = 0;
    for (const Value x : calibrated_values(graph_)) {
      while (passed < layers_.size() && place_[layers_[passed]->output().id()] <= place_[x.id()]) ++passed;
      if (unmoved(x) == x) stretches[passed].push_back(x);
    }
    return stretches;
  }

  // A move shows as a histogram that an earlier value has too.
  std::vector<std::vector<const Histogram*>> stretches_of_file() const {
    std::vector<std::vector<const Histogram*>> stretches(1);
    std::set<uint64_t> earlier;
    auto next_layer = saved_.channels.begin();
    for (const auto& [place, histogram] : saved_.histograms) {
      for (; next_layer != saved_.channels.end() && next_layer->first <= place; ++next_layer) stretches.emplace_back();
      const bool is_new = earlier.insert(hash_bytes(std::as_bytes(std::span(histogram.counts)))).second;
      if (is_new || saved_.channels.contains(place)) stretches.back().push_back(&histogram);
    }
    stretches.resize(layers_.size() + 1);
    return stretches;
  }

  // By all that the file and the graph both say of a value.
  bool may_be(Value x, const Histogram& entry) const {
    const Size count = x.type().count();
    if (count.is_static() && count.value() * saved_.samples != total_of(entry)) return false;
    const Clamp* clamp = x.from<Clamp>();
    const Histogram* before = clamp ? found(unmoved(x.producer().input())) : nullptr;
    if (!before) return true;
    const auto clamped = [&](float end) {
      return static_cast<float>(std::min(std::max<double>(end, clamp->min), clamp->max));
    };
    const Range ends{clamped(before->extremes.low), clamped(before->extremes.high)};
    return same_range(ends | Range{}, entry.extremes);
  }

  void match_stretch(const Values& values, const std::vector<const Histogram*>& entries) {
    bool same = values.size() == entries.size();
    for (size_t k = 0; same && k < values.size(); ++k) {
      same = may_be(values[k], *entries[k]);
      matched_.histograms[place_[values[k].id()]] = *entries[k];
    }
    if (same) return;
    for (const Value x : values) matched_.histograms.erase(place_[x.id()]);
  }

  // The file's hash was its only name for the model, so this is what tells it from another with the same layers.
  bool weights_agree() const {
    bool any = false;
    for (const Node* layer : layers_) {
      const Channels& input = input_of(*layer);
      const Histogram *given = found(unmoved(layer->input())), *result = found(layer->output());
      // A head may have learned from more positions than it was given.
      if (given && given->finite() && total_of(*given) == input.count * input.sums.size() &&
          !same_range(given->extremes, extremes_of(input)))
        return false;
      const auto mean = result && result->finite() ? mean_result(*layer, input, total_of(*result)) : std::nullopt;
      if (mean && !has_mean(*result, *mean)) return false;
      any |= mean.has_value();
    }
    return any;
  }

  const Statistics& saved_;
  const Graph& graph_;
  const std::vector<const Node*> layers_;
  const std::vector<uint32_t> place_;
  Statistics matched_;
};

}  // namespace

std::optional<Statistics> match_by_order(const Statistics& saved, const Graph& graph) {
  return OrderMatcher(saved, graph).run();
}

}  // namespace ptec::inline quant
