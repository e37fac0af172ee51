// Which backends `isolate` means, and two vendors whose libraries share a soname.
#include "tests/isolation/workers.hpp"
#include "tests/support/child_process.hpp"
#include "tests/support/scratch_folder.hpp"

namespace tenon::testing {
namespace {

TEST_CASE("isolate names a backend by any name or path that leads to its file") {
  const std::string file = build_tree() / "tests/isolation/libtenon_unruly.so";
  const ScratchFolder folder;
  const std::string link = folder.path() / "link.so";
  std::filesystem::create_symlink(file, link);
  const std::vector<std::pair<std::string, std::string>> cases{
      {"unruly", "UNRULY"}, {"unruly", file}, {file, "unruly"}, {link, "unruly"}, {file, link}};
  for (const auto& [listed, isolated] : cases) {
    Config config = in_process(listed);
    config.isolate = {isolated};
    const Runtime runtime(config);
    CHECK(children().size() == 1);
  }
  const Config read = Config::from_text(R"(isolate = ["acme", "./libb.so"])", "/opt");
  CHECK(read.isolate == std::vector<std::string>{"acme", "/opt/libb.so"});
}

TEST_CASE("what cannot be isolated is refused, and never runs unprotected") {
  const auto changed = [](const std::function<void(Config&)>& change) {
    Config config = isolating("unruly");
    change(config);
    return config;
  };
  CHECK_ERROR("isolate names \"unrully\", which is not among the listed backends; did you mean \"unruly\"",
              Runtime(changed([](Config& config) { config.isolate = {"unrully"}; })));
  CHECK_ERROR("can only be listed as a backend", Runtime(changed([](Config& config) { config.plugins = {"unruly"}; })));
  CHECK_ERROR("listed twice", Runtime(changed([](Config& config) { config.backends.emplace_back("unruly"); })));
  CHECK_ERROR("tenon-worker, which is missing",
              Runtime(changed([](Config& config) { config.plugin_path.pop_back(); })));
  CHECK_ERROR("no pass is named \"unruly.x\"",
              Runtime(changed([](Config& config) { config.disabled_passes = {"unruly.x"}; })));
  CHECK_ERROR("has no setting \"longst\"", Runtime(isolating("unruly", {{"longst", "1"}})));
  CHECK_ERROR("no plugin is named \"absent\"", Runtime(isolating("absent")));
  CHECK_ERROR("a plugin but no backend", Runtime(isolating("ort-contrib")));
  CHECK(text_of("/proc/self/maps").find("libtenon_unruly") == std::string::npos);
  CHECK(children().empty());
}

TEST_CASE("two vendors whose libraries share a soname work together isolated, and are warned of otherwise") {
  const ScratchFolder folder;
  Config config = in_process("reference");
  config.backends.clear();
  for (const std::string op : {"Neg", "Abs"}) {
    const std::filesystem::path built = build_tree() / "tests/isolation";
    std::filesystem::create_directory(folder.path() / op);
    std::filesystem::copy_file(built / ("libdependency_of_" + op + ".so"), folder.path() / op / "libdependency.so.1");
    std::filesystem::copy_file(built / ("libvendor_of_" + op + ".so"), folder.path() / op / "libvendor.so");
    config.backends.push_back(folder.path() / op / "libvendor.so");
  }
  const char* model = "g (float x) => (y) { a = Neg(x)  y = Abs(a) }";
  // What a process has loaded stays loaded.
  CHECK(status_of_child([&] {
          Warnings warnings;
          const Runtime runtime(warnings.of(config));
          return warnings.count("Abs/libdependency.so.1, but must use the different") == 1 &&
                         warnings.count("Neg/libdependency.so.1 of the plugin \"vendor-of-Neg\"") == 1
                     ? 0
                     : 1;
        }) == 0);
  Warnings warnings;
  config.isolate = config.backends;
  CHECK(difference(run(load(model, warnings.of(config)), {tensor("float {3}")}).at(0), tensor("float {-6}")) == "");
  CHECK(warnings.count() == 0);
}

}  // namespace
}  // namespace tenon::testing
