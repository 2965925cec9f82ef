#include "delegate/loaded_partition.h"

#include <algorithm>

namespace ptec::delegate {

LoadedPartition::LoadedPartition(const Payload& payload, DataIdentity program, const FindData& find)
    : weights_(ProgramWeights::of(program)), symbols_(payload.symbols()) {
  const std::scoped_lock lock(weights_->loading);
  const Body graph = payload.graph([&](const std::string& key) -> LoadData {
    return [this, key, load = find(key)] { return weights_->stored(key, load); };
  });
  input_types_ = types_of(graph->inputs());
  output_types_ = types_of(graph->outputs());
  inputs_.resize(input_types_.size());
  outputs_.resize(output_types_.size());
  for (const Payload::Symbol& symbol : symbols_) sizes_[symbol.name] = symbol.lower;
  schedule_ = std::make_unique<FixedSchedule>(graph, weights_->packed);
}

// Valid until the next call.
std::span<const int32_t> LoadedPartition::sizes_of(const Type& type) {
  for (int64_t axis = 0; axis < type.rank(); ++axis) {
    const int64_t size = type.shape[axis].evaluate(sizes_);
    require(size >= 0 && size <= INT32_MAX, "a tensor cannot have a size of {}", size);
    evaluated_[axis] = static_cast<int32_t>(size);
  }
  return {evaluated_, type.shape.size()};
}

std::byte* LoadedPartition::checked_data(const Arguments& arguments, size_t k, const Type& type) {
  const Arguments::Tensor given = arguments.tensor(k);
  const std::span<const int32_t> wanted = sizes_of(type);
  const bool is_empty = std::ranges::count(wanted, 0) > 0;
  // Some of the runtime's kernels get the other sizes of an empty result wrong.
  if (given.dtype != type.dtype || (!is_empty && !std::ranges::equal(given.sizes, wanted)))
    throw Error("argument {} is {}[{}], but should be {}[{}]", k, given.dtype,
                join(Ints(given.sizes.begin(), given.sizes.end())), type.dtype,
                join(Ints(wanted.begin(), wanted.end())));
  require(is_empty || given.data, "argument {} has no memory", k);
  return given.data;
}

void LoadedPartition::run(Arguments& arguments, int threads) {
  const size_t first_output = inputs_.size() + symbols_.size();
  require(arguments.count() == first_output + outputs_.size(), "it is called with {} arguments, but takes {}",
          arguments.count(), first_output + outputs_.size());
  for (size_t k = 0; k < symbols_.size(); ++k) {
    const auto& [name, lower, upper] = symbols_[k];
    const int64_t size = arguments.integer(inputs_.size() + k);
    if (size < lower || size > upper)
      throw Error("a size is {}, but the program takes {} to {}", size, lower, upper)
          .help("export the model with a wider range for that axis");
    sizes_.at(name) = size;
  }
  schedule_->check(sizes_);
  for (size_t k = 0; k < inputs_.size(); ++k) inputs_[k] = checked_data(arguments, k, input_types_[k]);
  for (size_t k = 0; k < outputs_.size(); ++k) {
    arguments.resize(first_output + k, sizes_of(output_types_[k]));
    outputs_[k] = checked_data(arguments, first_output + k, output_types_[k]);
  }
  const WorkAreas::Loan loan(*areas_, threads);
  schedule_->run(inputs_, outputs_, sizes_, loan.arena(schedule_->arena_bytes()), loan.workers());
}

}  // namespace ptec::delegate
