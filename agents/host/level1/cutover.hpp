#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>

#include "agents/host/level1/cutover_record.hpp"
#include "agents/host/level1/ending.hpp"
#include "poolshift/model/storage/storage.hpp"

namespace poolshift::agent::level1 {

inline constexpr auto cutover_file_prefix = "cutover-";

/// One attempt to switch one disk: its record, and what its two halves share. `go_forward`
/// (forward.hpp) takes it to the commit point, and `end` (ender.hpp) ends it.
class Cutover {
public:
    /// `saved` is called after each durable change of the record.
    Cutover(const Host& host, CutoverRecord record,
            std::function<void(const CutoverRecord&)> saved);

    // For any thread.

    /// The record as last saved.
    CutoverRecord snapshot() const;
    CutoverStatus await_outcome(Millis longest) const;
    void abandon() { abandoned_ = true; }
    void set_bandwidth(std::uint64_t bandwidth) { bandwidth_ = bandwidth; }
    /// Its move has ended without it.
    void forget() { abandoned_ = forgotten_ = true; }

    // For the thread that runs it.

    const Host& host() const { return host_; }
    CutoverRecord& record() { return record_; }
    const CutoverRequest& request() const { return record_.request; }
    EndingProgress& progress() { return progress_; }
    bool abandoned() const { return abandoned_; }
    bool forgotten() const { return forgotten_; }
    std::uint64_t bandwidth() const { return bandwidth_; }

    void save();
    /// For notes that must not keep a guest suspended when the disk is full.
    void try_to_save();
    void report(std::uint64_t bytes_written, const std::optional<Problem>& trouble);

    /// This cutover's own connections. Earlier ones are blocklisted first.
    Storage& storage();
    /// After a call whose outcome is unknown: it must not take effect behind a later one.
    void drop_storage() { storage_.reset(); }

    template <class Function>
    void effect(std::string_view name, Function&& function) {
        host_.effects.run(request().move, name, std::forward<Function>(function));
    }

    MoveNames names() const { return MoveNames(request().move); }
    ImageSpec overlay() const;
    Side side_of(const DiskSource& source) const;
    Pass last_diff() const;

    void fence();
    void unfence();
    void publish();
    void unpublish();
    /// Adds a suspension that has ended to the status.
    void note_released();

private:
    const Host& host_;
    CutoverRecord record_;
    EndingProgress progress_;
    std::function<void(const CutoverRecord&)> on_saved_;
    std::unique_ptr<Storage> storage_;
    std::vector<CephClient> stale_clients_;
    std::atomic<bool> abandoned_ = false;
    std::atomic<bool> forgotten_ = false;
    std::atomic<std::uint64_t> bandwidth_ = record_.request.bandwidth;

    mutable std::mutex mutex_;
    mutable std::condition_variable changed_;
    CutoverRecord visible_;
    std::optional<Problem> trouble_;
    Time last_progress_;
};

}  // namespace poolshift::agent::level1
