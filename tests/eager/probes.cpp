#include "tests/eager/probes.hpp"

#include <algorithm>

#include "core/execute/handles.hpp"
#include "tenon/kit/async.hpp"
#include "tenon/kit/definition.hpp"
#include "tests/loader/relay.hpp"

namespace tenon::testing {
namespace {

void copy_input(const kit::Call& call) {
  std::copy_n(call.input(0).data<float>(), call.input(0).count(), call.output().data<float>());
}

void run_later(const kit::Call& call) {
  std::thread([completion = kit::Completion(call)]() mutable {
    std::move(completion).finish([](const kit::Call& rest) {
      probes().gate.pass();
      if (rest.node().integer("fails") != 0) {
        kit::failed("the answer never came");
      }
      copy_input(rest);
    });
  }).detach();
}

void run_count(const kit::Call& call) {
  copy_input(call);
  std::for_each_n(call.input(0).data<float>(), call.input(0).count(), [](float& element) { element += 1; });
}

void run_total(const kit::Call& call) {
  const std::int64_t count = call.input(0).count();
  auto* totals = call.context_state<float>(count);
  std::transform(totals, totals + count, call.input(0).data<float>(), totals, std::plus());
  std::copy_n(totals, count, call.output().data<float>());
}

std::unique_ptr<kit::Prepared> prepare_twice(const kit::Preparation& preparation) {
  ++probes().preparations;
  if (preparation.input(0).count() == 13) {
    kit::unsupported("thirteen is unlucky");
  }
  preparation.request_scratch(preparation.input(0).count() * sizeof(float));
  return kit::prepared([](const kit::Call& call) {
    if (reinterpret_cast<std::uintptr_t>(call.scratch()) % 64 != 0) {
      kit::failed("the scratch memory is not aligned");
    }
    probes().thread = std::this_thread::get_id();
    probes().was_in_place = call.input(0).data<float>() == call.output().data<float>();
    const std::int64_t count = call.input(0).count();
    std::copy_n(call.input(0).data<float>(), count, call.scratch<float>());
    std::transform(call.scratch<float>(), call.scratch<float>() + count, call.input(0).data<float>(),
                   call.output().data<float>(), std::plus());
  });
}

struct Operands {
  tenon_tensor input;
  tenon_tensor output;
  std::int64_t count;
};

void launch(const kit::Call& call, foo_program program) {
  const Operands operands{*call.input(0).raw(), *call.output().raw(), call.output().count()};
  auto* stream = call.stream<foo_stream>();
  if (stream->launch(stream, program, &operands, sizeof operands) != 0) {
    kit::failed("the launch failed");
  }
}

void held_on_foo(const foo_core* core, const void* arguments) {
  probes().gate.pass();
  const auto& [input, output, count] = *static_cast<const Operands*>(arguments);
  std::copy_n(static_cast<const float*>(core->memory(input.buffer, input.offset)), count,
              static_cast<float*>(core->memory(output.buffer, output.offset)));
}

void fill_probes(kit::Registry& registry) {
  const auto define = [](const char* name, const char* signature = "x: float32 -> y: float32") {
    return kit::Definition("probe", name, signature).rule([](const kit::Rule& rule) {
      rule.set_shape(0, rule.shape(0));
    });
  };
  registry.add(define("Held"));
  registry.add(define("Later").attribute("fails", 0));
  registry.add(define("Broken"));
  registry.add(define("Count", "x&: float32 -> y: float32"));
  registry.add(define("Spoil", "x&: float32 -> y: float32"));
  registry.add(define("Total").stateful());
  registry.add(define("Twice"));
  registry.add(define("First", "x: float32, w: float32 -> y: float32"));
  registry.kernel({"probe", "Held"}, [](const kit::Call& call) { probes().gate.pass(), copy_input(call); });
  registry.kernel({"probe", "Held", 1, "foo"}, [](const kit::Call& call) { launch(call, held_on_foo); });
  registry.kernel({"probe", "Later"}, {.run = run_later, .flags = TENON_KERNEL_ASYNC});
  registry.kernel({"probe", "Broken"}, [](const kit::Call& /*call*/) { kit::failed("a fuse has blown"); });
  registry.kernel({"probe", "Broken", 1, "foo"}, [](const kit::Call& call) {
    launch(call, [](const foo_core* /*core*/, const void* /*arguments*/) { kit::failed("a fuse has blown"); });
  });
  registry.kernel({"probe", "Count"}, run_count);
  registry.kernel({"probe", "Spoil"}, [](const kit::Call& call) {
    run_count(call);
    kit::failed("a fuse has blown");
  });
  registry.kernel({"probe", "Total"}, run_total);
  registry.kernel({"probe", "First"}, {.prepare = [](const kit::Preparation& preparation) {
                    probes().packings += preparation.input(1).is_constant() ? 1 : 0;
                    return kit::prepared([](const kit::Call& call) {
                      std::ranges::fill(call.output().elements<float>(), call.input(1).elements<float>()[0]);
                    });
                  }});
  registry.kernel({"probe", "Twice"}, {.prepare = prepare_twice});
}

}  // namespace

Probes& probes() {
  static auto* const shared = new Probes();
  return *shared;
}

Config probed_config() {
  static constexpr tenon_plugin plugin = kit::plugin<fill_probes>("probes", "1", "");
  static const std::string file = relay(plugin);
  Config config = config_for({"foo", "reference"});
  config.plugins = {file};
  config.backend_settings["foo"] = {{"latency_us", "20"}};
  return config;
}

Lab::Lab(const Config& config) : runtime(config) { probes().gate.reset(); }

const foo_counters& Lab::counters() const {
  const Backend& backend = RuntimeAccess::platform(runtime).plugins.backends().front();
  return *static_cast<const foo_counters*>(backend.extension(FOO_COUNTERS_EXTENSION, FOO_COUNTERS_VERSION));
}

}  // namespace tenon::testing
