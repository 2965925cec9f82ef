#include "report/transcript.h"

#include <cmath>

#include "base/json.h"
#include "base/text.h"

namespace ptec::inline report {
namespace {

std::string without_outer_spaces(const std::string& text) {
  const size_t first = text.find_first_not_of(' ');
  return first == std::string::npos ? "" : text.substr(first, text.find_last_not_of(' ') + 1 - first);
}

std::string clock_time(double seconds) {
  const int64_t milliseconds = std::llround(seconds * 1000), minutes = milliseconds / 60'000;
  return fmt::format("{}{:02}:{:02}.{:03}", minutes < 60 ? "" : fmt::format("{:02}:", minutes / 60), minutes % 60,
                     milliseconds / 1000 % 60, milliseconds % 1000);
}

}  // namespace

std::string Transcript::Segment::line() const {
  return fmt::format("[{} --> {}] {}", clock_time(start), clock_time(end), without_outer_spaces(text));
}

std::string Transcript::text() const {
  std::string all;
  for (const Segment& segment : segments) all += segment.text;
  return without_outer_spaces(all);
}

std::string Transcript::summary() const { return printable(text()) + '\n'; }

std::string Transcript::json() const {
  const auto segment_json = [](const Segment& segment) {
    return JsonValue{{"start", segment.start},
                     {"end", segment.end},
                     {"text", without_outer_spaces(segment.text)},
                     {"tokens", segment.tokens}};
  };
  const auto unless_empty = [](const std::string& text) { return text.empty() ? JsonValue() : JsonValue(text); };
  return json_text({{"file", unless_empty(file)},
                    {"text", text()},
                    {"language", unless_empty(language)},
                    {"duration", duration},
                    {"segments", json_array(segments, segment_json)},
                    {"seconds", seconds}}) +
         '\n';
}

}  // namespace ptec::inline report
