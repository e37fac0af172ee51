// Runs the arithmetic of the epilogue and the pools on the host, against reference.
#include "epilogue/epilogue_job.hpp"
#include "pooling/pool_jobs.hpp"
#include "tests/backends/cuda/drawing.hpp"

namespace tenon::testing {
namespace {

using cuda::Pooling;
using Kind = cuda::Activation::Kind;

cuda::Source source(const Value& value) { return {value.tensor().data(), value.tensor().dtype()}; }

struct LoopTeam {
  int lanes = 32;

  void each(const auto& step) const {
    for (int lane = 0; lane < lanes; ++lane) {
      step(lane);
    }
  }
  float reduce(const auto& part, const auto& combine) const {
    float result = part(0);
    for (int lane = 1; lane < lanes; ++lane) {
      result = combine(result, part(lane));
    }
    return result;
  }
};

/// The output starts with the seed of the first input, so an epilogue finds that input in it.
template <typename Job>
void check_job(Job job, const Drawn& drawn, const std::string& label) {
  const Tensor expected = drawn.expected();
  const Tensor actual = random_tensor(expected.dtype(), expected.shape(), 1);
  job.count = actual.count();
  job.output = {actual.data(), actual.dtype()};
  for (std::int64_t position = 0; position < job.count; ++position) {
    if constexpr (std::is_same_v<Job, cuda::GlobalPoolJob>) {
      job(position, LoopTeam{});
    } else {
      job(position);
    }
  }
  const double tolerance = expected.dtype() == DType::float32 ? 1e-5 : 2e-2;
  CHECK_MESSAGE(difference(actual, expected, Tolerance{tolerance, tolerance}) == "", label);
}

TEST_CASE("the epilogue adds a bias and a residual, and activates") {
  const std::vector<std::pair<std::string, cuda::Activation>> rows{
      {"y = Identity(t)", {}},
      {"y = Relu(t)", {Kind::relu}},
      {"y = LeakyRelu<alpha = 0.25>(t)", {Kind::leaky_relu, 0.25F}},
      {"y = Sigmoid(t)", {Kind::sigmoid}},
      {"y = Tanh(t)", {Kind::tanh}},
      {"y = Swish<alpha = 1.5>(t)", {Kind::swish, 1.5F}},
      {"y = HardSigmoid<alpha = 0.5, beta = 0.25>(t)", {Kind::hard_sigmoid, 0.5F, 0.25F}},
      {"y = HardSwish(t)", {Kind::hard_swish}},
      {"y = Gelu(t)", {Kind::gelu}},
      {"y = Gelu<approximate = \"tanh\">(t)", {Kind::gelu_tanh}},
      {"y = HardSigmoid<alpha = 1.0, beta = 0.0>(t)", {Kind::clip, 0, 1}},
  };
  for (const auto& [last, activation] : rows) {
    for (const DType dtype : {DType::float32, DType::float16, DType::bfloat16}) {
      const Drawn drawn = draw("s = Add(x, b)\n t = Add(s, r)\n" + last, {{6, 7}, {7}, {6, 7}}, dtype);
      const cuda::EpilogueJob job{
          .columns = 7, .bias = source(drawn.inputs[1]), .residual = source(drawn.inputs[2]), .activation = activation};
      check_job(job, drawn, last);
    }
  }
  const Drawn column = draw("y = Sub(x, b)", {{6, 7}, {6, 1}});
  check_job(cuda::EpilogueJob{.columns = 7,
                              .bias = source(column.inputs[1]),
                              .bias_row_stride = 1,
                              .bias_column_stride = 0,
                              .bias_scale = -1},
            column, "a scaled column");
}

/// The pool of images [2, 3, 9, 8] that are stored in either layout.
template <typename Job>
void check_pool(Job job, const std::string& op) {
  const Drawn dense = draw("y = " + op + "(x)", {{2, 3, 9, 8}});
  job.input = source(dense.inputs[0]);
  check_job(job, dense, op);
  const Drawn interleaved =
      draw("s = Transpose<perm = [0, 3, 1, 2]>(x)\n t = " + op + "(s)\n y = Transpose<perm = [0, 2, 3, 1]>(t)",
           {{2, 9, 8, 3}});
  job.input = source(interleaved.inputs[0]);
  job.interleaved = 3;
  check_job(job, interleaved, op + ", channels last");
}

TEST_CASE("pools with dilations, unequal pads and windows that hang over the end") {
  const std::string window =
      "<kernel_shape = [3, 3], strides = [2, 3], dilations = [2, 1], pads = [1, 2, 2, 0], ceil_mode = 1";
  cuda::WindowPoolJob job{.axes = {{}, {9, 5, 3, 2, 2, 1, 2}, {8, 4, 3, 3, 1, 2, 0}}};
  check_pool(job, "MaxPool" + window + ">");
  job.pooling = Pooling::mean;
  check_pool(job, "AveragePool" + window + ">");
  job.pooling = Pooling::mean_with_padding;
  check_pool(job, "AveragePool" + window + ", count_include_pad = 1>");

  check_pool(cuda::GlobalPoolJob{.pixels = 72}, "GlobalMaxPool");
  check_pool(cuda::GlobalPoolJob{.pixels = 72, .pooling = Pooling::mean}, "GlobalAveragePool");
}

}  // namespace
}  // namespace tenon::testing
