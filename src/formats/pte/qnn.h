// A graph for Qualcomm's compiler as plain structs, and the forms in which a program holds what it makes of one.
#pragma once

#include <functional>
#include <string>
#include <variant>
#include <vector>

#include "base/bytes.h"
#include "base/numeric.h"

namespace ptec::qnn {

// The library's own codes: a class, then the width in decimal digits. q and uq are fixed point.
// clang-format off
enum class Datatype : uint16_t {
  i8 = 0x008, i16 = 0x016, i32 = 0x032, i64 = 0x064, u8 = 0x108, u32 = 0x132, f16 = 0x216, f32 = 0x232,
  q8 = 0x308, q16 = 0x316, q32 = 0x332, uq8 = 0x408, uq16 = 0x416, boolean = 0x508,
};
// clang-format on
constexpr int byte_size(Datatype type) {
  return ((static_cast<int>(type) >> 4 & 15) * 10 + (static_cast<int>(type) & 15)) / 8;
}

// real = (integer + offset) * scale
struct Quantization {
  std::vector<float> scales;  // None if the tensor is not quantized; one; or one for each position along `axis`.
  std::vector<int32_t> offsets;
  int axis = -1;  // Negative if the whole tensor has one scale.
  int bits = 0;   // 4 for such weights, which are held one to a byte; otherwise 0.
  // If not empty, each channel's scale is multiplied by these, block by block. They run from 1 to 16.
  std::vector<uint8_t> multipliers;
  bool operator==(const Quantization&) const = default;
};

struct Tensor {
  enum Kind : uint8_t { input = 0, output = 1, inner = 3, constant = 4 };
  std::string name;
  Kind kind = inner;
  Datatype type = Datatype::f32;
  Ints sizes;
  Quantization quantization;
  std::function<Bytes()> load;  // A constant's data.
};

struct Parameter {
  // Given to the library as a constant tensor. `type` is u32 or i32.
  struct List {
    Ints sizes, values;
    Datatype type = Datatype::u32;
  };
  std::string name;
  std::variant<bool, uint32_t, int32_t, float, List> value;
};

struct Node {
  std::string type;                  // Such as "Conv2d".
  std::vector<int> inputs, outputs;  // Places in the graph's tensors.
  std::vector<Parameter> parameters;
};

// The binary lists inputs and outputs in the order in which they stand in `tensors`.
struct Graph {
  std::string name;
  std::vector<Tensor> tensors;
  std::vector<Node> nodes;  // In execution order.
};

struct Soc {
  std::string name;
  int id = 0, arch = 0, vtcm_mb = 0;
  bool fp16 = true;
  bool estimates = false;  // Whether Qualcomm's compiler has a model of its speed.
};

// What the runtime is told when it loads a binary.
struct CompileSpec {
  int soc_id = 0, arch = 0, vtcm_mb = 0;
  int performance_mode = 0;  // A place in performance_modes().
  bool fp16 = false, shares_weights = false;
  bool compiled_on_device = false;  // The payload is a graph, not a context binary.
  bool foreign_names = false;       // The binary is from Qualcomm's own tools, whose names say nothing of the order.
  bool operator==(const CompileSpec&) const = default;
};
inline constexpr std::string_view backend_id = "QnnBackend", compile_spec_key = "qnn_compile_spec";
std::vector<std::string> performance_modes();
Bytes write_compile_spec(const CompileSpec& spec);
// From a delegate's specs. Refuses a list that lacks ours or has another key, and a damaged value.
CompileSpec read_compile_spec(const std::vector<std::pair<std::string, Bytes>>& specs);

// A payload is a header and then the context binary. The runtime caches contexts by a signature in the header, so
// equal binaries in one method differ by `partition`.
constexpr size_t payload_header_size = 256;
void write_payload_header(std::span<std::byte> payload, int partition);
// Refuses anything but a whole payload.
Bytes unwrap_context(const Bytes& payload);

}  // namespace ptec::qnn
