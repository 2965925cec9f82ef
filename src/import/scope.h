// The tensors of one exported graph. PyTorch's are mutable and alias each other, while ours are pure: a write gives
// the root of the view a new value, and the other views of that root are worked out again when they are next read.
#pragma once

#include <memory>
#include <memory_resource>
#include <unordered_map>

#include "formats/pt2/pt2.h"
#include "import/symbols.h"

namespace ptec::inline importing {

// A real tensor, or a complex one as two.
struct Parts {
  Value real, imaginary;
};

// One of PyTorch's tensors.
struct Alias {
  struct Memory {
    int writes = 0;
    bool entangled = false;  // Shared in a way that a write could not be followed through.
    Alias* ahead = nullptr;  // How far the last write has been carried back, while any base is `behind`.
  };
  Parts parts;
  std::shared_ptr<Memory> memory = std::make_shared<Memory>();
  int writes_seen = 0;
  Alias* base = nullptr;             // What this is a view of,
  std::function<Value(Value)> view;  // and how it is made from that.
  std::function<Parts()> load;       // Makes a weight's constant, when it is first read.
  const pt2::Weight* weight = nullptr;
  bool behind = false;           // A write to one of its views has yet to reach it.
  std::optional<bool> undoable;  // Whether only reshapes, permutes and slices lead to it from the root.
};

// The tensor's value now.
Parts read(Alias& alias);
void write(Alias& alias, Parts parts);

// What the graphs of one program share.
struct ImportState {
  const ImportOptions& options;
  Symbols symbols;
  // For what ends with the import. Among the graph's own memory it would leave holes, which slow every later pass.
  std::pmr::monotonic_buffer_resource pool;  // libstdc++ 12's pool resources crash if an allocation fails.
  std::pmr::deque<Alias> aliases{&pool};
  std::vector<std::pair<Origin, Error>> refusals;
  std::vector<std::shared_ptr<void>> inlined;  // Inner scopes and their graphs, which views made in them refer to.
  const Graph* top = nullptr;                  // The graph that every call runs.
  std::vector<SizeGuard> guards;               // On the inputs' sizes alone.
};

class Scope {
 public:
  Scope(ImportState& state, const pt2::Graph& source, Graph& graph) : state(state), source(source), graph(graph) {}

  Alias& operator[](const std::string& name) const;
  void bind(const std::string& name, Alias& alias) { names_[name] = &alias; }
  Alias& bind(const std::string& name, Parts parts);

  const pt2::TensorMeta& meta(const std::string& name) const;
  // As the export recorded it. A complex tensor has the type of its parts.
  Type type(const std::string& name) const;
  const pt2::Expr& expression(const std::string& name) const;
  // A tensor, or a number as a rank-0 tensor.
  Parts parts(const pt2::Argument& argument) const;

  // Adds every node of the source to the graph. What it cannot take goes to `state.refusals`.
  void import_nodes();
  // Adds one, with the graph's current origin, or throws.
  void import_node(const pt2::Node& node);

  ImportState& state;
  const pt2::Graph& source;
  Graph& graph;

 private:
  std::pmr::unordered_map<std::string, Alias*> names_{source.tensors.size(), &state.pool};
};

DType part_dtype(DType dtype);
// The constant for a stored tensor, which may be complex.
Parts stored_parts(Graph& graph, const StoredTensor& tensor, bool all_f32);

}  // namespace ptec::inline importing
