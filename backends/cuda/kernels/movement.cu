// Compiles the jobs that move elements for the device.
#include "kernels/copy_job.hpp"
#include "kernels/launch.cuh"

namespace tenon::cuda {

template void launch_each(const kit::Call&, const CopyJob&);

}  // namespace tenon::cuda
