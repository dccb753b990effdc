#include "copier.hpp"

#include <fmt/core.h>
#include <xxhash.h>

#include <algorithm>
#include <bit>
#include <condition_variable>
#include <cstring>
#include <deque>
#include <mutex>

#include "blocks.hpp"
#include "poolshift/support/units.hpp"

namespace poolshift::ceph {
namespace {

constexpr std::uint64_t chunk_bytes = 4 * mib;
/// With the read-back and librbd's own copies, a full window takes four times this in memory. A
/// guest's writes queue behind it at the OSDs, so it is no larger than keeps them busy.
constexpr std::uint64_t window_bytes = 16 * mib;
constexpr std::size_t window_chunks = 64;

/// The runs of a buffer that are not zeros, as offsets into it.
std::vector<Extent> data_runs(const char* data, std::uint64_t length) {
    std::vector<Extent> runs;
    for (std::uint64_t at = 0; at < length; at += block_bytes) {
        const auto size = std::min(block_bytes, length - at);
        if (all_zero(data + at, size)) continue;
        if (runs.empty() || at - runs.back().end() >= smallest_hole) runs.push_back({at, 0});
        runs.back().length = at + size - runs.back().offset;
    }
    return runs;
}

//   reading -> writing -> reading back -> done
//                              |           ^
//                              v           |
//                           zeroing -> reading back
//
// Zeros are not written at first. They are punched only where the read-back finds something else,
// so the destination stays thin without anyone having to know what it or its parent held.
enum class Stage { reading, writing, reading_back, zeroing, done };

using Buffer = Handle<char*, free>;

Buffer allocate(std::uint64_t length) {
    Buffer buffer(static_cast<char*>(malloc(length)));
    if (!buffer) throw std::bad_alloc();
    return buffer;
}

class Window;

struct Chunk {
    Window* window = nullptr;
    Extent extent{};
    Stage stage = Stage::reading;
    bool zeroed = false;
    Buffer data{};
    Buffer echo{};
    std::vector<Extent> runs{};
    // Guarded by the window's mutex.
    std::size_t requests = 0;
    std::int64_t error = 0;
};

/// A bounded window of chunks in order of offset. Its finished prefix is the restart point.
/// librbd's threads only count completions; all work is done by the caller's thread.
class Window {
public:
    Window(const Image& source, const Image* destination, const Pass& pass,
           const OnProgress& progress, SourceSums* sums)
        : source_(source),
          layout_(source.layout()),
          sums_(sums),
          destination_(destination),
          bandwidth_(pass.bandwidth),
          progress_(progress),
          state_{pass.offset, 0} {}
    Window(const Window&) = delete;
    Window& operator=(const Window&) = delete;

    /// librbd still writes into the buffers of a window that an exception is leaving.
    ~Window() {
        std::unique_lock lock(mutex_);
        changed_.wait(lock, [&] {
            return std::ranges::all_of(chunks_,
                                       [](const Chunk& chunk) { return chunk.requests == 0; });
        });
    }

    void add(Extent extent) {
        const auto most =
            bandwidth_ == 0 ? chunk_bytes
                            : std::clamp(std::bit_floor(bandwidth_ / 4), block_bytes, chunk_bytes);
        for (auto offset = extent.offset; offset < extent.end();) {
            const auto length = std::min(extent.end() - offset, most - offset % most);
            while (!chunks_.empty() && (chunks_.size() >= window_chunks ||
                                        bytes_ + length > most * (window_bytes / chunk_bytes))) {
                step();
            }
            Chunk& chunk = chunks_.emplace_back(
                Chunk{.window = this, .extent = {offset, length}, .data = allocate(length)});
            bytes_ += length;
            submit(chunk, Stage::reading, {{0, length}},
                   [&](Extent /*all*/, rbd_completion_t completion) {
                       return rbd_aio_read(source_.get(), offset, length, chunk.data.get(),
                                           completion);
                   });
            offset += length;
        }
    }

    /// Tells that nothing more will be added before this offset.
    void skip_to(std::uint64_t offset) {
        while (ready_for_work()) step();
        if (chunks_.empty()) state_.offset = std::max(state_.offset, offset);
        progress_(state_);
    }

    std::string finish() {
        while (!chunks_.empty()) step();
        return fmt::format("{:016x}", digest_);
    }

private:
    static void on_complete(rbd_completion_t completion, void* argument) {
        const auto result = rbd_aio_get_return_value(completion);
        rbd_aio_release(completion);
        auto& chunk = *static_cast<Chunk*>(argument);
        chunk.window->count_down(chunk, result);
    }

    void count_down(Chunk& chunk, std::int64_t result) {
        const std::scoped_lock lock(mutex_);
        chunk.error = std::min(chunk.error, result);
        if (--chunk.requests == 0) ready_.push_back(&chunk);
        changed_.notify_one();
    }

    template <class Start>
    void submit(Chunk& chunk, Stage stage, const std::vector<Extent>& parts, const Start& start) {
        chunk.stage = stage;
        {
            const std::scoped_lock lock(mutex_);
            chunk.requests = parts.size() + 1;
        }
        for (const auto& part : parts) {
            rbd_completion_t completion = nullptr;
            rbd_aio_create_completion(&chunk, on_complete, &completion);
            if (const int result = start(part, completion); result < 0) {
                rbd_aio_release(completion);
                count_down(chunk, result);
            }
        }
        count_down(chunk, 0);
    }

