#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace ptec::inline report {

// The text is the model's own, so escape it before showing it.
struct Transcript {
  struct Segment {
    double start = 0, end = 0;  // In seconds.
    std::string text;           // With the space that it starts with, in a language that has them.
    std::vector<int64_t> tokens;

    // Such as "[00:01.000 --> 00:03.520] Hello.", with no newline.
    std::string line() const;
  };
  std::string file;      // Empty if the sound was in memory.
  std::string language;  // Such as "en". Empty if it was to be detected, and nothing was said.
  double duration = 0;   // Of the sound, in seconds.
  double seconds = 0;    // That transcribing took.
  std::vector<Segment> segments;

  std::string text() const;
  std::string summary() const;
  std::string json() const;
};

}  // namespace ptec::inline report
