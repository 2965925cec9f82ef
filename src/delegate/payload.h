// The payload of a partition for our engine. Nothing in it is trusted.
#pragma once

#include <functional>

#include "ir/graph.h"

namespace ptec::fb::engine {
struct Graph;
}

namespace ptec::delegate {

constexpr const char* backend_id = "PtecBackend";
constexpr uint32_t payload_version = 1;

// Whether a payload may have such a node.
bool fits_payload(const Op& op);

// Finds named data by its key. Large weights are loaded only when they are used.
using LoadData = std::function<Bytes()>;
using FindData = std::function<LoadData(const std::string& key)>;

class Payload {
 public:
  struct Symbol {
    std::string name;
    int64_t lower, upper;
  };

  // Refuses one that is damaged, or of a later version.
  explicit Payload(const Bytes& bytes);
  const fb::engine::Graph& root() const;
  size_t input_count() const;
  const std::vector<Symbol>& symbols() const { return symbols_; }

  // With these sizes in place of the symbols.
  Body graph(const FindData& find, const Shape& sizes) const;
  Body graph(const FindData& find) const;

 private:
  Bytes bytes_;
  std::vector<Symbol> symbols_;
};

}  // namespace ptec::delegate
