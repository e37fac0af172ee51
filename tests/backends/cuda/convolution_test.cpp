// Holds the description of a convolution to what cuDNN can say of it with no device.
#include <fmt/ranges.h>

#include <cstring>

#include "cudnn/algorithms.hpp"
#include "tests/backends/cuda/drawing.hpp"

namespace tenon::testing {
namespace {

using cuda::Convolution;

/// Fills in the output as the core infers it.
Convolution with_output(Convolution convolution, int groups, const char* more_attributes = "") {
  const std::string node = fmt::format("y = {}<strides = {}, dilations = {}, pads = [{}, {}], group = {}{}>(x, w)",
                                       convolution.is_transposed ? "ConvTranspose" : "Conv", convolution.strides,
                                       convolution.dilations, fmt::join(convolution.pads_before, ", "),
                                       fmt::join(convolution.pads_after, ", "), groups, more_attributes);
  convolution.output = draw(node, {convolution.input, convolution.weight}).expected().shape();
  return convolution;
}

/// The shape of the windows of a convolution with equal pads, by cuDNN's own reckoning.
Sizes windows_by_cudnn(const Convolution& convolution, int groups) {
  const auto narrow = [](const Sizes& sizes) { return std::vector<int>(sizes.begin(), sizes.end()); };
  const int rank = static_cast<int>(convolution.input.size());
  cudnnTensorDescriptor_t image = nullptr;
  cudnnFilterDescriptor_t filter = nullptr;
  cudnnConvolutionDescriptor_t window = nullptr;
  std::vector<int> shape(rank);
  const std::vector<cudnnStatus_t> statuses{
      cudnnCreateTensorDescriptor(&image),
      cudnnCreateFilterDescriptor(&filter),
      cudnnCreateConvolutionDescriptor(&window),
      cudnnSetTensorNdDescriptorEx(image, CUDNN_TENSOR_NHWC, CUDNN_DATA_FLOAT, rank,
                                   narrow(convolution.is_transposed ? convolution.output : convolution.input).data()),
      cudnnSetFilterNdDescriptor(filter, CUDNN_DATA_FLOAT, CUDNN_TENSOR_NHWC, rank, narrow(convolution.weight).data()),
      cudnnSetConvolutionNdDescriptor(window, rank - 2, narrow(convolution.pads_before).data(),
                                      narrow(convolution.strides).data(), narrow(convolution.dilations).data(),
                                      CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT),
      cudnnSetConvolutionGroupCount(window, groups),
      cudnnGetConvolutionNdForwardOutputDim(window, image, filter, rank, shape.data()),
      cudnnDestroyConvolutionDescriptor(window),
      cudnnDestroyFilterDescriptor(filter),
      cudnnDestroyTensorDescriptor(image)};
  CHECK(statuses == std::vector(statuses.size(), CUDNN_STATUS_SUCCESS));
  return {shape.begin(), shape.end()};
}

Convolution described(bool is_transposed, Sizes input, Sizes weight, Sizes strides, Sizes dilations, Sizes before,
                      Sizes after) {
  return {DType::float32,     is_transposed,        std::move(input),  std::move(weight), {},
          std::move(strides), std::move(dilations), std::move(before), std::move(after)};
}

TEST_CASE("cuDNN finds the core's output sizes, and accepts the operations") {
  const std::vector<std::pair<Convolution, int>> rows{
      {described(false, {2, 3, 9, 8}, {4, 3, 3, 2}, {2, 1}, {1, 2}, {1, 0}, {1, 0}), 1},
      {described(false, {1, 6, 7, 7}, {6, 1, 3, 3}, {1, 1}, {1, 1}, {1, 1}, {1, 1}), 6},
      {described(false, {1, 4, 8, 8}, {6, 2, 3, 3}, {2, 2}, {1, 1}, {1, 1}, {0, 0}), 2},
      {described(false, {1, 2, 6, 6}, {2, 2, 2, 4}, {1, 1}, {1, 1}, {0, 2}, {1, 1}), 1},
      {described(true, {1, 4, 5, 6}, {4, 3, 3, 3}, {2, 2}, {1, 1}, {0, 2}, {1, 1}), 1},
      {described(false, {2, 3, 11}, {5, 3, 4}, {3}, {1}, {2}, {2}), 1},
      {described(false, {1, 2, 4, 5, 6}, {3, 2, 2, 3, 1}, {1, 2, 1}, {2, 1, 1}, {0, 1, 0}, {0, 1, 0}), 1},
      {described(true, {1, 4, 5, 6}, {4, 3, 3, 2}, {2, 3}, {1, 1}, {1, 0}, {1, 0}), 1},
      {described(true, {2, 4, 5}, {4, 3, 3}, {2}, {2}, {1}, {1}), 2},
  };
  for (const auto& [row, groups] : rows) {
    Convolution fitted = cuda::fit_to_cudnn(with_output(row, groups));
    CHECK(fitted.pads_after == fitted.pads_before);
    CHECK(windows_by_cudnn(fitted, groups) == (fitted.is_transposed ? fitted.input : fitted.output));
    for (const DType dtype : {DType::float32, DType::float16, DType::bfloat16}) {
      fitted.dtype = dtype;
      CHECK(cuda::graph_of(fitted).operations().size() == 1);
    }
    fitted.adds_residual = fitted.adds_bias = fitted.applies_relu = true;
    CHECK(cuda::graph_of(fitted).operations().size() == 4);
    alignas(256) char memory = 0;
    CHECK_NOTHROW(cuda::graph_of(fitted).variant_pack(std::vector<void*>(5, &memory), nullptr));
  }
}

TEST_CASE("what one pad has more than the other becomes a margin of the image") {
  const Convolution fitted =
      cuda::fit_to_cudnn(with_output(described(false, {1, 1, 6, 6}, {1, 1, 2, 4}, {1, 1}, {1, 1}, {0, 3}, {1, 1}), 1));
  CHECK(fitted.pads_before == Sizes{0, 1});
  CHECK(fitted.input == Sizes{1, 1, 7, 8});

  const Convolution sparse = described(false, {1, 1, 1, 1}, {1, 1, 1, 1}, {9999, 9999}, {1, 1}, {0, 0}, {9999, 9999});
  CHECK_THROWS_WITH(cuda::fit_to_cudnn(with_output(sparse, 1)), doctest::Contains("many times as large"));

  const Convolution spaced = described(true, {1, 1, 4}, {1, 1, 2}, {1}, {3}, {0}, {0});
  CHECK_THROWS_WITH(cuda::fit_to_cudnn(with_output(spaced, 1, ", output_padding = [2]")),
                    "cuDNN needs an output_padding below the stride, which is 1");
}

TEST_CASE("a batch of more than 2^31 elements is cut into equal pieces") {
  Convolution large = described(false, {9, 1, 20001, 20001}, {1, 1, 1, 1}, {1, 1}, {1, 1}, {0, 0}, {0, 0});
  large.output = large.input;
  const Convolution fitted = cuda::fit_to_cudnn(large);
  CHECK(fitted.input[0] == 3);
  CHECK(fitted.output[0] == 3);
  CHECK(fitted.alignment == 4);

  large.input = large.output = {1, 1, 65536, 32768};
  CHECK_THROWS_WITH(cuda::fit_to_cudnn(large),
                    "cuDNN takes an image or a weight of up to 2147483647 elements, got 2147483648");
}

TEST_CASE("a packed weight has its channels last") {
  const Drawn drawn = draw("y = Transpose<perm = [0, 2, 3, 1]>(w)", {{2, 3, 4, 5}}, DType::float16);
  const Tensor& weight = drawn.inputs[0].tensor();
  const std::vector<std::byte> packed = cuda::pack_channels_last(static_cast<const std::byte*>(weight.data()),
                                                                 weight.shape(), weight.dtype(), weight.dtype());
  REQUIRE(packed.size() == weight.byte_size());
  CHECK(std::memcmp(packed.data(), drawn.expected().data(), packed.size()) == 0);
}

TEST_CASE("no precision permits an engine that mixes the windows of a tile") {
  for (const cudnnBackendNumericalNote_t note :
       {CUDNN_NUMERICAL_NOTE_FFT, CUDNN_NUMERICAL_NOTE_WINOGRAD, CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_4x4,
        CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_6x6, CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_13x13}) {
    CHECK_FALSE(cuda::is_exact_enough({&note, 1}, DType::float32, cuda::Precision::tf32));
    CHECK_FALSE(cuda::is_exact_enough({&note, 1}, DType::float16, cuda::Precision::float32));
  }
}

TEST_CASE("TF32 is off unless the precision permits it") {
  const auto allows = [](cudnnBackendNumericalNote_t note, DType dtype, cuda::Precision precision) {
    return cuda::is_exact_enough({&note, 1}, dtype, precision);
  };
  CHECK_FALSE(allows(CUDNN_NUMERICAL_NOTE_TENSOR_CORE, DType::float32, cuda::Precision::float32));
  CHECK(allows(CUDNN_NUMERICAL_NOTE_TENSOR_CORE, DType::float32, cuda::Precision::tf32));
  CHECK(allows(CUDNN_NUMERICAL_NOTE_TENSOR_CORE, DType::float16, cuda::Precision::float32));
  CHECK_FALSE(allows(CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS, DType::float32, cuda::Precision::tf32));
  CHECK(allows(CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS, DType::float32, cuda::Precision::float16));
}

}  // namespace
}  // namespace tenon::testing
