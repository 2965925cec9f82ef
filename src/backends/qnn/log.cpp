#include "backends/qnn/log.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <utility>

#include "backends/qnn/abi.h"
#include "base/text.h"

namespace ptec::qnn {
namespace {

std::mutex log_mutex;
Log current_log;

void read_figure(const char* line, const char* label, uint64_t& figure) {
  if (const char* found = std::strstr(line, label)) figure = std::strtoull(found + std::strlen(label), nullptr, 10);
}

// Lines with these tell only that something failed. The first comes with good graphs too.
constexpr std::string_view empty_phrases[] = {
    "GraphHtpSettings option", "Op specific validation failed", "validateNativeOps", "validateOpConfig failed",
    "Failed to validate op",   "Supported I/O datatype",        "Please refer to",   "Failed to parse",
    "soc-based optimization"};

// Wording that is long, or that speaks of the library's insides.
constexpr std::pair<std::string_view, std::string_view> rewordings[] = {
    {"<E>", ""}, {"[4294967295]", "a tensor"}, {"QNN_DATATYPE_", ""}, {"Requested I/O datatype set:", "given"}};

std::string tidied(std::string line) {
  if (line.find("Unsupported input/output datatypes") != line.npos) return "unsupported datatypes";
  if (const size_t at = line.find(":ERROR:"); at != line.npos) line.erase(0, at + 7);  // After a place in its source.
  for (const auto& [before, after] : rewordings)
    for (size_t at = line.find(before); at != line.npos; at = line.find(before)) line.replace(at, before.size(), after);
  std::ranges::replace_if(line, [](char letter) { return letter == '\n' || letter == '\t'; }, ' ');
  std::vector<std::string_view> words = split(line, ' ');
  std::erase(words, "");
  std::string sentence = join(words, " ");
  if (sentence.ends_with('.')) sentence.pop_back();
  return sentence;
}

}  // namespace

void record_log(const char* format, uint32_t level, uint64_t, va_list arguments) {
  char line[1024];
  std::vsnprintf(line, sizeof line, format, arguments);
  const std::lock_guard lock(log_mutex);
  if (level == abi::errors) current_log.errors.emplace_back(line);
  read_figure(line, "read_total_bytes=", current_log.traffic.read_bytes);
  read_figure(line, "write_total_bytes=", current_log.traffic.written_bytes);
  read_figure(line, "spill_bytes=", current_log.traffic.spilled_bytes);
}

Log take_log() {
  const std::lock_guard lock(log_mutex);
  return std::exchange(current_log, {});
}

std::string reason_in(const std::vector<std::string>& errors) {
  std::vector<std::string> sentences;
  for (const std::string& error : errors) {
    const std::string sentence = tidied(error);
    const auto says = [&](std::string_view phrase) { return sentence.find(phrase) != sentence.npos; };
    if (sentence.empty() || std::ranges::any_of(empty_phrases, says) || std::ranges::count(sentences, sentence))
      continue;
    sentences.push_back(sentence);
    if (sentences.size() == 2) break;
  }
  return join(sentences, "; ");
}

}  // namespace ptec::qnn
