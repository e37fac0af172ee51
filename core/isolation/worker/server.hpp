// The runtime inside a worker, which serves the requests of every channel.
#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "core/isolation/region.hpp"
#include "core/isolation/worker/channel.hpp"

namespace tenon::worker {

/// Thread-safe, given that the app asks nothing else while it opens, starts or stops the backend.
class Server {
 public:
  explicit Server(Descriptor weights) : weights_(std::move(weights)) {}

  /// Returns when the app closes the channel.
  void serve(Channel& channel);

 private:
  MessageWriter answer(protocol::Kind kind, MessageReader& request, Channel& channel);

  protocol::Identity open(protocol::Launch launch);
  void start();
  std::uint64_t load(Graph graph, bool has_fallbacks);
  void prepare(const protocol::Call& call);
  protocol::Results run(const protocol::Call& call, Channel& channel);
  void unload(std::uint64_t number);
  void stop();

  std::shared_ptr<const Region> region(std::uint64_t number);

  MappedWeights weights_;
  protocol::Launch launch_;
  std::string name_;
  std::unique_ptr<const Platform> platform_;
  std::mutex regions_mutex_;
  std::map<std::uint64_t, std::shared_ptr<const Region>> regions_;
  std::uint64_t regions_loaded_ = 0;
};

}  // namespace tenon::worker
