// How near a program's results must be to the export's.
#pragma once

#include "passes/output_parts.h"
#include "quant/snr.h"
#include "verify/compare.h"

namespace ptec::inline verification {

// How near `actual` is, which has as many elements: in dB, and the largest difference.
struct Distance {
  double snr, largest;
};
Distance distance(std::span<const double> actual, std::span<const double> expected);

class Judge {
 public:
  // `graph` is the program's. Without `min_snr`, the threshold follows the precision that the program was meant to
  // have.
  Judge(const Method& reference, const pte::Method& program, Graph& graph, const VerifyOptions& options);
  // The outputs of one call, which is `call` on the reference's side.
  std::vector<Verification::Output> operator()(const Arrays& actual, const Arrays& expected, const Replay& call);

  double threshold;
  std::vector<std::string> notes;

 private:
  Verification::Output judge_floats(const Array& actual, const Array& expected, double scale);
  Verification::Output judge_with_parts(const Array& actual, const Array& expected, double scale,
                                        const std::vector<OutputPart>& parts);
  Verification::Output judge_integers(const Array& actual, const Array& expected, Value source, const Replay& call);
  // Passes the outputs that have failed row by row, if they hold much the same boxes.
  void judge_as_detections(std::vector<Verification::Output>& outputs, const Arrays& actual, const Arrays& expected,
                           const Replay& call);
  // Passes logits that have failed, if they differ by little more than a constant in each row.
  void judge_as_logits(Verification::Output& output, const Array& actual, const Array& expected);
  void note(const std::string& text);

  Values sources_;        // The reference's value for each output, or null for a number that the export fixed.
  bool exact_;            // Whether the program computes as the export does.
  bool gives_logits_;     // Of a decoder whose made-up inputs leave their mean to chance.
  double tie_threshold_;  // For the floats that integers follow from.
  int threads_;
};

bool any_node(Graph& top, bool (*test)(const Node&));
// Whether a part of it is for a backend that ptec cannot see into.
bool is_sealed(const pte::Method& program);
// As a float model has, if it was compiled with an f16 KV cache.
bool has_f16_state(const pte::Method& program);

}  // namespace ptec::inline verification
