#include "verify/weights.h"

#include <algorithm>

#include "backends/registry.h"
#include "verify/judge.h"

namespace ptec::inline verification {
namespace {

struct WeightUse {
  pte::Blob blob;
  int64_t count;  // Of its elements.
  Origin layer;
};

// A method as its weights, and an outline of all that decides their form.
class Layout {
 public:
  Layout(const pte::Program& program, const pte::Method& method) : program_(program), method_(method) {
    for (int at = 0; at < std::ssize(method.instructions); ++at) {
      if (const auto* kernel = std::get_if<pte::KernelCall>(&method.instructions[at])) {
        outline.push_back(kernel->full_name());
        for (const int index : kernel->args) add_argument(index, origin(&pte::Notes::instructions, at));
      } else if (const auto* call = std::get_if<pte::DelegateCall>(&method.instructions[at])) {
        add_payload(*call);
      }
    }
  }

  std::vector<WeightUse> uses;
  std::vector<std::string> outline;

 private:
  Origin origin(const std::map<int, pte::Notes::Layer> pte::Notes::* layers, int64_t key) const {
    const pte::Notes::Layer* layer = method_.notes ? pte::layer_at(*method_.notes.*layers, key) : nullptr;
    return layer ? Origin{printable(layer->module), layer->op} : Origin{};
  }

  void add_argument(int index, const Origin& layer) {
    const auto* tensor = std::get_if<pte::Tensor>(&method_.values[index]);
    if (!tensor || !tensor->blob || tensor->offset) return;
    uses.push_back({program_.blobs[*tensor->blob], product(tensor->sizes), layer});
    outline.push_back(fmt::format("argument {}[{}] of {}", tensor->dtype, join(tensor->sizes), layer.module));
  }

  pte::Blob blob_of(const PayloadOp::Data& data, const pte::Delegate& delegate) const {
    if (!data.key.empty()) {
      if (!program_.named.contains(data.key)) throw pte::missing_key(data.key);
      return program_.blobs[program_.named.at(data.key)];
    }
    if (delegate.embedded.empty()) return {data.bytes.size(), [bytes = data.bytes] { return bytes; }};
    // Until it is written, a payload has only the room for these.
    return program_.blobs[delegate.embedded.at(data.bytes.data() - delegate.payload.data())];
  }

  void add_payload(const pte::DelegateCall& call) {
    const pte::Delegate& delegate = method_.delegates[call.delegate];
    const std::optional<std::vector<PayloadOp>> ops = outline_of(delegate);
    if (!ops) throw Error("ptec cannot see into a payload of {}", delegate.backend);
    for (const PayloadOp& op : *ops) {
      const Origin layer = origin(&pte::Notes::handles, op.debug_handle);
      outline.push_back("op " + op.form);
      for (const PayloadOp::Operand& operand : op.operands) {
        outline.push_back(fmt::format("operand {} of {}", operand.form, layer.module));
        if (operand.argument && *operand.argument < call.inputs.size())
          add_argument(call.inputs[*operand.argument], layer);
        for (const PayloadOp::Data& data : operand.data)
          uses.push_back({blob_of(data, delegate), operand.elements, layer});
      }
    }
  }

  const pte::Program& program_;
  const pte::Method& method_;
};

// Those of `wanted` whose bytes the same module does not use in `stored`.
std::vector<WeightUse> missing_from(const Layout& stored, const Layout& wanted) {
  std::multimap<std::pair<std::string, int64_t>, const pte::Blob*> unmatched;
  for (const WeightUse& use : stored.uses) unmatched.emplace(std::pair(use.layer.module, use.count), &use.blob);
  std::vector<WeightUse> missing;
  for (const WeightUse& use : wanted.uses) {
    const Bytes right = use.blob.load();
    const auto [first, last] = unmatched.equal_range({use.layer.module, use.count});
    const auto found = std::find_if(first, last, [&](const auto& entry) {
      const Bytes bytes = entry.second->load();
      const bool same = bytes.text().starts_with(right.text());  // A stored blob may have padding.
      bytes.release();
      return same;
    });
    right.release();
    if (found == last)
      missing.push_back(use);
    else
      unmatched.erase(found);
  }
  return missing;
}

}  // namespace

WeightComparison compare_weights(const StoredProgram& program, const std::function<pte::Program()>& compile_again) {
  const pte::Method& method = program.method();
  if (!method.notes) return {.reason = "another compiler wrote the program, and lays them out in its own way"};
  if (is_sealed(method)) return {.reason = "those for the NPU are inside Qualcomm's binary"};
  if (!method.notes->scheme.empty() && method.notes->scheme != "fp16")
    return {.reason = fmt::format("the program was quantized as {}", method.notes->scheme)};
  try {
    const pte::Program twin = compile_again();
    const Layout wanted(twin, twin.methods[0]), stored(program.program(), method);
    const std::vector<WeightUse> missing = missing_from(stored, wanted);
    if (missing.empty()) return {Verification::Weights::equal};
    if (wanted.outline == stored.outline)
      return {.verdict = Verification::Weights::different, .layer = missing[0].layer};
    return {.reason =
                fmt::format("the program is not laid out as ptec would compile this export now, and holds {} of {} "
                            "in the same form; it was compiled with other options, or by another release",
                            wanted.uses.size() - missing.size(), counted(std::ssize(wanted.uses), "constant"))};
  } catch (const Error& error) {
    return {.reason = "that takes a compile with the same options, and with these it stops: " + error.message};
  }
}

}  // namespace ptec::inline verification
