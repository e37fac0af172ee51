// What the child of a fork can do with what it inherits.
#include <future>
#include <optional>
#include <thread>

#include "tenon/monitor.hpp"
#include "tests/support/child_process.hpp"
#include "tests/support/testing.hpp"

namespace tenon::testing {
namespace {

const char* const rectifying = "g (float[2] x) => (float[2] y) { y = Relu(x) }";

TEST_CASE("a child is refused a Context that another thread was running, and can use the Program") {
  const Program program = load(rectifying);
  const Values feed{{"x", tensor("float[2] {-1, 2}")}};
  std::optional<Context> context = program.make_context();
  std::promise<void> has_begun;
  std::promise<void> may_end;
  const std::jthread runner([&] {
    const Monitor pause([&](const NodeEvent& /*event*/) {
      has_begun.set_value();
      may_end.get_future().wait();
    });
    context->run(feed);
  });
  has_begun.get_future().wait();
  CHECK(status_of_child([&] {
          const bool is_refused = error_of([&] { context->run(feed); }).find("forked") != std::string::npos;
          context.reset();
          return is_refused && difference(program.run(feed).at("y"), tensor("float[2] {0, 2}")).empty() ? 0 : 1;
        }) == 0);
  may_end.set_value();
}

TEST_CASE("a child is refused a device that was in use, and can free its Program") {
  std::optional<Program> program = load(rectifying, config_for({"foo", "reference"}));
  const Values feed{{"x", tensor("float[2] {-1, 2}")}};
  const auto runs = [&] { return difference(program->run(feed).at("y"), tensor("float[2] {0, 2}")).empty(); };
  CHECK(status_of_child([&] { return runs() ? 0 : 1; }) == 0);
  CHECK((runs() && runs() && runs()));
  CHECK(status_of_child([&] {
          const std::string message = error_of(runs);
          program.reset();
          return message.find("foo:0 was in use before this process was forked") != std::string::npos ? 0 : 1;
        }) == 0);
  CHECK(runs());
}

}  // namespace
}  // namespace tenon::testing
