#pragma once

#include <optional>
#include <variant>

#include "backends/options.h"
#include "passes/debug_options.h"
#include "runtime/array.h"
#include "runtime/options.h"

namespace ptec::inline compiler {

// A method that takes nothing and returns these, such as get_max_seq_len.
struct ConstantMethod {
  std::string name;
  std::vector<std::variant<bool, int64_t, double, std::string>> values;
};

// A score for one sample, from the float model's outputs and the quantized one's. Higher is better.
using Metric = std::function<double(const Arrays& exact, const Arrays& quantized)>;

struct QuantizeOptions {
  std::string scheme;  // One of quantize_choices().schemes. Empty leaves the model as it is.
  // Files for read_arrays(), or folders of them. With several sources, each is for the method that it names.
  std::vector<Source> samples;
  int64_t group_size = 32;  // For 4-bit weights.
  // A pattern of module paths, in which * is any text, and the scheme for those layers. The last that matches counts.
  std::vector<std::pair<std::string, std::string>> layer_schemes;
  std::optional<double> min_snr;  // Raises layers in precision until every output reaches this many dB.
  std::string ranges = "least-error";
  std::vector<std::string> without;         // Techniques to leave out.
  std::string statistics, save_statistics;  // A file to read in place of calibrating, and one to write.
  // What the cost is measured on. Without any, some of `samples` are held back for it.
  std::vector<Source> evaluation;
  std::string task;                       // One of quantize_choices().tasks. Empty goes by the outputs.
  std::optional<double> score_threshold;  // Under which a detection does not count. The default is 0.5.
  std::map<std::string, Metric> metrics;  // Further task figures, by name. Each is a mean over the samples.
  std::map<std::string, double> targets;  // Raises layers in precision until each of these task figures reaches this.
  std::vector<std::string> compare;       // Other schemes, to be set beside this one in the report.
  std::string max_size;                   // Such as "106MB". Raises layers in precision as far as that allows.
  // The tokens of a few requests, each through the chat template. Called if a model is to write its calibration text.
  std::function<std::vector<std::vector<int64_t>>()> chat_openings;
  std::string kv_cache;  // A language model's: "f16" or "f32". Empty is f16 with a scheme, and otherwise as it is.
};
struct QuantizeChoices {
  std::vector<std::string> schemes, ranges, techniques, tasks;
};
QuantizeChoices quantize_choices();

struct CompileOptions {
  std::string backend = "xnnpack";  // One of backend_names().
  bool require_full = false;        // Refuse a model unless all of it goes to that backend.
  bool verify = false;              // Run the program as verify() does, and refuse to write one that fails.
  bool profile = false;             // Time the written program on ptec's engine, for the report.
  bool list_ops = true;             // Fill MethodReport::ops, from which Report::html() draws the model.
  std::string runtime;              // The oldest ExecuTorch to write for: one of runtime_names(), or empty for 1.1.
  std::string cpu = "arm";          // Or "x86": what the forms of layers are chosen for. A program runs on any.
  int64_t weight_budget = -1;       // By how many percent quicker forms may enlarge the weights. -1 is the default.
  std::vector<ConstantMethod> constants;
  std::string state;    // "shared" or "separate", for a buffer that one method writes and another reads.
  std::string weights;  // A .ptd file to hold the weights, if they are to be apart.
  std::string report;   // Where to write Report::json(), or Report::html() if the name ends in .html.
  LoadOptions load;     // With several sources, a bound or shape applies to those that have such an input.
  QuantizeOptions quantize;
  NpuOptions npu;
  bool uint8_io = false;          // Quantized inputs and outputs are passed as bytes. The report has their encodings.
  bool channels_last_io = false;  // Those of rank 4 are passed as [batch, height, width, channels].
  bool rgb_io = false;            // A picture is passed as RGB bytes, channels last, and the program normalizes it.
  bool bicubic_as_bilinear = false;  // It changes results.
  DebugOptions debug;
  std::function<void(std::string_view task, size_t done, size_t total)> progress = [](auto...) {};
};

}  // namespace ptec::inline compiler
