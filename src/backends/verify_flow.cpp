// Offsets alone cannot tell an alias from a clash: a buffer that is overwritten before its first read looks just like
// a reshape of the intruder. So each range of the arena remembers which buffer wrote it, as well as how far that write
// reached. Both arms of a branch are walked, one after the other.
#include "backends/verify_flow.h"

#include <algorithm>
#include <map>
#include <set>

namespace ptec::inline backends {
namespace {

// A rewrite of the same range of the same buffer compares equal, so its readers stay valid.
struct Extent {
  uint64_t begin = 0, end = 0;
  int buffer = 0;
  bool operator==(const Extent&) const = default;
};

// Which write last covered each byte.
class Arena {
 public:
  struct Piece {
    uint64_t end;
    Extent write;
    int writer;
  };

  void write(const Extent& extent, int writer) {
    split(extent.begin);
    split(extent.end);
    pieces_.erase(pieces_.lower_bound(extent.begin), pieces_.lower_bound(extent.end));
    pieces_[extent.begin] = {extent.end, extent, writer};
  }

  const Piece* at(uint64_t offset) const {
    auto piece = pieces_.upper_bound(offset);
    return piece == pieces_.begin() || (--piece)->second.end <= offset ? nullptr : &piece->second;
  }

 private:
  void split(uint64_t offset) {
    auto piece = pieces_.lower_bound(offset);
    if (piece == pieces_.begin() || (--piece)->second.end <= offset) return;
    pieces_[offset] = piece->second;
    piece->second.end = offset;
  }

  std::map<uint64_t, Piece> pieces_;  // By where they begin.
};

class Flow {
 public:
  Flow(const pte::Method& method, const std::vector<Access>& accesses)
      : method_(method), accesses_(accesses), values_(method.values.size()) {}

  void run() {
    start();
    for (size_t i = 0; i < accesses_.size(); ++i) {
      step(i);
      // A second trip shows what the end of a loop's body does to what its start reads.
      if (const auto* jump = std::get_if<pte::JumpFalse>(&method_.instructions[i]))
        for (size_t again = jump->destination; again <= i; ++again) step(again);
    }
    stage_ = "its outputs";
    for (const int output : method_.outputs) read(output);
  }

 private:
  struct State {
    Extent extent;               // Empty unless it has bytes in the arena.
    std::optional<Extent> seen;  // The write that it was last found in.
    int source = -1;             // For a view that has been made, the tensor that owns the memory.
    bool pending = false;        // A scalar whose instruction has not run.
  };
  struct Use {
    int value;
    bool exclusive;
  };

  template <class... Args>
  [[noreturn]] void fail(fmt::format_string<const Args&...> format, const Args&... args) const {
    throw Bug("{}: {}", stage_ ? stage_ : describe_instruction(method_, instruction_), Bug(format, args...).what());
  }

  const pte::Tensor* tensor(int value) const { return std::get_if<pte::Tensor>(&method_.values[value]); }

  // The value whose memory `value` uses.
  int owner(int value) const {
    const pte::Tensor* view = tensor(value);
    if (!view || view->offset || view->blob) return value;
    if (values_[value].source < 0) fail("value {} has no memory, and no et_view has given it any", value);
    return values_[value].source;
  }

  void start() {
    std::vector<int> placed, initial;
    for (int i = 0; i < std::ssize(values_); ++i) {
      const pte::Tensor* each = tensor(i);
      if (!each || !each->offset || bytes_in(*each) == 0) continue;
      values_[i].extent = {*each->offset, *each->offset + bytes_in(*each), buffer_of(*each, i)};
      placed.push_back(i);
      if (is_state(*each)) initial.push_back(i);
    }
    // The host lends memory to inputs and outputs that have none. An output that nothing writes would hold garbage.
    for (const int input : method_.inputs) values_[input].source = input;
    const std::set<int> outputs(method_.outputs.begin(), method_.outputs.end());
    for (const Access& access : accesses_)
      for (const int value : access.writes)
        if (outputs.contains(value)) values_[value].source = value;
    stage_ = "its state";
    for (const int value : initial) write(value);
    check_state(placed);

    for (const Access& access : accesses_)
      for (const int value : access.writes) values_[value].pending = !tensor(value);
    // A counter, which an instruction both reads and writes, starts from its stored value.
    for (const Access& access : accesses_)
      if (access.writes.size() == 1 && std::ranges::count(access.reads, access.writes[0]) > 0)
        values_[access.writes[0]].pending = false;

    stage_ = "its inputs";
    check_apart({.writes = method_.inputs});
    for (const int input : method_.inputs) write(input);
    stage_ = nullptr;
  }

