// What each kind of instruction does to a method's memory.
#pragma once

#include "import/call.h"
#include "import/pte/memory.h"
#include "import/pte/program.h"

namespace ptec::inline importing {

// The runtime's ops on numbers, and its views. False if the call is none of them.
bool import_prim(const pte::KernelCall& call, Memory& memory, Symbols& symbols);
// Likewise for the attention and cache kernels of language models.
bool import_llama_kernel(const pte::KernelCall& call, Memory& memory);
// Any other kernel, through the importer of its ATen op.
void import_kernel(const pte::KernelCall& call, Memory& memory, ImportState& state);
// The shapes of a kernel's results, for the importers that take them from the export. Empty for the others.
std::vector<Shape> result_shapes(std::string_view name, Call& call, size_t count);

}  // namespace ptec::inline importing
