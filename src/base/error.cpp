#include "base/error.h"

#include "base/text.h"

namespace ptec {

Error Error::within(std::string_view context) const {
  Error wider = *this;
  wider.message = fmt::format("{}: {}", context, message);
  return wider;
}

std::string Error::describe() const {
  std::string text = printable(message);
  for (const std::string& fact : notes) text += "\n  note: " + printable(fact);
  if (!remedy.empty()) text += "\n  help: " + printable(remedy);
  return text;
}

}  // namespace ptec
