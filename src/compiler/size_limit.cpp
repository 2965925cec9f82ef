#include "compiler/size_limit.h"

#include <algorithm>
#include <cctype>
#include <map>

#include "base/parse.h"
#include "base/text.h"
#include "quant/schemes.h"

namespace ptec::inline compiler {

uint64_t size_limit(const std::string& text) {
  if (text.empty()) return 0;
  const std::map<std::string, double> units{{"", 1},         {"b", 1},        {"k", 1e3},     {"kb", 1e3},
                                            {"m", 1e6},      {"mb", 1e6},     {"g", 1e9},     {"gb", 1e9},
                                            {"kib", 0x1p10}, {"mib", 0x1p20}, {"gib", 0x1p30}};
  const size_t end = std::min(text.find_first_not_of("0123456789."), text.size());
  std::string unit;
  for (const unsigned char c : text.substr(end))
    if (c != ' ') unit += static_cast<char>(std::tolower(c));
  double number = 0;
  const bool is_size = parse_number(std::string_view(text).substr(0, end), number) && units.contains(unit);
  const double bytes = is_size ? number * units.at(unit) : 0;
  if (bytes < 1 || bytes > 1e18) throw Error("{} is not a size", text).help("write it as 106MB, 1.5GB or 512KiB");
  return static_cast<uint64_t>(bytes);
}

Error too_large(uint64_t needed, uint64_t limit, const std::string& scheme) {
  return Error("in {} it takes at least {}, which is more than {}", scheme, human_bytes(needed), human_bytes(limit))
      .note("--max-size starts from the scheme, and spends what is left on raising layers")
      .help("raise --max-size{}",
            scheme_precision(scheme).weight_bits > 4 ? ", or start from a scheme with 4-bit weights" : "");
}

bool SizeKeeper::accepts(const pte::Program& program, const Report& report, const std::string& scheme) {
  if (limit_ == 0) return true;
  const pte::Written sizes = pte::written_sizes(program, !report.weights.empty());
  const uint64_t bytes = sizes.program_bytes + sizes.weights_bytes;
  if (bytes <= limit_) return true;
  double spent = 0;
  for (const MethodReport& method : report.methods) spent += static_cast<double>(method.quantization.spent_bytes);
  if (spent == 0) throw too_large(bytes, limit_, scheme);
  // Layers are raised whole, and methods may share them, so each miss takes off more than it seems to need.
  const double cut = (static_cast<double>(bytes - limit_) + static_cast<double>(limit_) / 1000) * ++misses_;
  thrift_ *= std::max(1 - cut / spent, 0.0);
  return false;
}

}  // namespace ptec::inline compiler
