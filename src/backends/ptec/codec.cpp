#include "backends/ptec/codec.h"

#include <algorithm>

#include "base/environment.h"
#include "base/file.h"
#include "delegate/payload_weights.h"
#include "engine/step_plan.h"
#include "ops/quantize.h"
#include "ops/shape.h"

namespace ptec::delegate {
namespace {

FindData data_in(const pte::Program& program) {
  return [&program](const std::string& key) -> LoadData {
    const auto found = program.named.find(key);
    if (found == program.named.end()) throw pte::missing_key(key);
    return program.blobs[found->second].load;
  };
}

// A program's tensors have no encodings.
Value with_encoding(Value x, const std::shared_ptr<const Encoding>& encoding) {
  return x.type().encoding == encoding ? x : add_op(Encode{Type{x.dtype(), {}, encoding}}, {x});
}

PayloadOp::Operand outline_of_weight(const fb::engine::Weight& weight, FlatCopier& copier) {
  const Ints sizes = copier.items<int64_t>(weight.sizes());
  PayloadOp::Operand operand{.form = fmt::format("{}[{}]", read_dtype(weight.dtype()), join(sizes)),
                             .elements = product(sizes),
                             .data = {{copier.text(weight.key())}}};
  if (const fb::engine::Encoding* e = weight.encoding())
    for (const flatbuffers::String* key : {e->scales(), e->zero_points()})
      if (key) operand.data.push_back({copier.text(key)});
  return operand;
}

class PayloadCodec : public DelegateCodec {
 public:
  void verify(const pte::Program& program, const pte::Method& method, const pte::DelegateCall& call) const override
      try {
    const Payload payload(method.delegates[call.delegate].payload);
    const Body graph = payload.graph(data_in(program));
    for (const Node* node : graph->nodes())
      ensure(runs_fast(*node), "the engine has a kernel for each op of a payload");
    const auto fits = [&](int index, Value x) {
      const auto* tensor = std::get_if<pte::Tensor>(&method.values[index]);
      return tensor && tensor->dtype == x.dtype() && std::ssize(tensor->sizes) == x.rank() &&
             std::ranges::is_sorted(tensor->dim_order);
    };
    ensure(call.inputs.size() == payload.input_count() + payload.symbols().size() &&
               std::ranges::equal(std::span(call.inputs).first(payload.input_count()), graph->inputs(), fits) &&
               std::ranges::equal(call.outputs, graph->outputs(), fits),
           "a payload for the engine agrees with its call");
  } catch (const Error& error) {
    throw Bug("a payload for the engine cannot be read back: {}", error.message);
  }

  Values read_back(const pte::Program& program, const pte::Method&, const pte::Delegate& delegate,
                   const DelegateArguments& arguments, const EmulatorOptions&) const override {
    const Payload payload(delegate.payload);
    size_t next = payload.input_count();
    require(next + payload.symbols().size() <= arguments.count, "its payload has other arguments than its call");
    Shape sizes;
    for (const auto& [name, lower, upper] : payload.symbols()) {
      const Size& size = sizes.emplace_back(arguments.size(next++));
      require(size.upper() >= lower && size.lower() <= upper, "a size is {}, but the program takes {} to {}", size,
              lower, upper);
    }
    const Body body = payload.graph(data_in(program), sizes);
    require(next + body->outputs().size() == arguments.count, "its payload has other arguments than its call");
    Values inputs;
    for (const Value declared : body->inputs()) {
      const Value x = arguments.read(inputs.size());
      require(x.dtype() == declared.dtype(), "it is given {}, but takes {}", x.type(), declared.type());
      inputs.push_back(with_encoding(reshape(x, declared.shape()), declared.type().encoding));
    }
    Values results = arguments.graph.splice(*body, inputs);
    for (Value& y : results) y = with_encoding(y, nullptr);
    return results;
  }

  std::optional<std::vector<PayloadOp>> outline(const pte::Delegate& delegate) const override {
    const Payload payload(delegate.payload);
    FlatCopier copier(delegate.payload.size());
    std::vector<const fb::engine::Weight*> weights(payload.input_count());  // By value.
    std::vector<PayloadOp> ops;
    for (const fb::engine::Node* node : copier.tables(payload.root().nodes())) {
      weights.push_back(node->weight());
      if (node->weight()) continue;
      ops.push_back({node->debug_handle(), copier.text(node->op())});
      for (const size_t input : copier.items<size_t>(node->inputs()))
        if (input < payload.input_count())
          ops.back().operands.push_back({.form = "argument", .argument = input});
        else if (input < weights.size() && weights[input])
          ops.back().operands.push_back(outline_of_weight(*weights[input], copier));
    }
    return ops;
  }

  std::string describe(const pte::Delegate&) const override { return fmt::format("in {}", library_name); }

  std::string runtime_library() const override {
    const std::string given = environment_variable("PTEC_EXECUTORCH_LIBRARY");
    std::string path = given.empty() ? fmt::format("{}/{}.so", command_folder(), library_name) : given;
    if (!file_exists(path))
      throw Error("ExecuTorch needs ptec's backend library for this program, and there is no {}", path)
          .help("build it with `make delegate`, and name it in PTEC_EXECUTORCH_LIBRARY");
    return path;
  }
};

}  // namespace

const DelegateCodec& payload_codec() {
  static const PayloadCodec codec;
  return codec;
}

}  // namespace ptec::delegate
