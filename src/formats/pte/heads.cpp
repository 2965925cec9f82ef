// The flatbuffers of a .pte and a .ptd. Children are made one statement at a time, never as sibling arguments, whose
// order of evaluation, and so of bytes, would depend on the compiler.
#include <schemas/flat_tensor_generated.h>
#include <schemas/program_generated.h>

#include <algorithm>
#include <tuple>
#include <utility>

#include "formats/pte/layout.h"

namespace ptec::pte {
namespace {

namespace fp = fb::program;
namespace ft = fb::flat_tensor;
using Builder = flatbuffers::FlatBufferBuilder;
using flatbuffers::Offset;

fb::ScalarType scalar_type(DType dtype) {
  using enum fb::ScalarType;
  constexpr fb::ScalarType types[] = {BOOL, BYTE, CHAR, SHORT, UINT16, INT, LONG, HALF, BFLOAT16, FLOAT, DOUBLE};
  ensure(!is_complex(dtype), "a program has no complex tensors");
  return types[static_cast<int>(dtype)];
}

template <class T>
Offset<flatbuffers::Vector<T>> narrowed(Builder& builder, const Ints& numbers) {
  for (const int64_t number : numbers) ensure(number >= 0 && std::in_range<T>(number), "a tensor's sizes fit a .pte");
  return builder.CreateVector(std::vector<T>(numbers.begin(), numbers.end()));
}

auto write_segments(Builder& builder, const Area& area) {
  std::vector<Offset<fb::DataSegment>> segments;
  for (const Segment& each : area.segments) segments.push_back(fb::CreateDataSegment(builder, each.offset, each.size));
  return builder.CreateVector(segments);
}

// Both formats put a header of their own inside the flatbuffer, after the root offset and the identifier.
Bytes with_header(const Builder& builder, std::string_view magic, uint32_t gap, std::vector<uint64_t> fields,
                  uint64_t data_size) {
  const uint64_t base = align_up(builder.GetSize() + gap, 64);
  fields.insert(fields.end(), {base, data_size});
  const uint32_t root = flatbuffers::ReadScalar<uint32_t>(builder.GetBufferPointer()) + gap;
  const uint32_t length = 8 + 8 * fields.size();
  const std::shared_ptr<std::byte> memory = allocate(base);
  std::byte* head = memory.get();
  std::memset(head, 0, base);
  std::memcpy(head, &root, 4);
  std::memcpy(head + 4, builder.GetBufferPointer() + 4, 4);
  std::memcpy(head + 8, magic.data(), 4);
  std::memcpy(head + 12, &length, 4);
  std::memcpy(head + 16, fields.data(), 8 * fields.size());
  std::memcpy(head + 8 + gap, builder.GetBufferPointer() + 8, builder.GetSize() - 8);
  return {memory, {head, base}};
}

class HeadWriter {
 public:
  HeadWriter(const Program& program, const Layout& layout) : program_(program), layout_(layout) {}

  Bytes program_head() {
    std::vector<Offset<fp::ExecutionPlan>> plans;
    for (const Method& method : program_.methods) plans.push_back(write_method(method));
    std::vector<Offset<fp::NamedData>> named;
    for (const auto& [key, index] : program_.named)
      if (const Placement& blob = layout_.blobs[index]; !blob.external)
        named.push_back(fp::CreateNamedData(out_, out_.CreateString(key), blob.segment));
    const auto plan_list = out_.CreateVector(plans);
    const auto segments = write_segments(out_, layout_.program);
    const auto constants = fp::CreateSubsegmentOffsetsDirect(out_, Layout::constant_segment, &layout_.constant_offsets);
    const auto initial = fp::CreateSubsegmentOffsetsDirect(out_, Layout::initial_segment, &layout_.initial_offsets);
    const auto initial_list = out_.CreateVector(&initial, 1);
    const auto named_list = out_.CreateVector(named);
    const auto buffers = out_.CreateVector(std::vector<Offset<fp::Buffer>>());
    const auto payloads = out_.CreateVector(std::vector<Offset<fp::BackendDelegateInlineData>>());
    fp::FinishProgramBuffer(
        out_, fp::CreateProgram(out_, 0, plan_list, buffers, payloads, segments, constants, initial_list, named_list));
    return with_header(out_, "eh00", 32, {out_.GetSize() + 32}, layout_.program.size);
  }

