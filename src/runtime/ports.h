// Between a caller's arrays and a graph's tensors.
#pragma once

#include "ir/method.h"
#include "runtime/array.h"
#include "runtime/sample_options.h"

namespace ptec::inline runtime {

// Nothing for None and for strings.
std::optional<Tensor> number_of(const Literal& literal);
Tensor tensor_of(const Array& array);
Array array_of(std::string name, const Tensor& tensor);

// Whether they have no names, or are called arr_0, arr_1, ...
bool are_in_order(const Arrays& arrays);
// The array for each input. Those that the export fixed may be left out, and are then null.
std::vector<const Array*> match_arrays(const std::vector<Port>& ports, const Arrays& arrays);
// The graph's inputs, from arrays that are matched and converted as Model::run describes.
Tensors graph_inputs(const Method& method, const Arrays& arrays, const SampleOptions::Listener& say = nullptr);
// The sizes that they give its symbols. Refuses inputs that do not fit.
Bindings bind_inputs(const Method& method, const Tensors& inputs);
Arrays output_arrays(const Method& method, const Tensors& results);
// Refuses if the export has none.
Arrays example_arrays(const Method& method);

}  // namespace ptec::inline runtime
