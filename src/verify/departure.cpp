// A program's values are not the export's one for one: layers are fused, split and laid out anew. So a value counts as
// right if it equals any of the reference's, or leads to one that does, and the first layer with no such value departs.
#include <algorithm>
#include <cmath>
#include <set>

#include "engine/executor.h"
#include "ir/interpret.h"
#include "ops/attention.h"
#include "ops/shape.h"
#include "verify/compare.h"
#include "verify/judge.h"

namespace ptec::inline verification {
namespace {

// Layers are compared a little more strictly than outputs, as later ones may hide some of an error. To vouch for all
// that came before it, a value must be nearer still.
constexpr double margin_db = 5, vouching_factor = 1.25;
constexpr int64_t first_look = 256;

void observe(const Replay& side, int threads, const Executor::Observer& see) {
  Session session{bind_sizes(types_of(side.graph.inputs()), side.inputs, std::vector<std::string>(side.inputs.size())),
                  side.state};
  Executor(side.graph, threads, see).run(side.inputs, session);
}

Ints long_axes(Ints sizes) {
  std::erase(sizes, 1);
  return sizes;
}

class Reference {
 public:
  Reference(const Replay& side, int threads) {
    observe(side, threads, [&](Value x, const Tensor& data) {
      if (const auto* attention = x.from<Attention>()) scales_.insert(attention->scale);
      if (!x.type().encoding) by_count_.emplace(data.count(), data.clone());
    });
  }

  bool has(const Tensor& x, double min_snr) const {
    const std::vector<double> actual = x.values<double>();
    const Ints sizes = long_axes(x.sizes());
    for (auto [at, end] = by_count_.equal_range(x.count()); at != end; ++at) {
      if (near(actual, at->second, min_snr)) return true;
      const Tensor candidate = at->second.reshaped(long_axes(at->second.sizes()));
      if (sizes.size() > 5 || !std::ranges::is_permutation(sizes, candidate.sizes())) continue;
      for (Ints order = range(0, candidate.rank()); std::ranges::next_permutation(order).found;)
        if (picked(candidate.sizes(), order) == sizes && near(actual, candidate.permuted(order), min_snr)) return true;
    }
    return false;
  }

 private:
  // Attention's scale is folded into the layer before it.
  bool near(std::span<const double> actual, const Tensor& candidate, double min_snr) const {
    return std::ranges::any_of(scales_, [&](double scale) {
      const auto snr = [&](int64_t count) {
        std::vector<double> expected(count);
        candidate.read<double>(0, 1, expected);
        for (double& value : expected) value *= scale;
        return distance(actual.first(count), expected).snr;
      };
      return snr(std::min(candidate.count(), first_look)) > std::min(min_snr - 20, 20.0) &&
             snr(candidate.count()) >= min_snr;
    });
  }

  std::multimap<int64_t, Tensor> by_count_;
  std::set<double> scales_{1};
};

// Zeros or a mask may equal something by chance. Nothing but infinities tells of an overflow.
bool is_telling(const Tensor& x) {
  if (x.dtype() == DType::boolean || x.count() == 0) return false;
  double first = 0;
  x.read<double>(0, 1, {&first, 1});
  const int width = byte_size(x.dtype());
  return x.count() == 1 || !std::isfinite(first) ||
         std::memcmp(x.data(), x.data() + width, x.bytes().size() - width) != 0;
}

}  // namespace

std::optional<Origin> first_departure(const Replay& reference, const Replay& program, double min_snr, int threads) {
  const Reference known(reference, threads);
  enum Verdict : uint8_t { unseen, wrong, near, equal, leads_to_equal };
  std::vector<Verdict> verdicts(program.graph.value_limit());
  observe(program, threads, [&](Value x, const Tensor& data) {
    if (!x.type().encoding && is_telling(data))
      verdicts[x.id()] = known.has(data, min_snr * vouching_factor + margin_db) ? equal
                         : known.has(data, min_snr + margin_db)                 ? near
                                                                                : wrong;
  });
  const std::vector<Node*> nodes = program.graph.nodes();
  for (auto at = nodes.rbegin(); at != nodes.rend(); ++at)
    if (std::ranges::any_of((*at)->outputs(), [&](Value y) { return verdicts[y.id()] >= equal; }))
      for (const Value x : (*at)->inputs()) verdicts[x.id()] = std::max(verdicts[x.id()], leads_to_equal);
  // Masks and positions take other forms in a program, so what no weight reaches is blamed only if nothing else is.
  std::vector<bool> weighted(program.graph.value_limit());
  std::optional<Origin> last_resort;
  for (const Node* node : nodes) {
    const bool reached = node->as<Constant>()
                             ? is_float(node->output().dtype()) && node->output().type().count() != 1
                             : std::ranges::any_of(node->inputs(), [&](Value x) { return weighted[x.id()]; });
    for (const Value y : node->outputs()) weighted[y.id()] = reached;
    if (node->inputs().empty() || node->as<Reshape>() || node->as<Permute>() ||
        std::ranges::none_of(node->outputs(), [&](Value y) { return verdicts[y.id()] == wrong; }))
      continue;
    if (reached) return node->origin();
    if (!last_resort) last_resort = node->origin();
  }
  return last_resort;
}

}  // namespace ptec::inline verification
