#include "lib/ceph/data/object_pairs.hpp"

#include <fmt/core.h>
#include <xxhash.h>

#include "poolshift/support/parallel.hpp"

namespace poolshift::ceph {
namespace {

constexpr std::size_t batch_objects = 4096;

template <std::size_t count>
std::uint64_t digest(const std::array<std::uint64_t, count>& numbers) {
    return XXH3_64bits(numbers.data(), sizeof numbers);
}

/// An image's digest is the sum of these parts, so the order of the objects does not matter.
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

ObjectPairs::ObjectPairs(const Image& source, const Image& destination)
    : geometry_(source),
      size_(source.size()),
      from_(source),
      to_(destination),
      candidates_(from_.listed()) {
    candidates_ |= to_.listed();
    if (source.parent() == destination.parent() &&
        source.parent_overlap() == destination.parent_overlap())
        return;
    // In a clone, an absent object is not an empty one.
    auto periods = inherited_periods(source);
    periods |= inherited_periods(destination);
    for (auto period = periods.next(0); period != IndexSet::none;
         period = periods.next(period + 1)) {
        for (std::uint64_t index = 0; index < geometry_.objects_per_period(); ++index)
            candidates_.set(period * geometry_.objects_per_period() + index);
    }
}

std::string ObjectPairs::for_each_changed(const Versions& known, const OnChanged& visit) const {
    std::uint64_t sum = 0;
    for_each_batch(candidates_, geometry_.objects(), [&](const auto& batch) {
        std::array<std::vector<ObjectVersion>, 2> seen;
        for_each_index(2, 2, [&](std::size_t side) {
            seen.at(side) = (side == 0 ? from_ : to_).versions(batch);
        });
        std::vector<ObjectPair> changed;
        for (std::size_t index = 0; index < batch.size(); ++index) {
            const auto before = known.of(batch[index]);
            const ObjectPair pair{batch[index], geometry_.bytes_before(batch[index], size_),
                                  seen[0][index], seen[1][index], before != 0};
            if (pair.length > 0 && before != digest_of(pair)) {
                changed.push_back(pair);
            } else {
                sum += digest_part(pair.object, pair.source);
            }
        }
        visit(changed);
        for (const auto& pair : changed) sum += digest_part(pair.object, pair.source);
    });
    return digest_text(sum);
}

std::uint64_t ObjectPairs::digest_of(const ObjectPair& pair) const {
    const auto part = [&](const ObjectView& side, const ObjectVersion& seen) {
        return seen.exists() ? digest_part(pair.object, seen) : side.inherited_bytes(pair.object);
    };
    return digest(std::array{pair.length, part(from_, pair.source), part(to_, pair.copy)}) | 1U;
}

std::vector<Millis> change_ages(const Image& source, const Image& destination,
                                const Versions& known, const OnProgress& progress) {
    std::vector<Millis> ages;
    ObjectPairs(source, destination).for_each_changed(known, [&](const auto& changed) {
        const auto now = time_of_day();
        for (const ObjectPair& pair : changed) {
            const std::chrono::nanoseconds age(now - std::min(now, pair.source.written_ns));
            ages.push_back(std::chrono::floor<Millis>(age));
        }
        progress({});
    });
    return ages;
}

std::string version_digest(const Image& image, const IndexSet& objects) {
    std::uint64_t sum = 0;
    for_each_version(image, objects, [&](std::uint64_t object, const ObjectVersion& seen) {
        sum += digest_part(object, seen);
    });
    return digest_text(sum);
}

std::uint64_t last_write(const Image& image, const IndexSet& objects) {
    std::uint64_t newest = 0;
    for_each_version(image, objects, [&](std::uint64_t /*object*/, const ObjectVersion& seen) {
        newest = std::max(newest, seen.written_ns);
    });
    return newest;
}

IndexSet written_after(const Image& image, std::uint64_t stamp) {
    IndexSet later;
    for_each_version(image, existing_objects(image),
                     [&](std::uint64_t object, const ObjectVersion& seen) {
                         if (seen.written_ns > stamp) later.set(object);
                     });
    return later;
}

}  // namespace poolshift::ceph
