// The QNN partitions of a program that was read back, whoever wrote it. They run on Qualcomm's emulator of the NPU.
#pragma once

#include "formats/pte/pte.h"
#include "ir/graph.h"

namespace ptec::qnn {

// Adds one op that does the delegate's call. Inputs and outputs are in the order of the call's arguments, with their
// axes in memory order. `libraries` is as for find_libraries(). Nothing is loaded or checked until the op first runs.
Values import_call(const pte::Delegate& delegate, const std::string& method, ptec::Graph& graph, const Values& inputs,
                   const Types& outputs, const std::string& libraries, bool any_version = false);

// Such as "SM8650 (Hexagon v75), fp16", or what is wrong with the delegate's options.
std::string describe(const pte::Delegate& delegate);

// Refuses one that is only for a device.
void require_emulable(const pte::Delegate& delegate);

}  // namespace ptec::qnn
