#include "removal.hpp"

#include <algorithm>

#include "metadata.hpp"

namespace poolshift::ceph {
namespace {

void remove_snapshots(const Pool& pool, const std::string& id) {
    if (!has_snapshots(pool, id) || !Image::try_reading(pool, id)) return;
    const auto image = Image::writing(pool, id);
    for (const auto& snapshot : image.snapshots()) image.remove_snapshot(snapshot);
}

}  // namespace

void remove_image(const Pool& pool, const std::string& name) {
    const auto id = pool.image_id(name);
    if (id) remove_snapshots(pool, *id);
    const auto action = "remove " + to_string(ImageSpec{pool.spec(), name});
    found(rbd_remove(pool.get(), name.c_str()), action);
    // With rbd_move_to_trash_on_remove on its pool or itself, it has only gone to the trash.
    if (id && in_trash(pool, *id)) found(rbd_trash_remove(pool.get(), id->c_str(), true), action);
}

void trash_image(const Pool& pool, const std::string& id, const std::string& name,
                 Millis deferment) {
    const auto action = "trash " + to_string(ImageSpec{pool.spec(), name});
    // The call takes a name. One that no longer resolves belongs to a call that was cut short.
    if (pool.image_id(name).value_or(id) != id) fail(-EEXIST, action);
    // librbd takes the lock. The caller has seen that no guest of any host has the image open,
    // so a silent owner is dead, or a stranger whose writes must not vanish into the trash.
    const auto watching = pool.watchers(id);
    for (const auto& owner : pool.lock_owners(id)) {
        // For as long as librbd would.
        if (std::ranges::count(watching, owner, &Watcher::address) == 0)
            pool.cluster().blocklist(owner, std::chrono::hours(1));
    }
    create_trash(pool);
    const auto seconds = std::chrono::ceil<std::chrono::seconds>(deferment).count();
    found(rbd_trash_move(pool.get(), name.c_str(), std::uint64_t(seconds)), action);
}

void purge_image(const Pool& pool, const std::string& id, Deferment deferment) {
    // Checked before the snapshots go: it may have been restored and trashed anew.
    rbd_trash_image_info_t entry{};
    if (!found(rbd_trash_get(pool.get(), id.c_str(), &entry), "look into the trash")) {
        if (read_reliances(pool, id)) throw Error(code::conflict, "it has just left the trash");
        return;
    }
    const Time expires{std::chrono::seconds(entry.deferment_end_time)};
    rbd_trash_get_cleanup(&entry);
    if (deferment == Deferment::keep && real_clock().now() < expires)
        throw Error(code::conflict, "the trash defers it until " + to_string(expires));
    remove_snapshots(pool, id);
    found(rbd_trash_remove(pool.get(), id.c_str(), deferment == Deferment::end),
          "remove the trashed image " + id);
}

}  // namespace poolshift::ceph
