// What the values and the arena of a program's method hold, as values of a graph.
#pragma once

#include <map>

#include "formats/pte/pte.h"
#include "import/pte/undoable_map.h"
#include "ir/graph.h"

namespace ptec::inline importing {

// An Int is a size. A Bool or a Double is a rank-0 value, which is constant if it is known.
using Number = std::variant<Size, Value>;

class Memory {
 public:
  Memory(const pte::Program& program, const pte::Method& method, Graph& top);

  Graph& graph() const { return *frames_.back().graph; }
  // New nodes go to `body` until leave(). What it reads from outside becomes further inputs of it, after `captured`.
  void enter(Graph& body, const Values& captured = {});
  // Returns all that it captured, as values of the graph around it.
  Values leave();
  // The same value, in the current graph.
  Value local(Value x);

  const pte::Value& declared(int index) const { return method_.values[index]; }
  bool is_tensor(int index) const { return std::holds_alternative<pte::Tensor>(declared(index)); }
  // These refuse a value of another kind. A complex tensor is a real one with a last axis of two.
  const pte::Tensor& declared_tensor(int index) const;
  Type declared_type(int index) const;
  Ints memory_order(int index) const;
  Value tensor(int index) { return local(held(index, 0)); }
  Number number(int index);
  Size size(int index);
  Shape sizes(int list);
  // A number of any kind as a rank-0 value.
  Value value_of(const Number& number) const;

  // A null value is one that ptec does not compute, and cannot be read.
  void write(int index, Value x);
  void write(int index, const Size& size);
  void view(int index, int source, const Shape& shape);
  void move(int from, int to);
  // Stores what is in the buffers that were read before they were written.
  void write_state();

  // For branches and loops, which try instructions and then undo them.
  struct Slot {
    Value value;
    std::optional<Size> size;
    int source = -1;             // The tensor whose memory it borrows,
    std::optional<Shape> shape;  // and as what.
    // The result of a branch lies wherever the branch left it: in one of `backing`, as of this many writes.
    bool detached = false;
    std::vector<int> backing;
    size_t since = 0;
  };
  struct Region {
    uint64_t end;
    int writer;
    Value value;  // Null once a part has been overwritten.
  };
  struct Contents {
    UndoableMap<Slot> slots;
    std::map<uint64_t, Region> regions;
  } contents;
  std::vector<int> written;  // Every value, each time that it changes.
  // Whether it can be read, and holds what was last written to this very value.
  bool is_current(int index) const;
  void spoil(int index);
  // As write(), for a value that may have been moved to or have borrowed its memory.
  void rebind(int index, Value x, bool detached);

 private:
  struct Frame {
    Graph* graph;
    Values captured;
    std::map<std::pair<const Graph*, int>, Value> inputs;
  };
  bool overlap(int a, int b) const;
  Value held(int index, int depth);
  Value aliased(int index, uint64_t start, const Region& region);
  Value state(int index);
  Constant stored(int index) const;
  void occupy(int index, Value x);
  Value local(Value x, size_t depth);

  const pte::Program& program_;
  const pte::Method& method_;
  std::vector<Frame> frames_;
  std::map<int, Value> states_;
  std::map<uint64_t, int> state_at_;  // By offset.
};

}  // namespace ptec::inline importing
