#include "agents/host/cutover/cutover.hpp"

#include <fmt/core.h>

#include "poolshift/model/codec.hpp"
#include "poolshift/support/encoding.hpp"
#include "poolshift/support/units.hpp"

namespace poolshift::agent {
namespace {

constexpr Millis stall_time = std::chrono::seconds(30);
/// The agent must soon notice that a guest has stopped, so that the guest can start again.
constexpr Millis guest_poll{100};

}  // namespace

void require(bool holds, const char* what_changed) {
    if (!holds) throw Error(code::changed, fmt::format("{} during the cutover", what_changed));
}

bool is_temporary(const Error& error) {
    return error.code() == code::unreachable || error.code() == code::over_budget ||
           error.code() == code::busy || error.code() == code::block_job ||
           error.code() == code::file_error;
}

Cutover::Cutover(const Host& host, CutoverRecord record, bool recovered, OnSaved on_saved)
    : host_(host),
      record_(record),
      on_saved_(std::move(on_saved)),
      visible_(std::move(record)),
      last_progress_(host.clock.now()) {
    for (auto& disk : record_.disks) {
        disks_.emplace_back(*this, disk, latest_.size()).libvirt_in_doubt = recovered;
        latest_.push_back(disk.request);
    }
}

CutoverRecord Cutover::snapshot() const {
    const std::scoped_lock lock(mutex_);
    auto record = visible_;
    record.suspended_at = guest_.suspended_since();
    return record;
}

CutoverStatus Cutover::await_outcome(std::size_t disk, Millis longest) const {
    std::unique_lock lock(mutex_);
    if (longest > Millis(0)) changed_.wait_for(lock, longest, [&] { return visible_.at_rest(); });
    auto status = visible_.disks.at(disk).status;
    if (visible_.at_rest()) return status;
    // A running cutover reports only why it is stuck, and not why it is backing out.
    status.problem = trouble_;
    if (!trouble_ && visible_.phase != Phase::joining &&
        host_.clock.now() - last_progress_ > stall_time) {
        status.problem = Problem{code::stalled, "a call to libvirt or Ceph has not returned"};
    }
    return status;
}

void Cutover::update_request(std::size_t disk, const CutoverRequest& request) {
    const std::scoped_lock lock(mutex_);
    auto& latest = latest_.at(disk);
    latest.bandwidth = request.bandwidth;
    latest.terms.proceed |= request.terms.proceed;
    latest.abandon |= request.abandon;
    if (request.abandon) abandoned_ = true;
}

CutoverRequest Cutover::latest_request(std::size_t disk) const {
    const std::scoped_lock lock(mutex_);
    return latest_.at(disk);
}

std::string Cutover::file() const {
    const auto first = latest_request(0);
    return fmt::format("{}{}-{}-{:.12}", cutover_file_prefix, first.move, first.attempt,
                       digest_of(first.disk.domain));
}

void Cutover::enter(Phase phase) {
    const auto before = std::exchange(record_.phase, phase);
    try {
        effect("save-phase", [&] { save(); });
    } catch (const Error&) {
        record_.phase = before;
        throw;
    }
    log::info(log::job(record_.disks.at(0).request.move),
              fmt::format("cutover: {}", name_of(phase)));
}

void Cutover::save() {
    record_.updated = host_.clock.now();
    host_.folder.write(file(), encode(record_));
    on_saved_(record_);
    const std::scoped_lock lock(mutex_);
    visible_ = record_;
    changed_.notify_all();
}

void Cutover::try_to_save() {
    try {
        save();
    } catch (const Error& error) {
        log::warning(log::job(record_.disks.at(0).request.move), error.what());
    }
}

void Cutover::report(const std::optional<Problem>& trouble) {
    const std::scoped_lock lock(mutex_);
    if (trouble && trouble != trouble_)
        log::warning(log::job(record_.disks.at(0).request.move), trouble->message);
    for (std::size_t index = 0; index < record_.disks.size(); ++index)
        visible_.disks[index].status = record_.disks[index].status;
    trouble_ = trouble;
    last_progress_ = host_.clock.now();
}

bool Cutover::committed() const {
    return std::ranges::any_of(record_.disks,
                               [](const DiskRecord& disk) { return disk.status.committed; });
}

void Cutover::require_not_stopped() {
    if (abandoned_ && !committed()) throw Error(code::interrupted, "the cutover was called off");
    const auto now = host_.clock.now();
    if (record_.overlaid_at) {
        auto limit = Millis::zero();
        for (const auto& disk : record_.disks) limit += disk.request.terms.overlay_limit_ms;
        // Once the copy is proved, going forward is the shorter way off the overlays.
        if (record_.phase > Phase::copying) limit *= 2;
        if (now - *record_.overlaid_at > limit) {
            throw Error(code::overlay_time,
                        fmt::format("the overlay had held the guest's writes for {}",
                                    format_duration(limit)));
        }
    }
    if (now - guest_seen_ < guest_poll) return;
    guest_.domain();
    guest_seen_ = host_.clock.now();
}

Storage& Cutover::storage() {
    if (!storage_) {
        storage_ = host_.open_storage([this](const CephClient& client) {
            record_.clients.push_back(client);
            // The save may fail: the claims list this connection before it writes anything else.
            try_to_save();
        });
        earlier_clients_ = record_.clients;
    }
    for (const auto& disk : record_.disks) blocklist_earlier(disk.request.source.pool.cluster);
    return *storage_;
}

void Cutover::reach_destinations() {
    for (const auto& disk : record_.disks) {
        storage().self(disk.request.destination.pool.cluster);
        blocklist_earlier(disk.request.destination.pool.cluster);
    }
}

void Cutover::blocklist_earlier(const std::string& cluster) {
    for (const auto& client : std::vector(earlier_clients_)) {
        if (client.cluster != cluster) continue;
        storage_->blocklist({client});
        std::erase(record_.clients, client);
        std::erase(earlier_clients_, client);
    }
}

void Cutover::drop_storage() {
    storage_.reset();
    for (auto& disk : disks_) disk.reread_claim();
}

}  // namespace poolshift::agent
