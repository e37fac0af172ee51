// What the backend keeps for the whole process: the pages of packed weights, and its locks across a fork.
#include <fstream>
#include <thread>

#include "tests/support/child_process.hpp"
#include "tests/support/testing.hpp"

namespace tenon::testing {
namespace {

std::string square_matmul(std::int64_t side) {
  const std::string size = std::to_string(side);
  return model_around("y = MatMul(x, w)",
                      {{"float[1, " + size + "]"}, {"", random_tensor(DType::float32, {side, side}, 1)}});
}

std::int64_t mapped_megabytes() {
  std::int64_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages;
  return pages * sysconf(_SC_PAGESIZE) >> 20;
}

std::int64_t resident_bytes() {
  std::int64_t mapped = 0;
  std::int64_t pages = 0;
  std::ifstream("/proc/self/statm") >> mapped >> pages;
  return pages * sysconf(_SC_PAGESIZE);
}

Config one_thread() {
  Config config = config_for({"cpu-onednn", "reference"});
  config.threads = 1;
  return config;
}

TEST_CASE("a Program keeps no memory but that of its own packed weights") {
  const std::string large = square_matmul(1024);
  const std::string small = square_matmul(400);
  std::vector<Program> kept;
  const std::int64_t before = mapped_megabytes();
  for (int round = 0; round < 20; ++round) {
    const Runtime runtime(one_thread());
    const Program dropped = runtime.load_bytes(large);
    kept.push_back(runtime.load_bytes(small));
  }
  // The small weights take 25 MB, packed and not. Up to 64 MB are reserved for the next ones.
  CHECK(mapped_megabytes() - before < 400);
}

TEST_CASE("a convolution packs its weights once for all sizes, and answers alike after any of them") {
  const Tensor weights = random_tensor(DType::float32, {512, 512, 3, 3}, 1);
  const std::string model =
      model_around("y = Conv <pads = [1, 1, 1, 1]> (x, w)", {{"float[N, 512, H, W]"}, {"", weights}});
  const auto image = [](std::int64_t side) { return random_tensor(DType::float32, {1, 512, side, side}, 2); };
  Config config = one_thread();
  SUBCASE("on Highway") { config.backend_settings["cpu-onednn"]["kernels"] = "highway"; }
  SUBCASE("on oneDNN") { config.backend_settings["cpu-onednn"]["kernels"] = "onednn"; }
  const Runtime runtime(config);
  const Program program = runtime.load_bytes(model);
  run(program, {image(7)});
  const std::int64_t before = resident_bytes();
  // On their own, these would be fastest with the direct method and with each of Winograd's two tiles.
  for (const std::int64_t side : {2, 8, 16}) {
    run(program, {image(side)});
  }
  // No packing is smaller than the weights themselves.
  CHECK(resident_bytes() - before < weights.count() * std::int64_t{sizeof(float)});
  CHECK(difference(run(program, {image(2)}).front(), run(runtime.load_bytes(model), {image(2)}).front(),
                   Tolerance{0, 0}) == "");
}

TEST_CASE("a child that is forked while another thread prepares kernels can prepare its own") {
  const Runtime runtime(one_thread());
  const std::string matmul = square_matmul(128);
  const Program program = runtime.load_bytes(model_around("y = LRN <size = 3> (x)", {{"float[1, 8, N]"}}));
  const auto work = [&](std::int64_t length) {
    runtime.load_bytes(matmul);
    return run(program, {random_tensor(DType::float32, {1, 8, length}, 1)}).front().tensor().count() == 8 * length;
  };
  const std::jthread busy([&](const std::stop_token& stop) {
    for (std::int64_t round = 0; !stop.stop_requested(); ++round) {
      work(1 + round % 2000);
    }
  });
  for (int child = 0; child < 50; ++child) {
    REQUIRE(status_of_child([&] { return work(3000) ? 0 : 1; }) == 0);
  }
}

}  // namespace
}  // namespace tenon::testing
