#include <schemas/flat_tensor_generated.h>
#include <schemas/program_generated.h>

#include <algorithm>
#include <set>

#include "formats/pte/flat.h"
#include "formats/pte/pte.h"
#include "formats/sniff.h"

namespace ptec::pte {
namespace {

namespace fp = fb::program;
namespace ft = fb::flat_tensor;

constexpr size_t highest_rank = 16;

template <class T>
const T& at(const std::vector<T>& list, uint64_t index, const char* what) {
  require(index < list.size(), "it is damaged: there is no {} {}", what, index);
  return list[index];
}
template <class T>
const T& at(const flatbuffers::Vector<flatbuffers::Offset<T>>* list, uint64_t index, const char* what) {
  require(list && index < list->size(), "it is damaged: there is no {} {}", what, index);
  return *list->Get(index);
}

// A flatbuffer, and the segments that follow it.
struct Container {
  Container(const Bytes& whole, std::string_view header, uint64_t base_at, bool (*verify)(flatbuffers::Verifier&))
      : file(whole) {
    if (file.size() >= base_at + 8 && file.slice(8, 4).text() == header) base = file.read<uint64_t>(base_at);
    if (base > file.size()) throw Error("it is cut short").help("copy or download it again");
    head = file.slice(0, base ? base : file.size());
    require(head.size() < FLATBUFFERS_MAX_BUFFER_SIZE, "it is damaged: its index is too large");
    if (reinterpret_cast<uintptr_t>(head.data()) % 16) head = Bytes::copy_of(head.span());
    if (!is_sound(head, verify)) throw Error("it is damaged").help("copy or download it again");
  }
  std::vector<Bytes> segments(const flatbuffers::Vector<flatbuffers::Offset<fb::DataSegment>>* list) const {
    std::vector<Bytes> all;
    for (size_t k = 0; list && k < list->size(); ++k) {
      const fb::DataSegment* segment = list->Get(k);
      if (segment->offset() > file.size() - base || segment->size() > file.size() - base - segment->offset())
        throw Error("it is cut short").help("copy or download it again");
      all.push_back(file.slice(base + segment->offset(), segment->size()));
    }
    return all;
  }
  Bytes inside(const flatbuffers::Vector<uint8_t>* data) const {
    return data ? head.slice(reinterpret_cast<const std::byte*>(data->data()) - head.data(), data->size()) : Bytes();
  }

  Bytes file, head;
  uint64_t base = 0;
};

class Reader : FlatCopier {
 public:
  Reader(const Bytes& file, uint64_t weights_size)
      : FlatCopier(file.size() + weights_size), file_(file, "eh00", 24, fp::VerifyProgramBuffer) {
    source_ = fp::GetProgram(file_.head.data());
    if (source_->version() != 0) throw Error("it has format version {}", source_->version()).help("update ptec");
    segments_ = file_.segments(source_->segments());
    for (const fp::NamedData* entry : tables(source_->named_data()))
      program_.named[text(entry->key())] = blob(at(segments_, entry->segment_index(), "segment"));
  }

  void add_weights(const Bytes& file) {
    require(file.size() >= 8 && file.slice(4, 4).text() == ft::FlatTensorIdentifier(), "it is not a .ptd file");
    const Container weights(file, "FH01", 32, ft::VerifyFlatTensorBuffer);
    const ft::FlatTensor& index = *ft::GetFlatTensor(weights.head.data());
    const std::vector<Bytes> segments = weights.segments(index.segments());
    for (const ft::NamedData* entry : tables(index.named_data()))
      program_.named.emplace(text(entry->key()), blob(at(segments, entry->segment_index(), "segment")));
  }

  Program finish() {
    for (const fp::ExecutionPlan* plan : tables(source_->execution_plan())) program_.methods.push_back(method(*plan));
    return std::move(program_);
  }

 private:
  int blob(const Bytes& bytes) {
    const auto [entry, added] = blobs_.try_emplace({bytes.data(), bytes.size()}, program_.blobs.size());
    if (added)
      program_.blobs.push_back({bytes.size(), [bytes] { return bytes; }, mix_hash(bytes.size(), entry->second)});
    return entry->second;
  }

  Bytes subsegment(const fp::SubsegmentOffsets& table, uint32_t index, uint64_t size) const {
    const auto& offsets = present(table.offsets());
    require(index < offsets.size(), "it is damaged: there is no constant {}", index);
    uint64_t offset = 0;
    std::memcpy(&offset, offsets.Data() + index * sizeof(offset), sizeof(offset));
    return at(segments_, table.segment_index(), "segment").slice(offset, size);
  }

