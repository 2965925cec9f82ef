#include "python/convert.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "api/option_table.h"
#include "base/process.h"
#include "base/text.h"

namespace ptec::python {
namespace {

template <class T>
void convert(nb::handle value, std::string_view name, T& target) {
  if (!nb::try_cast(value, target))
    throw nb::type_error(fmt::format("{} cannot be {}", name, nb::repr(value).c_str()).c_str());
}

// Sets one option, by the type of its field.
struct FieldReader {
  nb::handle value;
  std::string_view name;

  template <class T>
  void operator()(T* target) const {
    convert(value, name, *target);
  }
  void operator()(bool* target) const { *target = static_cast<bool>(nb::bool_(value)); }
  void operator()(std::optional<bool>* target) const { *target = static_cast<bool>(nb::bool_(value)); }
  void operator()(const Option::Integer& number) const { std::visit(*this, number.target); }
  void operator()(std::string* target) const {
    convert(nb::hasattr(value, "__fspath__") ? value.attr("__fspath__")() : nb::borrow(value), name, *target);
  }
  void operator()(std::vector<std::string>* target) const {
    convert(nb::isinstance<nb::str>(value) ? nb::object(nb::make_tuple(value)) : nb::object(nb::list(value)), name,
            *target);
  }
  void operator()(std::vector<int64_t>* target) const { read_numbers(*target); }
  void operator()(std::vector<double>* target) const { read_numbers(*target); }
  void operator()(Option::Bounds* target) const { read_by_input(*target); }
  void operator()(Option::Shapes* target) const { read_by_input(*target); }
  void operator()(Option::Targets* target) const {
    for (const nb::handle entry : items())
      convert(nb::object(entry[1]), name, (*target)[nb::cast<std::string>(entry[0])]);
  }
  void operator()(Option::LayerSchemes* target) const { convert(items(), name, *target); }
  void operator()(Option::FloatLayers layers) const {
    std::vector<std::string> patterns;
    (*this)(&patterns);
    for (const std::string& pattern : patterns) layers.schemes->emplace_back(pattern, "float");
  }
  void operator()(std::vector<Source>* target) const { *target = sources_of(value); }
  void operator()(std::vector<ConstantMethod>* target) const {
    for (const nb::handle entry : items()) {
      ConstantMethod& method = target->emplace_back();
      const nb::object held = entry[1];
      const bool is_list = nb::isinstance<nb::list>(held) || nb::isinstance<nb::tuple>(held);
      convert(nb::object(entry[0]), "a constant's name", method.name);
      convert(is_list ? held : nb::object(nb::make_tuple(held)), "a constant", method.values);
    }
  }

  // One number stands for a list of one.
  template <class T>
  void read_numbers(std::vector<T>& target) const {
    if (T number{}; !nb::hasattr(value, "__len__") && nb::try_cast(value, number))
      target = {number};
    else
      convert(value, name, target);
  }
  nb::list items() const {
    if (!nb::hasattr(value, "items")) throw nb::type_error(fmt::format("{} must be a dict", name).c_str());
    return nb::list(value.attr("items")());
  }
  // The empty name stands for the inputs that are not named.
  template <class Map>
  void read_by_input(Map& target) const {
    if (!nb::hasattr(value, "items")) return convert(value, name, target[""]);
    for (const nb::handle entry : items()) convert(nb::object(entry[1]), name, target[nb::cast<std::string>(entry[0])]);
  }
};

void report_on_samples(SampleOptions& options) {
  options.say = without_repeats([](const std::string& line, bool is_warning) {
    const nb::gil_scoped_acquire gil;
    nb::module_::import_("ptec._options").attr("say")(text(line), is_warning);
  });
}

// A dict of keywords, of which each has to be read.
class Keywords {
 public:
  explicit Keywords(const nb::dict& given) : given_(given) {}

