#include "python/convert.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "base/process.h"

namespace ptec::python {
namespace {

nb::handle find(const nb::dict& given, const char* key) {
  const nb::handle value = PyDict_GetItemString(given.ptr(), key);
  return value.is_none() ? nb::handle() : value;
}

template <class T>
void convert(nb::handle value, const char* name, T& target) {
  if (value && !nb::try_cast(value, target))
    throw nb::type_error(fmt::format("{} cannot be {}", name, nb::repr(value).c_str()).c_str());
}

template <class T>
void read(const nb::dict& given, const char* key, T& target) {
  convert(find(given, key), key, target);
}

void read_quantization(const nb::dict& given, QuantizeOptions& options) {
  read(given, "quantize", options.scheme);
  if (const nb::handle samples = find(given, "samples")) options.samples = sources_of(samples);
  read(given, "group_size", options.group_size);
  read(given, "layers", options.layer_schemes);
  read(given, "min_snr", options.min_snr);
  read(given, "ranges", options.ranges);
  read(given, "without", options.without);
  read(given, "statistics", options.statistics);
  read(given, "save_statistics", options.save_statistics);
}

void read_npu(const nb::dict& given, NpuOptions& options) {
  read(given, "soc", options.soc);
  read(given, "qnn_libs", options.libraries);
  read(given, "qnn_any_version", options.any_version);
  read(given, "performance", options.performance_mode);
  read(given, "optimization", options.optimization);
  read(given, "share_weights", options.share_weights);
  if (const nb::handle check = find(given, "check")) options.check = nb::cast<bool>(check);
  read(given, "keep_cpu", options.keep_cpu);
}

void read_debug(const nb::dict& given, DebugOptions& options) {
  read(given, "skip_passes", options.skip);
  read(given, "dump_after", options.dump);
  read(given, "verify_passes", options.verify_each);
  read(given, "time_passes", options.time);
  if (const nb::handle log = find(given, "log"))
    options.log = [log](const std::string& lines) {
      const nb::gil_scoped_acquire gil;
      log(text(lines));
    };
}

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

LoadOptions load_options(const nb::dict& given) {
  LoadOptions options;
  read(given, "bounds", options.bounds);
  read(given, "shapes", options.shapes);
  read(given, "dtype", options.dtype);
  read(given, "custom_ops", options.custom_ops);
  read(given, "drop_checks", options.drop_checks);
  read(given, "context", options.context);
  read(given, "chunk", options.chunk);
  read(given, "all_logits", options.all_logits);
  read(given, "method", options.method);
  read(given, "weights", options.weights);
  read(given, "qnn_libs", options.qnn_libraries);
  read(given, "qnn_any_version", options.qnn_any_version);
  read(given, "on", options.on);
  read(given, "python", options.python);
  return options;
}

CompileOptions compile_options(const nb::dict& given) {
  CompileOptions options;
  options.load = load_options(given);
  // Here it names a file to write.
  options.weights = std::exchange(options.load.weights, "");
  read(given, "backend", options.backend);
  read(given, "require_full", options.require_full);
  read(given, "verify", options.verify);
  read(given, "profile", options.profile);
  read(given, "list_ops", options.list_ops);
  read(given, "runtime", options.runtime);
  read(given, "state", options.state);
  read(given, "report", options.report);
  read(given, "uint8_io", options.uint8_io);
  read(given, "channels_last_io", options.channels_last_io);
  read(given, "bicubic_as_bilinear", options.bicubic_as_bilinear);
  if (const nb::handle constants = find(given, "constants"))
    for (const nb::handle entry : constants) {
      ConstantMethod& method = options.constants.emplace_back();
      convert(nb::object(entry[0]), "a constant's name", method.name);
      convert(nb::object(entry[1]), "a constant", method.values);
    }
  read_quantization(given, options.quantize);
  read_npu(given, options.npu);
  read_debug(given, options.debug);
  if (const nb::handle progress = find(given, "progress"))
    options.progress = [progress](std::string_view task, size_t done, size_t total) {
      const nb::gil_scoped_acquire gil;
      progress(text(task), done, total);
    };
  return options;
}

CompileOptions engine_options(const nb::dict& given) {
  CompileOptions options{.load = load_options(given)};
  read_quantization(given, options.quantize);
  options.backend = backend_for(options.quantize.scheme);
  return options;
}

BenchOptions bench_options(const nb::dict& given) {
  BenchOptions options{.load = load_options(given)};
  read_quantization(given, options.quantize);
  read(given, "threads", options.threads);
  read(given, "seconds", options.seconds);
  read(given, "profile", options.profile);
  read(given, "prompt", options.prompt);
  read(given, "generate", options.generate);
  read(given, "depth", options.depth);
  return options;
}

GenerateOptions generate_options(const nb::dict& given) {
  GenerateOptions options;
  read(given, "max_tokens", options.max_tokens);
  read(given, "temperature", options.sampling.temperature);
  read(given, "top_k", options.sampling.top_k);
  read(given, "top_p", options.sampling.top_p);
  read(given, "seed", options.sampling.seed);
  read(given, "stop_tokens", options.stop_tokens);
  return options;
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
