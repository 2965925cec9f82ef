// The file is a header, then each map as a count and its entries, then a hash of all that. Lists and texts are led by
// their length, and a histogram's counts are (bin, count) pairs. Each version adds its fields after those of the last.
#include "quant/statistics_file.h"

#include <algorithm>
#include <cmath>

#include "quant/statistics_order.h"

namespace ptec::inline quant {
namespace {

constexpr std::string_view statistics_magic = "ptecstat";

Error unusable(std::string_view why) {
  return Error("{}", why).help("calibrate again, with --calibrate and --save-statistics");
}
Error of_another_model() { return unusable("it was recorded on another model, or with other sizes"); }
void require_intact(bool intact) {
  if (!intact) throw unusable("it is damaged");
}

struct StatisticsWriter {
  template <class... T>
  void put(const T&... fields) {
    (put_one(fields), ...);
  }

  template <class T>
  void put_one(const T& plain) {
    static_assert(std::is_trivially_copyable_v<T>);
    text.append(reinterpret_cast<const char*>(&plain), sizeof(T));
  }
  void put_one(const std::string& name) { put(std::vector(name.begin(), name.end())); }
  void put_one(const Channels& each) { put(each.count, each.low, each.high, each.sums, each.hessian); }
  void put_one(const ProbeInput& input) { put(input.sizes, input.low, input.high); }
  void put_one(const Histogram& histogram) {
    std::vector<uint64_t> pairs;
    for (uint64_t bin = 0; bin < histogram.counts.size(); ++bin)
      if (histogram.counts[bin] != 0) pairs.insert(pairs.end(), {bin, histogram.counts[bin]});
    put(histogram.extremes, pairs);
  }
  template <class T>
  void put_one(const Fingerprints::Named<T>& entry) {
    put(entry.name, entry.seen);
  }
  template <class T>
  void put_one(const std::vector<T>& list) {
    put(uint64_t{list.size()});
    for (const T& item : list) put(item);
  }
  template <class T>
  void put_one(const std::map<uint32_t, T>& entries) {
    put(uint64_t{entries.size()});
    for (const auto& [place, entry] : entries) put(place, entry);
  }

  std::string text;
};

struct StatisticsReader {
  template <class... T>
  void get(T&... fields) {
    (get_one(fields), ...);
  }

  template <class T>
  void get_one(T& plain) {
    static_assert(std::is_trivially_copyable_v<T>);
    require_intact(sizeof(T) <= file.size() - at);
    plain = file.read<T>(at);
    at += sizeof(T);
  }
  void get_one(std::string& name) {
    std::vector<char> letters;
    get(letters);
    name.assign(letters.begin(), letters.end());
  }
  void get_one(Channels& each) {
    get(each.count, each.low, each.high, each.sums, each.hessian);
    const size_t size = each.sums.size();
    require_intact(each.low.size() == size && each.high.size() == size);
    require_intact(each.hessian.empty() || (size > 0 && each.hessian.size() % (size * 64) == 0));
  }
  void get_one(ProbeInput& input) {
    get(input.sizes, input.low, input.high);
    require_intact(input.low <= input.high && std::isfinite(input.high - input.low));
  }
  void get_one(Histogram& histogram) {
    std::vector<uint64_t> pairs;
    get(histogram.extremes, pairs);
    const auto [low, high] = histogram.extremes;
    require_intact(low <= 0 && high >= 0 && std::isfinite(low + high));
    histogram.counts.resize(Histogram::bins);
    for (size_t k = 0; k + 1 < pairs.size(); k += 2) histogram.counts[pairs[k] % Histogram::bins] = pairs[k + 1];
  }
  template <class T>
  void get_one(Fingerprints::Named<T>& entry) {
    get(entry.name, entry.seen);
  }
  template <class T>
  void get_one(std::vector<T>& list) {
    for (uint64_t left = length(); left > 0; --left) get(list.emplace_back());
  }
  template <class T>
  void get_one(std::map<uint32_t, T>& entries) {
    const uint64_t count = length();
    if (count > most_entries) throw of_another_model();
    for (uint64_t k = 0; k < count; ++k) {
      uint32_t place = 0;
      get(place);
      require_intact(!entries.contains(place));
      get(entries[place]);
    }
  }
  uint64_t length() {
    uint64_t count = 0;
    get(count);
    return count;
  }