  // Null if it is absent or None.
  nb::handle find(std::string_view keyword) {
    known_.push_back(keyword);
    const nb::handle value = PyDict_GetItemString(given_.ptr(), std::string(keyword).c_str());
    return value && value.is_none() ? nb::handle() : value;
  }
  template <class T>
  void read(std::string_view keyword, T& target) {
    if (const nb::handle value = find(keyword)) convert(value, keyword, target);
  }
  void read(const OptionTable& table) {
    for (const OptionGroup& group : table)
      for (const Option& option : group.options) {
        const nb::handle value = find(option.keyword);
        if (!value) continue;
        std::visit(FieldReader{value, option.keyword}, option.field);
        // An empty list of patterns asks for nothing, but one of samples is still meant as samples.
        const bool is_empty = nb::hasattr(value, "__len__") && nb::len(value) == 0;
        if (!is_empty || std::holds_alternative<std::vector<Source>*>(option.field)) set_.push_back(option.keyword);
      }
  }
  void read(LoadOptions& options) {
    read(load_options(options));
    read(runtime_options(options));
    read(sample_options(options.samples));
    read("python", options.python);
    report_on_samples(options.samples);
  }

  void read_openings(QuantizeOptions& options) {
    if (const nb::handle openings = find("chat_openings"))
      options.chat_openings = [openings] {
        const nb::gil_scoped_acquire gil;
        return nb::cast<std::vector<std::vector<int64_t>>>(openings());
      };
  }

  void refuse_unknown() const {
    for (const auto [key, value] : given_)
      if (const auto name = nb::cast<std::string>(key); std::ranges::count(known_, name) == 0)
        throw nb::type_error(fmt::format("there is no option called {}; there are {}", name, join(known_)).c_str());
  }
  void finish(CompileOptions& options) const {
    refuse_unknown();
    complete(options, set_);
    const OptionTable table = compile_options(options);
    const Option* unmet = first_unmet(table, options, set_);
    if (!unmet) return;
    const std::string need =
        unmet->needs == Option::Needs::scheme ? "quantize" : fmt::format("backend=\"{}\"", npu_backend());
    throw nb::type_error(fmt::format("{} needs {}", unmet->keyword, need).c_str());
  }

