// The summary's lines on what quantizing cost.
#pragma once

#include "report/report.h"

namespace ptec::inline report {

std::string quantization_lines(const QuantizationReport& report, std::string_view method);
std::string comparison_lines(const std::vector<SchemeComparison>& schemes);
// What the figures are from, as in "4 samples that were held back".
std::string basis_text(const QuantizationReport& report);
// As in "top-1 agreement".
std::string task_figure_title(const std::string& name);

}  // namespace ptec::inline report
