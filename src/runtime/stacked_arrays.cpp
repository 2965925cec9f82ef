#include "runtime/stacked_arrays.h"

#include <algorithm>

#include "runtime/ports.h"

namespace ptec::inline runtime {
namespace {

size_t arrays_in_call(const Method& method, const Arrays& arrays, SampleUse use) {
  // In a list of dicts, the names come round again.
  if (!are_in_order(arrays))
    return std::ranges::find(arrays.begin() + 1, arrays.end(), arrays[0].name, &Array::name) - arrays.begin();
  const size_t inputs = method.graph->inputs().size();
  const size_t numbers =
      std::ranges::count_if(method.inputs, [](const Port& port) { return port.literal && number_of(*port.literal); });
  if (inputs == 0 || arrays.size() <= inputs || arrays.size() % inputs != 0 || arrays.size() == inputs + numbers)
    return arrays.size();
  // A .npz is one call, so when a model is run, spare arrays there are more likely a mistake.
  if (!arrays[0].name.empty() && use == SampleUse::running) return arrays.size();
  for (size_t k = inputs; k < arrays.size(); ++k)
    if (const Array& first = arrays[k % inputs];
        arrays[k].dtype != first.dtype || arrays[k].sizes.size() != first.sizes.size())
      return arrays.size();
  return inputs;
}

// An array, and the input that it is for.
struct Given {
  // Whether all after the array's first axis fits the input's axes from `axis` on.
  bool fits_from(int64_t axis) const {
    if (std::ssize(sizes) - 1 != type.rank() - axis || sizes.empty()) return false;
    if (port.at_most || (port.rgb && (axis == 0 || type.rank() == 4))) return true;
    return std::equal(sizes.begin() + 1, sizes.end(), type.shape.begin() + axis,
                      [](int64_t size, const Size& wanted) { return !wanted.is_static() || wanted == size; });
  }

  const Ints& sizes;
  const Type& type;
  const Port& port;
};

void add_rows(StackedCall call, int64_t total, const Size& batch, std::vector<StackedCall>& calls) {
  call.form = StackedCall::in_rows;
  for (; call.first_row < total; call.first_row += batch.upper()) {
    call.rows = std::clamp(total - call.first_row, batch.lower(), batch.upper());
    call.repeated_rows = std::max<int64_t>(call.first_row + call.rows - total, 0);
    calls.push_back(call);
  }
}

// False if the arrays are not stacked.
bool add_stacked(const Method& method, const Arrays& arrays, SampleUse use, StackedCall call,
                 std::vector<StackedCall>& calls) {
  const std::vector<const Array*> matched = match_arrays(method.inputs, arrays);
  std::vector<Given> given;
  for (size_t k = 0; k < matched.size(); ++k)
    if (!method.inputs[k].literal)
      given.push_back({matched[k]->sizes, method.graph->inputs()[given.size()].type(), method.inputs[k]});
  if (given.empty() || given[0].sizes.empty()) return false;
  const int64_t total = given[0].sizes[0];
  const auto all_fit_from = [&](int64_t axis) {
    return std::ranges::all_of(given, [&](const Given& x) { return x.fits_from(axis) && x.sizes[0] == total; });
  };
  if (all_fit_from(0)) {
    if (total == 0 || std::ranges::all_of(given, [](const Given& x) { return product(x.sizes) == 0; }))
      throw Error("it is empty").help("leave it out");
    call.form = StackedCall::at_index;
    for (; call.first_row < total; ++call.first_row) calls.push_back(call);
    return true;
  }
  if (!all_fit_from(1) || given[0].type.rank() < 2 || product(given[0].sizes) == 0) return false;
  const Size& batch = given[0].type.size(0);
  const bool shared = std::ranges::all_of(given, [&](const Given& x) { return x.type.size(0) == batch; });
  if (!shared || batch.upper() < 1 || total <= batch.upper()) return false;
  // Calibration only needs to see every row. Someone who runs the model may be finding out what it refuses.
  if (use == SampleUse::running && (!batch.is_static() || given[0].port.at_most || total % batch.value() != 0))
    return false;
  add_rows(call, total, batch, calls);
  return true;
}

}  // namespace

Arrays StackedCall::cut_from(const Arrays& all) const {
  require(first_array + arrays <= all.size(), "it has changed while it was in use");
  const std::span<const Array> own = std::span(all).subspan(first_array, arrays);
  Arrays cut(own.begin(), own.end());
  const bool in_order = are_in_order(all);
  for (Array& array : cut) {
    if (in_order) array.name.clear();
    if (form == whole || array.sizes.empty()) continue;
    const int64_t total = array.sizes[0];
    require(first_row < total, "its arrays differ in length");
    const uint64_t row_bytes = array.data.size() / total;
    array.sizes[0] = rows;
    if (form == at_index) array.sizes.erase(array.sizes.begin());
    const Tensor part(array.dtype, array.sizes);
    for (int64_t row = 0; row < rows; ++row)
      std::ranges::copy(array.data.span().subspan(std::min(first_row + row, total - 1) * row_bytes, row_bytes),
                        part.data() + row * row_bytes);
    array.data = part.bytes();
  }
  return cut;
}

std::vector<StackedCall> stacked_calls(const Method& method, const Arrays& arrays, SampleUse use) {
  if (arrays.empty()) return {StackedCall{}};
  std::vector<StackedCall> calls;
  const size_t step = arrays_in_call(method, arrays, use);
  for (size_t first = 0; first < arrays.size(); first += step) {
    const StackedCall call{.first_array = first, .arrays = std::min(step, arrays.size() - first)};
    if (!add_stacked(method, call.cut_from(arrays), use, call, calls)) calls.push_back(call);
  }
  return calls;
}

}  // namespace ptec::inline runtime
