// Tenure's shared pools as PyTorch's CUDA allocator. The class that it extends changes between
// versions, so this is compiled against the installed PyTorch, and overrides as little as it can.
#include <c10/cuda/CUDAGuard.h>
#include <torch/csrc/cuda/CUDAPluggableAllocator.h>

#include <algorithm>
#include <atomic>
#include <mutex>
#include <optional>
#include <vector>

#include "tenure.h"

namespace {

using c10::DeviceIndex;
using c10::cuda::MempoolId_t;
namespace pluggable = torch::cuda::CUDAPluggableAllocator;

// A graph with no blocks, which keeps a pool at rest from the start of a capture to its end.
constexpr uint64_t WHOLE_CAPTURE = UINT64_MAX;

void check(tenure_status status) {
  TORCH_CHECK_WITH(OutOfMemoryError, status != TENURE_OUT_OF_MEMORY, tenure_last_error());
  TORCH_CHECK(status == TENURE_OK, "Tenure: ", tenure_last_error());
}

tenure_pool* pool_of(int device) {
  tenure_pool* pool = nullptr;
  check(tenure_shared_pool(device, &pool));
  return pool;
}

bool is_open(int device) {
  return device >= 0 && device < 64 && (tenure_shared_devices() >> device & 1);
}

tenure_statistics statistics_of(int device) {
  tenure_statistics figures{};
  check(tenure_get_statistics(pool_of(device), &figures, sizeof figures));
  return figures;
}

// PyTorch counts each half of the id up from 1.
uint64_t graph_of(MempoolId_t id) {
  return id.first << 32 | id.second;
}

// Called from destructors. In a forked worker the block is the parent's, and is left alone.
void release(void* block) {
  tenure_status status = tenure_shared_free(block);
  if (status != TENURE_OK && status != TENURE_FORKED) {
    TORCH_WARN("Tenure: ", tenure_last_error());
  }
}

class Allocator final : public pluggable::CUDAPluggableAllocator {
 public:
  Allocator() : pluggable::CUDAPluggableAllocator(nullptr, nullptr) {}

  std::string name() override { return "tenure"; }

  c10::DataPtr allocate(size_t size) override {
    DeviceIndex device = c10::cuda::current_device();
    void* block = take(size, device, c10::cuda::getCurrentCUDAStream(device));
    return {block, block, &release, c10::Device(c10::DeviceType::CUDA, device)};
  }

  void* raw_alloc(size_t size) override { return allocate(size).release_context(); }

  void* raw_alloc_with_stream(size_t size, cudaStream_t stream) override {
    return take(size, c10::cuda::current_device(), stream);
  }

  void raw_delete(void* block) override { release(block); }

  c10::DeleterFnPtr raw_deleter() const override { return &release; }

  void recordStream(const c10::DataPtr& data, c10::cuda::CUDAStream stream) override {
    auto status = tenure_shared_record_stream(data.get(), stream.device_index(), stream.stream());
    // A tensor may wrap memory from elsewhere.
    if (status != TENURE_UNKNOWN_POINTER) check(status);
  }

  void emptyCache(MempoolId_t) override {
    for (int device = 0; device < 64; device++) {
      tenure_status status = is_open(device) ? tenure_trim(pool_of(device)) : TENURE_OK;
      // PyTorch's own does nothing in a capture either.
      if (status != TENURE_BUSY) check(status);
    }
  }

  // cuDNN's benchmark mode asks how large a work buffer it could get.
  void cacheInfo(DeviceIndex device, size_t* largest) override {
    c10::cuda::CUDAGuard guard(device);
    size_t free = 0, total = 0;
    C10_CUDA_CHECK(cudaMemGetInfo(&free, &total));
    tenure_statistics figures = statistics_of(device);
    uint64_t most = std::min<uint64_t>(figures.limit_bytes, figures.held_bytes + free);
    *largest = most - std::min(most, figures.live_bytes);
  }

  void setMemoryFraction(double fraction, DeviceIndex device) override {
    double bytes = fraction * static_cast<double>(statistics_of(device).device_bytes);
    check(tenure_set_limit(pool_of(device), static_cast<uint64_t>(bytes)));
  }

  double getMemoryFraction(DeviceIndex device) override {
    tenure_statistics figures = statistics_of(device);
    return std::min(1.0, static_cast<double>(figures.limit_bytes) / figures.device_bytes);
  }

