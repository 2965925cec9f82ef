#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace ptec::inline report {

// Where an op came from. The strings are the model's own, so escape them before showing them.
struct Layer {
  std::string module, op, source;
};

// What quantizing cost. Signal-to-noise ratios are against the float model, in dB, and infinite where nothing changed.
struct QuantizationReport {
  struct Output {
    std::string name;
    double snr;
    std::vector<Output> parts;  // Of an output that joins several things.
    bool is_selection =
        false;  // The model picks its rows, so that one change shifts the rest, and the SNR says little.
    uint64_t emulated_samples = 0;  // If the figure is the emulator's, from this many of the first samples.
  };
  // A mean over the answers, of which 1 is the best: top1, top5, cosine, iou, kept, precision, or one of the user's.
  struct TaskFigure {
    std::string name;
    std::string output;  // Empty if it is of several.
    double value = 0;
    uint64_t answers = 0;  // Rows, detections or samples.
  };
  struct Detections {
    uint64_t kept = 0, lost = 0, invented = 0;
  };
  struct Sample {
    std::string name;
    double snr;                // Of its worst output.
    std::vector<double> task;  // Each task figure, for it alone.
  };
  // What the figures are from.
  enum class Basis : uint8_t {
    unseen,      // Samples that nothing was fitted to.
    held_back,   // Calibration samples that the program was not fitted to.
    trial,       // The same, for a trial. The program was then fitted to all of them.
    one_sample,  // The only one. No weights were fitted to it for this, but ranges were.
    fitted,      // The user has given calibration samples to evaluate on.
  };
  struct Entry {
    Layer layer;
    std::string precision;
    std::string reason;                // Why it has not the scheme's precision.
    double snr;                        // Of this layer's own result, on one sample.
    std::optional<double> output_snr;  // Of the outputs, with it alone quantized, if the layers were ranked.
  };
  std::string scheme;  // Empty if the method is not quantized. For the NPU it may be "fp16".
  uint64_t calibration_samples = 0, measured_samples = 0;
  double seconds = 0;  // In running the model on samples.
  std::vector<Output> outputs;
  std::vector<Entry> layers, float_ops;  // The second has the ops without weights that are not done in integers.
  std::vector<Entry> raised;             // What stays in float on the NPU, because integers would lose an output.
  bool on_emulator = false;  // Whether the outputs' figures are from Qualcomm's emulator, and not from ptec's engine.
  std::vector<std::string> warnings;
  Basis basis = Basis::unseen;
  std::vector<TaskFigure> task_figures;
  std::optional<Detections> detections;
  std::vector<Sample> worst_samples;       // The very worst first.
  int raised_layers = 0;                   // How many have more precision than the scheme gives,
  std::string raised_for;                  // and why, as in "to reach 30 dB".
  uint64_t spent_bytes = 0;                // On raising them for a size.
  std::string cache_type;                  // Of a language model for the NPU,
  std::optional<double> cache_divergence;  // and what 8 bits add to its KL divergence, if that was measured.
  uint64_t own_tokens = 0;                 // Of text that the model wrote to be calibrated on,
  bool own_chats = false;                  // and whether some of that went through its chat template.
};

// The model in one scheme, for CompileOptions::quantize.compare.
struct SchemeComparison {
  std::string scheme;
  uint64_t file_bytes = 0;  // With the weights, if those are apart.
  double snr = 0;           // Of the worst output that is no selection.
  std::vector<QuantizationReport::TaskFigure> task_figures;
  int raised_layers = 0;
};

// What ran a model.
struct RanOn {
  std::string name = "ptec";  // Its own engine, or "executorch" for the stock runtime.
  std::string release;        // Of ExecuTorch.
  bool weight_cache = false;  // Whether XNNPACK's was on in ExecuTorch, as it is on phones.
  bool emulator = false;      // Whether a part ran on Qualcomm's emulator of the NPU.

  std::string text() const;
  std::string json() const;
};

// How a program's method compares with the export that it was made from.
struct Verification {
  struct Output {
    std::string name;
    double snr = 0;            // In dB: infinite if they are equal, and minus infinity if they cannot be compared.
    double largest_error = 0;  // Of any element.
    std::string mismatch;      // Why they cannot be compared, such as another shape.
    bool passed = false;
    int64_t differing = 0;      // How many integers or bools are not the export's. If it passed, they are near ties.
    std::vector<Output> parts;  // Of an output that joins several things. Each must pass too.
  };
  enum class Weights : uint8_t { not_compared, equal, different };
  struct Call {
    std::string inputs;  // Their types and where they came from, in words.
    std::vector<Output> outputs;
  };
  std::string method;
  bool passed = false;
  double min_snr = 0;  // What a float output had to reach.
  RanOn ran_on;
  Weights weights = Weights::not_compared;  // If they were not, a note says why.
  std::vector<Call> calls;
  std::optional<Layer> departs;  // The first layer that differs, if the program failed and is ptec's own.
  std::vector<std::string> notes;

  std::string summary() const;
  std::string json() const;
};

// Where the time goes when the written program runs on ptec's engine, on this machine.
struct Profile {
  struct Step {
    Layer layer;
    std::string op;
    bool fast;  // If not, it ran on a reference kernel.
    double operations, seconds;
  };
  std::string instruction_set;
  int threads = 0;
  double seconds = 0;  // The median call.
  std::vector<Step> steps;
  std::string failure;  // Why the program could not be timed, if it could not.
};

