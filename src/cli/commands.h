// What each command does, apart from the parsing of its flags, which is slow to compile.
#pragma once

#include "api/compile.h"

namespace ptec::cli {

// A mistake on the command line.
struct UsageError {
  std::string message;
};

struct Arguments {
  std::string model, output;
  std::vector<std::string> models, inputs;
  std::vector<std::string> bounds, shapes, constants, samples, kept_float, layer_schemes, io;
  CompileOptions options;
  int threads = 0;
  double seconds = 1;
  bool graph = false, json = false, profile = false;
};

void compile(const Arguments& arguments);
void run(const Arguments& arguments);
void bench(const Arguments& arguments);
void inspect(const Arguments& arguments);
void ops(const Arguments& arguments);
void socs(const Arguments& arguments);

}  // namespace ptec::cli
