// A transcript's words, for comparing two of them where there is no Python to make text.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/numeric.h"

namespace ptec::checkpoint {

class Words {
 public:
  // Reads the byte-level vocabulary in the folder's tokenizer.json or vocab.json. Refuses a folder with neither.
  explicit Words(const std::string& folder);
  // Without ASCII's capitals and punctuation. In Chinese and Japanese, which have no spaces, each token starts a word.
  std::vector<std::string> of(const Ints& tokens) const;

 private:
  std::map<int64_t, std::string> spellings_;
};

// How many words have to be added, dropped or replaced to turn one into the other.
int64_t word_distance(const std::vector<std::string>& a, const std::vector<std::string>& b);

}  // namespace ptec::checkpoint
