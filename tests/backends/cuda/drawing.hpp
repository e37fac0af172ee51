// Models of bare nodes on seeded inputs.
#pragma once

#include "tests/support/testing.hpp"

namespace tenon::testing {

using Sizes = std::vector<std::int64_t>;

struct Drawn {
  std::string model;
  std::vector<Value> inputs;

  std::vector<Value> run_on(const Config& config) const { return run(Runtime(config).load_bytes(model), inputs); }
  Tensor expected() const { return run_on(config_for()).front().tensor(); }
};

/// The shapes are those of the values that the nodes read, in order. Inputs past `fed_count` become constants.
inline Drawn draw(const std::string& nodes, const std::vector<Sizes>& shapes, DType dtype = DType::float32,
                  std::size_t fed_count = SIZE_MAX) {
  Drawn drawn;
  std::vector<FreeValue> values;
  for (const Sizes& shape : shapes) {
    const Tensor tensor = random_tensor(dtype, shape, values.size() + 1);
    const std::string type = onnx_name(dtype) + tensor.type_name().substr(name_of(dtype).size());
    const bool is_fed = values.size() < fed_count;
    values.push_back({type, is_fed ? Tensor() : tensor});
    if (is_fed) {
      drawn.inputs.emplace_back(tensor);
    }
  }
  drawn.model = model_around(nodes, values);
  return drawn;
}

}  // namespace tenon::testing
