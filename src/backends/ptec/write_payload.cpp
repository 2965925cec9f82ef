#include "backends/ptec/write_payload.h"

#include <schemas/engine_graph_generated.h>

#include <algorithm>

#include "backends/quantized.h"
#include "delegate/payload.h"
#include "ops/quantize.h"

namespace ptec::delegate {
namespace {

namespace wire = fb::engine;
template <class T>
using Offset = flatbuffers::Offset<T>;
using Text = Offset<flatbuffers::String>;

// The order in which a table's parts are made decides the bytes, so each is made in a statement of its own.
// As a Fields, it collects the attributes of the node that is being written.
class GraphWriter final : Fields {
 public:
  explicit GraphWriter(ProgramBuilder& builder) : builder_(builder) {}

  EmittedPartition write(const Graph& body) {
    numbers_.resize(body.value_limit());
    uint32_t next = 0;
    std::vector<Offset<wire::Type>> inputs;
    for (const Value x : body.inputs()) {
      numbers_[x.id()] = next++;
      inputs.push_back(type(x.type()));
    }
    std::vector<Offset<wire::Node>> nodes;
    for (const Node* each : body.nodes()) {
      numbers_[each->output().id()] = next++;
      nodes.push_back(each->as<Constant>() ? wire::CreateNode(out_, weight(*each->as<Constant>())) : node(*each));
    }
    const std::vector<uint32_t> outputs = numbers(body.outputs());
    wire::FinishGraphBuffer(
        out_, wire::CreateGraphDirect(out_, payload_version, &symbols_, &sizes_, &inputs, &nodes, &outputs));
    const Bytes payload = Bytes::copy_of(std::as_bytes(std::span(out_.GetBufferPointer(), out_.GetSize())));
    return {.delegate = {backend_id, payload}, .sizes = passed_sizes_};
  }

 private:
  Text text(std::string_view words) { return out_.CreateSharedString(words.data(), words.size()); }

  std::vector<uint32_t> numbers(const Values& values) const {
    std::vector<uint32_t> list;
    for (const Value x : values) list.push_back(numbers_[x.id()]);
    return list;
  }

  uint32_t size_entry(wire::SizeKind kind, int64_t a, int64_t b = 0) {
    const auto [entry, added] = size_numbers_.try_emplace({kind, a, b}, sizes_.size());
    if (added) sizes_.push_back(wire::CreateSize(out_, kind, a, b));
    return entry->second;
  }

  uint32_t factor(const Atom& atom) {
    using enum wire::SizeKind;
    if (atom.kind == Atom::Kind::symbol) {
      const auto [entry, added] = symbol_numbers_.try_emplace(atom.text, symbols_.size());
      if (added) {
        symbols_.push_back(wire::CreateSymbol(out_, atom.lower, atom.upper));
        passed_sizes_.push_back(Size::symbol(atom.text, atom.lower, atom.upper));
      }
      return size_entry(SYMBOL, entry->second);
    }
    const uint32_t a = size(atom.a), b = size(atom.b);
    if (atom.kind == Atom::Kind::floor_div) return size_entry(FLOOR_DIV, a, b);
    if (atom.kind == Atom::Kind::mod) return size_entry(MOD, a, b);
    return size_entry(atom.kind == Atom::Kind::min ? LEAST : GREATEST, a, b);
  }

  uint32_t size(const Size& polynomial) {
    using enum wire::SizeKind;
    uint32_t total = size_entry(NUMBER, polynomial.constant());
    for (const Size::Term& term : polynomial.terms()) {
      uint32_t part = size_entry(NUMBER, term.coefficient);
      for (const auto& atom : term.factors) part = size_entry(PRODUCT, part, factor(*atom));
      total = size_entry(SUM, total, part);
    }
    return total;
  }

  Offset<flatbuffers::Vector<uint32_t>> shape(const Shape& sizes) {
    std::vector<uint32_t> list;
    for (const Size& each : sizes) list.push_back(size(each));
    return out_.CreateVector(list);
  }

  Text named(const Constant& data) {
    const int blob = builder_.blob(data);
    const std::string key = pte::blob_key(builder_.program, blob);
    builder_.program.named[key] = blob;
    return text(key);
  }

