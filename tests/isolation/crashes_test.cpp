// Workers that crash, hang or are killed, and apps that fork or die.
#include <sys/socket.h>

#include <future>
#include <random>

#include "tests/isolation/workers.hpp"
#include "tests/support/child_process.hpp"

namespace tenon::testing {
namespace {

using namespace std::chrono_literals;

TEST_CASE("a crash fails one call, and names the plugin, the node and the signal") {
  const Program program = load(two_regions, isolating("unruly"));
  const std::vector<std::pair<int, std::string>> cases{
      {ORDER_SEGFAULT, "backend \"unruly\" crashed with SIGSEGV in node \"obeys\" (Relu)"},
      {ORDER_ABORT, "backend \"unruly\" crashed with SIGABRT in node \"obeys\" (Relu)"},
      {ORDER_OVERFLOW_STACK, "backend \"unruly\" crashed with SIGSEGV in node \"obeys\" (Relu)"},
      {ORDER_EXIT, "backend \"unruly\" exited with status 7 in node \"obeys\" (Relu)"},
      {ORDER_SCRIBBLE, "backend \"unruly\": a message from the worker is malformed"},
      {ORDER_FAIL, "node \"obeys\" (Relu): it was told to fail"},
  };
  for (const auto& [order, words] : cases) {
    CHECK_ERROR(words, is_right(program, order));
    CHECK(is_right(program));
    CHECK(children().size() == 1);
  }
}

TEST_CASE("the signal is named even if the app ignores its children") {
  const Program program = load(two_regions, isolating("unruly"));
  const auto previous = std::signal(SIGCHLD, SIG_IGN);
  CHECK_ERROR("crashed with SIGSEGV", is_right(program, ORDER_SEGFAULT));
  CHECK(is_right(program));
  static_cast<void>(std::signal(SIGCHLD, previous));
}

TEST_CASE("a crash or a hang outside a run is an error too") {
  CHECK_ERROR("\"unruly\" cannot start: the isolated backend \"unruly\" crashed with SIGSEGV",
              Runtime(isolating("unruly", {{"crash_in", "start"}})));
  for (const char* step : {"supports", "create"}) {
    CHECK_ERROR("crashed with SIGSEGV in node \"a\" (Neg)",
                load(two_regions, isolating("unruly", {{"crash_in", step}})));
  }
  CHECK(is_right(load(two_regions, isolating("unruly", {{"crash_in", "stop"}}))));
  const Runtime runtime(isolating("unruly", {{"hang_in", "create"}}));
  const Cancellation deadline(50ms);
  CHECK_ERROR("stopped at its time limit", runtime.load_bytes(model_bytes(two_regions)));
}

TEST_CASE("a cancellation ends a hang, and spares a worker that stops by itself") {
  Warnings warnings;
  const Program program =
      load("g (float[1] x) => (y) { [first] a = Relu(x)  b = Relu(a)  y = Relu(b) }", warnings.of(isolating("unruly")));
  const auto run_with = [&](float order) { return run(program, {Tensor::from<float>({1}, {order})}); };
  const std::vector<pid_t> before = children();
  {
    const Cancellation once_busy([&] { return warnings.count("dawdling") > 0; });
    CHECK_ERROR("the run was cancelled", run_with(ORDER_DAWDLE));
  }
  CHECK(warnings.count("dawdling") < 3);
  CHECK(children() == before);
  {
    const Cancellation deadline(100ms);
    CHECK_ERROR("time limit; the isolated backend \"unruly\" was still busy in node \"first\" (Relu), and was ended",
                run_with(ORDER_HANG));
  }
  CHECK(children().empty());
  CHECK(difference(run_with(2).at(0), tensor("float[1] {2}")) == "");
}

TEST_CASE("another thread's crash fails only that thread's call") {
  Warnings warnings;
  const Program program = load(two_regions, warnings.of(isolating("unruly")));
  std::future<bool> bystander = std::async(std::launch::async, [&] { return is_right(program, ORDER_DAWDLE); });
  REQUIRE(comes_true([&] { return warnings.count("dawdling") > 0; }));
  CHECK_ERROR("SIGSEGV", is_right(program, ORDER_SEGFAULT));
  CHECK(bystander.get());
}

TEST_CASE("a worker that died between calls is replaced, but the state that it had is an error") {
  Warnings warnings;
  const Runtime runtime(warnings.of(isolating("unruly")));
  const Program stateless = runtime.load_bytes(model_bytes(two_regions));
  Context context = runtime.load_bytes(model_bytes("g (float x) => (y) { y = c.Count(x) }")).make_context();
  const Values feed{{"x", tensor("float {0}")}};
  context.run(feed);
  kill_only_worker();
  CHECK(is_right(stateless));
  CHECK(warnings.count("was killed by SIGKILL between calls") == 1);
  for (int turn = 0; turn < 2; ++turn) {
    CHECK_ERROR("its state was lost", context.run(feed));
  }
  context.reset();
  CHECK(difference(context.run(feed).at("y"), tensor("int64 {1}")) == "");
}

TEST_CASE("a worker outlives the thread that started it, and ends with its runtime") {
  std::optional<Program> program;
  std::jthread([&] { program = load(two_regions, isolating("unruly")); }).join();
  const std::vector<pid_t> before = children();
  CHECK(is_right(*program));
  CHECK(children() == before);
  program.reset();
  CHECK(children().empty());
}

TEST_CASE("the child of a fork gets a worker of its own, and leaves the parent's alone") {
  std::optional<Program> program = load(two_regions, isolating("unruly"));
  const std::vector<pid_t> before = children();
  CHECK(status_of_child([&] {
          const bool works = is_right(*program) && children().size() == 1;
          program.reset();
          return works ? 0 : 1;
        }) == 0);
  CHECK(is_right(*program));
  CHECK(children() == before);
}

TEST_CASE("a hanging worker dies with the app, though a fork of the app holds its sockets") {
  std::array<int, 2> ends{};
  REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) == 0);
  CHECK(status_of_child([&] {
          close(ends[0]);
          const Program program = load(two_regions, isolating("unruly"));
          pid_t worker = children().at(0);
          if (write(ends[1], &worker, sizeof worker) > 0 && fork() == 0) {
            _exit(static_cast<int>(read(ends[1], &worker, 1)));
          }
          const Cancellation death([asked = 0]() mutable { return ++asked > 3 && raise(SIGKILL) == 0; });
          return is_right(program, ORDER_HANG) ? 0 : 1;
        }) == 128 + SIGKILL);
  close(ends[1]);
  pid_t worker = 0;
  REQUIRE(read(ends[0], &worker, sizeof worker) == sizeof worker);
  CHECK(dies(worker));
  close(ends[0]);
}