  Bytes file;
  uint64_t at;
  uint64_t most_entries;
};

Statistics restore_by_probe(const SavedStatistics& saved, const Probed& model) {
  if (saved.fingerprints.values.empty())
    throw unusable("it was recorded on another form of the graph, and has no fingerprints to find its values by");
  std::optional<Statistics> matched;
  try {
    matched = match_by_probe(saved.statistics, saved.fingerprints, model);
  } catch (const Error& error) {
    throw of_another_model().note("{}", error.message);
  }
  if (!matched) throw of_another_model().note("the weights are the same, but the results are not");
  return std::move(*matched);
}

Statistics restore_by_order(const SavedStatistics& saved, const Graph& graph) {
  std::optional<Statistics> matched = match_by_order(saved.statistics, graph);
  if (!matched)
    throw of_another_model().note("or this model's graph has changed too much to tell, as the file is of version 1");
  return std::move(*matched);
}

}  // namespace

void SavedStatistics::write(OutputFile& file) const {
  StatisticsWriter out{std::string(statistics_magic)};
  out.put(newest_version, graph_hash, statistics.samples, statistics.histograms, statistics.channels);
  out.put(std::vector(statistics.missing.begin(), statistics.missing.end()));
  out.put(weights_hash, fingerprints.probe, fingerprints.values, fingerprints.layers);
  out.put(statistics.own_tokens);
  out.put(hash_bytes(bytes_of(out.text)));
  file.write_at(0, bytes_of(out.text));
}

SavedStatistics SavedStatistics::read(const Bytes& file, const Graph& graph) {
  if (!file.text().starts_with(statistics_magic) || file.size() < statistics_magic.size() + 12)
    throw unusable("it is not a file of ptec's statistics");
  // A few bytes make a whole histogram, so there must not be many more of them than the graph has values.
  const uint64_t most_entries = 4 * static_cast<uint64_t>(graph.value_limit()) + 256;
  StatisticsReader in{file.slice(0, file.size() - 8), statistics_magic.size(), most_entries};
  SavedStatistics saved;
  in.get(saved.version);
  if (saved.version > newest_version)
    throw unusable(fmt::format("it is of version {}, which a newer ptec wrote", saved.version));
  require_intact(saved.version > 0 && hash_bytes(in.file.span()) == file.read<uint64_t>(in.file.size()));
  in.get(saved.graph_hash, saved.statistics.samples, saved.statistics.histograms, saved.statistics.channels);
  if (saved.version >= 2) {
    std::vector<uint32_t> missing;
    in.get(missing, saved.weights_hash, saved.fingerprints.probe, saved.fingerprints.values, saved.fingerprints.layers);
    saved.statistics.missing.insert(missing.begin(), missing.end());
  }
  if (saved.version >= 3) in.get(saved.statistics.own_tokens);
  require_intact(in.at == in.file.size());
  return saved;
}

RestoredStatistics restore(SavedStatistics saved, const Probed& model, const std::function<uint64_t()>& weights_hash) {
  if (saved.graph_hash == graph_hash(model.graph)) return {std::move(saved.statistics)};
  const bool by_order = saved.version == 1;
  if (!by_order && saved.weights_hash != weights_hash()) throw of_another_model().note("its weights differ");
  Statistics matched = by_order ? restore_by_order(saved, model.graph) : restore_by_probe(saved, model);
  matched.own_tokens = saved.statistics.own_tokens;
  const std::vector<uint32_t> place = places(model.graph);
  for (const Value x : calibrated_values(model.graph))
    if (!matched.histograms.contains(place[x.id()])) matched.missing.insert(place[x.id()]);
  return {std::move(matched), by_order};
}

}  // namespace ptec::inline quant
