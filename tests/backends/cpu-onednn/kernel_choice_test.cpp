// Which library and which arithmetic a step gets, and what the plan says of them.
#include "backends/cpu-onednn/ops/kernel_choice.hpp"

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <iterator>

#include "tests/backends/cpu-onednn/comparison.hpp"
#include "tests/support/child_process.hpp"

namespace tenon::testing {
namespace {

using cpu::Library;
using cpu::Processor;

const Comparison float_convolution{"y = Conv(x, w)", {"float[1, 64, 16, 16]", "const float[64, 64, 1, 1]"}};
const Comparison integer_convolution{"y = ConvInteger(x, w)", {"uint8[1, 64, 16, 16]", "const int8[64, 64, 1, 1]"}};

TEST_CASE("the choice of a kernel follows from the settings, the processor and the sizes") {
  constexpr Processor haswell{.is_x86 = true};
  constexpr Processor alder_lake{.is_x86 = true, .avx_vnni = true};
  constexpr Processor zen5{.is_x86 = true, .avx512 = true, .avx512_vnni = true, .avx512_bf16 = true, .avx_vnni = true};
  constexpr Processor sapphire_rapids{true, true, true, true, true, true};
  constexpr Processor graviton2{.arm_dot = true};
  constexpr Processor graviton3{.arm_dot = true, .arm_bf16 = true};
  constexpr cpu::Workload floats{DType::float32, 196, 256, 1024};
  constexpr cpu::Workload halves{DType::bfloat16, 196, 256, 1024};
  constexpr cpu::Workload integers{DType::uint8, 196, 256, 1024};
  const auto windowed = [](cpu::FixedWindows windows, std::int64_t columns) {
    return cpu::Workload{.rows = 65536, .columns = columns, .depth = 144, .windows = windows};
  };
  struct Row {
    cpu::KernelPolicy policy;
    cpu::Workload workload;
    std::string expected;
  };
  for (const Row& row : std::vector<Row>{
           {{{}, false, zen5}, floats, "highway"},
           {{{}, true, zen5}, floats, "highway, bfloat16"},
           {{{}, false, zen5}, halves, "highway, bfloat16"},
           {{{}, true, zen5}, integers, "highway, int8"},
           {{{}, true, zen5}, {.rows = 196, .is_exact = true}, "highway"},
           {{{}, false, zen5}, windowed(cpu::FixedWindows::transposed, 32), "onednn"},
           {{{}, false, zen5}, windowed(cpu::FixedWindows::transposed, 3), "highway"},
           {{{}, false, zen5}, windowed(cpu::FixedWindows::plain, 16), "highway"},
           {{{}, true, zen5}, windowed(cpu::FixedWindows::plain, 16), "onednn, bfloat16"},
           {{{}, true, zen5}, windowed(cpu::FixedWindows::none, 16), "highway, bfloat16"},
           {{{}, false, sapphire_rapids}, floats, "highway"},
           {{{}, true, sapphire_rapids}, floats, "onednn, bfloat16"},
           {{{}, false, sapphire_rapids}, integers, "onednn, int8"},
           {{{}, false, sapphire_rapids}, {DType::uint8, 4, 16, 16}, "highway, int8"},
           {{{}, true, sapphire_rapids}, {DType::float32, 3136, 96, 9, true}, "highway, bfloat16"},
           {{{}, false, alder_lake}, integers, "onednn, int8"},
           {{{}, true, alder_lake}, floats, "highway, float32 (no bfloat16 instructions)"},
           {{{}, false, haswell}, integers, "highway, int8"},
           {{{}, false, graviton2}, integers, "onednn, int8"},
           {{{}, true, graviton3}, floats, "onednn, bfloat16"},
           {{Library::highway, true, sapphire_rapids}, floats, "highway, bfloat16"},
           {{Library::onednn, false, zen5}, {}, "onednn"},
           {{Library::onednn, true, haswell}, floats, "onednn, float32 (no bfloat16 instructions)"},
           {{Library::onednn, false, haswell}, integers, "highway, int8 (oneDNN's sums saturate without VNNI)"},
       }) {
    CHECK(cpu::choose_kernel(row.policy, row.workload).text() == row.expected);
  }
}

TEST_CASE("an unknown value of kernels or precision is refused") {
  CHECK_THROWS_WITH(Runtime(cpu_config("mkl")), doctest::Contains(R"("auto", "onednn" or "highway", got mkl)"));
  CHECK_THROWS_WITH(Runtime(cpu_config("auto", "half")), doctest::Contains(R"("float32" or "bfloat16", got half)"));
}

TEST_CASE("every kind of convolution runs on the library that was asked for") {
  for (const Comparison& row : std::vector<Comparison>{
           float_convolution,
           {"y = Conv(x, w)", {"float[1, 3, 9]", "float[4, 3, 3]"}},
           {"y = Conv <group = 2> (x, w)", {"float16[1, 4, 3, 3, 3]", "const float16[6, 2, 2, 2, 2]"}},
           {"y = ConvTranspose <strides = [2, 2], output_padding = [1, 1]> (x, w)",
            {"float[1, 8, 3, 3]", "const float[8, 4, 3, 3]"}},
           {"d = Conv <group = 8> (x, v) y = Conv(d, w)",
            {"float[1, 8, 5, 5]", "const float[8, 1, 3, 3]", "const float[4, 8, 1, 1]"}},
       }) {
    for (const std::string kernels : {"onednn", "highway"}) {
      CHECK_MESSAGE(planned_kernels(row, cpu_config(kernels)) == kernels, row.nodes);
    }
  }
}

#ifdef __x86_64__
bool has_avx_vnni() {
  std::ifstream features("/proc/cpuinfo");
  using Words = std::istream_iterator<std::string>;
  return std::find(Words(features), Words(), "avx_vnni") != Words();
}

TEST_CASE("integer weights go to oneDNN only if it gives their exact sums") {
  if (__builtin_cpu_supports("avx512vnni") == 0 && !has_avx_vnni()) {
    return;
  }
  const Config config = cpu_config("onednn");
  CHECK(planned_kernels(integer_convolution, config) == "onednn, int8");
  CHECK(planned_kernels({"y = ConvInteger(x, w)", {"uint8[1, 8, 4]", "const uint8[2, 8, 1] {200}"}}, config) ==
        "highway, int8 (oneDNN takes no zero points for weights)");
  CHECK(planned_kernels({"y = ConvInteger(x, w)", {"uint8[1, 600, 4]", "const int8[2, 600, 1] {127}"}}, config) ==
        "highway, int8 (oneDNN would round these sums)");
}

TEST_CASE("ONEDNN_MAX_CPU_ISA limits the processor that the choice sees") {
  const auto plans = [](const char* isa, const Comparison& row, const Config& config, const std::string& expected) {
    return status_of_child([&] {
             setenv("ONEDNN_MAX_CPU_ISA", isa, 1);
             return planned_kernels(row, config) == expected ? 0 : 1;
           }) == 0;
  };
  const auto one_thread = [](Config config) {
    config.threads = 1;
    return config;
  };
  CHECK(plans("AVX512_CORE", float_convolution, one_thread(cpu_config("auto", "bfloat16")),
              "highway, float32 (no bfloat16 instructions)"));
  CHECK(plans("avx2", integer_convolution, one_thread(cpu_config("onednn")),
              "highway, int8 (oneDNN's sums saturate without VNNI)"));
  CHECK(plans("AVX2_VNNI", integer_convolution, one_thread(cpu_config("auto")),
              has_avx_vnni() ? "onednn, int8" : "highway, int8"));
}
#endif

}  // namespace
}  // namespace tenon::testing
