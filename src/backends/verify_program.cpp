#include "backends/verify_program.h"

#include <algorithm>
#include <set>
#include <unordered_set>

#include "backends/verify_flow.h"

namespace ptec::inline backends {
namespace {

using pte::Tensor;

template <class... Args>
void check(bool condition, fmt::format_string<const Args&...> format, const Args&... args) {
  if (!condition) [[unlikely]]
    throw Bug(format, args...);
}

template <class... Kinds>
bool is(const pte::Value& value) {
  return (std::holds_alternative<Kinds>(value) || ...);
}

bool fits(char letter, const pte::Value& value) {
  if (std::string_view("tifbszld").find(letter) != std::string_view::npos)
    return is<pte::Null>(value) || fits(letter - 'a' + 'A', value);
  switch (letter) {
    case 'T':
    case 'M':
    case 'V': return is<Tensor>(value);
    case 'O':
    case 'R': return is<Tensor, pte::TensorList>(value);
    case 'I': return is<int64_t>(value);
    case 'F': return is<double>(value);
    case 'B': return is<bool>(value);
    case 'S':
    case 'N': return is<int64_t, double, bool>(value);
    case 'Z': return is<std::string>(value);
    case 'L': return is<pte::IntList>(value);
    case 'D': return is<std::vector<double>>(value);
    case 'A': return is<pte::TensorList>(value);
    case 'Q': return is<pte::OptionalTensorList>(value);
    default: throw Bug("'{}' is not a letter of a signature", letter);
  }
}

class MethodChecker {
 public:
  MethodChecker(const pte::Program& program, const pte::Method& method, const ProgramRules& rules)
      : program_(program), method_(method), rules_(rules) {}

  void run() {
    for (int i = 0; i < std::ssize(method_.values); ++i) try {
        check_value(i);
      } catch (const Bug& bug) {
        throw Bug("value {}: {}", i, bug.what());
      }
    for (const pte::Delegate& delegate : method_.delegates)
      check(!delegate.backend.empty() && delegate.payload.size() > 0, "a delegate has no backend or no payload");
    for (const int output : method_.outputs) value(output);
    for (const int input : method_.inputs)
      if (const auto* each = std::get_if<Tensor>(&value(input))) {
        check(!each->blob, "value {} is an input, so has no blob", input);
        written_.insert(buffer_of(*each, input));
      }
    std::vector<Access> accesses;
    for (size_t i = 0; i < method_.instructions.size(); ++i) try {
        accesses.push_back(std::visit([&](const auto& each) { return access_of(each); }, method_.instructions[i]));
        for (const int index : accesses.back().writes)
          if (is<Tensor>(value(index))) written_.insert(buffer_of(tensor(index), index));
      } catch (const Bug& bug) {
        throw Bug("{}: {}", describe_instruction(method_, i), bug.what());
      }
    verify_flow(method_, accesses);
  }

 private:
  const pte::Value& value(int index) const {
    check(index >= 0 && index < std::ssize(method_.values), "there is no value {}", index);
    return method_.values[index];
  }
  const Tensor& tensor(int index) const {
    check(is<Tensor>(value(index)), "value {} is not a tensor", index);
    return std::get<Tensor>(value(index));
  }
  const pte::Blob& blob(int index) const {
    check(index >= 0 && index < std::ssize(program_.blobs) && program_.blobs[index].load, "there is no blob {}", index);
    return program_.blobs[index];
  }

  // A list's items, without its Nones, or else the value itself.
  std::vector<int> opened(int index) const {
    if (const auto* list = std::get_if<pte::IntList>(&value(index))) return list->items;
    if (const auto* list = std::get_if<pte::TensorList>(&value(index))) return list->items;
    const auto* list = std::get_if<pte::OptionalTensorList>(&value(index));
    if (!list) return {index};
    std::vector<int> items = list->items;
    std::erase(items, -1);
    return items;
  }
  void append(std::vector<int>& indices, int index) const {
    for (const int item : opened(index)) indices.push_back(item);
  }

  void check_tensor(const Tensor& each) const {
    check(!is_complex(each.dtype), "it is complex");
    check(each.sizes.size() <= 16, "its rank is {}, and the limit is 16", each.sizes.size());
    Ints order = each.dim_order;
    std::ranges::sort(order);
    check(order == range(0, each.sizes.size()), "its dim order is not a permutation of its axes");
    int64_t bytes = byte_size(each.dtype);
    for (const int64_t size : each.sizes) {
      check(size >= 0 && size <= INT32_MAX, "its size {} is negative or does not fit 32 bits", size);
      check(!__builtin_mul_overflow(bytes, size, &bytes), "its bytes do not fit 64 bits");
    }
    if (each.blob) {
      const uint64_t stored = blob(*each.blob).size;
      check(stored == bytes, "it has {} bytes, but its blob has {}", bytes, stored);
      check(each.offset || !each.dynamic, "it is a constant, but is dynamic");
    }
    if (!each.offset) return;
    // A slice starts wherever its first element does, so no more can be asked.
    check(*each.offset % byte_size(each.dtype) == 0, "its offset {} is not aligned for {}", *each.offset, each.dtype);
    check(*each.offset <= method_.arena_size && bytes <= method_.arena_size - *each.offset,
          "its {} bytes at {} lie outside the arena of {}", bytes, *each.offset, method_.arena_size);
  }

