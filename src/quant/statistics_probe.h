// Knows a value by what it holds when the model is given a made-up input, the probe. A pass or an importer may change
// a value's place, name and layout, but if it changes that, then it is another value.
#pragma once

#include "quant/calibrate.h"

namespace ptec::inline quant {

// One input of the probe: noise between two limits. It is not a sample, so that a file holds none of the user's data.
struct ProbeInput {
  Ints sizes;
  double low = 0, high = 0;
};

// Of a value's elements, in any order. All but the counts are of the finite ones.
struct Moments {
  uint64_t count = 0, finite = 0;
  double low = 0, high = 0, mean = 0, mean_magnitude = 0, rms = 0;
};

struct Fingerprints {
  template <class T>
  struct Named {
    std::string name;  // The module and the op in the source. It decides between values that the probe makes alike.
    T seen;
  };
  std::vector<ProbeInput> probe;  // Empty stands for the export's example.
  // By place, as in Statistics.
  std::map<uint32_t, Named<Moments>> values;
  std::map<uint32_t, Named<Channels>> layers;
};

// A graph, with what it takes to run the probe on it.
struct Probed {
  const Graph& graph;
  std::vector<Constant> example_inputs;
  bool every_position = false;  // As in Wanted.
};

// The probe has the sizes of `sample`. There are no fingerprints if the model takes neither that nor its example.
Fingerprints take_fingerprints(const Probed& model, const Tensors& sample, const Statistics& statistics);
// Carries statistics over from the graph that `fingerprints` were taken of. Nothing if it gave other results.
std::optional<Statistics> match_by_probe(const Statistics& saved, const Fingerprints& fingerprints,
                                         const Probed& model);

}  // namespace ptec::inline quant
