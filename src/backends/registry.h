#pragma once

#include "backends/codec.h"
#include "backends/target.h"

namespace ptec::inline backends {

struct BackendEntry {
  std::string_view name;      // As --backend has it.
  int place = 100;            // In lists. The first is the default.
  std::string_view fallback;  // The backend that takes what it leaves. Empty for the runtime's own kernels.
  std::function<std::unique_ptr<Target>(const TargetOptions&)> make_target;
  std::vector<std::string> (*schemes)() = nullptr;  // Null if it has no integer layers.
  bool takes_npu_options = false;
  std::string_view delegate_id;  // As programs have it.
  const DelegateCodec* codec = nullptr;
  std::string_view library;  // Of ours, that an app has to link for it, if any.
};

// A backend's folder defines one of these, and nothing else need name it.
struct RegisteredBackend {
  explicit RegisteredBackend(BackendEntry entry);
};

const std::vector<BackendEntry>& all_backends();
// Refuses an unknown name.
const BackendEntry& find_backend(std::string_view name);
// That of the runtime's own kernels, which every other falls back on in the end.
const BackendEntry& kernel_backend();
// Each is null for a delegate that ptec does not know.
const BackendEntry* backend_of(const pte::Delegate& delegate);
const DelegateCodec* codec_of(const pte::Delegate& delegate);

// What the delegate's codec says, if it has one.
inline bool is_emulated(const pte::Delegate& delegate) {
  return codec_of(delegate) && codec_of(delegate)->is_emulated();
}
inline std::optional<std::vector<PayloadOp>> outline_of(const pte::Delegate& delegate) {
  return codec_of(delegate) ? codec_of(delegate)->outline(delegate) : std::nullopt;
}

}  // namespace ptec::inline backends
