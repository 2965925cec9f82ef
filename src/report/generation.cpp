#include "report/generation.h"

namespace ptec::inline report {

std::string to_string(Generation::End end) {
  constexpr const char* names[] = {"cancelled", "stop_token", "max_tokens", "context"};
  return names[static_cast<size_t>(end)];
}

}  // namespace ptec::inline report