  Offset<wire::Encoding> encoding(const Encoding* e) {
    if (!e) return {};
    if (e->block.empty()) return wire::CreateEncoding(out_, e->min, e->max, e->scales[0], e->zero_points[0]);
    const Ints count{std::ssize(e->scales)};
    const bool narrow = std::ranges::all_of(e->scales, [](float x) { return bf16_to_float(float_to_bf16(x)) == x; });
    const auto block = out_.CreateVector(e->block);
    const Text scales = named(Constant(Tensor(narrow ? DType::bf16 : DType::f32, count).assign(e->scales)));
    Text zero_points;
    if (std::ranges::any_of(e->zero_points, [](int32_t zero) { return zero != 0; }))
      zero_points = named(Constant(Tensor::of(DType::i32, count, Ints(e->zero_points.begin(), e->zero_points.end()))));
    return wire::CreateEncoding(out_, e->min, e->max, 0, 0, block, scales, narrow, zero_points);
  }

  Offset<wire::Type> type(const Type& given) {
    const Text dtype = text(to_string(given.dtype));
    const auto sizes = shape(given.shape);
    return wire::CreateType(out_, dtype, sizes, encoding(given.encoding.get()));
  }

  // In the narrowest form that it has.
  Offset<wire::Weight> weight(const Constant& real) {
    const Constant* narrow = quantized_source(real);
    if (const Constant* halves = real.operand_of(Cast::info);
        halves && is_half(halves->type().dtype) && real.type().dtype == DType::f32)
      narrow = halves;
    const Constant& stored = narrow ? *narrow : real;
    const Type& form = stored.type();
    const bool nibbles = form.encoding && form.dtype == DType::i8 && is_4_bit(form) && form.rank() == 2 &&
                         form.count() != 0 && form.size(1).value() % 2 == 0;
    const Text dtype = text(to_string(form.dtype));
    const auto sizes = out_.CreateVector(fixed(form.shape));
    const Offset<wire::Encoding> scales = encoding(form.encoding.get());
    const Text key = named(nibbles ? pack_nibbles(stored) : stored);
    const Text read_as = narrow ? text(to_string(real.type().dtype)) : Text();
    return wire::CreateWeight(out_, dtype, sizes, scales, key, nibbles, read_as);
  }

  Offset<wire::Node> node(const Node& given) {
    attributes_.clear();
    given.op().fields(*this);
    const Text op = text(given.op().info().name);
    const auto inputs = out_.CreateVector(numbers(given.inputs()));
    const auto attributes = out_.CreateVector(attributes_);
    const Text module = text(given.origin().module), exported_op = text(given.origin().op);
    return wire::CreateNode(out_, {}, op, inputs, attributes, module, exported_op, builder_.debug_handle(given));
  }

  template <class Value>
  void add(const char* name, void (wire::AttributeBuilder::*field)(Value), std::type_identity_t<Value> value) {
    const Text key = text(name);
    wire::AttributeBuilder attribute(out_);
    (attribute.*field)(value);
    attribute.add_name(key);
    attributes_.push_back(attribute.Finish());
  }

  using Attribute = wire::AttributeBuilder;
  using Fields::operator();
  void operator()(const char* name, bool& value) override { add(name, &Attribute::add_integer, value); }
  void operator()(const char* name, int64_t& value) override { add(name, &Attribute::add_integer, value); }
  void operator()(const char* name, double& value) override { add(name, &Attribute::add_real, value); }
  void operator()(const char* name, DType& value) override { add(name, &Attribute::add_text, text(to_string(value))); }
  void operator()(const char* name, Size& value) override { add(name, &Attribute::add_integer, size(value)); }
  void operator()(const char* name, Ints& value) override {
    add(name, &Attribute::add_integers, out_.CreateVector(value));
  }
  void operator()(const char* name, Shape& value) override { add(name, &Attribute::add_sizes, shape(value)); }
  void operator()(const char* name, Type& value) override { add(name, &Attribute::add_type, type(value)); }
  void pick(const char* name, int& index, int, std::string_view (*label)(int)) override {
    add(name, &Attribute::add_text, text(label(index)));
  }

  ProgramBuilder& builder_;
  flatbuffers::FlatBufferBuilder out_;
  std::vector<uint32_t> numbers_;  // By a value's id.
  std::vector<Offset<wire::Symbol>> symbols_;
  std::map<std::string, uint32_t> symbol_numbers_;
  Shape passed_sizes_;
  std::vector<Offset<wire::Size>> sizes_;
  std::map<std::tuple<wire::SizeKind, int64_t, int64_t>, uint32_t> size_numbers_;
  std::vector<Offset<wire::Attribute>> attributes_;
};

}  // namespace

EmittedPartition write_payload(const Graph& body, ProgramBuilder& builder) { return GraphWriter(builder).write(body); }

}  // namespace ptec::delegate
