#pragma once

#include <numeric>
#include <vector>

namespace ptec {

// Numbers from 0, each at first a set of its own.
class DisjointSets {
 public:
  explicit DisjointSets(int count) : leader_(count) { std::iota(leader_.begin(), leader_.end(), 0); }
  // The member that stands for the set.
  int find(int id) {
    while (leader_[id] != id) id = leader_[id] = leader_[leader_[id]];
    return id;
  }
  // `b`'s leader leads both.
  void join(int a, int b) { leader_[find(a)] = find(b); }

 private:
  std::vector<int> leader_;
};

}  // namespace ptec
