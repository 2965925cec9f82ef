// --max-size: the quantizer goes by an estimate, and this holds it to the bytes that are written.
#pragma once

#include "formats/pte/pte.h"
#include "report/report.h"

namespace ptec::inline compiler {

// From a text such as 106MB. An empty one gives 0.
uint64_t size_limit(const std::string& text);
// The refusal of a model that needs this many bytes.
Error too_large(uint64_t needed, uint64_t limit, const std::string& scheme);

// Follows the tries at one program.
class SizeKeeper {
 public:
  explicit SizeKeeper(const std::string& max_size) : limit_(size_limit(max_size)) {}

  // As in QuantizerOptions.
  double thrift() const { return thrift_; }
  // If not, the next try is to spend less. Refuses a program that has spent nothing.
  bool accepts(const pte::Program& program, const Report& report, const std::string& scheme);

 private:
  uint64_t limit_;
  double thrift_ = 1;
  int misses_ = 0;
};

}  // namespace ptec::inline compiler
