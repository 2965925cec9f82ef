#include "formats/pickle.h"

#include <unordered_map>

#include "base/limits.h"

namespace ptec::pickle {
namespace {

using Kind = Value::Kind;

// clang-format off
enum class Op : uint8_t {
  mark = '(', empty_tuple = ')', stop = '.', pop = '0', pop_mark = '1', dup = '2', binbytes = 'B',
  short_binbytes = 'C', binfloat = 'G', binint = 'J', binint1 = 'K', binint2 = 'M', none = 'N', binpersid = 'Q',
  reduce = 'R', binstring = 'T', short_binstring = 'U', binunicode = 'X', empty_list = ']', append = 'a', build = 'b',
  global = 'c', appends = 'e', binget = 'h', long_binget = 'j', binput = 'q', long_binput = 'r', setitem = 's',
  tuple = 't', setitems = 'u', empty_dict = '}',
  proto = 0x80, newobj = 0x81, tuple1 = 0x85, tuple2 = 0x86, tuple3 = 0x87, newtrue = 0x88, newfalse = 0x89,
  long1 = 0x8a, long4 = 0x8b, short_binunicode = 0x8c, binunicode8 = 0x8d, binbytes8 = 0x8e, empty_set = 0x8f,
  additems = 0x90, frozenset = 0x91, newobj_ex = 0x92, stack_global = 0x93, memoize = 0x94, frame = 0x95,
  bytearray8 = 0x96,
};
// clang-format on

class Machine {
 public:
  Machine(std::string_view code, std::deque<Value>& values) : code_(code), values_(values) {}

  const Value* run() {
    // One byte can make a value or refer to one, so without a limit a small file could ask for all memory.
    for (uint64_t steps = 0;;) {
      const Op op = number<Op>();
      if (op == Op::stop) break;
      limits::pickle_values.check(steps += op != Op::binput && op != Op::memoize && op != Op::long_binput);
      step(op);
    }
    return pop();
  }

 private:
  static void check(bool sound) { require(sound, "a pickle is malformed"); }

  std::string_view take(uint64_t count) {
    require(count <= code_.size(), "a pickle is cut short");
    const std::string_view taken = code_.substr(0, count);
    code_.remove_prefix(count);
    return taken;
  }
  template <class T>
  T number() {
    T value;
    take(sizeof value).copy(reinterpret_cast<char*>(&value), sizeof value);
    return value;
  }
  std::string_view line() {
    const std::string_view text = take(code_.find('\n'));
    take(1);
    return text;
  }

  void push(Value value) { stack_.push_back(&values_.emplace_back(std::move(value))); }
  size_t available() const { return stack_.size() - (marks_.empty() ? 0 : marks_.back()); }
  Value* top() {
    check(available() > 0);
    return stack_.back();
  }
  Value* pop() {
    Value* value = top();
    stack_.pop_back();
    return value;
  }
  std::vector<const Value*> pop(size_t count) {
    check(count <= available());
    std::vector<const Value*> items(stack_.end() - static_cast<ptrdiff_t>(count), stack_.end());
    stack_.resize(stack_.size() - count);
    return items;
  }
  std::vector<const Value*> pop_to_mark() {
    check(!marks_.empty());
    std::vector<const Value*> items = pop(available());
    marks_.pop_back();
    return items;
  }

  void push_integer(int64_t integer) { push({.kind = Kind::integer, .integer = integer}); }
  void push_string(uint64_t size) { push({.kind = Kind::string, .text = take(size)}); }
  void push_opaque(uint64_t size) { push({.kind = Kind::opaque, .text = take(size)}); }
  void push_tuple(std::vector<const Value*> items) { push({.kind = Kind::tuple, .items = std::move(items)}); }
  void push_long(uint64_t size) {
    if (size > 8) return push_opaque(size);
    const std::string_view bytes = take(size);
    int64_t integer = size > 0 && bytes.back() & 0x80 ? -1 : 0;
    std::memcpy(&integer, bytes.data(), size);
    push_integer(integer);
  }
  void push_call(const std::vector<const Value*>& parts) {
    check(parts[1]->kind == Kind::tuple);
    push({.kind = Kind::call, .callee = parts[0], .arguments = parts[1]});
  }
  void push_global(std::string_view module, std::string_view name) {
    push({.kind = Kind::global, .text = name, .module = module});
  }
  void memoize_top(uint32_t key) {
    memo_[key] = top();
    limits::pickle_values.check(memo_.size());
  }
  void recall(uint32_t key) {
    const auto found = memo_.find(key);
    check(found != memo_.end());
    stack_.push_back(found->second);
  }
  void append(const std::vector<const Value*>& items) {
    check(top()->kind == Kind::list || top()->kind == Kind::call);
    top()->items.insert(top()->items.end(), items.begin(), items.end());
  }
  void set_items(const std::vector<const Value*>& items) {
    check(items.size() % 2 == 0 && (top()->kind == Kind::dict || top()->kind == Kind::call));
    for (size_t at = 0; at < items.size(); at += 2) top()->pairs.emplace_back(items[at], items[at + 1]);
  }

