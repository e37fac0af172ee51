// Reads a digit that is drawn in a text file. It shows the C++ API: load, inspect, and run on memory of our own.
#include <algorithm>
#include <array>
#include <cstdint>
#include <exception>
#include <fstream>
#include <iostream>
#include <stdexcept>
#include <string>
#include <tenon/tenon.hpp>

namespace {

constexpr std::int64_t side = 16;
using Pixels = std::array<float, side * side>;

/// Any mark but a space or a dot is ink.
Pixels read_drawing(const std::string& file) {
  std::ifstream stream(file);
  if (!stream) {
    throw std::runtime_error("cannot open " + file);
  }
  Pixels pixels{};
  std::string line;
  for (std::int64_t row = 0; std::getline(stream, line); ++row) {
    for (std::int64_t column = 0; column < std::ssize(line); ++column) {
      if (std::string(" .\r").find(line[column]) != std::string::npos) {
        continue;
      }
      if (row >= side || column >= side) {
        throw std::runtime_error(file + " is larger than 16 lines of 16 characters");
      }
      pixels[row * side + column] = 1;
    }
  }
  return pixels;
}

void print_drawing(const Pixels& pixels) {
  for (std::int64_t index = 0; index < side * side; ++index) {
    std::cout << (pixels[index] > 0 ? "##" : " .") << (index % side == side - 1 ? "\n" : "");
  }
}

void print_type(const char* role, const tenon::ValueInfo& info) {
  std::cout << role << ' ' << info.name << ": " << tenon::name_of(info.dtype) << '[';
  const char* separator = "";
  for (const tenon::SizeInfo& size : info.shape.value()) {
    std::cout << separator << (size.number ? std::to_string(*size.number) : size.expression);
    separator = ", ";
  }
  std::cout << "]\n";
}

void read_digit(const std::string& model, const std::string& drawing) {
  tenon::Config config;
  config.apply_environment();
  const tenon::Program program = tenon::Runtime(config).load(model);
  print_type("input", program.inputs().at(0));
  print_type("output", program.outputs().at(0));

  // The runtime reads and writes these two arrays in place.
  Pixels pixels = read_drawing(drawing);
  std::array<float, 10> chances{};
  const tenon::Value input = tenon::Tensor::borrow(tenon::DType::float32, {1, 1, side, side}, pixels.data());
  tenon::Value output = tenon::Tensor::borrow(tenon::DType::float32, {1, 10}, chances.data());
  tenon::Context context = program.make_context();
  context.run({&input, 1}, {&output, 1});

  print_drawing(pixels);
  const auto digit = std::max_element(chances.begin(), chances.end()) - chances.begin();
  std::cout << "The digit is " << digit << " (" << static_cast<int>(chances[digit] * 100) << "% sure).\n";
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) {
    std::cerr << "usage: read_digit MODEL DRAWING\n";
    return 2;
  }
  try {
    read_digit(argv[1], argv[2]);
  } catch (const std::exception& error) {
    std::cerr << "read_digit: " << error.what() << '\n';
    return 1;
  }
}
