// Compiles the epilogue for the device.
#include "epilogue/epilogue_job.hpp"
#include "kernels/launch.cuh"

namespace tenon::cuda {

template void launch_each(const kit::Call&, const EpilogueJob&);

}  // namespace tenon::cuda