  // State outlives the call, so no other buffer may use its bytes at any time.
  void check_state(std::vector<int> placed) const {
    std::ranges::sort(placed, {}, [&](int value) { return std::pair(values_[value].extent.begin, value); });
    // The earlier values that reach furthest: with an initial value, of all, and of any other buffer than that one's.
    int state = -1, furthest = -1, runner_up = -1;
    const auto end = [&](int value) { return value < 0 ? 0 : values_[value].extent.end; };
    for (const int value : placed) {
      const Extent& extent = values_[value].extent;
      const auto foreign = [&](int other) { return other >= 0 && values_[other].extent.buffer != extent.buffer; };
      const bool lasts = is_state(*tensor(value));
      for (const int other : {state, lasts ? furthest : -1, lasts ? runner_up : -1})
        if (foreign(other) && end(other) > extent.begin)
          fail("values {} and {} overlap, and one has an initial value", other, value);
      if (lasts && extent.end > end(state)) state = value;
      if (extent.end > end(furthest)) {
        if (foreign(furthest)) runner_up = furthest;
        furthest = value;
      } else if (foreign(furthest) && extent.end > end(runner_up)) {
        runner_up = value;
      }
    }
  }

  void check_apart(const Access& access) const {
    std::vector<Use> uses;
    for (const int value : access.writes) uses.push_back({owner(value), true});
    for (const int value : access.updates) uses.push_back({owner(value), true});
    // Reading the very tensor that is updated, as x.add_(x) does, is what working in place means.
    for (const int value : access.reads)
      if (std::ranges::count(access.updates, value) == 0) uses.push_back({owner(value), false});
    std::erase_if(uses, [&](const Use& use) { return values_[use.value].extent.end == 0; });
    std::ranges::sort(uses, {}, [&](const Use& use) { return std::pair(values_[use.value].extent.begin, use.value); });
    int furthest = -1, furthest_exclusive = -1;
    const auto end = [&](int value) { return value < 0 ? 0 : values_[value].extent.end; };
    for (const auto [value, exclusive] : uses) {
      if (const int other = exclusive ? furthest : furthest_exclusive; end(other) > values_[value].extent.begin)
        fail("values {} and {} overlap, and one is written", other, value);
      if (end(value) > end(furthest)) furthest = value;
      if (exclusive && end(value) > end(furthest_exclusive)) furthest_exclusive = value;
    }
  }

  void read(int value) {
    State& state = values_[owner(value)];
    if (state.pending) fail("value {} is read before it is written", value);
    const Extent& extent = state.extent;
    if (extent.end == 0) return;
    const Arena::Piece* piece = arena_.at(extent.begin);
    if (piece && piece->write.buffer == extent.buffer && piece->end < extent.end) {
      piece = arena_.at(piece->end);
      if (piece && piece->write.buffer == extent.buffer)
        fail("value {} does not lie inside one write: value {} wrote part of it", value, piece->writer);
    }
    if (!piece) fail("value {} is read before it is written", value);
    if (piece->write.buffer != extent.buffer)
      fail("value {} is read, but its bytes hold value {}, of another buffer", value, piece->writer);
    if (state.seen && state.seen != piece->write) fail("value {} was overwritten by value {}", value, piece->writer);
    state.seen = piece->write;
  }

  void check_writable(int value) const {
    if (const pte::Tensor* target = tensor(owner(value)); target && target->blob && !target->offset)
      fail("value {} is a constant, but is written", value);
  }

  void write(int value) {
    check_writable(value);
    State& state = values_[owner(value)];
    state.pending = false;
    if (state.extent.end == 0) return;
    arena_.write(state.extent, value);
    state.seen = state.extent;
  }

  void step(size_t index) {
    instruction_ = index;
    const Access& access = accesses_[index];
    for (const int value : access.reads) read(value);
    for (const int value : access.updates) {
      check_writable(value);
      read(value);
    }
    check_apart(access);
    for (const int value : access.writes) write(value);
    if (access.view >= 0) values_[access.view].source = owner(access.reads[0]);
  }

  const pte::Method& method_;
  const std::vector<Access>& accesses_;
  std::vector<State> values_;
  Arena arena_;
  const char* stage_ = nullptr;  // What is being checked, when that is not an instruction.
  size_t instruction_ = 0;
};

}  // namespace

std::string describe_instruction(const pte::Method& method, size_t index) {
  const pte::Instruction& instruction = method.instructions[index];
  if (const auto* call = std::get_if<pte::KernelCall>(&instruction))
    return fmt::format("instruction {} ({}.{})", index, call->name, call->overload);
  if (const auto* call = std::get_if<pte::DelegateCall>(&instruction))
    return fmt::format("instruction {} (delegate {})", index, call->delegate);
  return fmt::format("instruction {} (a jump)", index);
}

void verify_flow(const pte::Method& method, const std::vector<Access>& accesses) { Flow(method, accesses).run(); }

}  // namespace ptec::inline backends
