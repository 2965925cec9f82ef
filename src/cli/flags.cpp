#include "cli/flags.h"

#include <algorithm>

#include "base/file.h"
#include "base/parse.h"
#include "base/paths.h"
#include "base/text.h"
#include "cli/help.h"

namespace ptec::cli {
namespace {

// "NAME=1,2.5,true", or "NAME=any other text".
ConstantMethod constant_of(const std::string& text) {
  const size_t equals = text.find('=');
  if (equals == std::string::npos) throw UsageError{text + " is not of the form get_max_seq_len=128"};
  ConstantMethod method{text.substr(0, equals)};
  const std::string value = text.substr(equals + 1);
  for (const std::string_view part : split(value, ',')) {
    int64_t whole = 0;
    double fraction = 0;
    if (part == "true" || part == "false")
      method.values.emplace_back(part == "true");
    else if (parse_number(part, whole))
      method.values.emplace_back(whole);
    else if (parse_number(part, fraction))
      method.values.emplace_back(fraction);
    else
      return {method.name, {value}};
  }
  return method;
}

// Makes the flag for one option, by the type of its field.
class FlagMaker {
 public:
  FlagMaker(Call& call, const Option& option) : call_(call), option_(option) {}

  void operator()(bool* target) const {
    if (!option_.value.empty()) return add_word(*target);
    call_.add(std::string(option_.flag), std::string(option_.about), *target).keyword = option_.keyword;
  }
  void operator()(std::optional<bool>* target) const {
    add([target](const std::string&) { *target = true; });
    const std::string opposite = fmt::format("--no-{}", option_.flag.substr(2));
    call_.add(opposite, "", "Do not", [target](const std::string&) { *target = false; }).keyword = option_.keyword;
  }
  void operator()(const Option::Integer& number) const {
    std::visit(
        [&]<class T>(T* target) { add(integer(*target, static_cast<T>(number.least), static_cast<T>(number.most))); },
        number.target);
  }
  void operator()(std::optional<double>* target) const { add(real(*target)); }
  void operator()(std::string* target) const {
    add([target](const std::string& text) { *target = text; });
  }
  void operator()(std::vector<std::string>* target) const {
    add([target](const std::string& text) { target->push_back(text); }, Flag::repeated);
  }
  void operator()(std::vector<int64_t>* sizes) const {
    add([sizes](const std::string& text) { *sizes = named_sizes(text, "256 or 480x640").second; });
  }
  void operator()(std::vector<double>* numbers) const {
    add([numbers](const std::string& text) {
      for (const std::string_view part : split(text, ','))
        if (!parse_number(part, numbers->emplace_back()))
          throw UsageError{text + " is not of the form 0.5 or 0.485,0.456,0.406"};
    });
  }
  void operator()(Option::Bounds* bounds) const {
    const auto take = [bounds](const std::string& text) {
      const auto [name, sizes] = named_sizes(text, "tokens:1=256");
      if (sizes.size() != 1) throw UsageError{"takes one size", "repeat it for several axes"};
      (*bounds)[name] = sizes[0];
    };
    add(take, Flag::repeated);
  }
  void operator()(Option::Shapes* shapes) const {
    const auto take = [shapes](const std::string& text) {
      if (!shapes->insert(named_sizes(text, "image=1,3,224,224")).second)
        throw UsageError{"is given twice for one input, which only compile takes"};
    };
    add(take, Flag::repeated);
  }
  void operator()(Option::Targets* targets) const {
    const auto take = [targets](const std::string& text) {
      const size_t equals = text.find('=');
      if (equals == std::string::npos || !parse_number(text.substr(equals + 1), (*targets)[text.substr(0, equals)]))
        throw UsageError{text + " is not of the form top1=0.98"};
    };
    add(take, Flag::repeated);
  }
  void operator()(Option::LayerSchemes* schemes) const {
    const auto take = [schemes](const std::string& text) {
      const size_t equals = text.rfind('=');
      if (equals == std::string::npos) throw UsageError{text + " is not of the form 'head.*=int8-weights'"};
      require_one_of(quantize_choices().schemes, text.substr(equals + 1));
      schemes->emplace_back(text.substr(0, equals), text.substr(equals + 1));
    };
    add(take, Flag::repeated);
  }
  void operator()(Option::FloatLayers layers) const {
    add([layers](const std::string& pattern) { layers.schemes->emplace_back(pattern, "float"); }, Flag::repeated);
  }
  void operator()(std::vector<Source>* samples) const {
    add([samples](const std::string& text) { samples->push_back(source_of(text)); }, Flag::many);
  }
  void operator()(std::vector<ConstantMethod>* constants) const {
    add([constants](const std::string& text) { constants->push_back(constant_of(text)); }, Flag::repeated);
  }

