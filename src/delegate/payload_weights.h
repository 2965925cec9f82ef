// The parts of a payload that say how elements are stored.
#pragma once

#include <schemas/engine_graph_generated.h>

#include "delegate/payload.h"
#include "formats/pte/flat.h"

namespace ptec::delegate {

DType read_dtype(const flatbuffers::String* name);
// With one scale, or null.
std::shared_ptr<const Encoding> read_encoding(const fb::engine::Encoding* stored, DType dtype);
Constant read_weight(const fb::engine::Weight& stored, FlatCopier& copier, const FindData& find);

}  // namespace ptec::delegate
