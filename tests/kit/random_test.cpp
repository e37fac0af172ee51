// The kit's counter-based generator.
#include "tenon/kit/random.hpp"

#include <doctest/doctest.h>

namespace tenon::kit {
namespace {

TEST_CASE("the generator gives Philox's known answer") {
  CHECK(Random(0).block(0) == Random::Block{0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8});
}

TEST_CASE("every bit of the key and of the index counts") {
  for (int bit = 0; bit < 64; ++bit) {
    CHECK(Random(std::uint64_t{1} << bit).bits(0) != Random(0).bits(0));
    CHECK(Random(0).bits(std::uint64_t{1} << bit) != Random(0).bits(0));
  }
}

}  // namespace
}  // namespace tenon::kit