 private:
  void add(Flag::Take take, Flag::Count count = Flag::once) const {
    Flag& flag =
        call_.add(std::string(option_.flag), std::string(option_.value), std::string(option_.about), std::move(take));
    flag.takes(count).one_of(option_.choices).keyword = option_.keyword;
  }

  // Several switches are words after one flag, as in --io uint8,channels-last.
  void add_word(bool& target) const {
    const bool is_first = call_.flags.back().names != option_.flag;
    Flag& flag =
        is_first ? call_.add(std::string(option_.flag), "FORM,...", "", [](const std::string&) {}) : call_.flags.back();
    flag.takes(Flag::repeated).separator = ',';
    flag.about += fmt::format("{}{}", is_first ? "" : ". ", option_.about);
    flag.choices.emplace_back(option_.value);
    flag.take = [earlier = flag.take, word = option_.value, &target](const std::string& text) {
      earlier(text);
      target |= text == word;
    };
  }

  Call& call_;
  const Option& option_;
};

}  // namespace

std::pair<std::string, std::vector<int64_t>> named_sizes(const std::string& text, const char* example) {
  const size_t equals = text.rfind('=');
  std::string list = text.substr(equals + 1);
  std::replace(list.begin(), list.end(), 'x', ',');
  std::vector<int64_t> sizes;
  for (const std::string_view part : split(list, ','))
    if (!parse_number(part, sizes.emplace_back()) || sizes.back() < 0)
      throw UsageError{fmt::format("{} is not of the form {}", text, example)};
  return {equals == std::string::npos ? "" : text.substr(0, equals), sizes};
}

Source source_of(const std::string& text) {
  const size_t equals = text.find('=');
  if (equals == std::string::npos || !folder_part(text.substr(0, equals)).empty() || file_exists(text)) return {text};
  return {text.substr(equals + 1), text.substr(0, equals)};
}

void add_model(Call& call, std::string& path) {
  call.add("model", "MODEL.pt2|.pte", "A file from torch.export.save, or an ExecuTorch program", path).required();
}

void add_threads(Call& call, int& threads) {
  call.add("--threads", "N", "The most to use; the default, 0, is one for each CPU", integer(threads, 0, 4096));
}

void add_options(Call& call, const OptionTable& table) {
  for (const OptionGroup& group : table) {
    call.group = group.title;
    for (const Option& option : group.options)
      if (!option.flag.empty()) std::visit(FlagMaker(call, option), option.field);
  }
}

void report_on_samples(Call& call, SampleOptions& options) {
  options.say = without_repeats([&](const std::string& line, bool is_warning) {
    if (is_warning || !call.console.quiet)
      call.console.tell(fmt::format("{}{}\n", is_warning ? "warning: " : "", printable(line)));
  });
}

void finish_options(Call& call, CompileOptions& options) {
  std::vector<std::string_view> given;
  for (const Flag& flag : call.flags)
    if (flag.given) given.push_back(flag.keyword);
  complete(options, given);
  const OptionTable table = compile_options(options);
  if (const Option* unmet = first_unmet(table, options, given)) {
    const Flag& flag = *std::ranges::find_if(
        call.flags, [&](const Flag& each) { return each.given && each.keyword == unmet->keyword; });
    throw UsageError{flag.name() + " needs " +
                     (unmet->needs == Option::Needs::scheme ? "--quantize" : "--backend " + npu_backend())};
  }
  report_on_samples(call, options.load.samples);
  options.progress = [&](std::string_view task, size_t so_far, size_t total) {
    call.console.progress(task, so_far, total);
  };
}

}  // namespace ptec::cli