  // Follows program_head(), which finds the keys.
  Bytes weights_head() const {
    Builder out;
    std::vector<Offset<ft::NamedData>> named;
    for (const auto& [key, blob] : program_.named)
      if (!external_keys_.contains(blob) || key != blob_key(program_, blob))
        named.push_back(ft::CreateNamedData(out, out.CreateString(key), layout_.blobs[blob].segment));
    for (const auto& [blob, keys] : external_keys_)
      for (const auto& [type, key] : keys) {
        const auto sizes = narrowed<int32_t>(out, std::get<1>(type));
        const auto order = narrowed<uint8_t>(out, std::get<2>(type));
        const auto layout = ft::CreateTensorLayout(out, scalar_type(std::get<0>(type)), sizes, order);
        named.push_back(ft::CreateNamedData(out, out.CreateString(key), layout_.blobs[blob].segment, layout));
      }
    const auto segments = write_segments(out, layout_.weights);
    ft::FinishFlatTensorBuffer(out, ft::CreateFlatTensor(out, 0, segments, out.CreateVector(named)));
    return with_header(out, "FH01", 48, {48, out.GetSize()}, layout_.weights.size);
  }

 private:
  // An entry of a .ptd has one type, so a blob that is seen as several gets further keys to the same segment.
  const std::string& external_key(const Tensor& tensor) {
    auto& keys = external_keys_[*tensor.blob];
    std::string key = blob_key(program_, *tensor.blob);
    if (!keys.empty()) key += fmt::format(".{}", keys.size());
    return keys.try_emplace({tensor.dtype, tensor.sizes, tensor.dim_order}, key).first->second;
  }

  Offset<fp::Tensor> table(const Tensor& tensor) {
    const auto sizes = narrowed<int32_t>(out_, tensor.sizes);
    const auto order = narrowed<uint8_t>(out_, tensor.dim_order);
    Offset<fp::AllocationDetails> allocation;
    if (tensor.offset) {
      // Arenas count from 1.
      const auto arena = std::ranges::upper_bound(arena_starts_, *tensor.offset) - arena_starts_.begin();
      const uint64_t offset = *tensor.offset - arena_starts_[arena - 1];
      allocation = fp::CreateAllocationDetails(out_, arena, offset, offset >> 32);
    }
    Offset<fp::ExtraTensorInfo> extra;
    uint32_t data = 0;
    if (tensor.blob) {
      const Placement& blob = layout_.blobs[*tensor.blob];
      data = tensor.offset ? blob.initial_index : blob.constant_index;
      if (blob.external)
        extra = fp::CreateExtraTensorInfo(out_, 0, out_.CreateString(external_key(tensor)),
                                          fp::TensorDataLocation::EXTERNAL);
    }
    const auto dynamism = tensor.dynamic ? fp::TensorShapeDynamism::DYNAMIC_BOUND : fp::TensorShapeDynamism::STATIC;
    return fp::CreateTensor(out_, scalar_type(tensor.dtype), 0, sizes, order, data, allocation, dynamism, extra);
  }
  auto table(Null) { return fp::CreateNull(out_); }
  auto table(bool value) { return fp::CreateBool(out_, value); }
  auto table(int64_t value) { return fp::CreateInt(out_, value); }
  auto table(double value) {
    // -0.0 equals the default, and would be left out.
    out_.ForceDefaults(true);
    const auto result = fp::CreateDouble(out_, value);
    out_.ForceDefaults(false);
    return result;
  }
  auto table(const std::string& text) { return fp::CreateString(out_, out_.CreateString(text)); }
  auto table(const IntList& list) {
    return fp::CreateIntList(out_, out_.CreateVector(Ints(list.items.begin(), list.items.end())));
  }
  auto table(const std::vector<double>& list) { return fp::CreateDoubleList(out_, out_.CreateVector(list)); }
  auto table(const std::vector<bool>& list) { return fp::CreateBoolList(out_, out_.CreateVector(list)); }
  auto table(const TensorList& list) { return fp::CreateTensorList(out_, out_.CreateVector(list.items)); }
  auto table(const OptionalTensorList& list) {
    return fp::CreateOptionalTensorList(out_, out_.CreateVector(list.items));
  }