  c10::CachingDeviceAllocator::DeviceStats getDeviceStats(DeviceIndex device) override {
    c10::CachingDeviceAllocator::DeviceStats stats;
    if (!is_open(device)) return stats;
    const std::lock_guard<std::mutex> lock(mutex_);
    const tenure_statistics now = statistics_of(device), &start = starts_[device];
    // The first entry is the sum over PyTorch's two sizes of block, which we do not tell apart.
    auto set = [](auto& entries, uint64_t current, uint64_t peak, uint64_t added, uint64_t before) {
      entries[0].current = current;
      entries[0].peak = peak;
      entries[0].allocated = added;
      entries[0].freed = before + added - current;
    };
    for (auto* blocks : {&stats.allocation, &stats.active}) {
      set(*blocks, now.live_blocks, now.peak_live_blocks, now.requests - start.requests,
          start.live_blocks);
    }
    for (auto* bytes : {&stats.allocated_bytes, &stats.active_bytes, &stats.requested_bytes}) {
      set(*bytes, now.live_bytes, now.peak_live_bytes, now.requested_bytes - start.requested_bytes,
          start.live_bytes);
    }
    set(stats.reserved_bytes, now.held_bytes, now.peak_held_bytes, now.held_bytes, 0);
    stats.num_ooms = now.refusals - start.refusals;
    return stats;
  }

  void resetAccumulatedStats(DeviceIndex device) override {
    const std::lock_guard<std::mutex> lock(mutex_);
    if (is_open(device)) starts_[device] = statistics_of(device);
  }

  void resetPeakStats(DeviceIndex device) override {
    if (is_open(device)) check(tenure_reset_peak(pool_of(device)));
  }

  void beginAllocateToPool(DeviceIndex device, MempoolId_t id,
                           std::function<bool(cudaStream_t)> covers) override {
    const std::lock_guard<std::mutex> lock(mutex_);
    check(tenure_begin_capture(pool_of(device), graph_of(id)));
    routes_.push_back({device, graph_of(id), std::move(covers)});
    has_routes_ = true;
  }

  void endAllocateToPool(DeviceIndex device, MempoolId_t id) override {
    const std::lock_guard<std::mutex> lock(mutex_);
    check(tenure_end_capture(pool_of(device), graph_of(id)));
    routes_.erase(std::find_if(routes_.begin(), routes_.end(), [&](const Route& route) {
      return route.device == device && route.graph == graph_of(id);
    }));
    has_routes_ = !routes_.empty();
  }

  // Called from a graph's destructor, so it cannot throw.
  void releasePool(DeviceIndex device, MempoolId_t id) override {
    if (is_open(device)) tenure_release_graph(pool_of(device), graph_of(id));
  }

  // Only recent versions have these three, so they are not marked as overrides.
  void markCaptureBegin(DeviceIndex device) {
    check(tenure_begin_capture(pool_of(device), WHOLE_CAPTURE));
    captures_++;
  }

  void markCaptureEnd(DeviceIndex device) {
    if (tenure_end_capture(pool_of(device), WHOLE_CAPTURE) != TENURE_OK) return;
    tenure_release_graph(pool_of(device), WHOLE_CAPTURE);
    captures_--;
  }

  bool isCaptureContext(DeviceIndex device) {
    if (captures_ == 0) return false;
    c10::cuda::CUDAGuard guard(device);
    return c10::cuda::currentStreamCaptureStatusMayInitCtx() != c10::cuda::CaptureStatus::None;
  }

  // Between GPUs with no peer access, mapped memory can be copied only by the call for peers.
  cudaError_t memcpyAsync(void* to, int to_device, const void* from, int from_device, size_t size,
                          cudaStream_t stream, bool has_peer_access) override {
    return has_peer_access || to_device == from_device
               ? cudaMemcpyAsync(to, from, size, cudaMemcpyDeviceToDevice, stream)
               : cudaMemcpyPeerAsync(to, to_device, from, from_device, size, stream);
  }

 private:
  struct Route {
    DeviceIndex device;
    uint64_t graph;
    std::function<bool(cudaStream_t)> covers;
  };

  std::optional<uint64_t> graph_for(DeviceIndex device, cudaStream_t stream) {
    if (!has_routes_) return std::nullopt;
    const std::lock_guard<std::mutex> lock(mutex_);
    for (auto route = routes_.rbegin(); route != routes_.rend(); ++route) {
      if (route->device == device && route->covers(stream)) return route->graph;
    }
    return std::nullopt;
  }

  // An empty block is null, as it is from PyTorch's own allocator. No other block is.
  void* take(size_t size, DeviceIndex device, cudaStream_t stream) {
    void* block = nullptr;
    std::optional<uint64_t> graph = graph_for(device, stream);
    check(graph ? tenure_graph_allocate(pool_of(device), *graph, size, stream, &block)
                : tenure_allocate(pool_of(device), size, stream, &block));
    return block;
  }

  std::mutex mutex_;
  std::vector<Route> routes_;
  std::atomic<bool> has_routes_{false};
  std::atomic<int> captures_{0};
  // Each device's figures when its running totals were last reset.
  tenure_statistics starts_[64]{};
};

}  // namespace

// Returns null, or why it failed.
extern "C" const char* tenure_torch_install() {
  static std::string failure;
  try {
    // Never destroyed: tensors are freed until the very end of the process.
    auto* allocator = new Allocator();
    pluggable::changeCurrentAllocator({allocator, [](Allocator*) {}});
    c10::SetAllocator(c10::DeviceType::CUDA, allocator);
    return nullptr;
  } catch (const c10::Error& error) {
    failure = error.what_without_backtrace();
    return failure.c_str();
  }
}
