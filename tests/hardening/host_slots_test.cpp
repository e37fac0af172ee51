// No slot of the host throws into a plugin, whichever allocation fails. These plugins are C with no unwind tables,
// so an exception that reached one would end the process.
#include <functional>
#include <new>

#include "tenon/tenon.hpp"
#include "tests/hardening/failures.hpp"
#include "tests/support/build_tree.hpp"
#include "tests/support/testing.hpp"

namespace tenon::testing {
namespace {

std::string file_of(const std::string& plugin) {
  return build_tree() / "tests/compatibility" / ("lib" + plugin + "_current.so");
}

/// Fails each allocation of `action` in turn, until it meets no failure. The action must say what went wrong.
void sweep(const std::function<void()>& action) {
  for (std::int64_t spared = 0;; ++spared) {
    std::exception_ptr fault;
    allocations.start(spared, false);
    try {
      action();
    } catch (...) {
      fault = std::current_exception();
    }
    const bool has_failed = allocations.stop();
    if (fault) {
      CAPTURE(spared);
      CHECK_ERROR("memory", std::rethrow_exception(fault));
    }
    if (!has_failed) {
      CHECK(!fault);
      CHECK(spared > 0);
      return;
    }
  }
}

TEST_CASE("the host's slots report a lack of memory, and throw nothing into a plugin") {
  Config config = config_for({file_of("device"), file_of("compiler"), "reference"});
  config.plugins = {file_of("operators")};
  const Runtime runtime(config);
  const Values inputs{{"x", tensor("float[2] {1, -2}")}};
  for (const char* nodes : {"y = c.Draw(x)", "y = c.Count(x)", "y = c.Describe(x)", "y = c.Length(x)", "y = c.Scale(x)",
                            "y = c.Repeat(x)", "y = c.Above(x, floor)", "y = Abs(x)", "y = Softmax(x)"}) {
    INFO(std::string(nodes));
    const std::string bytes = model_bytes(std::string("g (float[n] x) => (y) <float floor = {0}> { ") + nodes + " }");
    sweep([&] { runtime.load_bytes(bytes).run(inputs); });
  }
}

}  // namespace
}  // namespace tenon::testing
