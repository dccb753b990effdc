#include "lib/ceph/removal.hpp"

#include <algorithm>

#include "lib/ceph/metadata.hpp"
#include "lib/ceph/obstacles.hpp"
#include "poolshift/support/parallel.hpp"

namespace poolshift::ceph {
namespace {

constexpr auto bar_cookie = "poolshift-retired";
/// RBD stores the end of a deferment in 32 bits.
constexpr Time far_future = std::chrono::sys_days(std::chrono::year(2100) / 1 / 1);

void unlock_retired(const Pool& pool, const std::string& id) {
    for (const auto& lock : pool.locks(id)) {
        if (lock.cookie != bar_cookie) continue;
        found(rados_break_lock(pool.get(), header_of(id).c_str(), lock_name, lock.client.c_str(),
                               bar_cookie),
              "unlock a retired source");
    }
}

void remove_snapshots(const Pool& pool, const std::string& id) {
    const auto snapshots = snapshots_of(pool, id);
    if (snapshots.empty()) return;
    const auto image = OpenImage::writing(pool, id);
    for (const auto& snapshot : snapshots) image.remove_snapshot(snapshot);
}

}  // namespace

void remove_image(const Pool& pool, const std::string& name) {
    const auto id = pool.image_id(name);
    if (id) remove_snapshots(pool, *id);
    const auto action = "remove " + to_string(ImageSpec{pool.spec(), name});
    found(rbd_remove(pool.get(), name.c_str()), action);
    // If the pool or the image sets rbd_move_to_trash_on_remove, the image is only in the trash.
    if (id && listing_of(pool, *id).value_or(Listing{}).trashed)
        found(rbd_trash_remove(pool.get(), id->c_str(), true), action);
}

void trash_image(const Pool& pool, const std::string& id, const std::string& name,
                 Millis deferment) {
    const auto action = "trash " + to_string(ImageSpec{pool.spec(), name});
    std::optional<std::string> holder;
    Listing listing;
    std::vector<Lock> locks;
    at_once({[&] { holder = pool.image_id(name); },
             [&] { listing = listing_of(pool, id).value_or(Listing{}); },
             [&] { locks = pool.locks(id); }, [&] { create_trash(pool); }});
    // rbd_trash_move takes a name. If the name opens nothing, an earlier call was cut short.
    if (holder.value_or(id) != id) fail(-EEXIST, action);
    if (listing.trashed && !holder && !listing.half_trashed) return;
    if (const auto lock = advisory_lock({pool.spec(), name}, locks)) throw Error(*lock);
    // librbd takes the lock. The caller has seen that no guest of any host has the image open, so a
    // silent owner is dead, or another client whose writes must not vanish into the trash.
    for (const auto& lock : locks) {
        // librbd would blocklist the owner for an hour too.
        if (std::ranges::count(pool.watchers(id), lock.address, &Watcher::address) == 0)
            pool.cluster().blocklist(lock.address, std::chrono::hours(1));
    }
    deferment = std::min(deferment, far_future - real_clock().now());
    const auto seconds = std::chrono::ceil<std::chrono::seconds>(deferment).count();
    found(rbd_trash_move(pool.get(), name.c_str(), std::uint64_t(seconds)), action);
}

// librbd writes only while it holds this lock, and never breaks a lock that it did not make.
void lock_retired(const Pool& pool, const std::string& id) {
    if (std::ranges::count(pool.locks(id), bar_cookie, &Lock::cookie) > 0) return;
    check(rados_lock_exclusive(pool.get(), header_of(id).c_str(), lock_name, bar_cookie, "",
                               nullptr, 0),
          "lock a retired source");
}

void restore_image(const Pool& pool, const std::string& id, const std::string& name) {
    unlock_retired(pool, id);
    check(rbd_trash_restore(pool.get(), id.c_str(), name.c_str()),
          "restore " + to_string(ImageSpec{pool.spec(), name}));
}

void purge_image(const Pool& pool, const std::string& id, Deferment deferment) {
    // The deferment is checked before snapshots go: the image may have been restored and trashed.
    rbd_trash_image_info_t entry{};
    if (!found(rbd_trash_get(pool.get(), id.c_str(), &entry), "look into the trash")) {
        if (read_dependencies(pool, id)) throw Error(code::conflict, "it has just left the trash");
        return;
    }
    const Time expires{std::chrono::seconds(entry.deferment_end_time)};
    rbd_trash_get_cleanup(&entry);
    if (expires > far_future - std::chrono::days(1)) deferment = Deferment::end;
    if (deferment == Deferment::keep && real_clock().now() < expires)
        throw Error(code::conflict, "the trash defers it until " + to_string(expires));
    unlock_retired(pool, id);
    remove_snapshots(pool, id);
    found(rbd_trash_remove(pool.get(), id.c_str(), deferment == Deferment::end),
          "remove the trashed image " + id);
}

}  // namespace poolshift::ceph
