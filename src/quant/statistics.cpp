#include "quant/statistics.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "ir/text.h"
#include "kernels/kernels.h"

namespace ptec {
namespace {

// Sign, exponent and five bits of mantissa: bins are 3% wide at most.
constexpr int dropped_bits = 18;
constexpr uint32_t bins = 1U << (32 - dropped_bits);
constexpr double percentile_tail = 1e-5;
constexpr std::string_view magic = "ptecstat";
constexpr uint32_t version = 1;

uint32_t bin_of(float x) { return std::bit_cast<uint32_t>(x) >> dropped_bits; }
// The end of a bin that is nearer to zero.
float start_of(uint32_t bin) { return std::bit_cast<float>(bin << dropped_bits); }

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

// The file is a header, then each map as a count and its entries, then a hash of all that. Lists are led by their
// length, and a histogram's counts are (bin, count) pairs.
struct Writer {
  template <class T>
  void operator()(const T& number) {
    text.append(reinterpret_cast<const char*>(&number), sizeof(T));
  }
  template <class T>
  void operator()(const std::vector<T>& list) {
    (*this)(uint64_t{list.size()});
    for (const T& item : list) (*this)(item);
  }
  std::string text;
};

struct Reader {
  template <class T>
  T next() {
    at += sizeof(T);
    return file.read<T>(at - sizeof(T));
  }
  template <class T>
  std::vector<T> list() {
    std::vector<T> items;
    for (auto left = next<uint64_t>(); left > 0; --left) items.push_back(next<T>());
    return items;
  }
  const Bytes& file;
  uint64_t at;
};

}  // namespace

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
      if (const double error = squared_error(points, tried, levels); error < least) least = error, range = tried;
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
    for (int64_t c = 0; c < lanes.size && lanes.inner == 1; ++c)
      low[c] = std::min(low[c], at[c]), high[c] = std::max(high[c], at[c]), sums[c] += at[c];
    for (int64_t c = 0; c < lanes.size && lanes.inner > 1; ++c) {
      set.extremes(at + c * lanes.inner, lanes.inner, low[c], high[c]);
      sums[c] += set.sum(at + c * lanes.inner, lanes.inner);
    }
  }
}

void Statistics::write(OutputFile& file) const {
  Writer out{std::string(magic)};
  out(version);
  for (const uint64_t number : {graph_hash, samples, uint64_t{histograms.size()}}) out(number);
  for (const auto& [place, histogram] : histograms) {
    std::vector<uint64_t> pairs;
    for (uint64_t bin = 0; bin < histogram.counts.size(); ++bin)
      if (histogram.counts[bin] != 0) pairs.insert(pairs.end(), {bin, histogram.counts[bin]});
    out(place), out(histogram.extremes), out(pairs);
  }
  out(uint64_t{channels.size()});
  for (const auto& [place, each] : channels)
    out(place), out(each.count), out(each.low), out(each.high), out(each.sums), out(each.products);
  out(hash_bytes(bytes_of(out.text)));
  file.write_at(0, bytes_of(out.text));
}

Statistics Statistics::read(const Bytes& file, const Graph& graph) {
  const auto refusal = [](std::string_view why) {
    return Error("{}", why).help("calibrate again, with --calibrate and --save-statistics");
  };
  if (!file.text().starts_with(magic) || file.size() < magic.size() + 12)
    throw refusal("it is not a file of ptec's statistics");
  Reader in{file, magic.size()};
  if (const auto found = in.next<uint32_t>(); found != version)
    throw refusal(fmt::format("it is of version {}, which a newer ptec wrote", found));
  if (hash_bytes(file.span().first(file.size() - 8)) != file.read<uint64_t>(file.size() - 8))
    throw refusal("it is damaged");
  Statistics all{in.next<uint64_t>(), in.next<uint64_t>()};
  if (all.graph_hash != ptec::graph_hash(graph)) throw refusal("it was recorded on another model, or with other sizes");
  // A few bytes make a whole histogram, so there must be no more of them than the graph has values.
  const auto next_place = [&](const auto& earlier) {
    const auto place = in.next<uint32_t>();
    if (place >= graph.value_limit() || earlier.contains(place)) throw refusal("it is damaged");
    return place;
  };
  const auto is_sound = [](Range range) {
    return range.low <= 0 && range.high >= 0 && std::isfinite(range.low + range.high);
  };
  for (auto left = in.next<uint64_t>(); left > 0; --left) {
    Histogram& histogram = all.histograms[next_place(all.histograms)];
    histogram = {in.next<Range>(), std::vector<uint64_t>(bins)};
    const std::vector<uint64_t> pairs = in.list<uint64_t>();
    if (!is_sound(histogram.extremes)) throw refusal("it is damaged");
    for (size_t k = 0; k + 1 < pairs.size(); k += 2) histogram.counts[pairs[k] % bins] = pairs[k + 1];
  }
  for (auto left = in.next<uint64_t>(); left > 0; --left) {
    Channels& each = all.channels[next_place(all.channels)];
    each = {in.next<uint64_t>(), in.list<float>(), in.list<float>(), in.list<double>(), in.list<float>()};
    const size_t size = each.sums.size();
    if (each.low.size() != size || each.high.size() != size ||
        (!each.products.empty() && each.products.size() != size * Channels::block))
      throw refusal("it is damaged");
  }
  return all;
}

std::vector<uint32_t> places(const Graph& graph) {
  std::vector<uint32_t> numbers(graph.value_limit());
  uint32_t next = 0;
  for (const Value x : graph.inputs()) numbers[x.id()] = next++;
  for (const Node* node : graph.nodes())
    for (const Value x : node->outputs()) numbers[x.id()] = next++;
  return numbers;
}

uint64_t graph_hash(const Graph& graph) { return hash_bytes(bytes_of(print(graph))); }

}  // namespace ptec
