// Runs the fuzz targets on their seeds and on each input that once broke them, with no fuzzer.
#include <filesystem>

#include "core/os/file_bytes.hpp"
#include "tests/hardening/fuzz/targets.hpp"
#include "tests/support/build_tree.hpp"
#include "tests/support/testing.hpp"

namespace tenon::testing {
namespace {

TEST_CASE("each file of the corpus is read or refused, as its name says") {
  for (const auto& folder : std::filesystem::directory_iterator(build_tree() / CORPUS_FOLDER)) {
    const FuzzTarget target = fuzz_target(folder.path().filename().string());
    for (const auto& file : std::filesystem::directory_iterator(folder)) {
      const std::string error = error_of([&] { target(FileBytes::open(file)->bytes()); });
      INFO(file.path().string(), ": ", error);
      CHECK(file.path().filename().string().starts_with("refused-") == (error != no_error));
    }
  }
}

}  // namespace
}  // namespace tenon::testing
