// How the rest of ptec finds the backend.
#include <algorithm>

#include "backends/qnn/emulator.h"
#include "backends/qnn/qnn.h"
#include "backends/qnn/socs.h"
#include "backends/registry.h"
#include "quant/schemes.h"

namespace ptec::qnn {
namespace {

class Codec : public DelegateCodec {
 public:
  void verify(const pte::Program&, const pte::Method& method, const pte::DelegateCall& call) const override {
    const pte::Delegate& delegate = method.delegates[call.delegate];
    try {
      read_compile_spec(delegate.specs);
      unwrap_context(delegate.payload);
    } catch (const Error& error) {
      throw Bug("a QNN delegate is unsound: {}", error.message);
    }
  }

  Values read_back(const pte::Program&, const pte::Method& method, const pte::Delegate& delegate,
                   const DelegateArguments& arguments, const EmulatorOptions& options) const override {
    Values inputs;
    Types outputs;
    for (size_t k = 0; k < arguments.inputs; ++k) inputs.push_back(arguments.read(k));
    for (size_t k = arguments.inputs; k < arguments.count; ++k) outputs.push_back(arguments.declared(k));
    return import_call(delegate, method.name, arguments.graph, inputs, outputs, options.libraries, options.any_version);
  }

  std::string describe(const pte::Delegate& delegate) const override { return "for " + qnn::describe(delegate); }

  std::vector<std::string> hazards(const pte::Program& program) const override {
    const auto is_unplanned = [](const pte::Method& method) {
      return method.notes && method.notes->revision < 1 &&
             std::ranges::count(method.delegates, backend_id, &pte::Delegate::backend) > 0;
    };
    if (std::ranges::none_of(program.methods, is_unplanned)) return {};
    return {"nothing saw to it that the NPU's numbers can hold its values, nor that its layers are right there"};
  }

  bool is_emulated() const override { return true; }
  std::string emulator_libraries(const pte::Delegate& delegate, const EmulatorOptions& options) const override {
    require_emulable(delegate);
    return find_libraries(options.libraries);
  }
};

const Codec codec;
const RegisteredBackend registration{{
    .name = "qnn",
    .place = 2,
    .fallback = "xnnpack",
    .make_target = [](const TargetOptions& options) { return std::make_unique<Target>(options); },
    .schemes = [] { return scheme_names(true); },
    .takes_npu_options = true,
    .delegate_id = backend_id,
    .codec = &codec,
}};

}  // namespace
}  // namespace ptec::qnn

namespace ptec::inline backends {

std::vector<std::string> performance_modes() { return qnn::performance_modes(); }

std::vector<Soc> known_socs() {
  std::vector<Soc> all;
  for (const qnn::Soc& soc : qnn::known_socs())
    all.push_back({.name = soc.name,
                   .id = soc.id,
                   .hexagon = soc.arch,
                   .vtcm_mb = soc.vtcm_mb,
                   .fp16 = soc.fp16,
                   .estimates = soc.estimates});
  return all;
}

}  // namespace ptec::inline backends
