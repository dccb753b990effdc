#include "agents/host/guard_keeper.hpp"

#include "poolshift/model/codec.hpp"
#include "poolshift/model/log.hpp"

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
        // Only a copy: the next heartbeat brings it again.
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

void GuardKeeper::follow(const CutoverRecord& record) {
    const auto& request = record.request;
    const auto& destination = request.relocation.to.image;
    const bool ended = record.settled() && record.status.outcome != CutoverOutcome::needs_attention;
    Own own{.restarting = record.restarting && !record.settled()};
    // A guest may restart on the source during a mirror's long copy, which then backs out.
    if (record.fencing) {
        own.entries.push_back(
            {request.relocation.from, GuardReason::cutting_over, destination, request.move});
    }
    if (request.method == Method::mirror && !record.status.committed) {
        own.entries.push_back({destination, GuardReason::cutting_over, destination, request.move});
    }
    const std::scoped_lock lock(mutex_);
    if (ended) {
        if (own_.erase(request.move) == 0) return;
    } else {
        // Most saves change nothing here, and some come while the guest is suspended.
        if (const auto known = own_.find(request.move); known != own_.end() && known->second == own)
            return;
        own_[request.move] = std::move(own);
    }
    if (fleet_.clusters.empty()) fleet_.clusters = request.relocation.clusters;
    try {
        write();
    } catch (const Error& error) {
        // The source's new name protects it without the guard, and `refresh` tries again.
        log::warning(request.move, error.what());
    }
}

void GuardKeeper::refresh() {
    const std::scoped_lock lock(mutex_);
    written_ = folder_.read(guard_file)[guard_file];
    write();
}

void GuardKeeper::write() {
    GuardList list{fleet_.clusters};
    for (const auto& [move, own] : own_) {
        if (!own.restarting)
            list.entries.insert(list.entries.end(), own.entries.begin(), own.entries.end());
    }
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
