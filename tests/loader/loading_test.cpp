// Finding and loading plugins: each fault has its own message, and leaves the runtime as it was.
#include <doctest/doctest.h>

#include <array>
#include <cstddef>
#include <cstdlib>
#include <fstream>
#include <stdexcept>

#include "core/loader/plugins.hpp"
#include "tests/loader/relay.hpp"
#include "tests/support/build_tree.hpp"
#include "tests/support/errors.hpp"

namespace tenon::testing {
namespace {

namespace fs = std::filesystem;

constexpr tenon_definition sound_definition{.size = sizeof(tenon_definition),
                                            .domain = "test",
                                            .name = "Sound",
                                            .since_version = 1,
                                            .signature = "x: float32 -> y: float32"};
constexpr tenon_kernel sound_kernel{.size = sizeof(tenon_kernel),
                                    .domain = "test",
                                    .op = "Sound",
                                    .revision = 1,
                                    .run = [](const tenon_call*, tenon_error*) -> tenon_status { return TENON_OK; }};

using Init = std::function<tenon_status(tenon_registry*, tenon_error*)>;

/// A plugin that defines test.Sound, and then goes on as `rest` says.
std::string plugin_that(Init rest, const char* name = "subject") {
  static Init current;
  current = std::move(rest);
  const auto init = [](const tenon_host*, tenon_registry* registry, tenon_error* error) {
    const tenon_status status = registry->add_definition(registry, &sound_definition, error);
    return status != TENON_OK || !current ? status : current(registry, error);
  };
  return relay({sizeof(tenon_plugin), name, "2.5", nullptr, init});
}

std::string plugin_defining(const std::function<void(tenon_definition&)>& change) {
  return plugin_that([change](tenon_registry* registry, tenon_error* error) {
    tenon_definition definition = sound_definition;
    definition.name = "Other";
    change(definition);
    return registry->add_definition(registry, &definition, error);
  });
}

std::string plugin_with_kernel(void (*change)(tenon_kernel&)) {
  return plugin_that([change](tenon_registry* registry, tenon_error* error) {
    tenon_kernel kernel = sound_kernel;
    change(kernel);
    return registry->add_kernel(registry, &kernel, error);
  });
}

std::string plugin_of_version(std::uint32_t major, std::uint32_t minor, std::uint32_t oldest_host_minor) {
  return relay("subject", [=](tenon_handshake* handshake, tenon_error*) {
    static constexpr tenon_plugin plugin{
        .size = sizeof plugin, .name = "subject", .init = [](auto...) -> tenon_status { return TENON_OK; }};
    *handshake = {handshake->host_major, handshake->host_minor, major, minor, oldest_host_minor, &plugin};
    return TENON_OK;
  });
}

fs::path copy_of_built(const char* name) {
  fs::path copy = new_folder() / name;
  fs::copy_file(build_tree() / "tests/loader" / name, copy);
  return copy;
}

struct Loader {
  /// Also checks that nothing of the plugin is left, and that the next one loads.
  void check_refusal(const std::string& file, const std::string& words) {
    Plugins fresh(host, config);
    INFO("must say: ", words);
    CHECK_ERROR(words, fresh.load(file));
    CHECK_ERROR(file, fresh.load(file));
    CHECK(fresh.operators().find("test", "Sound") == nullptr);
    CHECK(fresh.load(plugin_that(nullptr)).name == "subject");
    CHECK(fresh.operators().find("test", "Sound") != nullptr);
  }

