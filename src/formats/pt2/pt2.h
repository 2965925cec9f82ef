// A torch.export archive as plain structs, the same whichever release of PyTorch saved it.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <variant>
#include <vector>

#include "formats/stored_tensor.h"

namespace ptec::pt2 {

// A sympy expression, in whichever syntax it was written. Infix operators become calls of Add, Mul, FloorDiv and kin.
// Text that cannot be parsed becomes a call of that name without arguments, to be refused where it is used.
struct Expr {
  enum class Kind : uint8_t { integer, real, symbol, call };
  Kind kind = Kind::integer;
  int64_t integer = 0;  // true and false are 1 and 0.
  double real = 0;
  std::string name;  // Of the symbol or function.
  std::vector<Expr> args;
};

struct TensorMeta {
  std::optional<DType> dtype;  // Empty for one that ptec lacks,
  std::string foreign_dtype;   // whose name is then here.
  std::vector<Expr> sizes, strides;
  Expr offset;
  bool strided = true;  // False for sparse layouts.
};

// A value of the graph, by name.
struct Ref {
  enum class Kind : uint8_t { tensor, sym_int, sym_float, sym_bool };
  Kind kind;
  std::string name;
};
struct None {};
enum class MemoryFormat : uint8_t { contiguous, channels_last, channels_last_3d, preserve };
struct Placement {  // A device or the strided layout, neither of which changes a result.
};
struct Unknown {  // Refused only where it is used.
  std::string what;
};
struct Complex {
  double real, imag;
};
struct Graph;
struct Argument;
using List = std::vector<Argument>;  // Every kind of list; names and literals may mix.
struct Argument : std::variant<None, bool, int64_t, double, Complex, std::string, DType, MemoryFormat, Placement, Ref,
                               List, std::shared_ptr<const Graph>, Unknown> {
  using variant::variant;
  template <class T>
  const T* as() const {
    return std::get_if<T>(this);
  }
};

struct Node {
  std::string target;  // Without "torch.ops.": "aten.add.Tensor", "higher_order.cond", "_operator.mul".
  std::vector<std::pair<std::string, Argument>> inputs;  // Names are empty for higher-order ops.
  std::vector<Argument> outputs;
  std::string module;  // The innermost module's dotted path, such as "layer1.0.conv1"; empty for the root.
  std::string source;  // "file.py:12", without folders: the innermost frame outside torch itself, if there is one.
};

struct Graph {
  std::vector<Argument> inputs, outputs;
  std::vector<Node> nodes;
  std::unordered_map<std::string, TensorMeta> tensors;
  std::unordered_map<std::string, Expr> scalars;  // What each symbolic int, float and bool is.
};

struct InputSpec {
  // weight: a parameter, buffer or tensor constant. constant: a Python value that the export fixed.
  enum class Kind : uint8_t { user, weight, constant, token, object };
  Kind kind;
  std::string name;  // A weight's dotted name; otherwise the input's own.
};

struct OutputSpec {
  enum class Kind : uint8_t { user, weight_mutation, input_mutation, token, training };
  Kind kind;
  std::string target;  // The InputSpec::name of what is mutated.
  std::string name;    // Of a user's output: the model's own, or else the graph's. Not always unique.
};

struct Range {
  Expr of;
  std::optional<int64_t> min, max;  // Empty if unbounded.
};

// A condition on the inputs' sizes, which the trace relied on.
struct Guard {
  std::string text;               // Python, with sizes written as in x.shape[1].
  std::optional<Expr> condition;  // Empty if it cannot be read.
};

struct Weight {
  std::optional<StoredTensor> tensor;
  std::map<std::string, StoredTensor> parts;  // Of a tensor subclass, by attribute; "a.b" if nested.
  std::string problem;                        // Why there is neither. Refused only where the weight is used.
};

struct Program {
  Graph graph;
  std::vector<InputSpec> inputs;    // One for each of graph.inputs.
  std::vector<OutputSpec> outputs;  // One for each of graph.outputs.
  std::vector<Range> ranges;
  std::vector<Guard> guards;                        // PyTorch saves them from 2.9 on.
  std::unordered_map<std::string, Weight> weights;  // By InputSpec::name.
  std::string in_spec, out_spec;                    // How flat inputs and outputs nest, in PyTorch's pytree form.
  std::string torch_version;                        // May be empty.
  // The tensors among the example inputs, flattened as the graph's inputs are, with each integer that varies as one of
  // rank 0. Empty if absent or unreadable.
  std::vector<StoredTensor> example_inputs;
};

// Reads the graph and finds the weights, without touching them. Errors do not name the file: the caller does.
Program read(const Bytes& file);

}  // namespace ptec::pt2
