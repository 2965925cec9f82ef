#include "runtime/known_faults.h"

#include <algorithm>

#include "backends/registry.h"

namespace ptec::inline runtime {
namespace {

bool predates_checks(const pte::Method& method) { return method.notes && method.notes->revision < 1; }

bool has_tensor(const pte::Method& method, bool (*wanted)(const pte::Tensor&)) {
  return std::ranges::any_of(method.values, [&](const pte::Value& value) {
    const auto* tensor = std::get_if<pte::Tensor>(&value);
    return tensor && wanted(*tensor);
  });
}

bool lacks_guards(const pte::Method& method) {
  return predates_checks(method) && has_tensor(method, [](const pte::Tensor& tensor) { return tensor.dynamic; });
}

bool has_state(const pte::Method& method) {
  return has_tensor(method, [](const pte::Tensor& tensor) { return tensor.blob && tensor.offset; });
}

}  // namespace

std::vector<std::string> known_faults(const pte::Program& program) {
  std::vector<std::string> faults;
  for (const BackendEntry& backend : all_backends())
    if (backend.codec) std::ranges::copy(backend.codec->hazards(program), std::back_inserter(faults));
  if (std::ranges::any_of(program.methods, lacks_guards))
    faults.emplace_back("it does not check its sizes, so one that the export rules out may give a wrong result");
  if (std::ranges::count_if(program.methods, predates_checks) > 1 && std::ranges::any_of(program.methods, has_state))
    faults.emplace_back("no method sees the state that another writes, and it does not say whether that was meant");
  for (std::string& fault : faults) fault = "compile it again with this ptec: " + fault;
  return faults;
}

}  // namespace ptec::inline runtime