  void step(Op op) {
    switch (op) {
      case Op::proto: take(1); return;
      case Op::frame: take(8); return;
      case Op::mark: return marks_.push_back(stack_.size());
      case Op::pop: pop(); return;
      case Op::pop_mark: pop_to_mark(); return;
      case Op::dup: return stack_.push_back(top());
      case Op::binput: return memoize_top(number<uint8_t>());
      case Op::long_binput: return memoize_top(number<uint32_t>());
      case Op::memoize: return memoize_top(memo_.size());
      case Op::binget: return recall(number<uint8_t>());
      case Op::long_binget: return recall(number<uint32_t>());

      case Op::none: return push({});
      case Op::newtrue: return push_integer(1);
      case Op::newfalse: return push_integer(0);
      case Op::binint: return push_integer(number<int32_t>());
      case Op::binint1: return push_integer(number<uint8_t>());
      case Op::binint2: return push_integer(number<uint16_t>());
      case Op::long1: return push_long(number<uint8_t>());
      case Op::long4: return push_long(number<uint32_t>());
      case Op::binfloat: return push_opaque(8);
      case Op::short_binunicode:
      case Op::short_binstring:
      case Op::short_binbytes: return push_string(number<uint8_t>());
      case Op::binunicode:
      case Op::binstring:
      case Op::binbytes: return push_string(number<uint32_t>());
      case Op::binunicode8:
      case Op::binbytes8:
      case Op::bytearray8: return push_string(number<uint64_t>());

      case Op::empty_tuple: return push_tuple({});
      case Op::tuple1: return push_tuple(pop(1));
      case Op::tuple2: return push_tuple(pop(2));
      case Op::tuple3: return push_tuple(pop(3));
      case Op::tuple:
      case Op::frozenset: return push_tuple(pop_to_mark());
      case Op::empty_list:
      case Op::empty_set: return push({.kind = Kind::list});
      case Op::append: return append(pop(1));
      case Op::appends:
      case Op::additems: return append(pop_to_mark());
      case Op::empty_dict: return push({.kind = Kind::dict});
      case Op::setitem: return set_items(pop(2));
      case Op::setitems: return set_items(pop_to_mark());

      case Op::global: {
        const std::string_view module = line();
        return push_global(module, line());
      }
      case Op::stack_global: {
        const std::vector<const Value*> names = pop(2);
        return push_global(names[0]->text, names[1]->text);
      }
      case Op::reduce:
      case Op::newobj: return push_call(pop(2));
      case Op::newobj_ex: return push_call(pop(3));
      case Op::build: {
        const Value* state = pop();
        top()->state = state;
        return;
      }
      case Op::binpersid: return push({.kind = Kind::persistent_id, .arguments = pop()});
      default: throw Error("a pickle has the unknown opcode {:#04x}", static_cast<int>(op));
    }
  }

  std::string_view code_;  // What is left of it.
  std::deque<Value>& values_;
  std::vector<Value*> stack_;
  std::vector<size_t> marks_;
  std::unordered_map<uint32_t, Value*> memo_;
};

}  // namespace

const Value* Value::find(std::string_view key) const {
  for (const auto& [name, value] : pairs)
    if (name->kind == Kind::string && name->text == key) return value;
  return nullptr;
}

const Value* Value::find(int64_t key) const {
  for (const auto& [name, value] : pairs)
    if (name->kind == Kind::integer && name->integer == key) return value;
  return nullptr;
}

Pickle::Pickle(Bytes bytes) : bytes_(std::move(bytes)), root_(Machine(bytes_.text(), values_).run()) {}

}  // namespace ptec::pickle