struct MethodReport {
  // One op of the program, in a delegate or as a kernel call.
  struct Op {
    Layer layer;
    std::string backend, kind;
    std::string type;              // Of its first result.
    int call = 0;                  // Which of the method's delegate calls it is in, from 1. 0 for a kernel.
    uint64_t weight_bytes = 0;     // What it is the first in the program to need. An estimate on the NPU.
    uint64_t planned_bytes = 0;    // How much of the arena is in use while it runs.
    uint64_t workspace_bytes = 0;  // An estimate of the same inside a delegate on the CPU.
    double cost = 0;               // By the backend's model, in the report's cost_unit. 0 if it has none.
  };
  struct Fallback {
    Layer layer;
    std::string reason;
  };
  // An input or output, as an app passes it. real = (byte - zero_point) * scale.
  struct Port {
    std::string name;
    std::string dtype;  // For what is no tensor, the Python type: "int", "float", "bool", "str" or "None".
    bool input = false;
    std::vector<int64_t> sizes;  // The largest, if they vary. INT64_MAX where there is no bound.
    double scale = 0;            // 0 if it is not quantized.
    int zero_point = 0;
    bool dynamic = false;
    std::string shape;               // The sizes as text, with an export's symbols.
    std::string layout;              // "row-major" or "channels-last". Empty for what is no tensor.
    std::vector<int64_t> dim_order;  // The axes of `sizes`, from the outermost in memory.
    std::string note;                // Such as the value that the export fixed it to.
  };
  // Those of Qualcomm's compiler, for one call. Cycles are 0 for a chip of which it has no model.
  struct Estimate {
    uint64_t cycles = 0, unmodelled_ops = 0, read_bytes = 0, written_bytes = 0, spilled_bytes = 0;
  };
  // Of the NPU's partitions, on Qualcomm's emulator against ptec's engine.
  struct Check {
    uint64_t samples = 0;  // 0 if it was not made.
    std::string skipped;   // Why not.
  };
  std::string name;
  int delegated_ops = 0, delegate_calls = 0, kernel_ops = 0;
  int fallback_ops = 0, fallback_calls = 0;  // What the chosen backend left to XNNPACK.
  std::vector<Port> ports;                   // The inputs and then the outputs, in the order of a call.
  std::string cost_unit;                     // "instructions" of a Cortex-A76, or "ns" of an x86 core.
  bool ports_changed = false;                // Whether any is passed in another form than the export has it.
  Estimate estimate;
  std::optional<Check> check;
  std::vector<Fallback> fallbacks;  // What the chosen backend left to the others.
  uint64_t arena_bytes = 0;         // Planned memory, state included.
  uint64_t workspace_bytes = 0;     // An estimate of what the largest delegate needs for its intermediates.
  uint64_t expanded_bytes = 0;      // Quantized weights that had to be stored as floats.
  struct KvCache {
    std::string dtype;
    uint64_t bytes = 0;  // Among the planned ones.
    int windowed = 0;    // How many layers keep only their sliding window.
  };
  std::optional<KvCache> kv_cache;  // Of a language model on the CPU.
  QuantizationReport quantization;
  std::optional<Verification> verification;  // If CompileOptions::verify asked for it.
  std::optional<Profile> profile;            // If CompileOptions::profile did.
  std::vector<Op> ops;                       // In the order of the program, if CompileOptions::list_ops did.
};

// What an app has to know, to run a language model in ExecuTorch's text runner.
struct TextRunnerReport {
  int64_t context = 0;
  bool fails_at_end = false;       // The runner may call it past the end of the context, and it has no stop token.
  std::optional<int64_t> num_bos;  // For plain text. Unknown without the checkpoint's tokenizer.
  std::string chat_template;       // The checkpoint's file that has one, if any does.
};

// What a compile did.
struct Report {
  std::string output, weights, backend;
  std::vector<std::string> backends;  // That one, and then each that takes what those before it leave.
  std::string workspace_backend;      // The first of them that has a workspace of its own on the CPU, if any.
  std::string library;                // Of ptec's, that the app has to link, if any.
  std::string oldest_runtime;         // The first ExecuTorch release that is known to run the program.
  std::vector<MethodReport> methods;
  std::vector<std::string> kernels;          // Those that the runtime must have.
  std::vector<std::string> shared_state;     // The buffers for which the app must give every method the same memory.
  std::vector<Layer> debug_handles;          // The layer for each handle in the runtime's logs, from 1.
  std::vector<SchemeComparison> comparison;  // The program's own scheme first. Empty if no other was asked for.
  std::optional<TextRunnerReport> text_runner;
  uint64_t file_bytes = 0, weights_bytes = 0;
  double seconds = 0;

  struct Npu {
    std::string soc, qairt;  // The device needs that release of Qualcomm's libraries, or a later one.
    bool assumed = false;    // No chip was asked for.
    double seconds = 0;      // Inside Qualcomm's library.
    // The layers that Qualcomm's compiler or emulator failed on. They are now in fp16, or else on the CPU.
    std::vector<MethodReport::Fallback> faults;
  } npu;

  // A few lines for a terminal.
  std::string summary() const;
  std::string warnings() const;
  std::string json() const;
  // A page that needs no other file and no network.
  std::string html() const;
};

}  // namespace ptec::inline report
