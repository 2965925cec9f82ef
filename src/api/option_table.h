#pragma once

#include <variant>

#include "api/compile.h"

namespace ptec::inline api {

// A row says how one option is written and what it sets. The command's flags and help, and Python's keywords and
// documentation, are all made from these.
struct Option {
  using Bounds = std::map<std::string, int64_t>;
  using Shapes = std::map<std::string, std::vector<int64_t>>;
  using Targets = std::map<std::string, double>;
  using LayerSchemes = std::vector<std::pair<std::string, std::string>>;
  // Patterns that are added to the layers' schemes, as "float".
  struct FloatLayers {
    LayerSchemes* schemes;
  };
  struct Integer {
    std::variant<int*, int64_t*> target;
    int64_t least = 0, most = INT64_MAX;
  };
  // A bool's flag gives it the opposite of its default. An optional one has a second flag, with no-.
  using Field = std::variant<bool*, std::optional<bool>*, Integer, std::optional<double>*, std::string*,
                             std::vector<std::string>*, std::vector<int64_t>*, std::vector<double>*, Bounds*, Shapes*,
                             Targets*, LayerSchemes*, FloatLayers, std::vector<Source>*, std::vector<ConstantMethod>*>;
  enum class Needs : uint8_t { nothing, scheme, npu };

  std::string_view keyword;  // In Python.
  std::string_view flag;     // Empty if only Python has it.
  // What the help calls the flag's value. For a bool, it is the word after a flag that several share.
  std::string_view value;
  std::string_view about;
  Field field;
  std::vector<std::string> choices;
  Needs needs = Needs::nothing;
};

struct OptionGroup {
  std::string_view title;
  std::vector<Option> options;
};
using OptionTable = std::vector<OptionGroup>;

// Each points into its argument.
// How an export, a checkpoint or a program is read.
OptionTable load_options(LoadOptions& options);
// What runs a program.
OptionTable runtime_options(LoadOptions& options);
// How pictures and sound become inputs.
OptionTable sample_options(SampleOptions& options);
OptionTable quantize_options(QuantizeOptions& options);
// All that compile() takes.
OptionTable compile_options(CompileOptions& options);

// Fills in what follows from the keywords that were `given`: a scheme picks its backend, and samples for an NPU mean
// fp16.
void complete(CompileOptions& options, const std::vector<std::string_view>& given);
// The first option of those that means nothing without another, which is not there.
const Option* first_unmet(const OptionTable& table, const CompileOptions& options,
                          const std::vector<std::string_view>& given);

}  // namespace ptec::inline api
