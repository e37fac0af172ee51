// What a device has recorded of one capture of a plan, like a cache of CUDA graphs keyed by their buffers.
#pragma once

#include <cstdint>
#include <list>
#include <span>
#include <vector>

#include "core/execute/workspace.hpp"

namespace tenon {

/// Where one of a plan's blocks lies in a run.
struct BlockAddress {
  void* data = nullptr;
  tenon_buffer* buffer = nullptr;
  std::uint64_t serial = 0;

  bool operator==(const BlockAddress&) const = default;
};

/// A recording names the buffers that its steps use, so each arrangement of those has its own. Other blocks may move.
class Recordings {
 public:
  Recordings(const Plan& plan, Capture capture);

  /// The recording for these addresses of all the blocks, which is empty until the caller makes it. Null if the steps
  /// should just be run: recording pays off only for an arrangement that comes again.
  Stream::Recording* find(std::span<const BlockAddress> addresses, const Workspace& workspace);
  /// After a capture has failed: `find` gives null from now on.
  void give_up() { is_given_up_ = true; }
  /// To be called before this is dropped while the device may still be replaying.
  void retire(const Workspace& workspace) const;

 private:
  struct Arrangement {
    std::vector<BlockAddress> addresses;
    Stream::Recording recording;
  };

  /// Those on the device that the steps use, other than constants, which never move.
  std::vector<std::size_t> blocks_;
  std::list<Arrangement> arrangements_;  ///< The last used first.
  bool is_given_up_ = false;
};

}  // namespace tenon
