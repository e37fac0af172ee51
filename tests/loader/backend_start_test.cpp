// Starting backends: their settings, their extension tables, and the kernels that each is given.
#include <doctest/doctest.h>

#include "core/loader/plugins.hpp"
#include "tenon/kit/registry.hpp"
#include "tests/loader/relay.hpp"
#include "tests/support/errors.hpp"

namespace tenon::testing {
namespace {

int running_backends = 0;

void do_nothing(const kit::Call& /*call*/) {}

/// Has two devices. The setting `fault` picks something to do wrong.
struct Accelerator : kit::Backend {
  Accelerator(kit::Host /*host*/, kit::Settings settings) : lanes(settings.number("lanes", 4)) {
    const std::string fault = settings.text("fault").value_or("");
    if (fault == "driver") {
      kit::unsupported("the driver is missing");
    }
    if (fault == "slot") {
      memory.upload = nullptr;
    }
    if (fault == "short") {
      memory.size = 16;
    }
    if (fault == "capture") {
      add_extension(TENON_CAPTURE_EXTENSION, TENON_CAPTURE_VERSION, &memory);
    }
    add_extension(TENON_MEMORY_EXTENSION, fault == "version" ? 2 : TENON_MEMORY_VERSION, &memory);
    add_pass("tile", [](const kit::Graph&) {});
    ++running_backends;
  }
  ~Accelerator() override { --running_backends; }

  static constexpr auto succeed = [](auto...) -> tenon_status { return TENON_OK; };
  std::int64_t lanes;
  tenon_memory_api memory{sizeof memory, [](void*) { return 2U; }, succeed, [](auto...) {}, succeed, succeed, succeed};
};

void fill_accelerator(kit::Registry& registry) {
  registry.backend<Accelerator>("npu");
  registry.kernel({"", "Relu", 1, "npu"}, do_nothing);
}

void fill_plain(kit::Registry& registry) {
  registry.backend();
  registry.kernel("Relu", do_nothing);
}

void fill_extra(kit::Registry& registry) {
  registry.kernel({"", "Relu", 2}, do_nothing);
  registry.kernel({"test", "Relu", 2, "npu"}, do_nothing);
}

void fill_mismatched(kit::Registry& registry) {
  registry.backend<Accelerator>("npu");
  registry.kernel("Relu", do_nothing);
}

template <void (*Fill)(kit::Registry&)>
std::filesystem::path folder_with(const char* name) {
  static const std::filesystem::path file = relay(kit::plugin<Fill>(name, nullptr, nullptr));
  return file.parent_path();
}

struct Started {
  using Settings = decltype(Config::backend_settings);

  Started(std::vector<std::string> backends, Settings settings = {})
      : config{.backends = std::move(backends),
               .plugins = {"extra"},
               .plugin_path = {folder_with<fill_accelerator>("accelerator"), folder_with<fill_plain>("plain"),
                               folder_with<fill_extra>("extra"), folder_with<fill_mismatched>("mismatched")},
               .backend_settings = std::move(settings)} {
    plugins.start_backends();
  }

