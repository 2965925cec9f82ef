#include "quant/statistics.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "ir/text.h"
#include "kernels/kernels.h"

namespace ptec::inline quant {
namespace {

constexpr double percentile_tail = 1e-5;

uint32_t bin_of(float x) { return std::bit_cast<uint32_t>(x) >> Histogram::dropped_bits; }

using Points = std::vector<std::pair<double, double>>;  // Value and count, by value.

double squared_error(const Points& points, Range range, int levels) {
  const double step = (static_cast<double>(range.high) - range.low) / (levels - 1);
  double total = 0;
  for (const auto& [x, count] : points) {
    const double clipped = x - std::clamp<double>(x, range.low, range.high);
    total += count * (clipped != 0 ? clipped * clipped : std::min(x * x, step * step / 12));
  }
  return total;
}

}  // namespace

float Histogram::start_of(uint32_t bin) { return std::bit_cast<float>(bin << dropped_bits); }

void Histogram::add(std::span<const float> values) {
  counts.resize(bins);
  Range seen;
  kernels::chosen().extremes(values.data(), std::ssize(values), seen.low, seen.high);
  if (std::isinf(seen.low) || std::isinf(seen.high)) {
    seen = {};
    for (const float x : values) seen = std::isfinite(x) ? seen | Range{x, x} : seen;
  }
  extremes = extremes | seen;
  if (values.size() < 4 * bins) {
    for (const float x : values) ++counts[bin_of(x)];
    return;
  }
  // A run of equal values, such as a ReLU's zeros, would wait on one counter, so neighbours have different ones.
  constexpr size_t ways = 4, run = 1 << 24;
  for (; !values.empty(); values = values.subspan(std::min(run, values.size()))) {
    std::vector<uint32_t> counters(ways * bins);
    for (size_t k = 0, end = std::min(run, values.size()); k < end; ++k)
      ++counters[bin_of(values[k]) * ways + k % ways];
    for (size_t bin = 0; bin < bins; ++bin)
      counts[bin] += std::accumulate(&counters[bin * ways], &counters[bin * ways] + ways, 0U);
  }
}

void Histogram::add(const Histogram& other) {
  if (!other.counts.empty()) counts.resize(bins);
  for (size_t bin = 0; bin < other.counts.size(); ++bin) counts[bin] += other.counts[bin];
  extremes = extremes | other.extremes;
}

bool Histogram::finite() const {
  for (const uint32_t first : {bin_of(INFINITY), bin_of(-INFINITY)})
    for (uint32_t bin = first; bin < counts.size() && !std::isfinite(start_of(bin)); ++bin)
      if (counts[bin] != 0) return false;
  return true;
}

bool Histogram::has_below(float limit) const {
  return extremes.low < limit || (!counts.empty() && counts[bin_of(-INFINITY)] != 0);
}

Histogram Histogram::without_below(float limit) const {
  if (!has_below(limit)) return *this;
  Histogram rest{{0, extremes.high}, counts};
  for (uint32_t bin = bin_of(-0.0F); bin < counts.size(); ++bin)
    if (bin >= bin_of(limit))
      rest.counts[bin] = 0;
    else if (counts[bin] != 0)
      rest.extremes.low = start_of(bin + 1);
  return rest;
}

Range Histogram::choose(RangeMethod method, int levels) const {
  if (counts.empty()) return extremes;
  Points points;
  double total = 0;
  for (uint32_t bin = 0; bin < counts.size(); ++bin) {
    if (counts[bin] == 0 || !std::isfinite(start_of(bin))) continue;
    const auto middle = std::bit_cast<float>(bin << dropped_bits | 1U << (dropped_bits - 1));
    total += points.emplace_back(std::clamp(middle, extremes.low, extremes.high), counts[bin]).second;
  }
  std::ranges::sort(points);
  Range range = extremes;
  if (method == RangeMethod::percentile) {
    double below = 0;
    for (const auto& [x, count] : points) {
      if (below <= total * percentile_tail) range.low = std::min(static_cast<float>(x), 0.0F);
      if (below < total * (1 - percentile_tail)) range.high = std::max(static_cast<float>(x), 0.0F);
      below += count;
    }
  }
  if (method != RangeMethod::least_error) return range;
  double least = squared_error(points, range, levels);
  for (float Range::* end : {&Range::high, &Range::low, &Range::high})
    for (int step = 1; step < 100; ++step) {
      Range tried = range;
      tried.*end = extremes.*end * std::pow(0.97F, static_cast<float>(step));
      if (const double error = squared_error(points, tried, levels); error < least) {
        least = error;
        range = tried;
      }
    }
  return range;
}

void Channels::add(const Tensor& x, int64_t axis) {
  const Lanes lanes(x.sizes(), axis);
  low.resize(lanes.size);
  high.resize(lanes.size);
  sums.resize(lanes.size);
  count += lanes.count();
  const float* at = x.data<float>();
  const kernels::Set& set = kernels::chosen();
  for (int64_t outer = 0; outer < lanes.outer; ++outer, at += lanes.size * lanes.inner) {
    for (int64_t c = 0; c < lanes.size && lanes.inner == 1; ++c) {
      low[c] = std::min(low[c], at[c]);
      high[c] = std::max(high[c], at[c]);
      sums[c] += at[c];
    }
    for (int64_t c = 0; c < lanes.size && lanes.inner > 1; ++c) {
      set.extremes(at + c * lanes.inner, lanes.inner, low[c], high[c]);
      sums[c] += set.sum(at + c * lanes.inner, lanes.inner);
    }
  }
}

void Channels::add(const Channels& other) {
  const auto combine = [](auto& own, const auto& others, auto function) {
    own.resize(std::max(own.size(), others.size()));
    std::ranges::transform(others, own, own.begin(), function);
  };
  count += other.count;
  combine(low, other.low, std::ranges::min);
  combine(high, other.high, std::ranges::max);
  combine(sums, other.sums, std::plus<>());
  combine(hessian, other.hessian, std::plus<>());
}

void Statistics::add(const Statistics& other) {
  samples += other.samples;
  for (const auto& [place, seen] : other.histograms) histograms[place].add(seen);
  for (const auto& [place, seen] : other.channels) channels[place].add(seen);
}

Histogram Statistics::histogram(uint32_t place, Value x) const {
  if (missing.contains(place))
    throw Error("the saved statistics have no range for a result of {}", x.producer().origin())
        .note(
            "they were saved for a graph without that value: the CPU and the NPU split attention and other ops "
            "differently, and so may two releases")
        .help(
            "add --calibrate with some samples to fill the gap, and --save-statistics to keep a file for this backend");
  const auto found = histograms.find(place);
  return found == histograms.end() ? Histogram() : found->second;
}

std::vector<uint32_t> places(const Graph& graph) {
  std::vector<uint32_t> numbers(graph.value_limit());
  uint32_t next = 0;
  for (const Value x : graph.inputs()) numbers[x.id()] = next++;
  for (const Node* node : graph.nodes())
    for (const Value x : node->outputs()) numbers[x.id()] = next++;
  return numbers;
}

Values calibrated_values(const Graph& graph) {
  Values values = graph.inputs();
  for (const Node* node : graph.nodes()) values.insert(values.end(), node->outputs().begin(), node->outputs().end());
  std::erase_if(values, [](Value x) { return x.dtype() != DType::f32 || x.constant() || x.type().count() == 0; });
  return values;
}

uint64_t graph_hash(const Graph& graph) { return hash_bytes(bytes_of(print(graph))); }

}  // namespace ptec::inline quant
