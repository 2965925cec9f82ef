#include "formats/checkpoint/words.h"

#include <algorithm>
#include <cctype>

#include "base/file.h"
#include "base/parse.h"
#include "formats/checkpoint/settings.h"

namespace ptec::checkpoint {
namespace {

// A byte-level vocabulary spells each byte as a letter. These stand for a space, and for the first bytes of the
// characters from U+3000 to U+9FFF.
constexpr std::string_view space_letter = "Ġ", first_ideograph_letter = "ã", past_ideograph_letters = "ê";

}  // namespace

Words::Words(const std::string& folder) {
  const bool is_whole = file_exists(folder + "/tokenizer.json");
  const std::string name = is_whole ? "tokenizer.json" : "vocab.json";
  if (!file_exists(folder + '/' + name))
    throw Error("it has no tokenizer.json, which is needed to count a transcript's words")
        .help("save the model's tokenizer in its folder, or add --task none");
  const Bytes file = map_file(folder + '/' + name);
  within(name, [&] {
    Settings settings(file.text());
    for (const auto& [spelling, number] : (is_whole ? settings.part("model").part("vocab") : settings).unread())
      if (int64_t token = 0; parse_number(number, token)) spellings_[token] = spelling;
    require(!spellings_.empty(), "it has no vocabulary");
  });
}

std::vector<std::string> Words::of(const Ints& tokens) const {
  std::vector<std::string> words(1);
  for (const int64_t token : tokens) {
    const auto found = spellings_.find(token);
    if (found == spellings_.end()) continue;
    std::string_view spelling = found->second;
    const bool is_ideograph = spelling >= first_ideograph_letter && spelling < past_ideograph_letters;
    if (spelling.starts_with(space_letter) || is_ideograph) words.emplace_back();
    while (spelling.starts_with(space_letter)) spelling.remove_prefix(space_letter.size());
    for (const unsigned char letter : spelling)
      if (letter >= 0x80 || std::isalnum(letter)) words.back() += static_cast<char>(std::tolower(letter));
  }
  std::erase(words, "");
  return words;
}

int64_t word_distance(const std::vector<std::string>& a, const std::vector<std::string>& b) {
  Ints distances = range(0, std::ssize(b) + 1);  // From the words of `a` so far, to each beginning of `b`.
  for (const std::string& word : a) {
    const Ints before = distances;
    ++distances[0];
    for (size_t k = 0; k < b.size(); ++k)
      distances[k + 1] = std::min({before[k] + (word == b[k] ? 0 : 1), before[k + 1] + 1, distances[k] + 1});
  }
  return distances.back();
}

}  // namespace ptec::checkpoint