  Config config;
  Host host{1, LogLevel::off};
  Plugins plugins{host, config};
};

TEST_CASE("a backend starts with its settings, and stops with the runtime") {
  {
    const Started started({"accelerator", "plain"}, {{"accelerator", {{"lanes", "16"}, {"device", "1"}}}});
    const Backend& first = started.plugins.backends().at(0);
    CHECK(static_cast<Accelerator*>(static_cast<kit::Backend*>(first.instance))->lanes == 16);
    CHECK(first.device == 1);
    CHECK_FALSE(first.is_on_host());
    CHECK(first.passes.at(0).name == "accelerator.tile");
    CHECK(started.plugins.backends().at(1).is_on_host());
    CHECK(running_backends == 1);
  }
  CHECK(running_backends == 0);
}

TEST_CASE("a backend that cannot start gives the reason, and leaves nothing running") {
  const std::initializer_list<std::array<const char*, 3>> rows = {
      {"fault", "driver", "backend \"accelerator\" cannot start: the driver is missing"},
      {"fault", "slot", "the required slot \"upload\" of tenon_memory_api is null"},
      {"fault", "short", "the tenon_memory_api table is too short"},
      {"fault", "version", "its devices are of kind \"npu\", so it must offer tenon.memory"},
      {"fault", "capture", "it offers tenon.capture without tenon.streams"},
      {"device", "2", "the config asks for device 2, but its devices are numbered from 0 to 1"},
      {"device", "-1", "backend.accelerator.device must be a number from 0 up, got \"-1\""},
      {"optional", "yes", "backend.accelerator.optional must be true or false, got \"yes\""},
      {"lanes", "many", "lanes must be a whole number from 0 up, got many"},
      {"lane", "1", R"(backend "accelerator" has no setting "lane"; did you mean "lanes"?)"},
      {"devise", "1", "did you mean \"device\"?"},
  };
  for (const auto& [key, value, words] : rows) {
    CHECK_ERROR(words, Started({"plain", "accelerator"}, {{"accelerator", {{key, value}}}}));
    CHECK(running_backends == 0);
  }
}

TEST_CASE("faults in the list of backends") {
  CHECK_ERROR("did you mean \"plain\"?", Started({"plan"}));
  CHECK_ERROR("it is a plugin but no backend", Started({"extra"}));
  CHECK_ERROR("it is listed twice", Started({"plain", "plain"}));
  CHECK_ERROR(R"(kernel for Relu is for devices of kind "cpu", but its backend's are of kind "npu")",
              Started({"mismatched"}));
  CHECK_ERROR(R"(a table for the unknown backend "plane"; did you mean "plain"?)", Started({"plain"}, {{"plane", {}}}));
  CHECK_NOTHROW(Started({"plain"}, {{"accelerator", {{"lanes", "2"}}}}));
}

TEST_CASE("letter case does not matter in the names of backends and settings") {
  const Started started({"ACCELERATOR"}, {{"Accelerator", {{"Device", "1"}}}, {"Plain", {}}});
  CHECK(started.plugins.backends().at(0).name == "accelerator");
  CHECK(started.plugins.backends().at(0).device == 1);
}

TEST_CASE("an optional backend is left out if it is missing or cannot start") {
  const Started started(
      {"absent", "accelerator", "plain"},
      {{"absent", {{"optional", "true"}}}, {"accelerator", {{"optional", "true"}, {"fault", "driver"}}}});
  REQUIRE(started.plugins.backends().size() == 1);
  CHECK(started.plugins.backends()[0].name == "plain");
}

TEST_CASE("kernels are matched by domain, revision and kind of device, a backend's own first") {
  const Started started({"accelerator", "plain"});
  const auto offered = [&started](std::size_t backend, const Definition& definition) {
    std::string plugins;
    for (const Kernel* kernel : started.plugins.backends().at(backend).kernels_for(definition, definition.revision)) {
      plugins += kernel->plugin + (kernel->instance != nullptr ? "* " : " ");
    }
    return plugins;
  };
  CHECK(offered(0, {.name = "Relu"}) == "accelerator* ");
  CHECK(offered(1, {.name = "Relu"}) == "plain* extra ");
  CHECK(offered(1, {.name = "Relu", .revision = 2}) == "extra ");
  CHECK(offered(1, {.name = "Relu", .revision = 3}).empty());
  CHECK(offered(0, {.domain = "test", .name = "Relu", .since_version = 2, .revision = 2, .plugin = "any"}) == "extra ");
  CHECK(offered(0, {.domain = "test", .name = "Relu", .since_version = 1, .revision = 1, .plugin = "any"}).empty());
  CHECK(offered(1, {.domain = "test", .name = "Relu", .since_version = 2, .revision = 2, .plugin = "any"}).empty());
}

}  // namespace
}  // namespace tenon::testing
