#include "backends/qnn/socs.h"

#include <algorithm>
#include <cctype>

#include "base/parse.h"
#include "base/text.h"

namespace ptec::qnn {
namespace {

constexpr std::string_view soc_example = "id=87,arch=81,vtcm=8";

Soc described_soc(const std::string& text) {
  const auto refusal = [&](const std::string& problem) {
    return Error("cannot read the SoC '{}': {}", text, problem)
        .help(
            "give Qualcomm's id for it, its Hexagon version and its VTCM in MB, as in {}; add ,fp16=no if it lacks "
            "that",
            soc_example);
  };
  Soc soc{.name = text};
  std::vector<std::string_view> seen;
  for (const std::string_view field : split(text, ',')) {
    const size_t equals = field.find('=');
    const std::string_view key = field.substr(0, equals), value = equals == field.npos ? "" : field.substr(equals + 1);
    if (std::ranges::count(seen, key)) throw refusal(fmt::format("{} is given twice", key));
    seen.push_back(key);
    if (int* number = key == "id" ? &soc.id : key == "arch" ? &soc.arch : key == "vtcm" ? &soc.vtcm_mb : nullptr) {
      // The library counts VTCM in bytes, in 32 bits.
      if (!parse_number(value, *number) || *number < 1 || *number > 4095)
        throw refusal(fmt::format("{} must be a number from 1 to 4095", key));
    } else if (key == "fp16") {
      if (value != "yes" && value != "no") throw refusal("fp16 must be yes or no");
      soc.fp16 = value == "yes";
    } else {
      throw refusal(fmt::format("'{}' is not id, arch, vtcm or fp16", key));
    }
  }
  if (!soc.id || !soc.arch || !soc.vtcm_mb) throw refusal("it needs id, arch and vtcm");
  for (const Soc& known : known_socs()) {
    if (known.id != soc.id) continue;
    // The library goes by the id alone, so the runtime would be told of another architecture than the binary's.
    if (known.arch != soc.arch) throw refusal(fmt::format("id {} is {}, with arch {}", soc.id, known.name, known.arch));
    soc.estimates = known.estimates;
    soc.fp16 &= known.fp16;
  }
  return soc;
}

}  // namespace

const std::vector<Soc>& known_socs() {
  // Name, id, architecture, VTCM, fp16, estimates.
  static const std::vector<Soc> socs = {
      {"SM8350", 30, 68, 4},
      {"SA8295", 39, 68, 8},
      {"SA8540", 62, 68, 8, true, true},
      {"QCM6490", 93, 68, 2, false},
      {"SM8450", 36, 69, 8},
      {"SM8475", 42, 69, 8},
      {"SXR2230P", 53, 69, 8},
      {"SM8550", 43, 73, 8},
      {"SM8635", 68, 73, 4, false},
      {"SM7675", 70, 73, 4, false},
      {"SC8380XP", 60, 73, 8},
      {"SA8255", 52, 73, 8, true, true},
      {"QCS9100", 77, 73, 8, true, true},
      {"SXR1230P", 45, 73, 2, false},
      {"SSG2115P", 46, 73, 2, false},
      {"SSG2125P", 58, 73, 2, false},
      {"SM8650", 57, 75, 8},
      {"SM8750", 69, 79, 8},
      {"SXR2330P", 75, 79, 8},
      {"SM8850", 87, 81, 8},
      {"SM8845", 97, 81, 8},
      {"SC8480XP", 88, 81, 8},
      {"SA8797", 72, 81, 16, true, true},
      {"SAR2230P", 95, 81, 4, false, true},
      {"SW6100", 96, 81, 4, false},
  };
  return socs;
}

Soc find_soc(const std::string& text) {
  if (text.find('=') != text.npos) return described_soc(text);
  std::string name = text;
  for (char& letter : name) letter = static_cast<char>(std::toupper(static_cast<unsigned char>(letter)));
  for (const Soc& soc : known_socs())
    if (soc.name == name) return soc;
  throw Error("unknown SoC '{}'", text).help("pick one from `ptec socs`, or describe yours, as in {}", soc_example);
}

}  // namespace ptec::qnn
