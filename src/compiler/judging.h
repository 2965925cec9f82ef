// Between the user's options and reports, and the evaluator.
#pragma once

#include "compiler/options.h"
#include "ir/method.h"
#include "quant/evaluator.h"
#include "report/report.h"

namespace ptec::inline compiler {

// The method must outlast the result.
TaskOptions task_options(const Method& method, const QuantizeOptions& given);
// All of the samples that --evaluate gave, or with a warning, as many as there is room for.
HeldOut all_for_evaluation(const Graph& graph, const Samples& samples, std::vector<std::string>& warnings);

std::vector<QuantizationReport::Output> named_figures(const Method& method, const Figures& figures,
                                                      bool are_detections = false);
void add_evaluation(QuantizationReport& report, const Method& method, const Evaluation& evaluation);

}  // namespace ptec::inline compiler
