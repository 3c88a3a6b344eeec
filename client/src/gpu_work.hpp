// Keeps things alive until the caller's GPU work on them is done, and refuses work whose end cannot be known.
#pragma once

#include <memory>

#include "driver.hpp"

namespace image_to_tensor_client::cuda {

// Keeps a loan or a mapping alive.
using Hold = std::shared_ptr<const void>;

// Throws if the stream is capturing a graph, which would read the tensor's slot at every launch.
void refuse_capture(CUstream_st* stream);

// Throws if work on this stream would run in another context on the same GPU. Such a context cannot be waited for
// later, because nothing stops its owner from destroying it first.
void refuse_other_context(const PrimaryContext& context, CUstream_st* stream);

// Waits for all work in the context, and in the caller's own if that is another one on the same GPU.
// While CUDA forbids that wait, the hold is left for `drop_deferred_holds`.
void keep_until_idle(std::shared_ptr<const PrimaryContext> context, Hold hold) noexcept;
void drop_deferred_holds() noexcept;

// Queues the hold's end behind the stream's work, if that can be done. Its destructor may not use CUDA.
bool keep_until_stream_is_done(const PrimaryContext& context, CUstream_st* stream, Hold hold) noexcept;

// If the stream is capturing a graph, keeps the hold for as long as that graph can run, and then until the
// context is idle. The context is null for host memory.
bool keep_with_graph(std::shared_ptr<const PrimaryContext> context, CUstream_st* stream, Hold hold) noexcept;

void wait_for(CUstream_st* stream) noexcept;

}  // namespace image_to_tensor_client::cuda
