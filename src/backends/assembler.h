#pragma once

#include <map>

#include "backends/backend.h"
#include "backends/emit.h"

namespace ptec::inline backends {

// Builds one method's values and instructions, and tracks how long each buffer lives. Values are named by index.
class Assembler {
 public:
  Assembler(ProgramBuilder& builder, std::string name, const StatePlan& state_plan)
      : builder_(builder), state_plan_(state_plan) {
    method.name = std::move(name);
  }

  int add(pte::Value value);
  int integer(int64_t value);
  // A size, worked out by prim ops if it varies.
  int size(const Size& size);
  int sizes(const Shape& shape);
  int constant(const Constant& constant);
  // A tensor with a buffer of its own. One with an initial value keeps its buffer for good.
  int tensor(const Type& type, const Constant* initial = nullptr);
  // An input or output whose memory the host lends.
  int lent(const Type& type);
  // State that is this method's alone.
  int own_state(const Type& type, const Constant& initial);
  // State at `offset` in the arena that methods share, which starts as zeros.
  int shared_state(const Type& type, uint64_t offset);
  // The memory of `source`, from `offset` bytes in, as another type. It costs an instruction only if a size varies.
  int alias(int source, const Type& type, uint64_t offset = 0);
  // Its tensor has sizes in the order of `memory_order`'s inverse, and that dim order.
  int input(const Type& type, const Ints& memory_order, bool is_lent);

  // `arguments` is without the return slot.
  void call(const std::string& kernel, std::vector<int> arguments);
  void call_delegate(pte::Delegate delegate, std::vector<int> inputs, std::vector<int> outputs);
  void copy(int from, int to) { call("aten::clone.out", {from, add(pte::Null{}), to}); }
  int copy_of(int value, const Type& type);
  // Makes the call fail if the Int `flag` is 0 rather than 1, or if `margin` is negative.
  void check_flag(int flag, const std::string& failure);
  void check_size(const Size& margin, const std::string& failure);
  // Returns the jump, for land().
  int jump_unless(int condition, int destination = 0);
  void land(int jump) { std::get<pte::JumpFalse>(method.instructions[jump]).destination = position(); }
  int position() const { return static_cast<int>(method.instructions.size()); }

  // The buffer under a tensor, or -1 for a constant.
  int buffer(int value) const { return places_[value].buffer; }
  bool same_memory(int a, int b) const;
  bool has_offset(int value) const { return buffer(value) >= 0 && !places_[value].borrowed; }
  // Keeps the tensor's memory up to the next instruction.
  void touch(int value);
  // Keeps whatever was made before the loop at `start`, and is used in it, up to here.
  void close_loop(int start);

  // Where the symbols in the tensor's shape can be read from, unless they are known already.
  void learn_sizes(int value, const Shape& shape);
  // What is known about sizes, to be restored after code that may not run.
  struct Knowledge {
    struct Source {
      int value;
      int64_t axis;
      Size size;
    };
    std::map<std::string, Source> sources;
    std::map<std::string, int> computed;
  } known;

  // Plans the arenas.
  pte::Method finish();
  pte::Method method;
  Emitted emitted;

 private:
  struct Place {
    int buffer = -1;
    uint64_t offset = 0;
    bool borrowed = false;  // Its pointer is set at run time, by et_view or by the host.
  };
  struct Buffer {
    uint64_t size;
    int first = -1, last = -1;
    bool permanent = false;
    int arena = StatePlan::activations_arena;
    uint64_t offset = 0;  // In its arena. The activations' are planned last.
  };
  struct Touch {
    int position, buffer;
  };
  int add_tensor(const Type& type, Place place, std::optional<int> blob = {});
  int prim(const char* name, int a, int b);
  int atom(const Atom& atom);
  void plan_activations();

  ProgramBuilder& builder_;
  const StatePlan& state_plan_;
  std::map<int, uint64_t> arena_sizes_;
  std::optional<std::pair<int, int>> probe_;  // The constant and the view that all checks use.
  std::vector<Place> places_;                 // For each value.
  std::vector<Buffer> buffers_;
  std::vector<Touch> touches_;  // In order, so that a loop need not look at every buffer.
  std::map<int64_t, int> integers_;
};

}  // namespace ptec::inline backends
