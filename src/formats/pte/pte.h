// An ExecuTorch program as plain structs.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/bytes.h"
#include "base/dtype.h"
#include "base/file.h"
#include "base/numeric.h"
#include "base/pixel_scaling.h"

namespace ptec::pte {

// Data whose size is known now, and whose bytes are worked out as the file is written.
struct Blob {
  uint64_t size = 0;
  std::function<Bytes()> load;  // May be called from any thread.
  uint64_t hash = 0;            // Of its contents.
};

struct Tensor {
  DType dtype = DType::f32;
  Ints sizes;                      // The largest, if dynamic.
  Ints dim_order;                  // Axes from the outermost in memory to the innermost.
  bool dynamic = false;            // Whether its sizes change from call to call.
  std::optional<int> blob;         // With an offset, its initial value; without, it is a constant.
  std::optional<uint64_t> offset;  // In the method's arena. With neither, it is the result of an et_view.
  // The planner's id for the memory at `offset`, which aliases share, or -1 for memory that is this tensor's alone.
  // It is for the verifier, and is not written to the file.
  int buffer = -1;
  bool zeroed = false;  // State that has no blob, as the host clears its arena. This too is only for the verifier.
};
struct Null {};
struct IntList {
  std::vector<int> items;  // Indices of Int values.
};
struct TensorList {
  std::vector<int> items;
};
struct OptionalTensorList {
  std::vector<int> items;  // -1 is None.
};
using Value = std::variant<Null, bool, int64_t, double, std::string, Tensor, IntList, std::vector<double>,
                           std::vector<bool>, TensorList, OptionalTensorList>;

struct KernelCall {
  std::string name, overload;  // Such as "aten::add" and "out".
  std::vector<int> args;       // As the runtime takes them, with the return slot where there is one.
  std::string full_name() const { return overload.empty() ? name : name + '.' + overload; }
};
struct DelegateCall {
  int delegate;
  std::vector<int> inputs, outputs;  // A file does not tell them apart, so read() gives them all as inputs.
};
struct JumpFalse {
  int condition, destination;
};
// Rebinds a value, and copies no data. ptec reads these and never writes one.
struct Move {
  int from, to;
};
using Instruction = std::variant<KernelCall, DelegateCall, JumpFalse, Move>;

struct Delegate {
  std::string backend;                               // Such as "XnnpackBackend".
  Bytes payload;                                     // Stored once for all the delegates that share these very bytes.
  std::vector<std::pair<std::string, Bytes>> specs;  // Compile specs, by key.
  // Blobs that go into the payload as it is written, by offset. Its own bytes end where the first of them starts.
  std::map<uint64_t, int> embedded;
};

// What ptec records about a method for its own tools. It is stored as a last value, which the runtime never uses.
struct Notes {
  struct Layer {
    std::string module, op;
    bool operator==(const Layer&) const = default;
  };
  struct Port {
    std::string name;
    float scale = 0;  // If not 0, it is passed as bytes: real = (byte - zero_point) * scale.
    int zero_point = 0;
    std::optional<RgbInput> rgb;
  };
  // Rises with each fix after which programs should be compiled again. Notes that do not give it are of revision 0.
  static constexpr int current_revision = 1;
  int revision = current_revision;
  std::string scheme;          // How ptec quantized it, if it did.
  int snr = 0;                 // What the worst output then had, in dB.
  bool channels_last = false;  // Inputs and outputs of rank 4 are passed with their second axis last.
  bool unchecked = false;      // The export's guards and assertions were left out.
  std::string runtime;         // The oldest release that was asked for, if any was.
  std::string cpu;             // That it was tuned for, if any,
  int64_t weight_budget = 0;   // and with what budget.
  std::vector<Port> inputs, outputs;
  // Each entry holds from that instruction or debug handle up to the next.
  std::map<int, Layer> instructions, handles;
  std::map<int, int> results;  // How many of a delegate's arguments are outputs, where its payload does not show that.
  std::map<int, std::string> checks;  // What is wrong if that instruction, a view of one element, fails.
  std::map<int, Ints> allowed_sizes;  // For each input whose largest sizes would fail a check, sizes that pass.
};
// The entry that holds at `key`, or null.
const Notes::Layer* layer_at(const std::map<int, Notes::Layer>& layers, int64_t key);
std::string to_text(const Notes& notes);
// Nothing for other text, or for notes of a later version.
std::optional<Notes> parse_notes(std::string_view text);

struct Method {
  std::string name;
  std::vector<Value> values;
  std::vector<int> inputs, outputs;
  std::vector<Instruction> instructions;
  std::vector<Delegate> delegates;
  uint64_t arena_size = 0;
  std::string in_spec, out_spec;
  std::optional<Notes> notes;
  std::vector<uint64_t> arena_starts;  // Where the file's second arena and those after it begin in this one.
};

struct Program {
  std::vector<Method> methods;
  std::vector<Blob> blobs;           // Shared by all methods. One that nothing refers to is not written.
  std::map<std::string, int> named;  // The blob for each key that a payload asks for. One may have several.
};

// Reads a program, whoever wrote it, without touching its weights. Every index in it is in range, and several arenas
// become one. `weights` is its .ptd, if it has one.
Program read(const Bytes& file, const Bytes& weights = {});

// A key for the blob as named data, or the start of one. It follows the contents, because the runtime's weight cache
// shares weights by key between all the programs in an app.
std::string blob_key(const Program& program, int blob);

// The kernels that it calls, sorted.
std::vector<std::string> kernels_of(const Program& program);
// The dtype that a program means by this number. Refuses one that ptec lacks.
DType dtype_of(int64_t type);
// The refusal of a program that asks for a key that it does not have.
Error missing_key(std::string_view key);

struct Written {
  uint64_t program_bytes = 0, weights_bytes = 0;
};
// What write() would give, without loading any blob.
Written written_sizes(const Program& program, bool weights_apart);
// Streams the program into `file`, holding few blobs at a time. With `weights`, constants go there, as a .ptd.
// The caller commits the files.
Written write(const Program& program, OutputFile& file, OutputFile* weights = nullptr);

}  // namespace ptec::pte
