// Notes are lines of tab-separated fields after a heading, so that ExecuTorch's own tools can show them.
#include <cmath>

#include "base/parse.h"
#include "formats/pte/pte.h"

namespace ptec::pte {
namespace {

constexpr std::string_view heading = "ptec notes 1\n";

// "rgb", the input's index, its means and deviations, and where the export had the channels.
std::string rgb_line(size_t input, const RgbInput& rgb) {
  return fmt::format("rgb\t{}\t{},{}\t{}\n", input, join(rgb.scaling.mean, ","), join(rgb.scaling.deviation, ","),
                     rgb.channels_first ? "first" : "last");
}

std::optional<RgbInput> parse_rgb(std::string_view scaling, std::string_view channels) {
  const std::vector<std::string_view> numbers = split(scaling, ',');
  if (numbers.size() != 6) return std::nullopt;
  RgbInput rgb{.channels_first = channels == "first"};
  for (size_t c = 0; c < 3; ++c) {
    double &mean = rgb.scaling.mean[c], &deviation = rgb.scaling.deviation[c];
    if (!parse_number(numbers[c], mean) || !parse_number(numbers[3 + c], deviation)) return std::nullopt;
    if (!std::isfinite(mean) || !std::isnormal(deviation)) return std::nullopt;
  }
  return rgb;
}

}  // namespace

const Notes::Layer* layer_at(const std::map<int, Notes::Layer>& layers, int64_t key) {
  const auto above = layers.upper_bound(static_cast<int>(key));
  return above == layers.begin() ? nullptr : &std::prev(above)->second;
}

std::string to_text(const Notes& notes) {
  std::string text = fmt::format("{}revision\t{}\n", heading, notes.revision);
  if (!notes.scheme.empty()) text += fmt::format("scheme\t{}\t{}\n", notes.scheme, notes.snr);
  if (notes.channels_last) text += "channels-last\n";
  if (notes.unchecked) text += "unchecked\n";
  if (!notes.runtime.empty()) text += fmt::format("runtime\t{}\n", notes.runtime);
  if (!notes.cpu.empty()) text += fmt::format("tuned\t{}\t{}\n", notes.cpu, notes.weight_budget);
  for (const auto& [tag, ports] : {std::pair{"in", &notes.inputs}, {"out", &notes.outputs}})
    for (const Notes::Port& port : *ports)
      text += fmt::format("{}\t{}\t{}\t{}\n", tag, printable(port.name), port.scale, port.zero_point);
  for (size_t k = 0; k < notes.inputs.size(); ++k)
    if (const std::optional<RgbInput>& rgb = notes.inputs[k].rgb) text += rgb_line(k, *rgb);
  for (const auto& [tag, layers] : {std::pair{'i', &notes.instructions}, {'h', &notes.handles}}) {
    const Notes::Layer* previous = nullptr;
    for (const auto& [first, layer] : *layers) {
      if (!previous || layer != *previous)
        text += fmt::format("{}\t{}\t{}\t{}\n", tag, first, printable(layer.module), printable(layer.op));
      previous = &layer;
    }
  }
  for (const auto& [delegate, count] : notes.results) text += fmt::format("results\t{}\t{}\n", delegate, count);
  for (const auto& [at, failure] : notes.checks) text += fmt::format("check\t{}\t{}\n", at, printable(failure));
  for (const auto& [input, sizes] : notes.allowed_sizes)
    text += fmt::format("allowed\t{}\t{}\n", input, join(sizes, ","));
  return text;
}

std::optional<Notes> parse_notes(std::string_view text) {
  if (!text.starts_with(heading)) return std::nullopt;
  Notes notes{.revision = 0};
  for (const std::string_view line : split(text.substr(heading.size()), '\n')) {
    std::vector<std::string_view> fields = split(line, '\t');
    fields.resize(4);
    const std::string_view tag = fields[0];
    if (int revision = 0; tag == "revision" && parse_number(fields[1], revision)) notes.revision = revision;
    if (tag == "scheme" && parse_number(fields[2], notes.snr)) notes.scheme = fields[1];
    if (tag == "channels-last") notes.channels_last = true;
    if (tag == "unchecked") notes.unchecked = true;
    if (tag == "runtime") notes.runtime = fields[1];
    if (tag == "tuned" && parse_number(fields[2], notes.weight_budget)) notes.cpu = fields[1];
    if (Notes::Port port{std::string(fields[1])}; (tag == "in" || tag == "out") &&
                                                  parse_number(fields[2], port.scale) &&
                                                  parse_number(fields[3], port.zero_point))
      (tag == "in" ? notes.inputs : notes.outputs).push_back(port);
    if (size_t input = 0; tag == "rgb" && parse_number(fields[1], input) && input < notes.inputs.size())
      notes.inputs[input].rgb = parse_rgb(fields[2], fields[3]);
    if (int delegate = 0, count = 0;
        tag == "results" && parse_number(fields[1], delegate) && parse_number(fields[2], count))
      notes.results[delegate] = count;
    if (int at = 0; tag == "check" && parse_number(fields[1], at)) notes.checks[at] = fields[2];
    if (int input = 0; tag == "allowed" && parse_number(fields[1], input))
      for (const std::string_view field : split(fields[2], ','))
        if (int64_t size = 0; parse_number(field, size)) notes.allowed_sizes[input].push_back(size);
    if (int first = 0; (tag == "i" || tag == "h") && parse_number(fields[1], first))
      (tag == "i" ? notes.instructions : notes.handles)[first] = {std::string(fields[2]), std::string(fields[3])};
  }
  return notes;
}

}  // namespace ptec::pte
