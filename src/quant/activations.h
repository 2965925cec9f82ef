// Which nodes run on calibrated activations, and how each of their operands and results is encoded.
#pragma once

#include <map>

#include "base/disjoint_sets.h"
#include "quant/rules.h"
#include "quant/statistics.h"

namespace ptec::inline quant {

// The precision of each layer that is quantized, by the id of its node.
struct Assignment {
  std::map<int, Precision> layers;
  int least_bits = 8;  // Of the ops between them. Those next to a 16-bit layer have 16 bits too.
};

// With 16 bits, room for inputs a quarter larger than any sample costs 2 dB of some 80.
constexpr float activation_headroom = 1.25;

// The clamp that is the only user of `x`, and that backends fuse into its producer.
const Node* sole_clamp(Value x);
// The encoding of `bits` bits that covers the range.
Type activation_encoding(Range range, EncodingRules::Levels levels);

class Activations {
 public:
  // What calibration saw of a value.
  using HistogramOf = std::function<Histogram(Value)>;
  Activations(const Graph& graph, const Assignment& assignment, const EncodingRules& rules, RangeMethod method,
              HistogramOf histogram_of);

  bool integer(const Node& node) const { return bits_[node.id()] != 0; }
  // Whether `x` is never quantized, because its clamp's result is.
  bool fused_away(Value x) const;
  // Why an op without weights is not done in integers.
  std::string reason(const Node& node) const;
  // A type without an encoding means that the value is taken as it is.
  Type operand(const Node& node, size_t input);
  Type result(Value x);

 private:
  bool calibrated(const Node& node) const;
  bool shares(const Node& node) const;
  void choose_between_layers();
  void choose_throughout();
  void find_masks();
  void keep_positions_exact();
  void form_groups();
  Range range(const Values& members, int bits) const;
  Type encoding(Value x, EncodingRules::Levels levels);

  const Graph& graph_;
  const Assignment& assignment_;
  const EncodingRules& rules_;
  RangeMethod method_;
  HistogramOf histogram_of_;
  std::vector<int> bits_;        // By node; 0 for float.
  std::map<int, float> floors_;  // By value: what a mask in it is raised to.
  // Values that have one encoding, by their leader: those that give it a range, and whether it must be symmetric.
  struct Group {
    Values members;
    bool symmetric = false;
    std::map<int, Range> ranges;  // By bits.
  };
  DisjointSets sets_;
  std::map<int, Group> groups_;
};

}  // namespace ptec::inline quant
