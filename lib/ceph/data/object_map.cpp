#include "lib/ceph/data/object_map.hpp"

#include <fmt/core.h>

#include "lib/ceph/class_calls.hpp"
#include "lib/ceph/data/objects.hpp"
#include "poolshift/support/parallel.hpp"

namespace poolshift::ceph {
namespace {

/// The other two states mean that the object is being removed, or is as in the last snapshot.
enum class ObjectState : std::uint8_t { absent = 0, written = 1 };

constexpr std::size_t runs_at_once = 16;

std::string map_name(const Image& image) {
    return "rbd_object_map." + image.id() +
           (image.at() == no_snapshot ? "" : fmt::format(".{:016x}", image.at()));
}

/// One request takes one run: a second change in it would read the map as it was before the first.
void update_map(const Image& image, Extent objects, ObjectState state) {
    const auto whatever_it_was = encoded(std::uint8_t(0));
    check(call_class(image.pool(), map_name(image), "object_map_update",
                     encoded(objects.offset) + encoded(objects.end()) +
                         encoded(std::uint8_t(state)) + whatever_it_was),
          "change the destination's object map");
}

}  // namespace

// librbd exposes the map only through its diff, which takes 200 ms for each TiB. The format is
// fixed by the kernel client, which reads it too: a header that ends in the number of objects, then
// two bits an object with the first in the high bits. The OSD checks the map's CRCs as it loads it.
std::optional<ObjectMap> load_object_map(const Image& image) {
    if (!image.valid_object_map()) return std::nullopt;
    ClassReads reads;
    const auto& loaded = reads.add("object_map_load");
    const int result = reads.run(image.pool(), map_name(image));
    if (result == -EINVAL || !found(result, "read an object map")) return std::nullopt;
    auto reply = loaded.read();
    const auto header = reply.text();
    const auto count = Decoder(header).structure().number<std::uint64_t>();
    // A map need not cover the objects of a last period that is only partly used.
    if (const Geometry geometry(image); count + geometry.objects_per_period() <= geometry.objects())
        return std::nullopt;
    const auto bytes = reply.bytes((count + 3) / 4);
    ObjectMap map;
    for (std::uint64_t first = 0; first < count; first += 4) {
        const unsigned states = static_cast<unsigned char>(bytes[first / 4]);
        for (unsigned place = 0; states != 0 && place < 4 && first + place < count; ++place) {
            const auto state = ObjectState(states >> (6 - 2 * place) & 3U);
            if (state != ObjectState::absent) map.existing.set(first + place);
            if (state == ObjectState::written) map.written.set(first + place);
        }
    }
    return map;
}

void MapKeeper::before_writing(std::vector<std::uint64_t> objects) {
    if (!image_.valid_object_map()) return;
    std::unique_lock lock(mutex_);
    std::erase_if(objects, [&](std::uint64_t object) { return map_.written.test(object); });
    lock.unlock();
    std::vector<Extent> runs;
    for (const auto object : objects) {
        if (runs.empty() || runs.back().end() != object) runs.push_back({object, 0});
        ++runs.back().length;
    }
    for_each_index(runs.size(), runs_at_once, [&](std::size_t index) {
        update_map(image_, runs[index], ObjectState::written);
    });
    lock.lock();
    for (const auto object : objects) {
        for (auto* set : {&map_.existing, &map_.written, &marked_}) set->set(object);
    }
}

void MapKeeper::note_absent(std::uint64_t object) {
    std::unique_lock lock(mutex_);
    if (!map_.existing.test(object)) return;
    for (auto* set : {&map_.existing, &map_.written, &marked_}) set->reset(object);
    lock.unlock();
    update_map(image_, {object, 1}, ObjectState::absent);
}

void MapKeeper::require_stored() const {
    if (marked_.count() == 0) return;
    const auto stored = load_object_map(image_).value_or(ObjectMap{});
    for (auto object = marked_.next(0); object != IndexSet::none;
         object = marked_.next(object + 1)) {
        if (stored.existing.test(object)) continue;
        throw Error(code::data_mismatch,
                    fmt::format("the copy's object map lacks the object {:x}", object),
                    "The source is intact. Check who writes to the destination, then move again.");
    }
}

}  // namespace poolshift::ceph
