// --statistics and --save-statistics.
#pragma once

#include "quant/statistics_file.h"

namespace ptec::inline compiler {

// What a file of statistics is for, and what its user should be told.
struct StatisticsUse {
  // With `fills_gaps`, the samples stand in for whatever the file has no entry for.
  Statistics load(const std::string& path, bool fills_gaps);
  void save(const Statistics& statistics, OutputFile& file);

  const std::string& model_path;
  Probed model;
  const Samples& samples;
  std::vector<std::string> warnings;
};

}  // namespace ptec::inline compiler
