#include "delegate/payload.h"

#include <algorithm>

#include "delegate/payload_weights.h"

namespace ptec::delegate {
namespace {

namespace wire = fb::engine;

// Programs that users have stored hold these names, and those of the ops' attributes.
constexpr std::string_view payload_ops[] = {"attention",  "binary",  "cast",    "clamp",  "concat",        "conv",
                                            "dequantize", "encode",  "expand",  "iota",   "linear",        "matmul",
                                            "norm",       "pad",     "permute", "pool",   "put",           "quantize",
                                            "reduce",     "reshape", "resize",  "rotary", "round_dynamic", "size_value",
                                            "slice",      "softmax", "take",    "unary",  "where"};

bool is_payload_op(std::string_view name) { return std::ranges::count(payload_ops, name) > 0; }

Error of_later_ptec(Error error) {
  return std::move(error).help("link the library of the ptec that compiled the program, or a later one");
}

template <class T>
const T& earlier(const std::vector<T>& list, int64_t index, const char* what) {
  require(index >= 0 && index < std::ssize(list), "it is damaged: there is no {} {}", what, index);
  return list[index];
}

// As a Fields, it gives an op the attributes of the node that is being read. Others keep their defaults.
class GraphReader final : Fields {
 public:
  GraphReader(uint64_t size, const FindData& find) : copier_(size), find_(find) {}

  Body read(const wire::Graph& stored, const Shape& symbols) {
    auto graph = std::make_shared<Graph>();
    limits::pieces.check(stored.sizes() ? stored.sizes()->size() : 0);
    for (const wire::Size* size : copier_.tables(stored.sizes())) sizes_.push_back(read_size(*size, symbols));
    for (const wire::Type* type : copier_.tables(stored.inputs()))
      values_.push_back(graph->add_input(read_type(*type)));
    for (const wire::Node* node : copier_.tables(stored.nodes())) {
      graph->set_origin(Origin{copier_.text(node->module_()), copier_.text(node->exported_op())});
      try {
        values_.push_back(node->weight() ? graph->add(read_weight(*node->weight(), copier_, find_))
                                         : graph->add(read_op(*node), values_at(node->inputs())));
      } catch (const Error& error) {
        throw node->weight() ? error : error.within(to_string(graph->origin()));
      }
    }
    graph->set_outputs(values_at(stored.outputs()));
    return graph;
  }

 private:
  Size read_size(const wire::Size& size, const Shape& symbols) const {
    using enum wire::SizeKind;
    if (size.kind() == NUMBER) return size.a();
    if (size.kind() == SYMBOL) return earlier(symbols, size.a(), "symbol");
    const Size &a = earlier(sizes_, size.a(), "size"), &b = earlier(sizes_, size.b(), "size");
    switch (size.kind()) {
      case SUM: return a + b;
      case PRODUCT: return a * b;
      case FLOOR_DIV: return a / b;
      case MOD: return a % b;
      case LEAST: return min(a, b);
      case GREATEST: return max(a, b);
      default: throw of_later_ptec(Error("it has a kind of size that this library lacks"));
    }
  }

  Shape shape_at(const flatbuffers::Vector<uint32_t>* indices) {
    Shape shape;
    for (const int64_t index : copier_.items<int64_t>(indices)) shape.push_back(earlier(sizes_, index, "size"));
    return shape;
  }

  Values values_at(const flatbuffers::Vector<uint32_t>* indices) {
    Values values;
    for (const int64_t index : copier_.items<int64_t>(indices)) values.push_back(earlier(values_, index, "value"));
    return values;
  }

  Type read_type(const wire::Type& type) {
    const DType dtype = read_dtype(type.dtype());
    return {dtype, shape_at(type.shape()), read_encoding(type.encoding(), dtype)};
  }

  Op read_op(const wire::Node& node) {
    const std::string name = copier_.text(node.op());
    if (!is_payload_op(name)) throw of_later_ptec(Error("this library has no op called {}", name));
    Op op(*op_registry().at(name), nullptr);
    unread_ = copier_.tables(node.attributes());
    op.fields(*this);
    if (!unread_.empty())
      throw of_later_ptec(Error("this library's {} has no attribute {}", name, copier_.text(unread_[0]->name())));
    return op;
  }

  const wire::Attribute* take(std::string_view name) {
    const auto found =
        std::ranges::find(unread_, name, [](const auto* each) { return present(each->name()).string_view(); });
    if (found == unread_.end()) return nullptr;
    const wire::Attribute* attribute = *found;
    unread_.erase(found);
    return attribute;
  }

  using Fields::operator();
  void operator()(const char* name, bool& value) override {
    if (const auto* given = take(name)) value = given->integer() != 0;
  }
  void operator()(const char* name, int64_t& value) override {
    if (const auto* given = take(name)) value = given->integer();
  }
  void operator()(const char* name, double& value) override {
    if (const auto* given = take(name)) value = given->real();
  }
  void operator()(const char* name, DType& value) override {
    if (const auto* given = take(name)) value = read_dtype(given->text());
  }
  void operator()(const char* name, Size& value) override {
    if (const auto* given = take(name)) value = earlier(sizes_, given->integer(), "size");
  }
  void operator()(const char* name, Ints& value) override {
    if (const auto* given = take(name)) value = copier_.items<int64_t>(given->integers());
  }
  void operator()(const char* name, Shape& value) override {
    if (const auto* given = take(name)) value = shape_at(given->sizes());
  }
  void operator()(const char* name, Type& value) override {
    if (const auto* given = take(name)) value = read_type(present(given->type()));
  }
  void pick(const char* name, int& index, int count, std::string_view (*label)(int)) override {
    const auto* given = take(name);
    if (!given) return;
    const std::string text = copier_.text(given->text());
    for (index = 0; index < count; ++index)
      if (label(index) == text) return;
    throw of_later_ptec(Error("in this library, {} cannot be {}", name, text));
  }

  FlatCopier copier_;
  const FindData& find_;
  Shape sizes_;
  Values values_;
  std::vector<const wire::Attribute*> unread_;
};

}  // namespace

bool fits_payload(const Op& op) { return is_payload_op(op.info().name); }

// The copy is aligned, and cannot change once it has been verified.
Payload::Payload(const Bytes& bytes) : bytes_(Bytes::copy_of(bytes.span())) {
  require(is_sound(bytes_, wire::VerifyGraphBuffer), "its payload is damaged");
  if (root().version() != payload_version)
    throw of_later_ptec(
        Error("its payload has version {}, and this reads version {}", root().version(), payload_version));
  for (const wire::Symbol* symbol : FlatCopier(bytes_.size()).tables(root().symbols())) {
    require(symbol->lower() <= symbol->upper(), "it is damaged: a size has no value that it can take");
    symbols_.push_back({fmt::format("s{}", symbols_.size()), symbol->lower(), symbol->upper()});
  }
}

const wire::Graph& Payload::root() const { return *wire::GetGraph(bytes_.data()); }

size_t Payload::input_count() const { return root().inputs() ? root().inputs()->size() : 0; }

Body Payload::graph(const FindData& find, const Shape& sizes) const {
  return GraphReader(bytes_.size(), find).read(root(), sizes);
}

Body Payload::graph(const FindData& find) const {
  Shape sizes;
  for (const auto& [name, lower, upper] : symbols_) sizes.push_back(Size::symbol(name, lower, upper));
  return graph(find, sizes);
}

}  // namespace ptec::delegate
