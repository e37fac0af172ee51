// Config files, the environment, and settings as text.
#include "tenon/config.hpp"

#include <cstdlib>
#include <string>
#include <utility>
#include <vector>

#include "tests/support/scratch_folder.hpp"
#include "tests/support/testing.hpp"

namespace tenon::testing {
namespace {

using Names = std::vector<std::string>;
using Settings = std::map<std::string, std::string>;

Config parsed(const std::string& text) { return Config::from_file(ScratchFolder().write("tenon.toml", text)); }

TEST_CASE("each key reaches its setting, and paths are relative to the file") {
  const ScratchFolder folder;
  const Config config = Config::from_file(folder.write("tenon.toml", R"(
    backends = ["cuda", "reference"]
    plugins = ["bcq", "./libmy_ops.so"]
    plugin_path = ["vendor", "/opt/tenon"]
    threads = 8
    seed = 42
    flush_denormals = true
    log_level = "info"
    disabled_passes = ["all"]
    plan_cache_size = 4
    compile_cache = "cache"
    dims = { batch = 1, "past + seq" = "1..512" }
    [limits]
    rank = 5
    nesting = 6
    nodes = 7
    expression_size = 8
    folded_bytes = 1_000
    densified_bytes = 9
    memory_bytes = 8_000_000_000
    [eager]
    device = "foo:1"
    synchronous = true
    calls_in_flight = 3
    [placement]
    ops = { Softmax = "cpu-onednn" }
    nodes = { "/Head/*" = "reference" }
    [backend.cuda]
    optional = true
    device = 0
    precision = "float16"
    share = 0.5
  )"));
  CHECK(config.backends == Names{"cuda", "reference"});
  CHECK(config.plugins == Names{"bcq", (folder.path() / "libmy_ops.so").string()});
  CHECK(config.plugin_path == std::vector<std::filesystem::path>{folder.path() / "vendor", "/opt/tenon"});
  CHECK(config.threads == 8);
  CHECK(config.seed == 42);
  CHECK(config.flush_denormals);
  CHECK(config.log_level == LogLevel::info);
  CHECK(config.disabled_passes == Names{"all"});
  CHECK(config.plan_cache_size == 4);
  CHECK(config.limits.rank == 5);
  CHECK(config.limits.nesting == 6);
  CHECK(config.limits.nodes == 7);
  CHECK(config.limits.expression_size == 8);
  CHECK(config.limits.folded_bytes == 1000);
  CHECK(config.limits.densified_bytes == 9);
  CHECK(config.limits.memory_bytes == 8'000'000'000);
  CHECK(config.eager_device == "foo:1");
  CHECK(config.synchronous);
  CHECK(config.calls_in_flight == 3);
  CHECK(config.compile_cache == folder.path() / "cache");
  CHECK(config.dims.at("batch").high == 1);
  CHECK(config.dims.at("past + seq").high == 512);
  CHECK(config.op_placement == Settings{{"Softmax", "cpu-onednn"}});
  CHECK(config.node_placement == Settings{{"/Head/*", "reference"}});
  CHECK(config.backend_settings.at("cuda") ==
        Settings{{"optional", "true"}, {"device", "0"}, {"precision", "float16"}, {"share", "0.5"}});
}

TEST_CASE("a file from Windows, in any letter case, reads the same") {
  const Config config = parsed(
      "\xEF\xBB\xBFThreads = '3'\r\nBACKENDS = 'reference'\r\nlog_level = 'OFF'\r\n[Backend.foo]\r\nDevice = 1\r\n");
  CHECK(config.threads == 3);
  CHECK(config.backends == Names{"reference"});
  CHECK(config.log_level == LogLevel::off);
  CHECK(config.backend_settings.at("foo") == Settings{{"device", "1"}});
  CHECK(parsed("").backends == Config().backends);
}

TEST_CASE("a fault names the file, the line and the key") {
  using namespace std::string_literals;
  const std::vector<std::pair<std::string, std::string>> cases{
      {"\ntreads = 2", R"(tenon.toml: line 2: treads: unknown key; did you mean "threads"?)"},
      {"[placement]\nthreads = 2", "line 2: placement.threads: unknown key; the keys are nodes, ops"},
      {"threads = true", "line 1: threads: expected a whole number, got true"},
      {"threads = 'all'", R"(got "all")"},
      {"threads = 2.0", "expected a whole number, got 2."},
      {"threads = -1", "at least 0"},
      {"threads = 1\nTHREADS = 2", "given twice"},
      {"plan_cache_size = 0", "at least 1"},
      {"backends = [\n'a',\n1]", "line 3: backends: expected a string, got 1"},
      {"eager.calls_in_flight = 0", "eager.calls_in_flight: expected a whole number of at least 1"},
      {"limits.nesting = 129", "limits.nesting: expected a whole number from 0 to 128"},
      {"limits.memory_bytes = '4 GB'", R"(limits.memory_bytes: expected a whole number of at least 1, got "4 GB")"},
      {"limits.memory = 1", "limits.memory: unknown key"},
      {"backends = ['']", "a name is empty"},
      {"plugin_path = ['']", "plugin_path: a folder is empty"},
      {"compile_cache = '~/cache'", "compile_cache: ~ does not stand for the home folder"},
      {"plugins = ['~/libmine.so']", "plugins: ~ does not stand for the home folder"},
      {"log_level = 'warn'", R"(did you mean "warning"?)"},
      {"dims = { n = '9..1' }", "dims.n: the range 9..1 is empty"},
      {"backend = 'cuda'", "backend: expected a table"},
      {"[backend.cuda]\ndevice = [0]", "line 2: backend.cuda.device: expected a string, a number"},
      {"threads = \n", "not valid TOML"},
      {"backends = [}]", "line 1, column 13: this is not valid TOML"},
      {"[=]", "line 1, column 2: this is not valid TOML"},
      {"répétitions = 2", "line 1, column 2: this is not valid TOML"},
      {"\xff\xfet\0h\0"s, "UTF-16"},
  };
  for (const auto& row : cases) {
    CHECK_ERROR(row.second, parsed(row.first));
  }
  std::string deep_key = "a";
  for (int level = 0; level < 8192; ++level) {
    deep_key += ".a";
  }
  CHECK_ERROR("unknown key", parsed(deep_key + " = 1"));
  CHECK_ERROR("too large", parsed(deep_key + ".a = 1"));
  CHECK_ERROR("missing.toml: cannot open", Config::from_file("missing.toml"));
}

TEST_CASE("a dimension is a size or a range") {
  CHECK(DimRange::parse("0").high == 0);
  CHECK(DimRange::parse(" 2 .. 9 ").low == 2);
  for (const char* text : {"", "-1", "1..", "..4", "1...4", "2.5", "8k", "99999999999999999999"}) {
    CHECK_ERROR("expected a size", DimRange::parse(text));
  }
}

TEST_CASE("the environment overrides what it sets, and an empty variable sets nothing") {
  Config config{.plugins = {"bcq"}, .threads = 8};
  setenv("TENON_BACKENDS", "foo, reference", 1);
  setenv("TENON_PLUGINS", "", 1);
  setenv("TENON_THREADS", "2", 1);
  setenv("TENON_SYNCHRONOUS", "True", 1);
  config.apply_environment();
  CHECK(config.synchronous);
  CHECK(config.backends == Names{"foo", "reference"});
  CHECK(config.plugins == Names{"bcq"});
  CHECK(config.threads == 2);

  setenv("TENON_SYNCHRONOUS", "2", 1);
  CHECK_ERROR("TENON_SYNCHRONOUS: expected 1, 0, true or false", config.apply_environment());
  setenv("TENON_THREADS", "many", 1);
  CHECK_ERROR("TENON_THREADS: expected a whole number", config.apply_environment());
  for (const char* variable : {"TENON_BACKENDS", "TENON_PLUGINS", "TENON_THREADS", "TENON_SYNCHRONOUS"}) {
    unsetenv(variable);
  }
}

}  // namespace
}  // namespace tenon::testing