  Config config;
  Host host{1, LogLevel::off};
  Plugins plugins{host, config};
};

TEST_CASE_FIXTURE(Loader, "a file that is no plugin") {
  const fs::path folder = new_folder();
  check_refusal(folder / "absent.so", "there is no such file");
  check_refusal(folder, "it is not a shared library, nor even a regular file");
  std::ofstream(folder / "text.so") << std::string(500, 'x');
  check_refusal(folder / "text.so", "it is not a shared library");

  const fs::path cut = copy_of_built("librelay.so");
  fs::resize_file(cut, 1000);
  check_refusal(cut, "the library is cut short, at 1000 bytes");

  const fs::path foreign = copy_of_built("librelay.so");
  constexpr int machine_offset = 18;
  std::fstream(foreign, std::ios::in | std::ios::out | std::ios::binary).seekp(machine_offset).put(2);
  check_refusal(foreign, "it was built for another processor (ELF machine 2,");

  // The copy cannot find what lay beside the original.
  check_refusal(copy_of_built("libdependent.so"), "it depends on libno_entry.so, which was not found");
  check_refusal(copy_of_built("libundefined.so"), "it uses the symbol outside_function, which none");
  check_refusal(copy_of_built("libno_entry.so"), "it does not export tenon_plugin_entry");
}

TEST_CASE_FIXTURE(Loader, "the handshake works both ways") {
  check_refusal(plugin_of_version(2, 3, 0), "it was built for ABI 2.3, and this host has ABI 1.");
  check_refusal(plugin_of_version(1, 90, 70), "it needs a host with ABI 1.70 or later, and this host has ABI 1.");
  check_refusal(relay("subject", [](auto*, tenon_error* error) { return error->report(error, TENON_FAILED, "no"); }),
                "it refuses this host, which has ABI 1." + std::to_string(TENON_ABI_MINOR) + ": no");
  CHECK(plugins.load(plugin_of_version(1, 90, 0)).name == "subject");
}

TEST_CASE_FIXTURE(Loader, "an unsound plugin table") {
  const auto init = [](const tenon_host*, tenon_registry*, tenon_error*) -> tenon_status { return TENON_OK; };
  check_refusal(relay({.size = 16, .name = "subject", .init = init}),
                "the tenon_plugin table is too short: its size is 16 bytes, and its required slots take 40");
  check_refusal(relay({.size = 1U << 20U, .name = "subject", .init = init}), "its size as 1048576 bytes");
  check_refusal(relay({.size = sizeof(tenon_plugin), .name = "subject"}), "slot \"init\" of tenon_plugin is null");
  check_refusal(relay({.size = sizeof(tenon_plugin), .init = init}), "slot \"name\" of tenon_plugin is null");
  check_refusal(relay({.size = sizeof(tenon_plugin), .name = "a b", .init = init}), "its name must be made of");
}

TEST_CASE_FIXTURE(Loader, "an init that fails") {
  check_refusal(plugin_that([](auto*, tenon_error* error) { return error->report(error, TENON_FAILED, "no licence"); }),
                "its init failed: no licence");
  check_refusal(plugin_that([](auto...) { return 42; }), "returned status 42 and gave no reason");
  check_refusal(plugin_that([](auto...) -> tenon_status { throw std::out_of_range("too far"); }),
                "its init failed: it threw an exception across the ABI: too far");
}

TEST_CASE_FIXTURE(Loader, "an unsound definition") {
  const std::initializer_list<std::pair<void (*)(tenon_definition&), const char*>> rows = {
      {[](auto& table) { table.size = 24; }, "the tenon_definition table is too short"},
      {[](auto& table) { table.name = nullptr; }, "slot \"name\" of tenon_definition is null"},
      {[](auto& table) { table.signature = nullptr; }, "operator Other: the required slot \"signature\""},
      {[](auto& table) { table.signature = "x: flot -> y: float32"; }, "flot"},
      {[](auto& table) { table.signature = "x: seq<float32> -> y: float32"; }, "operand x must be a tensor"},
      {[](auto& table) { table.signature = "x: float32 -> y: int"; }, "nothing settles the element type of output y"},
      {[](auto& table) { table.since_version = 0; }, "since_version must be at least 1, got 0"},
      {[](auto& table) { table.attribute_count = 1; }, "slot \"attributes\" of tenon_definition is null"},
      {[](auto& table) { table.name = "Sound"; }, "operator Sound of domain test is defined twice"},
  };
  for (const auto& [change, words] : rows) {
    check_refusal(plugin_defining(change), words);
  }
}

TEST_CASE_FIXTURE(Loader, "an unsound attribute") {
  const std::array<float, 2> values{};
  const std::initializer_list<std::pair<tenon_attribute, const char*>> rows = {
      {{.kind = 99}, "attribute \"a\" has the unknown kind 99"},
      {{.kind = TENON_ATTRIBUTE_INT, .count = 1, .floats = values.data()}, "slot \"ints\" of attribute \"a\" is null"},
      {{.kind = TENON_ATTRIBUTE_FLOAT, .count = 2, .floats = values.data()}, "but has 2 values"},
      {{.kind = TENON_ATTRIBUTE_FLOAT}, "attribute \"a\" is listed twice"},
  };
  for (auto [attribute, words] : rows) {
    attribute.size = sizeof attribute;
    attribute.name = "a";
    const std::array<const tenon_attribute*, 2> twice{&attribute, &attribute};
    check_refusal(plugin_defining([&twice](tenon_definition& table) {
                    table.attribute_count = twice.size();
                    table.attributes = twice.data();
                  }),
                  words);
  }
}

TEST_CASE_FIXTURE(Loader, "an unsound kernel") {
  check_refusal(plugin_with_kernel([](auto& table) { table.run = nullptr; }),
                "the required slot \"run\" of the kernel for Sound is null");
  check_refusal(plugin_with_kernel([](auto& table) { table.op = nullptr; }), "slot \"op\" of a kernel is null");
  check_refusal(plugin_with_kernel([](auto& table) { table.size -= 8; }), "the tenon_kernel table is too short");
  check_refusal(plugin_with_kernel([](auto& table) { table.revision = 0; }), "must be at least 1, got 0");
}

TEST_CASE_FIXTURE(Loader, "a refused table spoils the plugin even if init goes on") {
  check_refusal(plugin_that([](tenon_registry* registry, tenon_error* error) {
                  registry->add_kernel(registry, nullptr, error);
                  return TENON_OK;
                }),
                "the tenon_kernel table is null");
}

TEST_CASE_FIXTURE(Loader, "a plugin may add a name to the default domain, but not redefine one") {
  const auto in_default_domain = [](const char* name) {
    return plugin_defining([name](tenon_definition& table) {
      table.domain = "ai.onnx";
      table.name = name;
      table.since_version = 99;
    });
  };
  check_refusal(in_default_domain("Relu"), "Relu is a standard operator, which no plugin can redefine");
  plugins.load(in_default_domain("Novel"));
  CHECK(plugins.operators().find("", "Novel") != nullptr);
}

TEST_CASE_FIXTURE(Loader, "two plugins cannot share an operator or a name") {
  const std::string first = plugin_that(nullptr, "first");
  plugins.load(first);
  CHECK_ERROR(
      R"(version 1 of operator Sound of domain test is defined twice, by plugin "first" and by plugin "second")",
      plugins.load(plugin_that(nullptr, "second")));
  CHECK_ERROR("its name \"first\" is taken by " + first, plugins.load(plugin_that(nullptr, "first")));
  CHECK(plugins.operators().find("test", "Sound")->plugin == "first");
}

TEST_CASE_FIXTURE(Loader, "the slots past a table's size read as zero, and unknown ones are ignored") {
  const PluginInfo& info = plugins.load(plugin_that([](tenon_registry* registry, tenon_error* error) {
    tenon_definition older = sound_definition;
    older.name = "Older";
    older.size = offsetof(tenon_definition, attribute_count);
    older.attribute_count = 1000;
    older.flags = TENON_OP_RANDOM;
    registry->add_definition(registry, &older, error);

    struct {
      tenon_kernel known = sound_kernel;
      std::array<std::uint64_t, 4> later{1, 2, 3, 4};
    } newer;
    newer.known.size = sizeof newer;
    return registry->add_kernel(registry, &newer.known, error);
  }));
  CHECK(info.definitions.at(1)->attributes.empty());
  CHECK_FALSE(info.definitions.at(1)->is_random);
  CHECK(info.kernels.at(0).table.size == sizeof(tenon_kernel));
  CHECK((info.kernels.at(0).table.run == sound_kernel.run));
}

TEST_CASE_FIXTURE(Loader, "a file that is reached by several paths loads once") {
  int inits = 0;
  const fs::path file = plugin_that([&inits](auto...) {
    ++inits;
    return TENON_OK;
  });
  const fs::path folder = new_folder();
  fs::create_symlink(file, folder / "soft.so");
  fs::create_hard_link(file, folder / "hard.so");
  const PluginInfo* info = &plugins.load(file.string());
  CHECK(info->version == "2.5");
  CHECK(&plugins.load((folder / "soft.so").string()) == info);
  CHECK(&plugins.load((folder / "hard.so").string()) == info);
  CHECK(&plugins.load("subject") == info);
  CHECK(inits == 1);
}

TEST_CASE("a name is looked up in the config's folders, then the environment's, and never the working one") {
  const fs::path configured = plugin_that(nullptr);
  const fs::path from_environment = plugin_that(nullptr);
  const char* variable = std::getenv("TENON_PLUGIN_PATH");
  const std::string before = variable != nullptr ? variable : "";
  const fs::path working_folder = fs::current_path();

  setenv("TENON_PLUGIN_PATH", ("/absent:" + from_environment.parent_path().string()).c_str(), 1);
  const Config config{.plugin_path = {configured.parent_path()}};
  CHECK(find_plugin("subject", config) == configured);
  CHECK(installed_plugins(config).at("subject") == configured);
  CHECK(find_plugin("subject", {}) == from_environment);
  CHECK_ERROR("there is no libtenon_subjcet.so in /absent, ", find_plugin("subjcet", {}));
  CHECK_ERROR("did you mean \"subject\"?", find_plugin("subjcet", {}));

  setenv("TENON_PLUGIN_PATH", "::", 1);
  fs::current_path(configured.parent_path());
  CHECK_ERROR("no plugin is named \"subject\"", find_plugin("subject", {}));
  CHECK_ERROR("give several as a list", find_plugin("foo,reference", {}));
  CHECK(find_plugin("libtenon_subject.so", {}) == configured);

  fs::current_path(working_folder);
  setenv("TENON_PLUGIN_PATH", before.c_str(), 1);
}

}  // namespace
}  // namespace tenon::testing
