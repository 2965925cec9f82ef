// How the rest of ptec finds the backend.
#include "backends/registry.h"
#include "backends/xnnpack/hazards.h"
#include "backends/xnnpack/read_back.h"
#include "backends/xnnpack/target.h"
#include "backends/xnnpack/verify_payload.h"
#include "backends/xnnpack/xnnpack.h"
#include "formats/pte/xnn.h"
#include "quant/schemes.h"

namespace ptec::xnnpack {
namespace {

class Codec : public DelegateCodec {
 public:
  void verify(const pte::Program& program, const pte::Method& method, const pte::DelegateCall& call) const override {
    check_xnnpack_call(program, method, call);
  }

  Values read_back(const pte::Program& program, const pte::Method&, const pte::Delegate& delegate,
                   const DelegateArguments& arguments, const EmulatorOptions&) const override {
    return xnnpack::read_back(program, delegate, arguments);
  }

  std::optional<std::vector<PayloadOp>> outline(const pte::Delegate& delegate) const override {
    const xnn::Graph graph = xnn::read(delegate.payload);
    std::vector<std::optional<size_t>> arguments(graph.values.size());
    for (size_t k = 0; k < graph.inputs.size(); ++k) arguments[graph.inputs[k]] = k;
    std::vector<PayloadOp> ops;
    for (const xnn::Node& node : graph.nodes) {
      PayloadOp& op = ops.emplace_back(
          PayloadOp{node.debug_handle, fmt::format("{} with flags {}", static_cast<int>(node.kind), node.flags)});
      for (const int input : node.inputs) {
        const xnn::Value& value = graph.values[input];
        op.operands.push_back({.form = fmt::format("{}[{}]", static_cast<int>(value.datatype), join(value.dims)),
                               .elements = product(value.dims),
                               .argument = arguments[input]});
        for (const std::optional<xnn::Data>& data : {value.constant, value.scales})
          if (data) op.operands.back().data.push_back({data->key, data->bytes});
      }
    }
    return ops;
  }

  std::vector<std::string> hazards(const pte::Program& program) const override { return xnnpack::hazards(program); }
};

std::unique_ptr<Target> make_target(const TargetOptions& options) {
  // Every layer would fall back to 8 bits.
  if (options.is_chosen && options.group_size % 32 != 0)
    throw Error("XNNPACK has no groups of {} weights", options.group_size).help("make --group-size a multiple of 32");
  if (options.is_chosen) return std::make_unique<TunedTarget>(options);
  return std::make_unique<PlainTarget>(backend(options.runtime));
}

const Codec codec;
const RegisteredBackend registration{{
    .name = "xnnpack",
    .place = 1,
    .fallback = "portable",
    .make_target = make_target,
    .schemes = [] { return scheme_names(false); },
    .delegate_id = "XnnpackBackend",
    .codec = &codec,
}};

}  // namespace

}  // namespace ptec::xnnpack
