#include "formats/pte/layout.h"

namespace ptec::pte {
namespace {

std::vector<Placement> find_uses(const Program& program) {
  std::vector<Placement> blobs(program.blobs.size());
  const auto at = [&](int blob) -> Placement& {
    ensure(blob >= 0 && blob < std::ssize(blobs), "a program refers only to blobs that it has");
    return blobs[blob];
  };
  for (const auto& [key, blob] : program.named) at(blob).named = true;
  for (const Method& method : program.methods)
    for (const Value& value : method.values)
      if (const auto* tensor = std::get_if<Tensor>(&value); tensor && tensor->blob) {
        if (tensor->offset)
          at(*tensor->blob).initial = true;
        else
          at(*tensor->blob).constant = true;
      }
  return blobs;
}

// A cache line's alignment is worth its padding only for larger data.
uint64_t append(Area& area, uint64_t size) {
  const uint64_t offset = align_up(area.size, size < 4096 ? 16 : 64);
  area.size = offset + size;
  return offset;
}

uint32_t add_segment(Area& area, Segment segment) {
  area.segments.push_back(segment);
  return area.segments.size() - 1;
}

}  // namespace

Layout lay_out(const Program& program, bool separate_weights) {
  Layout layout{.blobs = find_uses(program)};
  for (Placement& blob : layout.blobs) blob.external = separate_weights && (blob.constant || blob.named);
  const auto area_of = [&](const Placement& blob) -> Area& { return blob.external ? layout.weights : layout.program; };
  const auto place_if = [&](bool (*chosen)(const Placement&)) {
    for (size_t i = 0; i < layout.blobs.size(); ++i)
      if (Placement& blob = layout.blobs[i]; chosen(blob)) blob.offset = append(area_of(blob), program.blobs[i].size);
  };

  // The constant segment stays resident, so nothing else lies inside it. The runtime may load a segment into memory
  // of just its size, so the bytes that XNNPACK over-reads must be part of it, but they can be the next blob's.
  place_if([](const Placement& blob) { return blob.constant; });
  add_segment(layout.program, {0, layout.program.size + Layout::over_read});
  // Initial values are read piecemeal, so their segment can span the constants.
  place_if([](const Placement& blob) { return !blob.constant && blob.initial; });
  add_segment(layout.program, {0, layout.program.size});
  place_if([](const Placement& blob) { return !blob.constant && !blob.initial && blob.named; });

  for (size_t i = 0; i < layout.blobs.size(); ++i) {
    Placement& blob = layout.blobs[i];
    if (blob.named || blob.external)
      blob.segment = add_segment(area_of(blob), {blob.offset, program.blobs[i].size + Layout::over_read});
    if (blob.external) continue;
    if (blob.constant) {
      blob.constant_index = layout.constant_offsets.size();
      layout.constant_offsets.push_back(blob.offset);
    }
    if (blob.initial) {
      blob.initial_index = layout.initial_offsets.size();
      layout.initial_offsets.push_back(blob.offset);
    }
  }
  std::map<std::pair<const std::byte*, uint64_t>, uint32_t> stored;
  for (const Method& method : program.methods)
    for (const Delegate& delegate : method.delegates) {
      const uint64_t size = delegate.payload.size();
      const auto [entry, added] = stored.try_emplace({delegate.payload.data(), size});
      if (added) entry->second = add_segment(layout.program, {append(layout.program, size), size});
      layout.payload_segments[&delegate] = entry->second;
    }
  layout.program.size += Layout::over_read;
  layout.weights.size += Layout::over_read;
  return layout;
}

}  // namespace ptec::pte
