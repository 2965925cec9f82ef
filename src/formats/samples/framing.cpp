#include "formats/samples/framing.h"

#include <algorithm>
#include <cmath>

#include "base/text.h"

namespace ptec::picture {
namespace {

bool has_sizes(const Framing& framing) { return framing.exact.height > 0 || framing.shortest_edge > 0; }

// Rounded as transformers and torchvision round.
Extent by_edges(Extent picture, int64_t shortest_edge, int64_t longest_edge) {
  const auto shorter = static_cast<double>(std::min(picture.height, picture.width));
  const auto longer = static_cast<double>(std::max(picture.height, picture.width));
  auto edge = static_cast<double>(shortest_edge);
  if (const auto most = static_cast<double>(longest_edge); most > 0 && longer / shorter * edge > most)
    edge = most * shorter / longer;
  if (std::nearbyint(edge) == shorter) return picture;
  const int64_t first = std::max<int64_t>(std::llrint(edge), 1), second = static_cast<int64_t>(edge * longer / shorter);
  return picture.width < picture.height ? Extent{second, first} : Extent{first, second};
}

// The picture, with its shape kept, so that it just covers the frame or just fits inside.
Extent to_frame(Extent picture, Extent frame, bool covers) {
  const bool is_wider = picture.width * frame.height > picture.height * frame.width;
  const auto in_proportion = [](int64_t edge, int64_t to, int64_t from) {
    return std::max<int64_t>((edge * to + from / 2) / from, 1);
  };
  if (is_wider == covers) return {frame.height, in_proportion(picture.width, frame.height, picture.height)};
  return {in_proportion(picture.height, frame.width, picture.width), frame.width};
}

int64_t centring_offset(int64_t scaled, int64_t frame, bool to_even) {
  if (scaled <= frame) return (frame - scaled) / 2;
  const int64_t margin = scaled - frame;
  return -(to_even ? std::llrint(static_cast<double>(margin) / 2) : margin / 2);
}

std::string extent_text(Extent extent) {
  const auto edge = [](int64_t size) { return size > 0 ? std::to_string(size) : "any"; };
  return edge(extent.height) + 'x' + edge(extent.width);
}

}  // namespace

std::string describe(const Framing& framing) {
  constexpr std::string_view verbs[] = {"stretched", "centre cropped", "padded", "letterboxed"};
  const bool has_frame = framing.frame != Extent{};
  std::vector<std::string> steps;
  if (framing.exact.height > 0) steps.push_back("resized to " + extent_text(framing.exact));
  if (framing.shortest_edge > 0) steps.push_back(fmt::format("shorter edge to {}", framing.shortest_edge));
  if (framing.longest_edge > 0) steps.push_back(fmt::format("longer edge at most {}", framing.longest_edge));
  if (has_frame && steps.empty() && framing.scales && framing.fit != Fit::stretch) steps.emplace_back("scaled");
  if (has_frame)
    steps.push_back(fmt::format("{} to {}", verbs[static_cast<int>(framing.fit)], extent_text(framing.frame)));
  if (steps.empty()) return "at their own sizes";
  steps.emplace_back(filter_names[static_cast<int>(framing.filter)]);
  return join(steps);
}

Placing place(Extent picture, const Framing& framing) {
  Extent scaled = picture;
  if (framing.shortest_edge > 0) scaled = by_edges(picture, framing.shortest_edge, framing.longest_edge);
  if (framing.exact.height > 0) scaled = framing.exact;
  check_extent(scaled);
  const Extent frame{framing.frame.height > 0 ? framing.frame.height : scaled.height,
                     framing.frame.width > 0 ? framing.frame.width : scaled.width};
  check_extent(frame);
  if (framing.fit == Fit::stretch) return {frame, frame};

  const bool crops = framing.fit == Fit::crop;
  const bool sticks_out = scaled.height > frame.height || scaled.width > frame.width;
  if ((!has_sizes(framing) && framing.scales) || (sticks_out && !crops)) scaled = to_frame(scaled, frame, crops);
  if (framing.fit == Fit::pad) return {scaled, frame};
  return {scaled, frame, centring_offset(scaled.height, frame.height, framing.centres_as_torchvision),
          centring_offset(scaled.width, frame.width, framing.centres_as_torchvision)};
}

}  // namespace ptec::picture
