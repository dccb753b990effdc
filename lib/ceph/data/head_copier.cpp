#include "lib/ceph/data/head_copier.hpp"

#include <fmt/core.h>

#include "lib/ceph/data/object_copier.hpp"
#include "lib/ceph/data/window.hpp"
#include "poolshift/support/parallel.hpp"

namespace poolshift::ceph {
namespace {

bool sizes_match(const Image& source, const Image& destination) {
    return destination.parent_overlap() <= source.parent_overlap() &&
           destination.size() == source.size();
}

/// Gives the destination the source's size and, for a clone, the source's parent overlap. Only
/// shrinking an image can shorten its overlap.
void match_size(const Image& source, const Image& destination) {
    if (destination.parent_overlap() > source.parent_overlap())
        destination.resize(source.parent_overlap());
    destination.resize(source.size());
}

class HeadCopier {
public:
    HeadCopier(const PassImages& images, std::uint64_t bandwidth, Versions& versions,
               const OnProgress& progress)
        : images_(images),
          object_size_(images.source.layout().object_size),
          bandwidth_(bandwidth),
          // Under a bandwidth limit, at most half a second's worth of data is in flight.
          threads_(bandwidth == 0
                       ? ObjectWindow::widest
                       : std::clamp<std::size_t>(bandwidth / 2 / object_size_,
                                                 ObjectWindow::narrowest, ObjectWindow::widest)),
          versions_(versions),
          progress_(progress) {}

    std::string run() {
        if (!sizes_match(images_.source, images_.destination))
            match_size(images_.source, writable());
        const ObjectPairs pairs(images_.source, writable_ ? *writable_ : images_.destination);
        std::optional<ObjectCopier> copier;
        auto digest = pairs.for_each_changed(versions_, [&](std::vector<ObjectPair>& changed) {
            report(0);
            if (changed.empty()) return;
            if (!copier) {
                find_windows(
                    copier.emplace(images_.head, images_.source, writable(), pairs, bandwidth_));
            }
            for_each_index(changed.size(), threads_, [&](std::size_t index) {
                const auto unreported = make_equal(copier.value(), changed[index]);
                note_equal(changed[index], pairs.digest_of(changed[index]));
                report(unreported);
            });
        });
        if (writable_) check(rbd_flush(writable_->get()), "flush the destination");
        return digest;
    }

private:
    const Image& writable() {
        if (!writable_)
            writable_ = Image::writing(images_.destination.pool(), images_.destination.id());
        return *writable_;
    }

    /// Each kind of object and pair of pools has its own window, since only those times compare.
    void find_windows(const ObjectCopier& copier) {
        const auto pools = to_string(images_.source.data_pool().spec()) + " " +
                           to_string(images_.destination.data_pool().spec());
        for (std::size_t kind = 0; kind < windows_.size(); ++kind) {
            windows_.at(kind) =
                copier.writes_in_pieces()
                    ? std::make_shared<ObjectWindow>()
                    : ObjectWindow::shared(fmt::format("{} {} {}", kind, object_size_, pools));
        }
    }

    void report(std::uint64_t written) {
        const std::scoped_lock lock(mutex_);
        // Once the caller has stopped the work, its other threads stop too.
        if (stopped_) std::rethrow_exception(stopped_);
        state_.bytes_written += written;
        try {
            progress_(state_);
        } catch (...) {
            stopped_ = std::current_exception();
            throw;
        }
    }

    /// Returns the bytes that the caller reports after the object has left the window, since
    /// `report` waits for the bandwidth limit. Threads enter one at a time, so moves take turns.
    std::uint64_t make_equal(const ObjectCopier& copier, ObjectPair& pair) {
        auto& window = *windows_.at((pair.copy.exists() ? 2U : 0U) +
                                    (pair.source.size > object_size_ / 2 ? 1U : 0U));
        std::uint64_t unreported = 0;
        const Budget::OnWaiting waiting = [this] { report(0); };
        std::unique_lock turn(turn_);
        report(0);
        const auto place = window.enter(waiting);
        turn.unlock();
        const auto entered = ObjectWindow::Clock::now();
        copier.make_equal(
            pair,
            [&](std::uint64_t bytes) {
                unreported += bytes;
                if (copier.writes_in_pieces()) report(std::exchange(unreported, 0));
            },
            waiting);
        window.note(entered);
        return unreported;
    }

    void note_equal(const ObjectPair& pair, std::uint64_t digest) {
        const std::scoped_lock lock(mutex_);
        versions_.set(pair.object, digest);
        ++state_.objects_compared;
        if (!pair.compared_before) ++state_.objects_gained;
    }

    const PassImages& images_;
    const std::uint64_t object_size_;
    const std::uint64_t bandwidth_;
    const std::size_t threads_;
    std::optional<Image> writable_;
    /// The four windows are for objects that are new or not, and at most half full or not.
    std::array<std::shared_ptr<ObjectWindow>, 4> windows_;
    std::mutex turn_;
    std::mutex mutex_;
    Versions& versions_;
    const OnProgress& progress_;
    PassProgress state_;
    std::exception_ptr stopped_;
};

}  // namespace

std::string copy_head(const PassImages& images, std::uint64_t bandwidth, Versions& versions,
                      const OnProgress& progress) {
    return HeadCopier(images, bandwidth, versions, progress).run();
}

}  // namespace poolshift::ceph
