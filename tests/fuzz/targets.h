// Each takes any bytes through one of our parsers, and on through the code that trusts what it gives.
#pragma once

#include "base/bytes.h"

namespace ptec::fuzz {

struct Target {
  // Bytes may be moved about; tokens are the words, numbers and brackets of a text; slots keep their offsets.
  enum Form : uint8_t { bytes, tokens, slots };

  // An Error is the right answer to a bad file. Any other exception is a finding, and gets out.
  void operator()(ByteSpan input) const;

  std::string_view name;
  Form form;
  void (*parse)(const Bytes&);
  Bytes (*seed)() = nullptr;  // For one whose seed no test leaves behind.
};
std::span<const Target> targets();

void import_export(const Bytes& json);
void import_pte(const Bytes& file);
void import_payload(const Bytes& payload);
void run_partition(const Bytes& payload);
void parse_text(const Bytes& text);
void work_out_size(const Bytes& text);
void quantize_with(const Bytes& statistics);
Bytes recorded_statistics();

}  // namespace ptec::fuzz
