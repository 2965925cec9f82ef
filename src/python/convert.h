// Python's values to ptec's and back. The package's own Python code is the only caller.
#pragma once

#include <nanobind/nanobind.h>

#include <deque>

#include "api/bench.h"
#include "api/generate.h"

// In place of nanobind's own, which refuses the str that Python makes of a path that is not UTF-8.
template <>
struct nanobind::detail::type_caster<std::string> {
  NB_TYPE_CASTER(std::string, const_name("str"))

  bool from_python(handle source, uint32_t, cleanup_list*) noexcept {
    const object encoded = steal(PyUnicode_AsEncodedString(source.ptr(), "utf-8", "surrogateescape"));
    if (!encoded.is_valid()) return PyErr_Clear(), false;
    value.assign(PyBytes_AsString(encoded.ptr()), PyBytes_Size(encoded.ptr()));
    return true;
  }
  static handle from_cpp(const std::string& text, rv_policy, cleanup_list*) noexcept {
    return PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "surrogateescape");
  }
};

namespace ptec::python {

namespace nb = nanobind;

// A name from a model may be any bytes.
nb::str text(std::string_view bytes);

// These take a dict of the package's keywords. One that is absent or None keeps its default, and an unknown one is a
// TypeError.
LoadOptions read_load_options(const nb::dict& given);
// The callbacks borrow from `given`.
CompileOptions read_compile_options(const nb::dict& given);
// For a model that is run rather than written.
CompileOptions read_engine_options(const nb::dict& given);
BenchOptions read_bench_options(const nb::dict& model, const nb::dict& timing);
GenerateOptions read_generate_options(const nb::dict& given);
// (keyword, what it does, choices) for each.
nb::list describe_compile_options();
// From (path, method, shapes) for each.
std::vector<Source> sources_of(nb::handle list);

// Lends Python's memory to the library. Make and destroy it with the GIL held.
class Loans {
 public:
  Loans() = default;
  Loans(const Loans&) = delete;
  Loans& operator=(const Loans&) = delete;
  ~Loans();

  // From (dtype, sizes, contiguous buffer) for each.
  Arrays arrays(nb::handle list);

 private:
  std::deque<Py_buffer> views_;
};

// The same form. These are copies, since a result may be a weight, or state, that Python must not write to.
nb::list list_of(const Arrays& arrays);

// Does `work` without the GIL. Signals' handlers still run, and what it throws becomes the package's exceptions.
void released(const std::function<void()>& work);

}  // namespace ptec::python