  auto table(const KernelCall& call) {
    const auto [entry, added] = operator_indices_.try_emplace({call.name, call.overload}, operators_.size());
    if (added) operators_.push_back(fp::CreateOperatorDirect(out_, call.name.c_str(), call.overload.c_str()));
    return fp::CreateKernelCall(out_, entry->second, out_.CreateVector(call.args));
  }
  auto table(const DelegateCall& call) {
    std::vector<int> args = call.inputs;
    args.insert(args.end(), call.outputs.begin(), call.outputs.end());
    return fp::CreateDelegateCall(out_, call.delegate, out_.CreateVector(args));
  }
  auto table(const JumpFalse& jump) { return fp::CreateJumpFalseCall(out_, jump.condition, jump.destination); }
  auto table(const Move& move) { return fp::CreateMoveCall(out_, move.from, move.to); }

  template <class T>
  Offset<fp::EValue> as_value(Offset<T> value) {
    return fp::CreateEValue(out_, fp::KernelTypesTraits<T>::enum_value, value.Union());
  }
  template <class T>
  Offset<fp::Instruction> as_instruction(Offset<T> call) {
    return fp::CreateInstruction(out_, fp::InstructionArgumentsTraits<T>::enum_value, call.Union());
  }

  Offset<fp::ExecutionPlan> write_method(const Method& method) {
    operators_.clear();
    operator_indices_.clear();
    arena_starts_ = method.arena_starts;
    arena_starts_.insert(arena_starts_.begin(), 0);
    std::vector<Offset<fp::EValue>> values;
    bool has_arena = false;
    for (const Value& value : method.values) {
      values.push_back(std::visit([this](const auto& each) { return as_value(table(each)); }, value));
      if (const auto* tensor = std::get_if<Tensor>(&value); tensor && tensor->offset) has_arena = true;
    }
    if (method.notes) values.push_back(as_value(table(to_text(*method.notes))));
    std::vector<Offset<fp::Instruction>> steps;
    for (const Instruction& step : method.instructions)
      steps.push_back(std::visit([this](const auto& each) { return as_instruction(table(each)); }, step));
    std::vector<Offset<fp::BackendDelegate>> delegates;
    for (const Delegate& delegate : method.delegates) {
      std::vector<Offset<fp::CompileSpec>> specs;
      for (const auto& [key, value] : delegate.specs) {
        // A backend may read the value in place, as a flatbuffer.
        out_.ForceVectorAlignment(value.size(), 1, 16);
        const auto bytes = out_.CreateVector(reinterpret_cast<const uint8_t*>(value.data()), value.size());
        specs.push_back(fp::CreateCompileSpec(out_, out_.CreateString(key), bytes));
      }
      const auto payload = fp::CreateBackendDelegateDataReference(out_, fp::DataLocation::SEGMENT,
                                                                  layout_.payload_segments.at(&delegate));
      delegates.push_back(fp::CreateBackendDelegateDirect(out_, delegate.backend.c_str(), payload, &specs));
    }
    const std::vector<int> none;
    const std::vector chains{fp::CreateChainDirect(out_, &none, &none, &steps)};
    const auto specs = fp::CreateContainerMetadataDirect(out_, method.in_spec.c_str(), method.out_spec.c_str());
    Ints arenas{0};
    for (size_t k = 0; has_arena && k < arena_starts_.size(); ++k) {
      const uint64_t end = k + 1 < arena_starts_.size() ? arena_starts_[k + 1] : method.arena_size;
      arenas.push_back(end - arena_starts_[k] + Layout::over_read);
    }
    return fp::CreateExecutionPlanDirect(out_, method.name.c_str(), specs, &values, &method.inputs, &method.outputs,
                                         &chains, &operators_, &delegates, &arenas);
  }

  const Program& program_;
  const Layout& layout_;
  Builder out_;
  std::map<int, std::map<std::tuple<DType, Ints, Ints>, std::string>> external_keys_;
  // Of the method that is being written.
  std::vector<uint64_t> arena_starts_;
  std::vector<Offset<fp::Operator>> operators_;
  std::map<std::pair<std::string_view, std::string_view>, int> operator_indices_;
};

}  // namespace

Heads write_heads(const Program& program, const Layout& layout, bool separate_weights) {
  HeadWriter writer(program, layout);
  return {writer.program_head(), separate_weights ? writer.weights_head() : Bytes()};
}

}  // namespace ptec::pte
