// How near a program's results must be to the export's.
#pragma once

#include "api/model.h"
#include "formats/pte.h"
#include "ir/method.h"

namespace ptec {

// How near `actual` is, which has as many elements: in dB, and the largest difference.
struct Distance {
  double snr, largest;
};
Distance distance(std::span<const double> actual, std::span<const double> expected);

class Judge {
 public:
  // `graph` is the program's. Without `min_snr`, the mark follows the precision that the program was meant to have.
  Judge(const Method& reference, const pte::Method& program, Graph& graph, std::optional<double> min_snr);
  // The outputs of one call.
  std::vector<Verification::Output> operator()(const Arrays& actual, const Arrays& expected);

  double mark;
  std::vector<std::string> notes;

 private:
  Verification::Output judge(const Array& actual, const Array& expected, bool follows_floats, double scale);
  void note(const std::string& text);

  std::vector<bool> follows_floats_;  // For each output: whether rounding a float could change it.
  bool exact_;                        // Whether the program computes as the export does.
};

bool any_node(Graph& top, bool (*test)(const Node&));
// Whether a part of it is for a backend that ptec cannot see into.
bool is_sealed(const pte::Method& program);

}  // namespace ptec
