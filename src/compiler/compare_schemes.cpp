#include "compiler/compare_schemes.h"

#include <cmath>

#include "compiler/program.h"

namespace ptec::inline compiler {
namespace {

SchemeComparison comparison_row(const std::string& scheme, const Report& report) {
  SchemeComparison row{scheme, report.file_bytes + report.weights_bytes, INFINITY};
  for (const MethodReport& method : report.methods) {
    const QuantizationReport& cost = method.quantization;
    for (const QuantizationReport::Output& output : cost.outputs)
      if (!output.is_selection) row.snr = std::min(row.snr, output.snr);
    row.raised_layers += cost.raised_layers;
    row.task_figures.insert(row.task_figures.end(), cost.task_figures.begin(), cost.task_figures.end());
  }
  return row;
}

// The same samples and settings, but with no target and no named layer, so that the row shows the scheme by default.
CompileOptions options_in_scheme(CompileOptions options, const std::string& scheme) {
  options.backend = backend_for(scheme);
  options.quantize.scheme = scheme;
  options.quantize.layer_schemes.clear();
  options.quantize.targets.clear();
  options.quantize.min_snr.reset();
  options.quantize.max_size.clear();
  options.require_full = options.uint8_io = options.list_ops = false;
  options.weights.clear();
  return options;
}

}  // namespace

std::vector<SchemeComparison> compare_schemes(const std::vector<Source>& sources, const CompileOptions& options,
                                              const Report& report) {
  std::vector<SchemeComparison> rows;
  if (!options.quantize.compare.empty()) rows.push_back(comparison_row(options.quantize.scheme, report));
  for (const std::string& scheme : options.quantize.compare) {
    const CompileOptions other = options_in_scheme(options, scheme);
    Report its_report;
    within("in " + scheme, [&] {
      const Targets targets(other);
      targets.target().start();
      OutputFile never_committed(report.output);
      const pte::Program program = build_program(sources, other, targets, nullptr, its_report);
      its_report.file_bytes = pte::write(program, never_committed, nullptr).program_bytes;
    });
    rows.push_back(comparison_row(scheme, its_report));
  }
  return rows;
}

}  // namespace ptec::inline compiler