    bool ready_for_work() {
        const std::scoped_lock lock(mutex_);
        return !ready_.empty();
    }

    /// Waits for one chunk's requests, and takes it to its next stage.
    void step() {
        std::unique_lock lock(mutex_);
        changed_.wait(lock, [&] { return !ready_.empty(); });
        Chunk& chunk = *ready_.front();
        ready_.pop_front();
        lock.unlock();
        check(chunk.error,
              chunk.stage == Stage::reading ? "read the source" : "write the destination");
        if (chunk.stage == Stage::reading) {
            write(chunk);
        } else if (chunk.stage == Stage::reading_back) {
            verify(chunk);
        } else if (sums_ != nullptr && chunk.runs.size() == 1 &&
                   chunk.runs[0].length == chunk.extent.length) {
            leave_to_comparison(chunk);
        } else {
            read_back(chunk);
        }
        while (!chunks_.empty() && chunks_.front().stage == Stage::done) {
            state_.offset = chunks_.front().extent.end();
            bytes_ -= chunks_.front().extent.length;
            chunks_.pop_front();
        }
        progress_(state_);
    }

    void write(Chunk& chunk) {
        // A sum, so that the order in which reads finish does not matter.
        digest_ += XXH3_64bits_withSeed(chunk.data.get(), chunk.extent.length, chunk.extent.offset);
        if (destination_ == nullptr) {
            chunk.stage = Stage::done;
            return;
        }
        chunk.runs = data_runs(chunk.data.get(), chunk.extent.length);
        submit(chunk, Stage::writing, chunk.runs, [&](Extent run, rbd_completion_t completion) {
            state_.bytes_written += run.length;
            return rbd_aio_write(destination_->get(), chunk.extent.offset + run.offset, run.length,
                                 chunk.data.get() + run.offset, completion);
        });
    }

    void leave_to_comparison(Chunk& chunk) {
        const auto [offset, length] = chunk.extent;
        if (layout_.stripe_count == 1 && length == layout_.object_size && offset % length == 0 &&
            sums_->sums.size() < SourceSums::most)
            sums_->sums.emplace_back(offset / length, XXH64(chunk.data.get(), length, 0));
        chunk.stage = Stage::done;
    }

    void read_back(Chunk& chunk) {
        chunk.echo = allocate(chunk.extent.length);
        submit(chunk, Stage::reading_back, {chunk.extent},
               [&](Extent all, rbd_completion_t completion) {
                   return rbd_aio_read(destination_->get(), all.offset, all.length,
                                       chunk.echo.get(), completion);
               });
    }

    void verify(Chunk& chunk) {
        const auto differs = [&](Extent part) {
            return std::memcmp(chunk.data.get() + part.offset, chunk.echo.get() + part.offset,
                               part.length) != 0;
        };
        if (!differs({0, chunk.extent.length})) {
            chunk.stage = Stage::done;
            return;
        }
        if (chunk.zeroed || std::ranges::any_of(chunk.runs, differs)) {
            throw Error(
                code::data_mismatch,
                fmt::format("the {} bytes written at {} read back differently", chunk.extent.length,
                            chunk.extent.offset),
                "The source is intact. Check the destination pool's health, then move again.");
        }
        std::vector<Extent> holes;
        std::uint64_t start = 0;
        for (const auto& run : chunk.runs) {
            holes.push_back({start, run.offset - start});
            start = run.end();
        }
        holes.push_back({start, chunk.extent.length - start});
        std::erase_if(holes, std::not_fn(differs));
        chunk.zeroed = true;
        submit(chunk, Stage::zeroing, holes, [&](Extent hole, rbd_completion_t completion) {
            return rbd_aio_write_zeroes(destination_->get(), chunk.extent.offset + hole.offset,
                                        hole.length, completion, 0, 0);
        });
    }

    const Image& source_;
    Layout layout_;
    /// Set if a comparison follows.
    SourceSums* sums_;
    const Image* destination_;
    std::uint64_t bandwidth_;
    const OnProgress& progress_;
    PassProgress state_;
    std::uint64_t digest_ = 0;
    std::uint64_t bytes_ = 0;
    std::deque<Chunk> chunks_;
    std::mutex mutex_;
    std::condition_variable changed_;
    std::deque<Chunk*> ready_;
};

}  // namespace

void match_size(const Image& source, const Image& destination) {
    if (destination.parent_overlap() > source.parent_overlap())
        destination.resize(source.parent_overlap());
    destination.resize(source.size());
}

bool sizes_match(const Image& source, const Image& destination) {
    return destination.parent_overlap() <= source.parent_overlap() &&
           destination.size() == source.size();
}

std::string run_pass(const Image& source, const Image* destination, const Pass& pass,
                     const OnProgress& progress, SourceSums* sums) {
    if (destination != nullptr) match_size(source, *destination);
    Window window(source, destination, pass, progress, sums);
    const auto add = [&](Extent extent) {
        window.add(extent);
        return true;
    };
    if (pass.scan == Scan::reconcile && destination != nullptr) {
        for_each_difference(source, *destination, pass.offset, false, add,
                            [&](std::uint64_t offset) { window.skip_to(offset); });
    } else {
        for_each_change(source, pass, add);
    }
    return window.finish();
}

}  // namespace poolshift::ceph
