// The engine by itself: order, overlap, failures, bounds, and fork.
#include "core/engine/engine.hpp"

#include <doctest/doctest.h>

#include <array>
#include <atomic>
#include <random>

#include "shape_inference/fail.hpp"
#include "tests/support/child_process.hpp"
#include "tests/support/errors.hpp"
#include "tests/support/gate.hpp"

namespace tenon::testing {
namespace {

using UseList = std::vector<std::pair<Variable*, Access>>;

class Lambda final : public Task {
 public:
  Lambda(const UseList& used, std::function<void()> body, std::size_t weight = 0) : body_(std::move(body)) {
    bytes = weight;
    for (const auto& [variable, access] : used) {
      uses.add(*variable, access);
    }
  }
  void run() override { body_(); }

 private:
  std::function<void()> body_;
};

struct Bench {
  explicit Bench(Engine::Bounds bounds = {}, std::size_t width = 4) : engine(bounds), queue(engine.add_queue(width)) {}

  void push(const UseList& used, std::function<void()> body, std::size_t weight = 0) {
    engine.push(std::make_unique<Lambda>(used, std::move(body), weight), queue);
  }
  void read(Variable& variable) {
    engine.run_here({{&variable, Access::read}}, [] {});
  }

  Variable x, y, z;
  Gate gate;
  Engine engine;
  Queue& queue;
};

TEST_CASE("10,000 random tasks over 100 variables equal the serial result") {
  constexpr std::size_t count = 100;
  for (const std::uint32_t seed : {1, 2, 3}) {
    std::mt19937 random(seed);
    std::array<Variable, count> variables;
    std::array<std::uint64_t, count> actual{};
    std::array<std::uint64_t, count> expected{};
    Bench bench({.tasks = 500});
    Queue& narrow = bench.engine.add_queue(1);
    for (std::uint64_t step = 0; step < 10'000; ++step) {
      std::vector<std::pair<std::size_t, Access>> operands(1 + random() % 5);
      UseList used;
      for (auto& [index, access] : operands) {
        index = random() % count;
        access = random() % 2 == 0 ? Access::read : (random() % 2 == 0 ? Access::write : Access::update);
        used.emplace_back(&variables[index], access);
      }
      const auto apply = [operands, step](std::array<std::uint64_t, count>& values) {
        std::uint64_t mixed = step;
        for (const auto& [index, access] : operands) {
          mixed = mixed * 6364136223846793005ULL + (access != Access::write ? values[index] : 1);
        }
        for (const auto& [index, access] : operands) {
          if (access != Access::read) {
            values[index] = mixed + index;
          }
        }
      };
      apply(expected);
      auto task = std::make_unique<Lambda>(used, [apply, &actual] { apply(actual); });
      const std::uint32_t way = random() % 100;
      if (way == 0) {
        bench.engine.run_here(*task);
      } else if (way > 20 || !bench.engine.try_here(task->uses, [&] { task->run(); })) {
        bench.engine.push(std::move(task), way % 2 == 0 ? bench.queue : narrow, static_cast<Bulked>(way % 3));
      }
    }
    bench.engine.drain();
    CHECK(actual == expected);
  }
}

TEST_CASE("readers overlap, and a writer waits for them and holds up the next") {
  Bench bench;
  int value = 1;
  std::atomic<int> seen = 0;
  for (int reader = 0; reader < 3; ++reader) {
    bench.push({{&bench.x, Access::read}}, [&] {
      bench.gate.pass();
      seen += value;
    });
  }
  bench.push({{&bench.x, Access::write}}, [&] { value = 10; });
  bench.push({{&bench.x, Access::read}}, [&] { seen += value; });
  bench.gate.await(3);
  CHECK_FALSE(bench.engine.is_readable(bench.x));
  bench.gate.open();
  bench.engine.drain();
  CHECK(seen == 13);
  CHECK(bench.engine.is_readable(bench.x));
}

TEST_CASE("a failure marks what the task wrote and what follows, until that is overwritten") {
  Bench bench;
  bool has_followed = false;
  bool has_gone_on = false;
  bench.push({{&bench.x, Access::write}}, [] { invalid("the first fault"); });
  bench.push({{&bench.x, Access::read}, {&bench.y, Access::write}}, [&] { has_followed = true; });
  bench.push({{&bench.z, Access::write}}, [&] { has_gone_on = true; });
  CHECK_ERROR("the first fault", bench.read(bench.y));
  CHECK_ERROR("the first fault", bench.read(bench.x));
  bench.read(bench.z);
  CHECK((has_gone_on && !has_followed));
  CHECK(bench.engine.take_unreported() == nullptr);

  bench.push({{&bench.x, Access::update}}, [] {});
  CHECK_ERROR("the first fault", bench.read(bench.x));
  bench.push({{&bench.x, Access::write}}, [] {});
  CHECK_NOTHROW(bench.read(bench.x));
}

TEST_CASE("a failure that nobody reads is kept, whatever was thrown") {
  Bench bench;
  bench.push({{&bench.x, Access::write}}, [] { throw std::bad_alloc(); });
  bench.push({{&bench.x, Access::write}}, [] { throw 7; });
  bench.engine.drain();
  CHECK(std::string(bench.engine.take_unreported()->what()) == "out of memory");
  CHECK_ERROR("no exception", bench.engine.take_unreported()->report());
  CHECK(bench.engine.take_unreported() == nullptr);
}

TEST_CASE("work in flight is bounded by count and by bytes") {
  struct Row {
    Engine::Bounds bounds;
    std::size_t weight;
    int most;
  };
  for (const Row& row : {Row{{.tasks = 16}, 0, 16}, Row{{.bytes = 1000}, 100, 10}, Row{{.bytes = 10}, 100, 4}}) {
    Bench bench(row.bounds);
    std::atomic<int> in_flight = 0;
    int most = 0;
    for (int task = 0; task < 2000; ++task) {
      bench.push({{&bench.x, Access::update}}, [&] { bench.gate.pass(), --in_flight; }, row.weight);
      most = std::max(most, ++in_flight);
      if (task + 1 == row.most) {
        bench.gate.open();
      }
    }
    bench.engine.drain();
    CHECK(most == row.most);
  }
}

TEST_CASE("a task that pauses gives its place to another") {
  Bench bench({}, 1);
  bench.push({{&bench.x, Access::write}}, [&] {
    const Engine::Pause pause;
    bench.gate.pass();
  });
  bench.push({{&bench.y, Access::write}}, [&] { bench.gate.open(); });
  CHECK_NOTHROW(bench.read(bench.x));
}

TEST_CASE("an interrupted wait leaves the order of the others as it was") {
  struct Impatient final : Interruption {
    void check() const override { failed("enough"); }
  } impatient;
  Bench bench;
  std::string order;
  bench.push({{&bench.x, Access::write}}, [&] { bench.gate.pass(), order += 'a'; });
  CHECK_ERROR("enough",
              bench.engine.run_here(
                  {{&bench.x, Access::update}, {&bench.y, Access::write}}, [&] { order += 'b'; }, &impatient));
  CHECK_ERROR("enough", bench.engine.drain(&impatient));
  bench.read(bench.y);
  bench.push({{&bench.x, Access::update}}, [&] { order += 'c'; });
  bench.gate.open();
  bench.read(bench.x);
  CHECK(order == "ac");
}

TEST_CASE("a task that would wait for the engine fails, and does not hang") {
  Bench bench;
  bench.push({{&bench.x, Access::write}}, [&] { bench.read(bench.x); });
  CHECK_ERROR("cannot wait", bench.read(bench.x));
}

TEST_CASE("a fork waits for queued work, while other threads push more, and both processes go on") {
  Bench bench;
  std::atomic<bool> is_over = false;
  std::thread busy([&] {
    while (!is_over) {
      bench.push({{&bench.y, Access::update}}, [] {});
    }
  });
  int value = 0;
  for (int round = 1; round <= 5; ++round) {
    for (int task = 0; task < 200; ++task) {
      bench.push({{&bench.x, Access::update}}, [&] { ++value; });
    }
    CHECK(status_of_child([&] {
            bench.push({{&bench.x, Access::update}, {&bench.y, Access::update}}, [&] { value += 1; });
            bench.read(bench.x);
            return value == 200 * round + 1 ? 0 : 1;
          }) == 0);
  }
  is_over = true;
  busy.join();
  bench.read(bench.x);
  CHECK(value == 1000);
}

}  // namespace
}  // namespace tenon::testing
