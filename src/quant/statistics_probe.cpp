#include "quant/statistics_probe.h"

#include <algorithm>
#include <cmath>
#include <random>

namespace ptec::inline quant {
namespace {

// Far more than kernels, instruction sets and folded weights differ by, and less than a step of 8 bits.
constexpr double probe_tolerance = 1e-3;

// Saved files depend on these very numbers. The standard fixes what the generator gives, but not its distributions.
Tensor probe_noise(const ProbeInput& input, const Type& type, size_t seed) {
  bool fits = std::ssize(input.sizes) == type.rank();
  for (int64_t axis = 0; fits && axis < type.rank(); ++axis)
    fits = input.sizes[axis] >= std::max<int64_t>(type.size(axis).lower(), 0) &&
           input.sizes[axis] <= type.size(axis).upper();
  require(fits, "an input was [{}] then, and is {} now", join(input.sizes, ","), type);
  const Tensor noise(type.dtype, input.sizes);
  std::mt19937 generator(seed);
  std::vector<double> values(noise.count());
  for (double& x : values) {
    const double share = std::ldexp(static_cast<double>(generator()), -32);
    x = input.low +
        (is_float(type.dtype) ? share * (input.high - input.low) : std::floor(share * (input.high - input.low + 1)));
  }
  return noise.assign(values);
}

Tensors probe_inputs(const Probed& model, const std::vector<ProbeInput>& probe) {
  const Values& inputs = model.graph.inputs();
  require((probe.empty() ? model.example_inputs.size() : probe.size()) == inputs.size(), "it had other inputs then");
  Tensors tensors;
  for (size_t k = 0; k < inputs.size(); ++k)
    tensors.push_back(probe.empty() ? model.example_inputs[k].load().cast(inputs[k].dtype())
                                    : probe_noise(probe[k], inputs[k].type(), k));
  return tensors;
}

Moments moments_of(std::span<const float> elements) {
  Moments all{.count = elements.size()};
  for (const double x : elements) {
    if (!std::isfinite(x)) continue;
    all.low = all.finite == 0 ? x : std::min(all.low, x);
    all.high = all.finite == 0 ? x : std::max(all.high, x);
    ++all.finite;
    all.mean += x;
    all.mean_magnitude += std::abs(x);
    all.rms += x * x;
  }
  const auto count = static_cast<double>(std::max<uint64_t>(all.finite, 1));
  all.mean /= count;
  all.mean_magnitude /= count;
  all.rms = std::sqrt(all.rms / count);
  return all;
}

std::string source_name(const Node& node) { return node.origin().module + ' ' + node.origin().op; }

Fingerprints run_probe(const Probed& model, const std::vector<ProbeInput>& probe) {
  Fingerprints found{probe};
  const std::vector<uint32_t> place = places(model.graph);
  const Samples samples{.count = 1, .load = [&](size_t) { return probe_inputs(model, probe); }};
  Statistics seen = calibrate(model.graph, samples, {.every_position = model.every_position},
                              [&](Value x, std::span<const float> data) {
                                if (!x.constant())
                                  found.values[place[x.id()]] = {source_name(x.producer()), moments_of(data)};
                              });
  for (const Node* layer : weighing_layers(model.graph))
    if (const auto input = seen.channels.extract(place[layer->output().id()]))
      found.layers[input.key()] = {source_name(*layer), std::move(input.mapped())};
  return found;
}

bool is_near(double a, double b, double scale) { return a == b || std::abs(a - b) <= probe_tolerance * scale; }

bool alike(const Moments& a, const Moments& b) {
  const double largest = std::max(a.high, -a.low);
  return a.count == b.count && a.finite == b.finite && a.finite > 0 && is_near(a.low, b.low, largest) &&
         is_near(a.high, b.high, largest) && is_near(a.mean, b.mean, a.mean_magnitude) &&
         is_near(a.mean_magnitude, b.mean_magnitude, a.mean_magnitude) && is_near(a.rms, b.rms, a.rms);
}

bool alike(const Channels& a, const Channels& b) {
  if (a.count != b.count || a.sums.size() != b.sums.size()) return false;
  // A quiet channel has the rounding errors of the others.
  double usual = 0;
  for (size_t c = 0; c < a.sums.size(); ++c) usual += (a.high[c] - a.low[c]) / static_cast<double>(a.sums.size());
  for (size_t c = 0; c < a.sums.size(); ++c) {
    const double span = a.high[c] - a.low[c] + usual;
    if (!is_near(a.low[c], b.low[c], span) || !is_near(a.high[c], b.high[c], span) ||
        !is_near(a.sums[c], b.sums[c], span * static_cast<double>(a.count)))
      return false;
  }
  return true;
}

// Many values may be one number throughout on the probe, such as zero, and differ on real inputs.
bool is_telling(const Moments& seen) { return seen.low != seen.high; }
bool is_telling(const Channels& seen) { return seen.low != seen.high; }

double breadth(const Histogram& entry) { return entry.extremes.high - entry.extremes.low; }
double breadth(const Channels& entry) {
  double total = 0;
  for (size_t c = 0; c < entry.sums.size(); ++c) total += entry.high[c] - entry.low[c];
  return total;
}

// Of the entries that the probe cannot tell from `wanted`, those with its name go first, and then the widest.
template <class Seen, class Entry>
const Entry* find_alike(const Fingerprints::Named<Seen>& wanted,
                        const std::map<uint32_t, Fingerprints::Named<Seen>>& known,
                        const std::map<uint32_t, Entry>& entries) {
  const Entry* best = nullptr;
  std::pair<bool, double> best_merit;
  for (const auto& [place, candidate] : known) {
    if (!alike(wanted.seen, candidate.seen) || !entries.contains(place)) continue;
    const bool same_name = candidate.name == wanted.name;
    const std::pair merit{same_name, breadth(entries.at(place))};
    if ((!same_name && !is_telling(wanted.seen)) || (best && merit <= best_merit)) continue;
    best = &entries.at(place);
    best_merit = merit;
  }
  return best;
}

}  // namespace

Fingerprints take_fingerprints(const Probed& model, const Tensors& sample, const Statistics& statistics) {
  std::vector<ProbeInput> noise;
  for (uint32_t k = 0; k < sample.size(); ++k) {
    const Moments own = moments_of(sample[k].values<float>());
    ProbeInput& input = noise.emplace_back(ProbeInput{sample[k].sizes(), own.low, own.high});
    // An input's place is its number. One sample may not show its range: a KV cache starts empty.
    if (const auto all = statistics.histograms.find(k); all != statistics.histograms.end()) {
      if (own.low <= 0) input.low = all->second.extremes.low;
      input.high = std::max<double>(own.high, all->second.extremes.high);
    }
  }
  for (const std::vector<ProbeInput>& probe : {noise, std::vector<ProbeInput>()}) {
    try {
      return run_probe(model, probe);
    } catch (const Error&) {
      // Noise may break what a model asks of its inputs, such as that offsets rise.
    }
  }
  return {};
}

std::optional<Statistics> match_by_probe(const Statistics& saved, const Fingerprints& fingerprints,
                                         const Probed& model) {
  const Fingerprints now = run_probe(model, fingerprints.probe);
  const std::vector<uint32_t> place = places(model.graph);
  Statistics matched{saved.samples};
  for (const auto& [at, value] : now.values)
    if (const Histogram* entry = find_alike(value, fingerprints.values, saved.histograms))
      matched.histograms[at] = *entry;
  for (const auto& [at, layer] : now.layers)
    if (const Channels* entry = find_alike(layer, fingerprints.layers, saved.channels)) matched.channels[at] = *entry;
  // Either will do: outputs may be integers, and a pass may change what the last layer is given.
  const bool same_output =
      std::ranges::any_of(model.graph.outputs(), [&](Value y) { return matched.histograms.contains(place[y.id()]); });
  const bool same_last_layer = !now.layers.empty() && matched.channels.contains(now.layers.rbegin()->first);
  if (!same_output && !same_last_layer) return std::nullopt;
  return matched;
}

}  // namespace ptec::inline quant
