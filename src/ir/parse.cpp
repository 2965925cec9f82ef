#include "base/parse.h"

#include <algorithm>
#include <cctype>

#include "ir/text.h"

namespace ptec {
namespace {

// As a Fields, it reads the value of the attribute called `wanted_`.
class Parser final : Fields {
 public:
  explicit Parser(std::string_view text) : whole_(text), rest_(text) {}

  Body file() {
    try {
      while (accept("symbol")) {
        const std::string name(word());
        expect("in");
        const Ints range = list<int64_t>([&] { return number<int64_t>(); });
        require(range.size() == 2, "a symbol has two bounds");
        symbols_[name] = Size::symbol(name, range[0], range[1]);
      }
      Body result = graph();
      require(peek() == 0, "there is text after the graph");
      return result;
    } catch (const Error& error) {
      throw error.within(fmt::format("line {}", 1 + std::count(whole_.begin(), whole_.end() - rest_.size(), '\n')));
    }
  }

 private:
  char peek() {
    while (!rest_.empty() && (std::isspace(static_cast<unsigned char>(rest_[0])) || rest_.starts_with("//")))
      rest_.remove_prefix(rest_[0] == '/' ? std::min(rest_.find('\n'), rest_.size()) : 1);
    return rest_.empty() ? '\0' : rest_[0];
  }
  bool accept(std::string_view token) {
    const bool found = peek() && rest_.starts_with(token);
    if (found) rest_.remove_prefix(token.size());
    return found;
  }
  void expect(std::string_view token) { require(accept(token), "expected '{}'", token); }
  std::string_view word() {
    peek();
    const std::string_view found(
        rest_.begin(), std::ranges::find_if(rest_, [](unsigned char c) { return !std::isalnum(c) && c != '_'; }));
    require(!found.empty(), "expected a name");
    rest_.remove_prefix(found.size());
    return found;
  }
  template <class T>
  T number() {
    peek();
    T value{};
    const auto [end, failure] = read_number(rest_.data(), rest_.data() + rest_.size(), value);
    require(failure == std::errc(), "expected a number");
    rest_.remove_prefix(end - rest_.data());
    return value;
  }
  template <class T>
  std::vector<T> list(const std::function<T()>& item) {
    std::vector<T> items;
    for (expect("["); !accept("]"); accept(",")) items.push_back(item());
    return items;
  }

  Size factor() {
    if (std::isdigit(static_cast<unsigned char>(peek()))) return number<int64_t>();
    const std::string name(word());
    if (!accept("(")) {
      require(symbols_.contains(name), "the symbol {} is not declared", name);
      return symbols_[name];
    }
    require(++size_depth_ <= 100, "a size is nested too deeply");
    const Size a = size();
    expect(",");
    const Size b = size();
    expect(")");
    --size_depth_;
    require(name == "div" || name == "mod" || name == "min" || name == "max", "there is no function {}", name);
    return name == "div" ? a / b : name == "mod" ? a % b : name == "min" ? min(a, b) : max(a, b);
  }
  Size size() {
    Size total;
    do {
      Size term = accept("-") ? -1 : 1;
      do term = term * factor();
      while (accept("*"));
      total = total + term;
    } while (accept("+") || peek() == '-');
    return total;
  }
  DType dtype() {
    const std::optional<DType> found = parse_dtype(word());
    require(found && !is_complex(*found), "expected a dtype");
    return *found;
  }
  Type type() {
    Type result{dtype(), list<Size>([&] { return size(); })};
    if (!accept("{")) return result;
    Encoding encoding{.min = number<int32_t>()};
    expect("..");
    encoding.max = number<int32_t>();
    expect("scale");
    encoding.scales = {number<float>()};
    expect("zero");
    encoding.zero_points = {number<int32_t>()};
    expect("}");
    result.encoding = std::make_shared<const Encoding>(encoding);
    return result;
  }
  Constant constant() {
    const Type declared = type();
    const Ints sizes = fixed(declared.shape);
    require(std::ranges::all_of(sizes, [](int64_t size) { return size >= 0; }), "{} has a negative size", declared);
    check_sizes(sizes);
    const DType dtype = declared.dtype;
    if (accept("#")) {
      const uint64_t seed = hash_bytes(bytes_of(word()));
      return {declared, seed, [=] {
                std::vector<double> values(product(sizes));
                for (size_t k = 0; k < values.size(); ++k)
                  values[k] = (static_cast<double>(mix_hash(mix_hash(seed, k), k) % 2001) / 1000 - 1) *
                              (is_float(dtype) ? 1 : 7);
                return Tensor::of(dtype, sizes, values);
              }};
    }
    const auto checked = [&](const auto& values) {
      require(std::ssize(values) == product(sizes), "{} cannot have {} elements", declared, values.size());
      return Tensor::of(dtype, sizes, values);
    };
    Tensor data = is_float(dtype) ? checked(list<double>([&] { return number<double>(); }))
                                  : checked(list<int64_t>([&] { return number<int64_t>(); }));
    return {declared, hash_bytes(data.bytes().span()), [data] { return data; }};
  }

