#include "agents/host/guard_keeper.hpp"

#include "poolshift/model/codec.hpp"
#include "poolshift/support/log.hpp"

namespace poolshift::agent {
namespace {

constexpr auto guard_file = "guard";
constexpr auto fleet_file = "fleet-guard";

}  // namespace

GuardKeeper::GuardKeeper(StateFolder& folder) : folder_(folder) {
    try {
        for (const auto& [name, content] : folder.read(fleet_file))
            fleet_ = decode<GuardList>(content);
    } catch (const Error& error) {
        // The file is only a copy, and the next heartbeat brings the list again.
        log::warning("guard", error.what());
    }
}

std::string GuardKeeper::revision() const {
    const std::scoped_lock lock(mutex_);
    return revision_;
}

void GuardKeeper::accept(const GuardList& list, const std::string& revision) {
    const std::scoped_lock lock(mutex_);
    fleet_ = list;
    write();
    folder_.write(fleet_file, encode(list));
    revision_ = revision;
}

void GuardKeeper::follow(const CutoverRequest& request,
                         std::optional<std::vector<GuardEntry>> entries) {
    const std::scoped_lock lock(mutex_);
    if (!entries) {
        if (own_.erase(request.move) == 0) return;
    } else {
        // Most saves of a record change no entry, and some come while the guest is suspended. After
        // a failed write each save tries again, since a saved guest may be waiting for the file.
        if (const auto known = own_.find(request.move);
            known != own_.end() && known->second == *entries && !written_.empty())
            return;
        own_[request.move] = std::move(*entries);
    }
    if (fleet_.clusters.empty()) fleet_.clusters = request.relocation.clusters;
    try {
        write();
    } catch (const Error& error) {
        // The fence protects the source without the guard, and `refresh` tries again.
        log::warning(log::job(request.move), error.what());
    }
}

std::optional<ImageSpec> GuardKeeper::source_of(const std::string& move) const {
    const std::scoped_lock lock(mutex_);
    const auto own = own_.find(move);
    std::optional<ImageSpec> in_place;
    for (const auto& entry : own == own_.end() ? fleet_.entries : own->second) {
        if (entry.move != move || MoveNames::move_of(entry.image.name)) continue;
        if (entry.image != entry.destination) return entry.image;
        if (entry.claimed) in_place = entry.image;
    }
    return in_place;
}

void GuardKeeper::refresh() {
    const std::scoped_lock lock(mutex_);
    written_ = folder_.read(guard_file)[guard_file];
    write();
}

void GuardKeeper::write() {
    GuardList list{fleet_.clusters};
    for (const auto& [move, own] : own_)
        list.entries.insert(list.entries.end(), own.begin(), own.end());
    for (const auto& entry : fleet_.entries) {
        if (!own_.contains(entry.move)) list.entries.push_back(entry);
    }
    auto content = format_guard_file(list);
    if (content == written_) return;
    // A write that fails may still have replaced the file.
    written_.clear();
    folder_.write(guard_file, content);
    written_ = std::move(content);
}

}  // namespace poolshift::agent
