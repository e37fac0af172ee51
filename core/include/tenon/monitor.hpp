// Watching what runs. Each class covers what its thread calls while it lives: operators and Programs, queued or not.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "tenon/detail/library.hpp"
#include "tenon/tensor.hpp"

namespace tenon {

/// One step that has run: a node, or the nodes that a backend fused.
struct NodeEvent {
  std::string op;
  std::string backend;
  /// The names of the model's nodes that the step covers; empty for an eager call.
  std::vector<std::string> nodes;
  /// The named scopes around the call, as in "encoder/layer1".
  std::string scope;
  /// Dense copies in host memory. An omitted operand is nothing.
  std::vector<Value> inputs;
  std::vector<Value> outputs;
};

/// The callback runs on any thread, one event at a time, and must not wait for an array. What it throws fails the call.
class TENON_API Monitor {
 public:
  explicit Monitor(std::function<void(const NodeEvent&)> callback);
  Monitor(const Monitor&) = delete;
  Monitor& operator=(const Monitor&) = delete;
  /// Waits for the calls that it covers.
  ~Monitor();

 private:
  std::shared_ptr<detail::Observer> observer_;
};

struct ProfileEntry {
  std::string scope;
  /// The first node that the step covers; empty for an eager call.
  std::string node;
  std::string op;
  std::string backend;
  std::uint64_t runs = 0;
  double seconds = 0;
  /// Of the outputs and the scratch memory, over all runs.
  std::size_t bytes = 0;
};

/// Times each step, for which it waits for devices after each.
class TENON_API Profile {
 public:
  Profile();
  Profile(const Profile&) = delete;
  Profile& operator=(const Profile&) = delete;
  ~Profile();

  /// These wait for the calls so far, and put the slowest first. A scope includes those inside it.
  std::vector<ProfileEntry> by_node() const;
  std::vector<ProfileEntry> by_scope() const;

 private:
  struct TENON_INTERNAL State;

  std::unique_ptr<State> state_;
};

/// Names the calls of this thread, for monitors and profiles.
class TENON_API Scope {
 public:
  explicit Scope(const std::string& name);
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;
  ~Scope();

 private:
  std::size_t outer_length_;
};

}  // namespace tenon
