// Trains a small convolutional classifier with eager calls and the tape, then traces it and saves it as ONNX.
#include <cmath>
#include <cstdint>
#include <exception>
#include <filesystem>
#include <iostream>
#include <map>
#include <string>
#include <tenon/arithmetic.hpp>
#include <tenon/gradients.hpp>
#include <tenon/tensor_files.hpp>
#include <tenon/trace.hpp>
#include <vector>

#include "drawings.hpp"

namespace {

using tenon::Array;
using tenon::call;

constexpr int step_count = 200;
constexpr std::int64_t batch_size = 32;

class Classifier {
 public:
  Classifier() {
    add_layer("edges", {8, 1, 3, 3});
    add_layer("curves", {16, 8, 3, 3});
    add_layer("digits", {10, 256});
  }

  /// The same code serves training, testing and tracing. Dropout acts only under tenon::Training.
  Array scores(const Array& drawings) const {
    const Array features = call("Flatten", {convolve("curves", convolve("edges", drawings))});
    const Array kept = call("Dropout", {features, tenon::scalar_like(features, 0.1)});
    return call("Gemm", {kept, weights_.at("digits.weight"), weights_.at("digits.bias")}, {{"transB", 1}});
  }

  /// Gradient descent with momentum.
  void descend(double rate) const {
    for (const auto& [name, weight] : weights_) {
      const Array& speed = speeds_.at(name);
      tenon::assign(speed, (0.9 * speed) + tenon::gradient(weight));
      weight -= rate * speed;
    }
  }

  tenon::Program traced() const {
    tenon::Trace trace;
    for (const auto& [name, weight] : weights_) {
      trace.name(name, weight);
    }
    const Array drawing = trace.input("drawing", tenon::DType::float32, {"batch", 1, side, side});
    return trace.finish({{"chances", call("Softmax", {scores(drawing)})}});
  }

 private:
  void add_layer(const std::string& layer, const std::vector<std::int64_t>& shape) {
    const double fan_in = static_cast<double>(shape.size() == 4 ? shape[1] * shape[2] * shape[3] : shape[1]);
    add_weight(layer + ".weight", call("RandomNormal", {}, {{"shape", shape}, {"scale", std::sqrt(2 / fan_in)}}));
    add_weight(layer + ".bias", Array::full(tenon::DType::float32, {shape[0]}, 0));
  }

  void add_weight(const std::string& name, const Array& weight) {
    tenon::require_gradient(weight);
    weights_[name] = weight;
    speeds_[name] = Array::full(weight.dtype(), weight.shape(), 0);
  }

  Array convolve(const std::string& layer, const Array& images) const {
    const Array sums =
        call("Conv", {images, weights_.at(layer + ".weight"), weights_.at(layer + ".bias")}, {{"pads", {1, 1, 1, 1}}});
    return call("MaxPool", {relu(sums)}, {{"kernel_shape", {2, 2}}, {"strides", {2, 2}}});
  }

  std::map<std::string, Array> weights_;
  std::map<std::string, Array> speeds_;
};

Array loss_of(const Classifier& classifier, const Batch& batch) {
  const tenon::Training training;
  const tenon::Recording recording;
  return call("SoftmaxCrossEntropyLoss", {classifier.scores(Array(batch.drawings)), Array(batch.digits)});
}

float share_read_right(const Classifier& classifier, const Batch& batch) {
  const Array guesses = call("ArgMax", {classifier.scores(Array(batch.drawings))}, {{"axis", 1}, {"keepdims", 0}});
  return mean(cast(call("Equal", {guesses, Array(batch.digits)}), tenon::DType::float32)).read().values<float>()[0];
}

void train(const std::filesystem::path& folder) {
  tenon::seed(7);
  Draughtsman draughtsman;
  const Classifier classifier;
  for (int step = 0; step < step_count; ++step) {
    const Array loss = loss_of(classifier, draughtsman.draw_batch(batch_size));
    tenon::backward(loss);
    classifier.descend(0.03 * (step_count - step) / step_count);
    if (step % 40 == 0) {
      std::cout << "step " << step << ": loss " << loss.read().values<float>()[0] << '\n';
    }
  }
  const Batch unseen = draughtsman.draw_batch(500);
  std::cout << 100 * share_read_right(classifier, unseen) << "% of new drawings are read right.\n";

  std::filesystem::create_directories(folder);
  tenon::save_onnx(classifier.traced(), folder / "digits.onnx");
  tenon::write_npy(folder / "drawing.npy", unseen.drawings);
  tenon::write_npy(folder / "digits.npy", unseen.digits);
  std::cout << "Try: tenon run " << (folder / "digits.onnx").string()
            << " --input drawing=" << (folder / "drawing.npy").string() << '\n';
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) {
    std::cerr << "usage: train_digits FOLDER\n";
    return 2;
  }
  try {
    train(argv[1]);
  } catch (const std::exception& error) {
    std::cerr << "train_digits: " << error.what() << '\n';
    return 1;
  }
}
