// Writes a region as an ONNX model, since ONNX Runtime shows a provider its graph but never the file.
#pragma once

#include <string>

#include "region.hpp"
#include "tenon/load_options.hpp"

namespace tenon::ort {

struct WrittenModel {
  std::string bytes;
  /// The weights, as external data that lies in ONNX Runtime's memory for as long as the graph lives.
  LoadOptions weights;
};

struct InputSizes {
  /// Only these keep their sizes, since ONNX Runtime holds its feeds to those. What it has for any other value may come
  /// from a stale annotation in the file, so the others keep just their rank.
  Names model_inputs;
  /// The dimensions that the config pins or bounds. Tenon refuses a model that lacks one, as a region well may, so the
  /// model gets a last, optional input that has them all and that nothing reads.
  Names configured_dims;
};

WrittenModel write_model(const Region& region, const InputSizes& sizes);

}  // namespace tenon::ort