TEST_CASE("a worker has no address, no files and none of the app's descriptors") {
  const std::ifstream the_apps("/proc/self/exe");
  const Program program = load(two_regions, isolating("unruly"));
  CHECK(is_right(program));
  const std::filesystem::path worker = fmt::format("/proc/{}", children().at(0));
  const std::string sockets = text_of(worker / "net/unix");
  for (const auto& entry : std::filesystem::directory_iterator(worker / "fd")) {
    const std::string target = std::filesystem::read_symlink(entry);
    if (std::stoi(entry.path().filename()) <= STDERR_FILENO) {
      continue;
    }
    if (target.starts_with("socket:[")) {
      // An address would follow the number of its inode.
      CHECK(sockets.find(target.substr(8, target.size() - 9) + "\n") != std::string::npos);
    } else {
      CHECK_MESSAGE((target.starts_with("/memfd:") || target.find("pidfd") != std::string::npos), target);
    }
  }
  std::istringstream limits(text_of(worker / "limits").substr(text_of(worker / "limits").find("core file size") + 14));
  CHECK(*std::istream_iterator<std::string>(limits) == "0");
}

std::size_t count_of(const std::string& text, const std::string& word) {
  std::size_t count = 0;
  for (std::size_t at = text.find(word); at != std::string::npos; at = text.find(word, at + 1)) {
    ++count;
  }
  return count;
}

TEST_CASE("200 kills at random moments give only right answers and clean errors, and leak nothing") {
  const auto holdings = [] {
    return std::tuple(std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {}),
                      count_of(text_of("/proc/self/maps"), "memfd:"), children().size());
  };
  const auto at_first = holdings();
  {
    Config config = isolating("unruly");
    config.log_level = LogLevel::off;
    const Program program = load(two_regions, config);
    REQUIRE(is_right(program));
    const auto when_steady = holdings();
    std::atomic<int> answers = 0;
    std::atomic<bool> has_finished = false;
    const std::jthread killer([&] {
      std::minstd_rand random(1);
      for (int kills = 0, last = 0; kills < 200;) {
        // Half of the kills wait for the backend to work again, and the others fall in its start.
        if (const int seen = answers; kills % 2 == 0) {
          comes_true([&] { return answers > seen; });
        }
        std::this_thread::sleep_for(std::chrono::microseconds(random() % (kills % 2 == 0 ? 1'000 : 10'000)));
        for (const pid_t worker : children()) {
          kills += std::exchange(last, worker) != worker && kill(worker, SIGKILL) == 0 ? 1 : 0;
        }
      }
      has_finished = true;
    });
    int errors = 0;
    while (!has_finished) {
      try {
        REQUIRE(is_right(program, 1, 1 + (answers % 7) * 500));
        ++answers;
      } catch (const Error& fault) {
        ++errors;
        CHECK(fault.status() == Status::failed);
        CHECK_MESSAGE(count_of(fault.what(), "\"unruly\" was killed by SIGKILL") == 1, fault.what());
      }
    }
    error_of([&] { is_right(program); });
    CHECK(is_right(program));
    CHECK(errors > 0);
    CHECK(holdings() == when_steady);
  }
  CHECK(holdings() == at_first);
}

}  // namespace
}  // namespace tenon::testing
