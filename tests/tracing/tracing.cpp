#include "tests/tracing/tracing.hpp"

#include <algorithm>

#include "tenon/kit/definition.hpp"
#include "tenon/monitor.hpp"
#include "tests/loader/relay.hpp"

namespace tenon::testing {
namespace {

void fill(kit::Registry& registry) {
  const auto same_shape = [](const kit::Rule& rule) { rule.set_shape(0, rule.shape(0)); };
  registry.add(kit::Definition("test", "Increment", "x&: float32 -> y: float32").rule(same_shape));
  registry.kernel({"test", "Increment"}, [](const kit::Call& call) {
    std::ranges::transform(call.input(0).elements<float>(), call.output().data<float>(), [](float& x) { return x++; });
  });
  registry.add(kit::Definition("test", "RunningSum", "x: float32 -> y: float32").stateful().rule(same_shape));
  registry.kernel({"test", "RunningSum"}, [](const kit::Call& call) {
    *call.output().data<float>() = *call.context_state<float>(1) += *call.input(0).data<float>();
  });
  registry.add(kit::Definition("test", "Halve", "x: float32 -> y: float32")
                   .rule(same_shape)
                   .decomposition([](const kit::Builder& builder, kit::Node node) {
                     builder.replace(node.output(), builder.op("Mul", {node.input(0), builder.scalar(0.5F)}));
                   }));
}

Config with_plugin(std::vector<std::string> backends) {
  static const std::string plugin = relay(kit::plugin<fill>("effects", nullptr, nullptr));
  Config config = config_for(std::move(backends));
  config.plugins = {plugin};
  return config;
}

}  // namespace

WithEffects::WithEffects(std::vector<std::string> backends)
    : runtime(with_plugin(std::move(backends))), host(runtime, "cpu") {}

Names steps_of(const std::function<void()>& action) {
  Names steps;
  {
    const Monitor monitor([&](const NodeEvent& event) { steps.push_back(event.op); });
    action();
  }
  std::ranges::sort(steps);
  return steps;
}

}  // namespace tenon::testing
