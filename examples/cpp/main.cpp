// Compiles the digits model to int8, and prints the digit that it reads in each image.
#include <ptec/ptec.h>

#include <algorithm>
#include <cstdio>

int main(int argc, char** argv) {
  if (argc != 3) {
    std::fputs("usage: digits FOLDER OUTPUT.pte\n", stderr);
    return 2;
  }
  const std::string folder = argv[1], program = argv[2];
  try {
    ptec::CompileOptions options;
    options.quantize.scheme = "int8";
    options.quantize.samples.emplace_back().path = folder + "/calibration.npz";
    std::fputs(ptec::compile(folder + "/model.pt2", program, options).summary().c_str(), stderr);

    ptec::Model model(program);
    const ptec::Array scores = model.run(ptec::read_npz(folder + "/images.npz")).at(0);
    const auto* row = reinterpret_cast<const float*>(scores.data.data());
    for (int64_t image = 0; image < scores.sizes[0]; ++image, row += scores.sizes[1])
      std::printf("%td", std::max_element(row, row + scores.sizes[1]) - row);
    std::puts("");
  } catch (const ptec::Error& error) {
    std::fprintf(stderr, "error: %s\n", error.describe().c_str());
    return 1;
  }
}