  Body graph() {
    limits::nesting.check(depth_++);
    auto graph = std::make_shared<Graph>();
    std::map<std::string_view, Value> values;
    const auto operands = [&] {
      Values found;
      for (; accept("%"); accept(",")) {
        const std::string_view name = word();
        require(values.contains(name), "%{} is not defined", name);
        found.push_back(values[name]);
      }
      return found;
    };
    expect("graph");
    for (expect("("); accept("%"); accept(",")) {
      const std::string_view name = word();
      expect(":");
      values[name] = graph->add_input(type());
    }
    expect("):");
    while (!accept("return")) {
      std::vector<std::string_view> results;
      for (; accept("%"); accept(",")) results.push_back(word());
      if (!results.empty()) expect("=");
      const std::string_view name = word();
      const auto known = op_registry().find(name);
      require(known != op_registry().end(), "there is no op {}", name);
      expect("(");
      const Values inputs = operands();
      const Node& node = graph->add_node(attributes(*known->second), inputs);
      require(results.size() == node.outputs().size(), "{} has {} results", name, node.outputs().size());
      for (size_t k = 0; k < results.size(); ++k) values[results[k]] = node.output(k);
      if (accept(":"))
        for (const Value output : node.outputs()) {
          require(compatible(type(), output.type()), "{} gives {}", name, output.type());
          accept(",");
        }
    }
    graph->set_outputs(operands());
    --depth_;
    return graph;
  }
  Op attributes(const OpInfo& info) {
    Op op(info, nullptr);
    for (; !accept(")"); accept(",")) {
      wanted_ = word();
      expect("=");
      op.fields(*this);
      require(wanted_.empty(), "{} has no attribute {}", info.name, wanted_);
    }
    for (const Body& body : op.bodies()) require(body != nullptr, "{} lacks a body", info.name);
    return op;
  }

  bool wants(const char* name) {
    if (wanted_ != name) return false;
    wanted_ = {};
    return true;
  }
  // clang-format off
  void operator()(const char* name, bool& value) override { if (wants(name)) value = word() == "true"; }
  void operator()(const char* name, int64_t& value) override { if (wants(name)) value = number<int64_t>(); }
  void operator()(const char* name, double& value) override { if (wants(name)) value = number<double>(); }
  void operator()(const char* name, DType& value) override { if (wants(name)) value = dtype(); }
  void operator()(const char* name, Size& value) override { if (wants(name)) value = size(); }
  void operator()(const char* name, Type& value) override { if (wants(name)) value = type(); }
  void operator()(const char* name, Constant& value) override { if (wants(name)) value = constant(); }
  // clang-format on
  void operator()(const char* name, Ints& value) override {
    if (wants(name)) value = list<int64_t>([&] { return number<int64_t>(); });
  }
  void operator()(const char* name, Shape& value) override {
    if (wants(name)) value = list<Size>([&] { return size(); });
  }
  void operator()(const char* name, std::string& value) override {
    if (!wants(name)) return;
    value.clear();
    for (expect("\""); !rest_.empty() && rest_[0] != '"'; rest_.remove_prefix(1)) {
      if (rest_[0] == '\\' && rest_.size() > 1) rest_.remove_prefix(1);
      value += rest_[0];
    }
    expect("\"");
  }
  void operator()(const char* name, Body& value) override {
    if (!wants(name)) return;
    expect("{");
    value = graph();
    expect("}");
  }
  void pick(const char* name, int& index, int count, std::string_view (*label)(int)) override {
    if (!wants(name)) return;
    const std::string_view given = word();
    for (index = 0; index < count; ++index)
      if (label(index) == given) return;
    throw Error("{} cannot be {}", name, given);
  }

  std::string_view whole_, rest_, wanted_;
  std::map<std::string, Size> symbols_;
  int depth_ = 0, size_depth_ = 0;
};

}  // namespace

Body parse_graph(std::string_view text) { return Parser(text).file(); }

}  // namespace ptec
