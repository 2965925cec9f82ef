#pragma once

#include "api/model.h"
#include "ir/method.h"

namespace ptec {

// The graph's inputs, from arrays that are matched and converted as Model::run describes.
Tensors graph_inputs(const Method& method, const Arrays& arrays);
Arrays output_arrays(const Method& method, const Tensors& results);
// Refuses if the export has none.
Arrays example_arrays(const Method& method);

}  // namespace ptec