  std::optional<int> data_of(const fp::Tensor& source, uint64_t size) {
    const fp::ExtraTensorInfo* extra = source.extra_tensor_info();
    if (extra && extra->location() == fp::TensorDataLocation::EXTERNAL) {
      const std::string key = text(extra->fully_qualified_name());
      const auto found = program_.named.find(key);
      if (found == program_.named.end()) {
        // The program can still be inspected.
        program_.blobs.push_back({size, [key]() -> Bytes { throw missing_key(key); }});
        return static_cast<int>(program_.blobs.size()) - 1;
      }
      return blob(program_.blobs[found->second].load().slice(0, size));
    }
    const uint32_t index = source.data_buffer_idx();
    if (index == 0) return std::nullopt;
    if (source.allocation_info())
      return blob(
          subsegment(at(source_->mutable_data_segments(), extra ? extra->mutable_data_segments_idx() : 0, "segment"),
                     index, size));
    if (const auto* table = source_->constant_segment(); table && table->offsets() && table->offsets()->size() > 0)
      return blob(subsegment(*table, index, size));
    return blob(file_.inside(at(source_->constant_buffer(), index, "constant").storage()).slice(0, size));
  }

  // Arena k lies from ends[k - 1] to ends[k].
  Tensor tensor(const fp::Tensor& source, const Ints& ends) {
    require(!source.sizes() || source.sizes()->size() <= highest_rank, "it has a tensor of over {} axes", highest_rank);
    Tensor made{dtype_of(static_cast<int>(source.scalar_type())), items<int64_t>(source.sizes()),
                items<int64_t>(source.dim_order()), source.shape_dynamism() != fp::TensorShapeDynamism::STATIC};
    require(std::ranges::is_permutation(made.dim_order, range(0, std::ssize(made.sizes))) &&
                std::ranges::all_of(made.sizes, [](int64_t size) { return size >= 0; }) && source.storage_offset() == 0,
            "it is damaged: a tensor has sizes [{}] in the order [{}]", join(made.sizes), join(made.dim_order));
    check_sizes(made.sizes);
    const uint64_t size = checked_mul(product(made.sizes), byte_size(made.dtype));
    made.blob = data_of(source, size);
    if (const fp::AllocationDetails* place = source.allocation_info()) {
      const uint64_t id = place->memory_id(),
                     offset = uint64_t{place->memory_offset_high()} << 32 | place->memory_offset_low();
      const uint64_t room = at(ends, id, "arena") - at(ends, id - 1, "arena");
      require(offset <= room && size <= room - offset, "it is damaged: a tensor lies outside its arena");
      made.offset = ends[id - 1] + offset;
    }
    return made;
  }

  template <class T>
  std::vector<int> indices(const flatbuffers::Vector<T>* list, int least = 0) {
    std::vector<int> checked;
    for (const int64_t each : items<int64_t>(list)) checked.push_back(index(each, least));
    return checked;
  }
  int index(int64_t number, int least = 0) const {
    require(number >= least && number < value_count_, "it is damaged: there is no value {}", number);
    return static_cast<int>(number);
  }

  Value value(const fp::EValue& source, const Ints& arenas) {
    if (const auto* v = source.val_as_Tensor()) return tensor(*v, arenas);
    if (const auto* v = source.val_as_Int()) return int64_t{v->int_val()};
    if (const auto* v = source.val_as_Bool()) return v->bool_val();
    if (const auto* v = source.val_as_Double()) return v->double_val();
    if (const auto* v = source.val_as_String()) return text(v->string_val());
    if (const auto* v = source.val_as_IntList()) return IntList{indices(v->items())};
    if (const auto* v = source.val_as_DoubleList()) return items<double>(v->items());
    if (const auto* v = source.val_as_BoolList()) return items<bool>(v->items());
    if (const auto* v = source.val_as_TensorList()) return TensorList{indices(v->items())};
    if (const auto* v = source.val_as_OptionalTensorList()) return OptionalTensorList{indices(v->items(), -1)};
    require(source.val_type() == fp::KernelTypes::Null, "it is damaged: a value is of no known kind");
    return Null{};
  }

