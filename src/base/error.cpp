#include "base/error.h"

#include "base/text.h"

namespace ptec {

Error::Error(Unformatted text) : message(fmt::vformat(text.format, text.args)) {}
Error::Error(const Error&) = default;
Error::Error(Error&&) noexcept = default;
Error& Error::operator=(const Error&) = default;
Error& Error::operator=(Error&&) noexcept = default;
Error::~Error() = default;

Error Error::with_note(Unformatted text) {
  notes.push_back(fmt::vformat(text.format, text.args));
  return std::move(*this);
}

Error Error::with_remedy(Unformatted text) {
  remedy = fmt::vformat(text.format, text.args);
  return std::move(*this);
}

void Error::raise(Unformatted text) { throw Error(text); }
void Bug::raise(const char* invariant) { throw Bug("{}", invariant); }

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
