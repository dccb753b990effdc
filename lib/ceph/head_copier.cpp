#include "head_copier.hpp"

#include <fmt/core.h>
#include <xxhash.h>

#include "copier.hpp"
#include "object_copier.hpp"
#include "poolshift/support/encoding.hpp"
#include "poolshift/support/parallel.hpp"
#include "poolshift/support/units.hpp"
#include "window.hpp"

namespace poolshift::ceph {
namespace {

constexpr std::size_t batch_objects = 4096;

template <std::size_t count>
std::uint64_t digest(const std::array<std::uint64_t, count>& numbers) {
    return XXH3_64bits(numbers.data(), sizeof numbers);
}

/// A digest is the sum of these, so the order in which objects are seen does not matter.
std::uint64_t digest_part(std::uint64_t object, const ObjectVersion& seen) {
    return seen.exists() ? digest(std::array{object, seen.version, seen.size, seen.written_ns}) : 0;
}

std::string digest_text(std::uint64_t sum) { return fmt::format("{:016x}", sum); }

template <class Visit>
void for_each_batch(const IndexSet& objects, std::uint64_t end, const Visit& visit) {
    for (auto next = objects.next(0); next < end;) {
        std::vector<std::uint64_t> batch;
        for (; next < end && batch.size() < batch_objects; next = objects.next(next + 1))
            batch.push_back(next);
        visit(batch);
    }
}

class HeadCopier {
public:
    HeadCopier(const PassImages& images, std::uint64_t bandwidth, Versions& versions,
               const OnProgress& progress)
        : images_(images),
          geometry_(images.source),
          size_(images.source.size()),
          object_size_(images.source.layout().object_size),
          copier_(images.head, images.source, images.destination, bandwidth),
          // Under a limit, what is in flight is at most half a second ahead of it.
          threads_(bandwidth == 0
                       ? ObjectWindow::widest
                       : std::clamp<std::size_t>(bandwidth / 2 / object_size_,
                                                 ObjectWindow::narrowest, ObjectWindow::widest)),
          versions_(versions),
          progress_(progress) {
        // Only like work takes a like time, and only between the same pools.
        const auto pools = to_string(images.source.data_pool().spec()) + " " +
                           to_string(images.destination.data_pool().spec());
        for (std::size_t kind = 0; kind < windows_.size(); ++kind) {
            windows_.at(kind) =
                copier_.writes_in_pieces()
                    ? std::make_shared<ObjectWindow>()
                    : ObjectWindow::shared(fmt::format("{} {} {}", kind, object_size_, pools));
        }
    }

    std::string run() {
        for_each_batch(candidates(), geometry_.objects(), [&](const auto& batch) {
            std::array<std::vector<ObjectVersion>, 2> seen;
            for_each_index(2, 2, [&](std::size_t side) {
                seen.at(side) = (side == 0 ? copier_.from() : copier_.to()).versions(batch);
            });
            std::vector<ObjectPair> changed;
            for (std::size_t index = 0; index < batch.size(); ++index) {
                const auto known = versions_.of(batch[index]);
                const ObjectPair pair{batch[index], geometry_.bytes_before(batch[index], size_),
                                      seen[0][index], seen[1][index], known != 0};
                if (pair.length > 0 && known != digest_of(pair)) {
                    changed.push_back(pair);
                } else {
                    digest_ += digest_part(pair.object, pair.source);
                }
            }
            report(0);
            for_each_index(changed.size(), threads_,
                           [&](std::size_t index) { level(changed[index]); });
        });
        check(rbd_flush(images_.destination.get()), "flush the destination");
        return digest_text(digest_);
    }

private:
    IndexSet candidates() const {
        const auto& [head, source, destination] = images_;
        auto objects = copier_.from().listed();
        objects |= copier_.to().listed();
        if (source.parent() == destination.parent() &&
            source.parent_overlap() == destination.parent_overlap())
            return objects;
        // In a clone, an absent object is not an empty one.
        auto periods = inherited_periods(source);
        periods |= inherited_periods(destination);
        for (auto period = periods.next(0); period != IndexSet::none;
             period = periods.next(period + 1)) {
            for (std::uint64_t index = 0; index < geometry_.objects_per_period(); ++index)
                objects.set(period * geometry_.objects_per_period() + index);
        }
        return objects;
    }

    std::uint64_t digest_of(const ObjectPair& pair) const {
        const auto part = [&](const ObjectView& side, const ObjectVersion& seen) {
            return seen.exists() ? digest_part(pair.object, seen)
                                 : side.inherited_bytes(pair.object);
        };
        return digest(std::array{pair.length, part(copier_.from(), pair.source),
                                 part(copier_.to(), pair.copy)}) |
               1U;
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

    /// The caller's limit waits in `report`, so an object's bytes are reported after its place
    /// is given up. One thread at a time asks for a place, so that the moves take turns.
    void level(ObjectPair& pair) {
        auto& window = *windows_.at((pair.copy.exists() ? 2U : 0U) +
                                    (pair.source.size > object_size_ / 2 ? 1U : 0U));
        std::uint64_t unreported = 0;
        const Budget::OnWaiting waiting = [this] { report(0); };
        {
            std::unique_lock turn(turn_);
            report(0);
            const auto place = window.enter(waiting);
            turn.unlock();
            const auto entered = ObjectWindow::Clock::now();
            copier_.level(
                pair,
                [&](std::uint64_t bytes) {
                    unreported += bytes;
                    if (copier_.writes_in_pieces()) report(std::exchange(unreported, 0));
                },
                waiting);
            window.note(entered);
        }
        {
            const std::scoped_lock lock(mutex_);
            versions_.set(pair.object, digest_of(pair));
            digest_ += digest_part(pair.object, pair.source);
            if (!pair.compared_before) ++state_.objects_gained;
        }
        report(unreported);
    }

    const PassImages& images_;
    const Geometry geometry_;
    const std::uint64_t size_;
    const std::uint64_t object_size_;
    const ObjectCopier copier_;
    const std::size_t threads_;
    /// For objects that are new or not, and nearly empty or not.
    std::array<std::shared_ptr<ObjectWindow>, 4> windows_;
    std::mutex turn_;
    std::mutex mutex_;
    Versions& versions_;
    const OnProgress& progress_;
    PassProgress state_;
    std::uint64_t digest_ = 0;
    std::exception_ptr stopped_;
};

template <class Visit>
void for_each_version(const Image& image, const IndexSet& objects, const Visit& visit) {
    const DataObjects data(image);
    for_each_batch(objects, Geometry(image).objects(), [&](const auto& batch) {
        const auto versions = data.versions(batch);
        for (std::size_t index = 0; index < batch.size(); ++index)
            visit(batch[index], versions[index]);
    });
}

}  // namespace

std::string copy_head(const PassImages& images, std::uint64_t bandwidth, Versions& versions,
                      const OnProgress& progress) {
    match_size(images.source, images.destination);
    return HeadCopier(images, bandwidth, versions, progress).run();
}

std::string version_digest(const Image& image) {
    std::uint64_t sum = 0;
    for_each_version(
        image, existing_objects(image),
        [&](std::uint64_t object, const ObjectVersion& seen) { sum += digest_part(object, seen); });
    return digest_text(sum);
}

std::uint64_t last_write(const Image& image, const IndexSet& objects) {
    std::uint64_t newest = 0;
    for_each_version(image, objects, [&](std::uint64_t /*object*/, const ObjectVersion& seen) {
        newest = std::max(newest, seen.written_ns);
    });
    return newest;
}

}  // namespace poolshift::ceph
