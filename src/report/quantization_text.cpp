#include "report/quantization_text.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <span>

#include "report/layers.h"

namespace ptec::inline report {
namespace {

constexpr size_t most_named = 3;

std::string snr_lines(const QuantizationReport& report) {
  std::string text;
  for (const QuantizationReport::Output& output : report.outputs) {
    // A selection's rows may be the same in another order, or one more or fewer.
    if (output.is_selection) continue;
    text +=
        fmt::format("    output {}: {:.1f} dB signal to noise against float{}\n", printable(output.name), output.snr,
                    output.emulated_samples > 0
                        ? fmt::format(", on the emulator, for the first {}", counted(output.emulated_samples, "sample"))
                        : "");
    for (const QuantizationReport::Output& part : output.parts)
      text += fmt::format("      {}: {:.1f} dB\n", part.name, part.snr);
  }
  return text;
}

std::string task_lines(const QuantizationReport& report) {
  std::string text;
  if (const auto& found = report.detections)
    text = found->kept + found->lost + found->invented == 0
               ? "    detections: neither model finds any; give other samples, or lower --score-threshold\n"
               : fmt::format("    detections: {} of float's {} kept, {} lost, {} invented\n", found->kept,
                             found->kept + found->lost, found->lost, found->invented);
  for (const QuantizationReport::TaskFigure& figure : report.task_figures) {
    if (report.detections && (figure.name == "kept" || figure.name == "precision")) continue;
    if (figure.name == "words") {
      const double differing = (1 - figure.value) * std::max(static_cast<double>(figure.answers), 1.0);
      text += fmt::format("    transcripts: {:.0f} of float's {} differ\n", differing,
                          counted(static_cast<int64_t>(figure.answers), "word"));
      continue;
    }
    const std::string value =
        figure.name == "top1" || figure.name == "top5"
            ? fmt::format("{:.0f} of {}", figure.value * static_cast<double>(figure.answers), figure.answers)
            : fmt::format("{:.4f}", figure.value);
    text += fmt::format("    {}: {}\n", printable(task_figure_title(figure.name)), value);
  }
  return text;
}

std::string worst_sample_line(const QuantizationReport& report) {
  if (report.measured_samples <= most_named) return {};
  std::vector<std::string> names;
  for (const QuantizationReport::Sample& sample : report.worst_samples)
    if (names.size() < most_named) names.push_back(sample.name);
  return names.empty() ? "" : "    worst samples: " + printable(join(names)) + '\n';
}

std::string figure_lines(const QuantizationReport& report) {
  return fmt::format("  measured  on {}\n", basis_text(report)) + snr_lines(report) + task_lines(report) +
         worst_sample_line(report);
}

std::string worst_layer_line(std::vector<QuantizationReport::Entry> layers) {
  std::erase_if(layers, [](const QuantizationReport::Entry& layer) { return !layer.output_snr; });
  std::ranges::stable_sort(layers, {}, &QuantizationReport::Entry::output_snr);
  std::vector<std::string> worst;
  for (const auto& entry : std::span(layers).first(std::min(layers.size(), most_named)))
    worst.push_back(fmt::format("{} ({:.1f} dB)", entry.layer.module.empty() ? entry.layer.op : entry.layer.module,
                                entry.output_snr.value_or(0)));
  return worst.empty() ? "" : "    worst layers: " + printable(join(worst)) + '\n';
}

std::string calibration_text(const QuantizationReport& report) {
  std::vector<std::string> sources;
  if (report.calibration_samples > 0)
    sources.push_back(counted(static_cast<int64_t>(report.calibration_samples), "sample"));
  if (report.own_tokens > 0)
    sources.push_back(fmt::format("{} of its own {}", counted(static_cast<int64_t>(report.own_tokens), "token"),
                                  report.own_chats ? "text and chats" : "text"));
  return sources.empty() ? "without calibration" : "calibrated on " + join(sources, " and ");
}

}  // namespace

std::string basis_text(const QuantizationReport& report) {
  const std::string samples = counted(static_cast<int64_t>(report.measured_samples), "sample");
  switch (report.basis) {
    case QuantizationReport::Basis::held_back: return samples + " held back from calibration";
    case QuantizationReport::Basis::trial: return samples + ", by a trial that was calibrated on the others";
    case QuantizationReport::Basis::one_sample:
      return "the only sample, to which ranges were fitted, so new inputs may fare worse";
    case QuantizationReport::Basis::fitted:
      return samples + ", and it was calibrated on such files too, so new inputs may fare worse";
    case QuantizationReport::Basis::unseen: break;
  }
  return report.calibration_samples + report.own_tokens > 0 ? samples + " besides those for calibration" : samples;
}

std::string task_figure_title(const std::string& name) {
  const std::map<std::string, std::string> titles{{"words", "words as in float"},
                                                  {"top1", "top-1 agreement"},
                                                  {"top5", "top-5 agreement"},
                                                  {"cosine", "mean cosine"},
                                                  {"iou", "mask overlap"},
                                                  {"kept", "detections kept"},
                                                  {"precision", "detections not invented"}};
  return titles.contains(name) ? titles.at(name) : name;
}

std::string quantization_lines(const QuantizationReport& report, std::string_view method) {
  if (report.scheme.empty()) return {};
  const bool measured = report.measured_samples > 0;
  if (report.scheme == "fp16")
    return "  rounded   to fp16\n" +
           (measured ? figure_lines(report)
                     : "    its cost was not measured, nor its ranges: add --calibrate with some inputs\n");
  std::string text = fmt::format("  quantized as {}, {}\n", report.scheme, calibration_text(report));
  std::map<std::string, int> counts;
  for (const QuantizationReport::Entry& entry : report.layers) ++counts[entry.precision];
  for (const auto& [precision, count] : counts) text += fmt::format("    {}: {}\n", counted(count, "layer"), precision);
  if (report.raised_layers > 0)
    text += fmt::format("    raised {} {}\n", counted(report.raised_layers, "layer"), printable(report.raised_for));
  if (!report.cache_type.empty())
    text += fmt::format("    KV cache: {}{}\n", report.cache_type,
                        report.cache_divergence
                            ? fmt::format(", as u8 adds {:.4f} to the KL divergence", *report.cache_divergence)
                            : "");
  std::vector<MethodReport::Fallback> raised;
  for (const QuantizationReport::Entry& entry : report.raised)
    raised.push_back({entry.layer, "it stays in fp16, as " + entry.reason});
  text += fallback_lines(raised);
  if (!measured && !method.ends_with("forward")) return text + "    its cost was not measured\n";
  if (!measured)
    return text + fmt::format("    its cost was not measured: use ptec perplexity MODEL TOKENS.npy --quantize {}\n",
                              report.scheme);
  return text + figure_lines(report) + worst_layer_line(report.layers);
}

std::string comparison_lines(const std::vector<SchemeComparison>& schemes) {
  std::string text = schemes.empty() ? "" : "schemes side by side\n";
  for (const SchemeComparison& each : schemes) {
    text += fmt::format("  {:12} {:>9}", each.scheme, human_bytes(each.file_bytes));
    if (each.snr != INFINITY) text += fmt::format("  {:5.1f} dB", each.snr);
    for (const QuantizationReport::TaskFigure& figure : each.task_figures)
      if (figure.answers > 0) text += fmt::format("  {}={:.4f}", printable(figure.name), figure.value);
    if (each.raised_layers > 0) text += fmt::format("  with {} raised", counted(each.raised_layers, "layer"));
    text += '\n';
  }
  return text;
}

}  // namespace ptec::inline report
