#include "backends/registry.h"

#include <algorithm>

namespace ptec::inline backends {
namespace {

std::vector<BackendEntry>& entries() {
  static std::vector<BackendEntry> all;
  return all;
}

}  // namespace

RegisteredBackend::RegisteredBackend(BackendEntry entry) {
  const auto later = std::ranges::upper_bound(entries(), entry.place, {}, &BackendEntry::place);
  entries().insert(later, std::move(entry));
}

const std::vector<BackendEntry>& all_backends() { return entries(); }

const BackendEntry& find_backend(std::string_view name) {
  const auto found = std::ranges::find(entries(), name, &BackendEntry::name);
  if (found == entries().end())
    throw Error("there is no backend called {}", name).help("choose one of {}", join(backend_names()));
  return *found;
}

const BackendEntry& kernel_backend() { return *std::ranges::find(entries(), "", &BackendEntry::fallback); }

const BackendEntry* backend_of(const pte::Delegate& delegate) {
  const auto found = std::ranges::find_if(
      entries(), [&](const BackendEntry& entry) { return entry.codec && entry.delegate_id == delegate.backend; });
  return found == entries().end() ? nullptr : &*found;
}

const DelegateCodec* codec_of(const pte::Delegate& delegate) {
  const BackendEntry* entry = backend_of(delegate);
  return entry ? entry->codec : nullptr;
}

std::vector<std::string> backend_names() {
  std::vector<std::string> names;
  for (const BackendEntry& entry : entries()) names.emplace_back(entry.name);
  return names;
}

std::string backend_for(const std::string& scheme) {
  for (const BackendEntry& entry : entries())
    if (entry.schemes && std::ranges::count(entry.schemes(), scheme) > 0) return std::string(entry.name);
  return std::string(entries().front().name);
}

std::string npu_backend() {
  const auto found = std::ranges::find_if(entries(), &BackendEntry::takes_npu_options);
  if (found == entries().end()) throw Bug("no backend takes the NPU's options");
  return std::string(found->name);
}

std::vector<std::string> runtime_names() {
  std::vector<std::string> names;
  for (int minor = 0; minor <= static_cast<int>(newest_runtime); ++minor)
    names.push_back(to_string(static_cast<Runtime>(minor)));
  return names;
}

}  // namespace ptec::inline backends