  void check_value(int index) {
    if (const auto* each = std::get_if<Tensor>(&value(index))) {
      check_tensor(*each);
      if (is_state(*each)) written_.insert(buffer_of(*each, index));
    } else if (is<pte::IntList>(value(index))) {
      for (const int item : opened(index)) check(is<int64_t>(value(item)), "value {} is not an int", item);
    } else if (is<pte::TensorList, pte::OptionalTensorList>(value(index))) {
      for (const int item : opened(index)) {
        tensor(item);
        check(item < index, "the list comes before its tensor, value {}", item);
      }
    }
  }

  bool is_unwritten(int index) const {
    const auto* each = std::get_if<Tensor>(&value(index));
    return each && each->offset && !written_.contains(buffer_of(*each, index));
  }

  Access custom_access(const pte::KernelCall& call) const {
    std::vector<int> args;
    for (const int arg : call.args) append(args, arg);
    std::set<int> outputs;  // The return slot repeats them.
    for (; !args.empty() && is_unwritten(args.back()); args.pop_back()) outputs.insert(args.back());
    return {.reads = args, .writes = {outputs.begin(), outputs.end()}};
  }

  void check_view(int source_index, int view_index) const {
    const Tensor &source = tensor(source_index), &view = tensor(view_index);
    check(!view.offset && !view.blob, "value {} is a view, but has memory of its own", view_index);
    check(view.dtype == source.dtype && (view.dynamic || source.dynamic || bytes_in(view) == bytes_in(source)),
          "value {} differs in dtype or size from the tensor that it views", view_index);
  }

  Access access_of(const pte::KernelCall& call) const {
    const std::string_view signature = rules_.signature(call);
    if (signature.empty()) return custom_access(call);
    check(signature.size() == call.args.size(), "it has {} arguments, but takes {}", call.args.size(), signature);
    Access access;
    int last_result = -1;
    for (size_t i = 0; i < signature.size(); ++i) {
      const int arg = call.args[i];
      check(fits(signature[i], value(arg)), "argument {}, value {}, is not of kind {}", i, arg, signature[i]);
      switch (signature[i]) {
        case 'O': append(access.writes, last_result = arg); break;
        case 'M': access.updates.push_back(last_result = arg); break;
        case 'N': access.writes.push_back(arg); break;
        case 'V':
          check(signature[0] == 'T', "a view's first argument is not a tensor");
          check_view(call.args[0], access.view = arg);
          break;
        case 'R':
          check(arg == last_result || (is<pte::TensorList>(value(arg)) && opened(arg) == access.writes),
                "its return slot, value {}, is not what it writes", arg);
          break;
        default: append(access.reads, arg);
      }
    }
    return access;
  }

  Access access_of(const pte::DelegateCall& call) const {
    check(call.delegate >= 0 && call.delegate < std::ssize(method_.delegates), "there is no such delegate");
    for (const int input : call.inputs)
      if (!is<int64_t>(value(input))) tensor(input);
    for (const int output : call.outputs) tensor(output);
    if (rules_.check_delegate) rules_.check_delegate(program_, method_, call);
    Access access{.reads = call.inputs};
    for (const int output : call.outputs)
      (is_state(tensor(output)) && std::ranges::count(call.inputs, output) > 0 ? access.updates : access.writes)
          .push_back(output);
    return access;
  }

  static Access access_of(const pte::Move&) { throw Bug("a program of ours moves no values"); }
  Access access_of(const pte::JumpFalse& jump) const {
    const auto* flags = std::get_if<Tensor>(&value(jump.condition));
    check(flags ? flags->dtype == DType::boolean : is<bool>(value(jump.condition)), "its condition is not a bool");
    check(jump.destination >= 0 && jump.destination <= std::ssize(method_.instructions),
          "its destination {} is outside the method", jump.destination);
    return {.reads = {jump.condition}};
  }

  const pte::Program& program_;
  const pte::Method& method_;
  const ProgramRules& rules_;
  std::unordered_set<int> written_;  // Buffers, so far.
};

}  // namespace

void verify(const pte::Program& program, const ProgramRules& rules) {
  std::set<std::string_view> names;
  for (const pte::Method& method : program.methods) try {
      check(!method.name.empty() && names.insert(method.name).second, "its name is empty or taken");
      MethodChecker(program, method, rules).run();
    } catch (const Bug& bug) {
      throw Bug("method {} is malformed: {}", method.name, bug.what());
    }
}

}  // namespace ptec::inline backends
