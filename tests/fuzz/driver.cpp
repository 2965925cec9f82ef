// libFuzzer's way in. PTEC_FUZZ names the target. Random bytes seldom leave a text or a flatbuffer well formed, so most
// mutations here keep the form and change the meaning.
#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <string>

#include "fuzz/targets.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t most);

namespace ptec::fuzz {
namespace {

const Target* target = nullptr;

constexpr int64_t odd_numbers[] = {0,        1,        -1,        2,         -2,        3,         4,
                                   5,        7,        8,         64,        65,        255,       1 << 12,
                                   1 << 16,  1 << 24,  INT32_MAX, INT32_MIN, -99,       1'000,     1L << 32,
                                   1L << 40, 1L << 47, 1L << 62,  INT64_MAX, INT64_MIN, -INT64_MAX};

struct Random {
  size_t below(size_t count) { return engine() % count; }
  template <class List>
  const auto& one_of(const List& list) {
    return list[below(std::size(list))];
  }
  std::minstd_rand engine;
};

struct Token {
  enum Kind : uint8_t { number, word, group };
  Kind kind;
  std::string_view text;
  std::string_view before;  // The word before it, which is often its key.
};

std::vector<Token> tokens_of(std::string_view text) {
  const auto in_word = [](unsigned char c) { return std::isalnum(c) || c == '_' || c == '.' || c == '-'; };
  std::vector<Token> tokens;
  std::vector<std::pair<size_t, std::string_view>> open;
  std::string_view last;
  for (size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    if (c == '{' || c == '[' || c == '(') open.emplace_back(at, last);
    if ((c == '}' || c == ']' || c == ')') && !open.empty()) {
      tokens.push_back({Token::group, text.substr(open.back().first, at + 1 - open.back().first), open.back().second});
      last = open.back().second;
      open.pop_back();
    }
    if (!in_word(c)) continue;
    const std::string_view word(text.begin() + at, std::find_if_not(text.begin() + at, text.end(), in_word));
    const bool number = c == '-' || (c >= '0' && c <= '9');
    tokens.push_back({number ? Token::number : Token::word, word, last});
    if (!number) last = word;
    at += word.size() - 1;
  }
  return tokens;
}

// Changes one token of `text`, perhaps into one of `donor` that stands in a like place.
std::string with_token_changed(std::string_view text, std::string_view donor, Random& random) {
  const std::vector<Token> own = tokens_of(text), others = tokens_of(donor);
  if (own.empty()) return std::string(donor);
  const Token* token = &random.one_of(own);
  // Most words of a JSON file are keys, whose change is refused at once.
  const auto is_key = [&] { return text.substr(token->text.end() - text.begin()).starts_with("\":"); };
  for (int tries = 0; tries < 4 && is_key(); ++tries) token = &random.one_of(own);
  const size_t at = token->text.data() - text.data(), size = token->text.size();
  std::string changed(text);
  const size_t way = random.below(8);
  if (token->kind == Token::number && way < 6)
    return changed.replace(at, size, std::to_string(random.one_of(odd_numbers)));
  if (token->kind == Token::number && way == 6)
    return changed.replace(at, size, random.one_of(std::array{"1e300", "-1e300", "0.5", "1e-300", "-0.0", "1e19"}));
  if (way == 0 && text.substr(at + size).starts_with(',')) return changed.erase(at, size + 1);
  if (way == 1 && token->kind != Token::word) return changed.insert(at, std::string(token->text) + ",");
  if (way == 2 && token->kind == Token::group) return changed.erase(at + 1, size - 2);
  std::vector<std::string_view> alike;
  for (const Token& other : others)
    if ((way == 7 || other.before == token->before) && other.kind == token->kind && other.text != token->text)
      alike.push_back(other.text);
  return alike.empty() ? changed : changed.replace(at, size, random.one_of(alike));
}

// Changes a number of 1, 4 or 8 bytes, or a few bytes in libFuzzer's own ways. Nothing moves.
void change_slot(uint8_t* data, size_t size, Random& random) {
  const size_t width = random.one_of(std::array{1, 4, 4, 8});
  // Zeros are mostly padding.
  size_t at = random.below(size - 7);
  for (int tries = 0; tries < 2 && data[at] == 0; ++tries) at = random.below(size - 7);
  if (!target->name.starts_with("zip")) at -= at % width;
  int64_t value = 0;
  std::memcpy(&value, data + at, width);
  const size_t way = random.below(4);
  if (way == 0) return void(LLVMFuzzerMutate(data + at, width, width));
  value = way == 1 ? random.one_of(odd_numbers) : value ^ static_cast<int64_t>(1 + random.below(way == 2 ? 3 : 63));
  std::memcpy(data + at, &value, width);
}

size_t put(std::string_view text, uint8_t* out, size_t most) { return text.copy(reinterpret_cast<char*>(out), most); }
std::string_view text_of(const uint8_t* data, size_t size) { return {reinterpret_cast<const char*>(data), size}; }

}  // namespace

extern "C" int LLVMFuzzerInitialize(int*, char***) {
  // A limit on CPU time then ends the run in good order.
  std::signal(SIGXCPU, [](int) { std::raise(SIGUSR1); });
  const char* name = std::getenv("PTEC_FUZZ");
  for (const Target& each : targets())
    if (name && each.name == name) target = &each;
  if (target) return 0;
  for (const Target& each : targets()) std::puts(std::string(each.name).c_str());
  std::exit(0);
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  (*target)(std::as_bytes(std::span(data, size)));
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t most, unsigned seed) {
  Random random{std::minstd_rand(seed)};
  if (target->seed && size < 8) return put(target->seed().text(), data, most);
  if (target->form == Target::bytes || size < 8 || random.below(8) == 0) return LLVMFuzzerMutate(data, size, most);
  if (target->form == Target::tokens)
    return put(with_token_changed(text_of(data, size), text_of(data, size), random), data, most);
  change_slot(data, size, random);
  return size;
}

extern "C" size_t LLVMFuzzerCustomCrossOver(const uint8_t* data, size_t size, const uint8_t* other, size_t other_size,
                                            uint8_t* out, size_t most, unsigned seed) {
  Random random{std::minstd_rand(seed)};
  const std::string_view text = text_of(data, size), donor = text_of(other, other_size);
  if (target->form == Target::tokens) return put(with_token_changed(text, donor, random), out, most);
  const size_t at = random.below(size + 1), from = random.below(other_size + 1);
  const std::string_view piece = donor.substr(from, 1 + random.below(32));
  return put(std::string(text).replace(at, target->form == Target::slots ? piece.size() : 0, piece), out, most);
}

}  // namespace ptec::fuzz
