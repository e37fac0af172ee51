// libFuzzer's entry points. TENON_FUZZ_TARGET chooses the target.
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <string>

#include "tenon/error.hpp"
#include "tests/hardening/fuzz/targets.hpp"
#include "tests/hardening/fuzz/wire_mutator.hpp"

namespace {

tenon::testing::FuzzTarget target = nullptr;
bool takes_protobuf = false;

std::string_view as_text(const std::uint8_t* data, std::size_t size) {
  return {reinterpret_cast<const char*>(data), size};
}

}  // namespace

extern "C" {

std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t most_size);

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  try {
    target(as_text(data, size));
  } catch (const tenon::Error&) {
    return 0;  // A refusal is a sound answer.
  }
  return 0;
}

int LLVMFuzzerInitialize(int* /*count*/, char*** /*words*/) {
  const char* const variable = std::getenv("TENON_FUZZ_TARGET");
  const std::string_view name = variable != nullptr ? variable : "";
  target = tenon::testing::fuzz_target(name);
  takes_protobuf = name == "model";
  return 0;
}

std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size, std::size_t most_size, unsigned seed) {
  constexpr unsigned blind_turn = 8;
  if (takes_protobuf && seed % blind_turn != 0) {
    if (const std::string changed = tenon::testing::mutate_message(as_text(data, size), seed);
        changed.size() <= most_size) {
      std::ranges::copy(changed, data);
      return changed.size();
    }
  }
  return LLVMFuzzerMutate(data, size, most_size);
}
}
