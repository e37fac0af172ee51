// Makes, fills and reads descriptors of cuDNN's graph API.
#include "cudnn/descriptor.hpp"

#include <algorithm>

#include "device/owned.hpp"

namespace tenon::cuda {
namespace {

std::vector<cudnnBackendDescriptor_t> handles_of(const std::vector<Descriptor>& descriptors) {
  std::vector<cudnnBackendDescriptor_t> handles(descriptors.size());
  std::ranges::transform(descriptors, handles.begin(), &Descriptor::raw);
  return handles;
}

}  // namespace

Descriptor::Descriptor(cudnnBackendDescriptorType_t type) {
  cudnnBackendDescriptor_t handle = nullptr;
  check(cudnnBackendCreateDescriptor(type, &handle), "cudnnBackendCreateDescriptor");
  handle_.reset(handle, Release<cudnnBackendDestroyDescriptor>());
}

Descriptor& Descriptor::link(Name name, const std::vector<Descriptor>& parts) {
  sources_.insert(sources_.end(), parts.begin(), parts.end());
  return write(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, parts.size(), handles_of(parts).data());
}

Descriptor& Descriptor::finalize() {
  check(cudnnBackendFinalize(raw()), "cudnnBackendFinalize");
  return *this;
}

std::vector<Descriptor> Descriptor::parts(Name name, cudnnBackendDescriptorType_t type, std::size_t most) const {
  // cuDNN fills descriptors that the caller has made.
  std::vector<Descriptor> found;
  while (found.size() < most) {
    found.emplace_back(type).sources_ = {*this};
  }
  const std::size_t count = most > 0 ? read(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, most, handles_of(found).data()) : 0;
  found.erase(found.begin() + static_cast<std::ptrdiff_t>(std::min(count, most)), found.end());
  return found;
}

Descriptor& Descriptor::write(Name name, cudnnBackendAttributeType_t type, std::size_t count, const void* values) {
  check(cudnnBackendSetAttribute(raw(), name, type, static_cast<std::int64_t>(count), values),
        "cudnnBackendSetAttribute");
  return *this;
}

std::size_t Descriptor::read(Name name, cudnnBackendAttributeType_t type, std::size_t most, void* values) const {
  std::int64_t count = 0;
  check(cudnnBackendGetAttribute(raw(), name, type, static_cast<std::int64_t>(most), &count, values),
        "cudnnBackendGetAttribute");
  return static_cast<std::size_t>(count);
}

}  // namespace tenon::cuda
