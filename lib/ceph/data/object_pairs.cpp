#include "lib/ceph/data/object_pairs.hpp"

#include <fmt/core.h>
#include <xxhash.h>

#include "poolshift/support/parallel.hpp"

namespace poolshift::ceph {
namespace {

template <std::size_t count>
std::uint64_t digest(const std::array<std::uint64_t, count>& numbers) {
    return XXH3_64bits(numbers.data(), sizeof numbers);
}

/// An image's digest is the sum of these parts, so the order of the objects does not matter.
std::uint64_t digest_part(std::uint64_t object, const ObjectVersion& seen) {
    return seen.exists() ? digest(std::array{object, seen.version, seen.size, seen.written_ns}) : 0;
}

std::string digest_text(std::uint64_t sum) { return fmt::format("{:016x}", sum); }

/// An object that the object map lacks does not exist for a guest either.
std::vector<ObjectVersion> mapped_versions(const ObjectView& side,
                                           const std::optional<ObjectMap>& map,
                                           const std::vector<std::uint64_t>& batch) {
    const auto may_exist = [&](std::uint64_t object) { return !map || map->existing.test(object); };
    std::vector<std::uint64_t> asked;
    std::ranges::copy_if(batch, std::back_inserter(asked), may_exist);
    const auto answers = side.objects().versions(asked);
    std::vector<ObjectVersion> all;
    all.reserve(batch.size());
    auto next = answers.begin();
    for (const auto object : batch) all.push_back(may_exist(object) ? *next++ : ObjectVersion());
    return all;
}

}  // namespace

ObjectPairs::ObjectPairs(const Image& source, const Image& destination, Parents parents)
    : geometry_(source), from_(source), to_(destination) {
    at_once({[&] { from_map_ = load_object_map(source); },
             [&] { to_map_ = load_object_map(destination); }});
    candidates_ = possible_objects(source, from_map_);
    candidates_ |= possible_objects(destination, to_map_);
    if (source.parent_overlap() == destination.parent_overlap() &&
        (parents == Parents::proved_equal || source.parent() == destination.parent()))
        return;
    // In a clone, an absent object is not an empty one.
    inherited_ = inherited_periods(source);
    inherited_ |= inherited_periods(destination);
    for (auto period = inherited_.next(0); period != IndexSet::none;
         period = inherited_.next(period + 1)) {
        for (std::uint64_t index = 0; index < geometry_.objects_per_period(); ++index)
            candidates_.set(period * geometry_.objects_per_period() + index);
    }
}

std::string ObjectPairs::for_each_changed(const Versions& known, const OnChanged& visit,
                                          const SweptCopy* sweep) const {
    std::uint64_t sum = 0;
    for_each_batch(candidates_, geometry_.objects(), [&](const std::vector<std::uint64_t>& batch) {
        std::vector<ObjectVersion> sources;
        std::vector<ObjectVersion> copies;
        at_once({[&] { sources = mapped_versions(from_, from_map_, batch); },
                 [&] {
                     if (sweep == nullptr) copies = mapped_versions(to_, to_map_, batch);
                 }});
        std::vector<ObjectPair> pairs;
        std::vector<std::uint64_t> doubted;
        for (std::size_t index = 0; index < batch.size(); ++index) {
            const auto object = batch[index];
            const ObjectPair pair{object,
                                  geometry_.bytes_before(object, from_.image().size()),
                                  sources[index],
                                  {},
                                  known.of(object) != 0};
            if (sweep != nullptr && is_unchanged(pair, sweep->objects.of(object), known)) {
                sum += digest_part(object, pair.source);
            } else {
                pairs.push_back(pair);
                doubted.push_back(object);
            }
        }
        if (sweep != nullptr) copies = mapped_versions(to_, to_map_, doubted);
        std::vector<ObjectPair> changed;
        for (std::size_t index = 0; index < pairs.size(); ++index) {
            auto& pair = pairs[index];
            pair.copy = copies[index];
            if (is_unchanged(pair, digest_part(pair.object, pair.copy), known)) {
                sum += digest_part(pair.object, pair.source);
            } else {
                changed.push_back(pair);
            }
        }
        visit(changed);
        for (const auto& pair : changed) sum += digest_part(pair.object, pair.source);
    });
    return digest_text(sum);
}

bool ObjectPairs::is_unchanged(const ObjectPair& pair, std::uint64_t copy_part,
                               const Versions& known) const {
    const bool is_nowhere = !pair.source.exists() && copy_part == 0 &&
                            !inherited_.test(pair.object / geometry_.objects_per_period()) &&
                            !(to_map_ && to_map_->existing.test(pair.object));
    return pair.length == 0 || is_nowhere || known.of(pair.object) == digest_of(pair, copy_part);
}

std::uint64_t ObjectPairs::digest_of(const ObjectPair& pair) const {
    return digest_of(pair, digest_part(pair.object, pair.copy));
}

std::uint64_t ObjectPairs::digest_of(const ObjectPair& pair, std::uint64_t copy_part) const {
    const auto part = [&](const ObjectView& side, std::uint64_t own) {
        return own != 0 ? own : side.inherited_bytes(pair.object);
    };
    return digest(std::array{pair.length, part(from_, digest_part(pair.object, pair.source)),
                             part(to_, copy_part)}) |
           1U;
}

std::vector<Millis> change_ages(const Image& source, const Image& destination,
                                const Versions& known, const OnProgress& progress) {
    std::vector<Millis> ages;
    const ObjectPairs pairs(source, destination, Parents::proved_equal);
    pairs.for_each_changed(known, [&](const auto& changed) {
        const auto now = time_of_day();
        for (const ObjectPair& pair : changed) {
            const std::chrono::nanoseconds age(now - std::min(now, pair.source.written_ns));
            ages.push_back(std::chrono::floor<Millis>(age));
        }
        progress({});
    });
    return ages;
}

SweptCopy sweep_copy(const Image& copy, const OnProgress& progress) {
    const Geometry geometry(copy);
    SweptCopy sweep;
    std::uint64_t bytes = 0;
    const auto note = [&](std::uint64_t object, const ObjectVersion& seen) {
        if (seen.exists()) sweep.objects.set(object, digest_part(object, seen));
        bytes += std::min(seen.size, geometry.bytes_before(object, copy.size()));
    };
    for_each_version(copy, possible_objects(copy), note, progress);
    sweep.thick = bytes > 0 && bytes == copy.size();
    return sweep;
}

SweepCost cost_of_sweep(const Pool& pool, const std::string& id) {
    using Timer = std::chrono::steady_clock;
    constexpr std::size_t sampled = 1024;
    const auto start = Timer::now();
    const auto image = Image::read(pool, id);
    const auto objects = possible_objects(image);
    SweepCost cost{.objects = objects.count(), .round_trip = (Timer::now() - start) / 2};
    if (cost.objects <= 4 * sampled) return cost;
    std::vector<std::uint64_t> sample{objects.next(0)};
    while (sample.size() < sampled) sample.push_back(objects.next(sample.back() + 1));
    const auto sample_start = Timer::now();
    DataObjects(image).versions(sample);
    cost.duration = (Timer::now() - sample_start) * double(cost.objects) / double(sampled);
    return cost;
}

std::string version_digest(const Image& image, const IndexSet& objects,
                           const OnProgress& progress) {
    std::uint64_t sum = 0;
    const auto add = [&](std::uint64_t object, const ObjectVersion& seen) {
        sum += digest_part(object, seen);
    };
    for_each_version(image, objects, add, progress);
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
    for_each_version(image, possible_objects(image),
                     [&](std::uint64_t object, const ObjectVersion& seen) {
                         if (seen.written_ns > stamp) later.set(object);
                     });
    return later;
}

}  // namespace poolshift::ceph
