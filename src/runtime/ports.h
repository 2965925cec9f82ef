// Between a caller's arrays and a graph's tensors.
#pragma once

#include "ir/method.h"
#include "runtime/array.h"

namespace ptec::inline runtime {

// Nothing for None and for strings.
std::optional<Tensor> number_of(const Literal& literal);
Tensor tensor_of(const Array& array);
Array array_of(std::string name, const Tensor& tensor);

// The graph's inputs, from arrays that are matched and converted as Model::run describes.
Tensors graph_inputs(const Method& method, const Arrays& arrays);
// The sizes that they give its symbols. Refuses inputs that do not fit.
Bindings bind_inputs(const Method& method, const Tensors& inputs);
Arrays output_arrays(const Method& method, const Tensors& results);
// Refuses if the export has none.
Arrays example_arrays(const Method& method);

}  // namespace ptec::inline runtime
