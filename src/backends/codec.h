#pragma once

#include "formats/pte/pte.h"
#include "ir/delegate_arguments.h"

namespace ptec::inline backends {

// One op of a payload, as far as its weights go.
struct PayloadOp {
  struct Data {
    std::string key;  // Among the program's named blobs.
    Bytes bytes;      // Within the payload, if there is no key.
  };
  struct Operand {
    std::string form;  // Text that differs if the type or the sizes do.
    int64_t elements = 0;
    std::optional<size_t> argument;  // Its place among the call's inputs, if it is one.
    std::vector<Data> data;
  };
  uint32_t debug_handle = 0;
  std::string form;
  std::vector<Operand> operands;
};

// Where a vendor's libraries are, and which are accepted.
struct EmulatorOptions {
  std::string libraries;
  bool any_version = false;
};

// Everything that is done with a delegate's payload once it is written, by ptec or by another compiler.
class DelegateCodec {
 public:
  virtual ~DelegateCodec() = default;

  // Throws a Bug unless the runtime can load the payload, and it agrees with its call.
  virtual void verify(const pte::Program& program, const pte::Method& method, const pte::DelegateCall& call) const = 0;
  // Adds what the payload does to the graph, and returns the values of the call's last arguments, which are its
  // outputs.
  virtual Values read_back(const pte::Program& program, const pte::Method& method, const pte::Delegate& delegate,
                           const DelegateArguments& arguments, const EmulatorOptions& options) const = 0;
  // Nothing if the payload's weights cannot be told apart.
  virtual std::optional<std::vector<PayloadOp>> outline(const pte::Delegate&) const { return std::nullopt; }
  // A few words for `inspect`, if there is anything to say.
  virtual std::string describe(const pte::Delegate&) const { return {}; }
  // Why the program should be compiled again, with a sentence for each reason.
  virtual std::vector<std::string> hazards(const pte::Program&) const { return {}; }
  // The path of a library that the stock runtime has to load for its payloads, if any. Refuses one that is missing.
  virtual std::string runtime_library() const { return {}; }
  // Whether its payloads run on a vendor's emulator, in a precision of their own; and that emulator's folder.
  virtual bool is_emulated() const { return false; }
  // Refuses a payload that the emulator cannot run.
  virtual std::string emulator_libraries(const pte::Delegate&, const EmulatorOptions&) const { return {}; }
};

}  // namespace ptec::inline backends