  void add_chain(const fp::Chain& chain, const fp::ExecutionPlan& plan, Method& method) {
    const int64_t first = std::ssize(method.instructions);
    const std::vector<const fp::Instruction*> steps = tables(chain.instructions());
    for (const fp::Instruction* step : steps) {
      Instruction& made = method.instructions.emplace_back();
      if (const auto* call = step->instr_args_as_KernelCall()) {
        const fp::Operator& op = at(plan.operators(), call->op_index(), "operator");
        made = KernelCall{text(op.name()), text(op.overload()), indices(call->args())};
      } else if (const auto* delegate = step->instr_args_as_DelegateCall()) {
        at(method.delegates, delegate->delegate_index(), "delegate");
        made = DelegateCall{delegate->delegate_index(), indices(delegate->args())};
      } else if (const auto* jump = step->instr_args_as_JumpFalseCall()) {
        const int to = jump->destination_instruction();
        require(to >= 0 && to <= std::ssize(steps), "it is damaged: there is no instruction {}", to);
        made = JumpFalse{index(jump->cond_value_index()), static_cast<int>(first + to)};
      } else if (const auto* move = step->instr_args_as_MoveCall()) {
        made = Move{index(move->move_from()), index(move->move_to())};
      } else {
        // Freeing a tensor changes no result.
        const int freed = index(present(step->instr_args_as_FreeCall()).value_index());
        made = Move{freed, freed};
      }
    }
  }

  Delegate delegate(const fp::BackendDelegate& source) {
    const auto& place = present(source.processed());
    Delegate made{text(source.id()),
                  place.location() == fp::DataLocation::SEGMENT
                      ? at(segments_, place.index(), "segment")
                      : file_.inside(at(source_->backend_delegate_data(), place.index(), "payload").data())};
    for (const fp::CompileSpec* spec : tables(source.compile_specs()))
      made.specs.emplace_back(text(spec->key()), file_.inside(spec->value()));
    return made;
  }

  Method method(const fp::ExecutionPlan& plan) {
    Method made{text(plan.name())};
    Ints arenas = items<int64_t>(plan.non_const_buffer_sizes());
    for (size_t k = 0; k < arenas.size(); ++k) {
      require(k == 0 || arenas[k] >= 0, "it is damaged: an arena has a negative size");
      if (k > 1) made.arena_starts.push_back(made.arena_size);
      made.arena_size = arenas[k] = k == 0 ? 0 : checked_add(arenas[k - 1], arenas[k]);
    }
    value_count_ = plan.values() ? plan.values()->size() : 0;
    for (const fp::EValue* each : tables(plan.values())) made.values.push_back(value(*each, arenas));
    made.inputs = indices(plan.inputs());
    made.outputs = indices(plan.outputs());
    for (const fp::BackendDelegate* each : tables(plan.delegates())) made.delegates.push_back(delegate(*each));
    for (const fp::Chain* chain : tables(plan.chains())) add_chain(*chain, plan, made);
    if (const fp::ContainerMetadata* specs = plan.container_meta_type()) {
      made.in_spec = text(specs->encoded_inp_str());
      made.out_spec = text(specs->encoded_out_str());
    }
    if (const auto* last = made.values.empty() ? nullptr : std::get_if<std::string>(&made.values.back()))
      made.notes = parse_notes(*last);
    if (made.notes &&
        (made.notes->inputs.size() != made.inputs.size() || made.notes->outputs.size() != made.outputs.size()))
      made.notes.reset();
    return made;
  }

  Container file_;
  const fp::Program* source_;
  std::vector<Bytes> segments_;
  std::map<std::pair<const std::byte*, size_t>, int> blobs_;
  Program program_;
  int64_t value_count_ = 0;  // Of the method that is being read.
};

}  // namespace

std::vector<std::string> kernels_of(const Program& program) {
  std::set<std::string> names;
  for (const Method& method : program.methods)
    for (const Instruction& instruction : method.instructions)
      if (const auto* call = std::get_if<KernelCall>(&instruction)) names.insert(call->full_name());
  return {names.begin(), names.end()};
}

DType dtype_of(int64_t type) {
  using enum DType;
  static const std::map<int64_t, DType> dtypes{{0, u8},       {1, i8},    {2, i16}, {3, i32}, {4, i64},
                                               {5, f16},      {6, f32},   {7, f64}, {9, c64}, {10, c128},
                                               {11, boolean}, {15, bf16}, {27, u16}};
  const auto found = dtypes.find(type);
  require(found != dtypes.end(), "it has a tensor of scalar type {}, which is not supported", type);
  return found->second;
}

Error missing_key(std::string_view key) {
  return Error("its weight {} is in another file", key)
      .help("add --weights FILE.ptd, with the file that was written with it");
}

Program read(const Bytes& file, const Bytes& weights) {
  if (sniff(file) != FileKind::pte)
    throw wrong_kind(file, "an ExecuTorch program", "pass the .pte that ptec compile or ExecuTorch wrote");
  Reader reader(file, weights.size());
  if (weights.data()) within("its weights", [&] { reader.add_weights(weights); });
  return reader.finish();
}

}  // namespace ptec::pte
