#pragma once

#include <map>
#include <optional>
#include <vector>

namespace ptec::inline importing {

// A map that can go back to an earlier state, in a time that follows the changes and not its size.
template <class T>
class UndoableMap {
 public:
  auto find(int key) const { return entries_.find(key); }
  auto end() const { return entries_.end(); }
  bool contains(int key) const { return entries_.contains(key); }
  T& operator[](int key) {
    const auto [entry, added] = entries_.try_emplace(key);
    history_.emplace_back(key, added ? std::nullopt : std::optional(entry->second));
    return entry->second;
  }

  size_t mark() const { return history_.size(); }
  void undo_to(size_t mark) {
    for (; history_.size() > mark; history_.pop_back()) {
      auto& [key, earlier] = history_.back();
      if (earlier)
        entries_[key] = std::move(*earlier);
      else
        entries_.erase(key);
    }
  }

 private:
  std::map<int, T> entries_;
  std::vector<std::pair<int, std::optional<T>>> history_;
};

}  // namespace ptec::inline importing
