// Moves elements into a tensor by their width alone, so that one kernel serves every element type.
#include "tensor/target.hpp"

#include <algorithm>
#include <cstring>

#include "indices.hpp"
#include "tenon/kit/packed.hpp"

namespace tenon::reference {

Target::Target(kit::Tensor tensor) : dtype_(tensor.dtype()), count_(tensor.count()), data_(tensor.data()) {
  // The bits after the last packed element must be zero.
  if (bits_of(dtype_) < 8 && count_ > 0) {
    data_[tensor.byte_size() - 1] = std::byte{0};
  }
}

void Target::copy(std::int64_t to, kit::Tensor source, std::int64_t from, std::int64_t count) const {
  const int bits = bits_of(dtype_);
  if (bits < 8) {
    for (std::int64_t step = 0; step < count; ++step) {
      kit::store_packed(data_, to + step, bits, kit::load_packed(source.data(), from + step, bits));
    }
  } else if (count > 0) {
    std::memcpy(data_ + byte_size(dtype_, to), source.data() + byte_size(dtype_, from), byte_size(dtype_, count));
  }
}

void Target::copy_strided(kit::Tensor source, kit::Sizes sizes, kit::Sizes strides, std::int64_t first) const {
  std::int64_t run = 1;
  while (!sizes.empty() && (sizes.back() == 1 || strides[sizes.size() - 1] == run)) {
    run *= sizes.back();
    sizes = sizes.first(sizes.size() - 1);
  }
  std::int64_t to = 0;
  for (const Index& index : Indices(sizes)) {
    copy(to, source, first + offset_of(index, strides), run);
    to += run;
  }
}

void Target::fill(kit::Tensor source, std::int64_t from) const {
  for (std::int64_t to = 0; to < count_; ++to) {
    copy(to, source, from);
  }
}

void Target::clear() const {
  if (dtype_ == DType::string) {
    std::fill_n(reinterpret_cast<tenon_string*>(data_), count_, tenon_string{"", 0});
  } else {
    std::fill_n(data_, byte_size(dtype_, count_), std::byte{0});
  }
}

}  // namespace tenon::reference