 private:
  const nb::dict& given_;
  std::vector<std::string_view> known_, set_;
};

void run_signal_handlers() {
  const nb::gil_scoped_acquire gil;
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

nb::object exception_class(const char* name) { return nb::module_::import_("ptec._errors").attr(name); }

[[noreturn]] void raise(const nb::object& exception) {
  PyErr_SetObject(exception.type().ptr(), exception.ptr());
  throw nb::python_error();
}

}  // namespace

nb::str text(std::string_view bytes) {
  PyObject* decoded = PyUnicode_DecodeUTF8(bytes.data(), static_cast<Py_ssize_t>(bytes.size()), "backslashreplace");
  if (!decoded) throw nb::python_error();
  return nb::steal<nb::str>(decoded);
}

LoadOptions read_load_options(const nb::dict& given) {
  LoadOptions options;
  Keywords keywords(given);
  keywords.read(options);
  keywords.refuse_unknown();
  return options;
}

CompileOptions read_compile_options(const nb::dict& given) {
  CompileOptions options;
  Keywords keywords(given);
  keywords.read(compile_options(options));
  report_on_samples(options.load.samples);
  if (const nb::handle log = keywords.find("log"))
    options.debug.log = [log](const std::string& lines) {
      const nb::gil_scoped_acquire gil;
      log(text(lines));
    };
  if (const nb::handle progress = keywords.find("progress"))
    options.progress = [progress](std::string_view task, size_t done, size_t total) {
      const nb::gil_scoped_acquire gil;
      progress(text(task), done, total);
    };
  if (const nb::handle metrics = keywords.find("metrics"))
    for (const auto [name, metric] : nb::borrow<nb::dict>(metrics))
      options.quantize.metrics[nb::cast<std::string>(name)] = [metric = metric](const Arrays& exact,
                                                                                const Arrays& quantized) {
        const nb::gil_scoped_acquire gil;
        return nb::cast<double>(metric(list_of(exact), list_of(quantized)));
      };
  keywords.read_openings(options.quantize);
  keywords.finish(options);
  return options;
}

CompileOptions read_engine_options(const nb::dict& given) {
  CompileOptions options;
  Keywords keywords(given);
  keywords.read(options.load);
  keywords.read(quantize_options(options.quantize));
  keywords.read_openings(options.quantize);
  keywords.finish(options);
  return options;
}

BenchOptions read_bench_options(const nb::dict& model, const nb::dict& timing) {
  const CompileOptions how = read_engine_options(model);
  BenchOptions options{.load = how.load, .quantize = how.quantize};
  Keywords keywords(timing);
  keywords.read("threads", options.threads);
  keywords.read("seconds", options.seconds);
  keywords.read("profile", options.profile);
  keywords.read("prompt", options.prompt);
  keywords.read("generate", options.generate);
  keywords.read("depth", options.depth);
  keywords.read("sample", options.sample);
  keywords.refuse_unknown();
  return options;
}

GenerateOptions read_generate_options(const nb::dict& given) {
  GenerateOptions options;
  Keywords keywords(given);
  keywords.read("max_tokens", options.max_tokens);
  keywords.read("temperature", options.sampling.temperature);
  keywords.read("top_k", options.sampling.top_k);
  keywords.read("top_p", options.sampling.top_p);
  keywords.read("seed", options.sampling.seed);
  keywords.read("stop_tokens", options.stop_tokens);
  keywords.refuse_unknown();
  return options;
}

nb::list describe_compile_options() {
  CompileOptions options;
  nb::list rows;
  for (const OptionGroup& group : compile_options(options))
    for (const Option& option : group.options)
      rows.append(nb::make_tuple(text(option.keyword), text(option.about), option.choices));
  return rows;
}

std::vector<Source> sources_of(nb::handle list) {
  std::vector<Source> sources;
  for (const nb::handle entry : list) {
    Source& source = sources.emplace_back();
    convert(nb::object(entry[0]), "a path", source.path);
    convert(nb::object(entry[1]), "a method's name", source.method);
    convert(nb::object(entry[2]), "shapes", source.shapes);
  }
  return sources;
}

Loans::~Loans() {
  for (Py_buffer& view : views_) PyBuffer_Release(&view);
}

Arrays Loans::arrays(nb::handle list) {
  Arrays arrays;
  for (const nb::handle entry : list) {
    Py_buffer& view = views_.emplace_back();
    if (PyObject_GetBuffer(nb::object(entry[2]).ptr(), &view, PyBUF_SIMPLE) != 0) throw nb::python_error();
    const std::optional<DType> dtype = parse_dtype(nb::cast<std::string>(entry[0]));
    if (!dtype) throw nb::type_error("there is no such dtype");
    const ByteSpan bytes(static_cast<const std::byte*>(view.buf), view.len);
    arrays.push_back({"", *dtype, nb::cast<std::vector<int64_t>>(entry[1]), {nullptr, bytes}});
  }
  return arrays;
}

nb::list list_of(const Arrays& arrays) {
  nb::list list;
  for (const Array& array : arrays)
    list.append(
        nb::make_tuple(text(to_string(array.dtype)), array.sizes, nb::bytearray(array.data.data(), array.data.size())));
  return list;
}

void released(const std::function<void()>& work) {
  try {
    const nb::gil_scoped_release no_gil;
    const Interruptible interruptible(run_signal_handlers);
    work();
  } catch (const Error& error) {
    nb::list notes;
    for (const std::string& note : error.notes) notes.append(text(note));
    raise(exception_class("Error")(text(error.message), notes, text(error.remedy)));
  } catch (const nb::python_error&) {
    throw;
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& error) {
    raise(exception_class("Bug")(text(printable(error.what()))));
  }
}

}  // namespace ptec::python
