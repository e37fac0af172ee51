// Where the stored elements of a sparse array lie, and the checks that make it safe to go there.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

#include "tenon/kit/guard.hpp"
#include "tenon/kit/tensor.hpp"

namespace tenon::kit {

/// Runs of rising indices: the columns of each row of a CSR array, or the rows of a row-sparse one as a single run.
class SparsePattern {
 public:
  /// With no offsets, it is row-sparse. Checks the offsets, but not yet the indices.
  SparsePattern(Sizes indices, Sizes offsets) : indices_(indices), offsets_(offsets) {
    if (offsets.empty()) {
      return;
    }
    if (offsets.front() != 0 || offsets.back() != std::ssize(indices)) {
      invalid("the offsets must go from 0 to the number of values, ", indices.size(), ", but go from ", offsets.front(),
              " to ", offsets.back());
    }
    for (std::size_t row = 0; row + 1 < offsets.size(); ++row) {
      if (offsets[row] > offsets[row + 1]) {
        invalid("the offsets must not fall, but row ", row, " goes from ", offsets[row], " to ", offsets[row + 1]);
      }
    }
  }
  /// From the operands of a call on the host. `offsets` may be omitted.
  SparsePattern(Tensor indices, Tensor offsets)
      : SparsePattern(indices.elements<const std::int64_t>(),
                      offsets ? offsets.elements<const std::int64_t>() : Sizes()) {}

  std::int64_t run_count() const { return offsets_.empty() ? 1 : std::ssize(offsets_) - 1; }
  /// The positions of a run, among the indices and among the values.
  std::int64_t begin(std::int64_t run) const { return offsets_.empty() ? 0 : offsets_[run]; }
  std::int64_t end(std::int64_t run) const { return offsets_.empty() ? std::ssize(indices_) : offsets_[run + 1]; }
  std::int64_t index(std::int64_t position) const { return indices_[position]; }

  /// Throws unless the indices of the run rise, from 0 or more to less than `limit`.
  void check_run(std::int64_t run, std::int64_t limit) const {
    std::int64_t previous = -1;
    for (std::int64_t position = begin(run), last = end(run); position < last; ++position) {
      const std::int64_t current = indices_[position];
      if (current <= previous || current >= limit) {
        refuse(run, previous, current, limit);
      }
      previous = current;
    }
  }
  void check(std::int64_t limit) const {
    for (std::int64_t run = 0; run < run_count(); ++run) {
      check_run(run, limit);
    }
  }

 private:
  [[noreturn]] void refuse(std::int64_t run, std::int64_t previous, std::int64_t current, std::int64_t limit) const {
    const char* const noun = offsets_.empty() ? "row" : "column";
    const std::string where = offsets_.empty() ? "" : message(" in row ", run);
    if (current < 0 || current >= limit) {
      invalid(noun, " ", current, where, " is out of range for size ", limit);
    }
    invalid("the ", noun, "s", where, " must rise, but ", current, " follows ", previous);
  }

  Sizes indices_;
  Sizes offsets_;
};

}  // namespace tenon::kit
