// Seeded property tests. This is the one door to rapidcheck, whose headers are slow to compile.
#include "tests/shape_inference/property.hpp"

#include <doctest/doctest.h>
#include <rapidcheck.h>
#include <rapidcheck/detail/TestListenerAdapter.h>

#include <sstream>

namespace tenon::testing {

std::int64_t draw(std::int64_t low, std::int64_t high) {
  return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(low, high + 1));
}

void check_property(int trials, const std::function<std::string()>& property) {
  rc::detail::TestParams settings;
  settings.seed = 1;
  settings.maxSuccess = trials;
  const auto testable = [&property] {
    if (const std::string fault = property(); !fault.empty()) {
      RC_FAIL(fault);
    }
  };
  rc::detail::TestListenerAdapter silent;
  const rc::detail::TestResult result =
      rc::detail::checkProperty(rc::detail::toProperty(testable), {}, settings, silent, {});
  std::ostringstream report;
  rc::detail::printResultMessage(result, report);
  CHECK_MESSAGE(result.is<rc::detail::SuccessResult>(), report.str());
}

}  // namespace tenon::testing
