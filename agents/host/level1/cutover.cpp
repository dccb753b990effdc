#include "agents/host/level1/cutover.hpp"

#include "poolshift/model/claim.hpp"
#include "poolshift/model/codec.hpp"

namespace poolshift::agent::level1 {

Cutover::Cutover(const Host& host, CutoverRecord record,
                 std::function<void(const CutoverRecord&)> saved)
    : host_(host),
      record_(record),
      on_saved_(std::move(saved)),
      visible_(std::move(record)),
      last_progress_(host.clock.now()) {}

CutoverRecord Cutover::snapshot() const {
    const std::scoped_lock lock(mutex_);
    return visible_;
}

CutoverStatus Cutover::await_outcome(Millis longest) const {
    std::unique_lock lock(mutex_);
    if (longest > Millis(0)) changed_.wait_for(lock, longest, [&] { return visible_.at_rest(); });
    auto status = visible_.status;
    // While it runs, a problem means that it is stuck, not that it is backing out for a reason.
    if (visible_.at_rest()) return status;
    status.problem = trouble_;
    if (!trouble_ && host_.clock.now() - last_progress_ > std::chrono::seconds(30)) {
        status.problem =
            Problem{code::stalled,
                    "a call to libvirt or Ceph has not returned, or a block job does not finish"};
    }
    return status;
}

void Cutover::save() {
    record_.updated = host_.clock.now();
    host_.folder.write(cutover_file_prefix + request().move, encode(record_));
    on_saved_(record_);
    const std::scoped_lock lock(mutex_);
    visible_ = record_;
    changed_.notify_all();
}

void Cutover::try_to_save() {
    try {
        save();
    } catch (const Error& error) {
        log::warning(log::job(request().move), error.what());
    }
}

void Cutover::report(std::uint64_t bytes_written, const std::optional<Problem>& trouble) {
    record_.status.bytes_written = bytes_written;
    const std::scoped_lock lock(mutex_);
    visible_.status.bytes_written = bytes_written;
    trouble_ = trouble;
    last_progress_ = host_.clock.now();
}

Storage& Cutover::storage() {
    if (!storage_) {
        storage_ = host_.open_storage([this](const CephClient& client) {
            record_.clients.push_back(client);
            // A first connection is saved with `started`, before anything is written through it.
            if (record_.started) try_to_save();
        });
        stale_clients_ = record_.clients;
    }
    // The destination's cluster is left alone while it cannot hold up the guest.
    for (auto client = stale_clients_.begin(); client != stale_clients_.end();) {
        if (client->cluster != request().source.pool.cluster && !progress_.destination_involved) {
            ++client;
            continue;
        }
        storage_->blocklist({*client});
        std::erase(record_.clients, *client);
        client = stale_clients_.erase(client);
    }
    return *storage_;
}

ImageSpec Cutover::overlay() const {
    return {request().source.pool, names().overlay(request().attempt)};
}

Side Cutover::side_of(const DiskSource& source) const {
    return agent::side_of(source, request(), overlay());
}

Pass Cutover::last_diff() const {
    return {.source = request().source,
            .destination = request().destination,
            .from = request().base,
            .scan = Scan::quick};
}

void Cutover::fence() { poolshift::fence(storage(), request()); }

void Cutover::unfence() { poolshift::unfence(storage(), request()); }

void Cutover::publish() {
    progress_.destination_involved = true;
    poolshift::publish(storage(), request());
}

void Cutover::unpublish() { poolshift::unpublish(storage(), request()); }

void Cutover::note_released() {
    if (record_.suspended_at) {
        record_.status.pause_ms =
            std::max(record_.status.pause_ms, host_.clock.now() - *record_.suspended_at);
    }
    record_.suspended_at.reset();
    record_.resume_owed = false;
}

}  // namespace poolshift::agent::level1
