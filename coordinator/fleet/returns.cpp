#include "coordinator/fleet/returns.hpp"

#include <fmt/core.h>

#include "poolshift/model/managers.hpp"
#include "poolshift/model/storage/storage.hpp"
#include "poolshift/support/log.hpp"

namespace poolshift {
namespace {

constexpr std::size_t most_notes = 20;

struct Whereabouts {
    Location location{};
    ImageRef image{};

    /// The monitors and credentials of an earlier move stay, unless the later move sets them.
    void follow(const Location& next, const ImageRef& successor) {
        location.image = next.image;
        if (!next.monitors.empty()) location.monitors = next.monitors;
        if (next.credentials) location.credentials = next.credentials;
        image = successor;
    }
};

class Learner {
public:
    Learner(const std::vector<MissedMove>& missed, const Return& with)
        : with_(with), clusters_(with.storage.clusters()) {
        for (const auto& move : missed) {
            by_path_.emplace(move.name.path(), &move);
            by_image_.emplace(move.image, &move);
        }
    }

    /// Repoints a source whose image a missed move took away. Returns what was done, or why not.
    std::optional<std::string> mend(const Attachment& attachment, const DiskSource& source) {
        std::optional<ImageSpec> name;
        std::optional<std::string> why;
        std::vector<Whereabouts> volumes;
        for (auto [move, end] = by_path_.equal_range(source.path); move != end; ++move) {
            if (!names_image(source, move->second->name, clusters_)) continue;
            name = move->second->name;
            volumes.push_back(whereabouts(*move->second));
            if (was_used(*move->second))
                why = "its retired source is open or was written to, and may have the newest data";
        }
        if (!name) return std::nullopt;
        if (!attachment.host->cutovers.empty() && has_overlay(*attachment.disk))
            throw Error(code::conflict, to_string(attachment) + " is still in a cutover");
        const auto& now = volumes.front();
        if (!why && now.location.image == *name && now.location.is_only_a_name())
            return std::nullopt;
        const auto about =
            fmt::format("{} names {}, which was {}", to_string(attachment), to_string(*name),
                        now.location.image == *name ? "reconnected or moved in place"
                                                    : "moved to " + to_string(now.location.image));
        if (!why) why = obstacle(attachment, source);
        if (!why) why = doubt(*name, volumes);
        if (why)
            return fmt::format("{}. It is left, since {}. Run `poolshift verify`.", about, *why);
        try {
            with_.hosts.repoint(attachment.host->host,
                                {attachment.domain->uuid, {*name, now.location, clusters_}});
        } catch (const Error& error) {
            if (error.code() != code::libvirt_error) throw;
            return fmt::format("{}. It is left: {}. Run `poolshift verify`.", about, error.what());
        }
        return about + ". It has been changed.";
    }

private:
    /// The host's agent will remove the overlay, and leave the source's name in the XML.
    static bool has_overlay(const Disk& disk) {
        return std::ranges::any_of(disk.all_sources(), [](const DiskSource& layer) {
            return MoveNames::is_overlay(layer.path.substr(layer.path.rfind('/') + 1));
        });
    }

    bool was_used(const MissedMove& move) const {
        const auto retired = with_.journal.retired.index().of_move(move.move);
        return retired && with_.storage.inspect(retired->image) &&
               (!with_.storage.watchers(retired->image).empty() ||
                has_changed(*retired, with_.storage));
    }

    Whereabouts whereabouts(const MissedMove& first) const {
        Whereabouts now;
        for (const auto* move = &first; move != nullptr;) {
            now.follow(move->location, move->successor);
            const auto* last = std::exchange(move, nullptr);
            for (auto [next, end] = by_image_.equal_range(now.image); next != end; ++next) {
                if (move == nullptr && next->second->move > last->move) move = next->second;
            }
        }
        // These later moves were not missed: they asked the host after its return.
        for (const auto& later : with_.journal.retired.index().since(now.image))
            now.follow(later.location, later.successor);
        return now;
    }

    static std::optional<std::string> obstacle(const Attachment& attachment,
                                               const DiskSource& source) {
        const auto& disk = *attachment.disk;
        if (attachment.live()) return "the guest runs, and may be writing to the retired source";
        if (const auto* manager = manager_of(*attachment.domain))
            return fmt::format("the domain belongs to {}", manager->name);
        if (disk.definition == Definition::snapshot || source.via || !disk.backing.empty())
            return "poolshift cannot change that";
        const auto* live = attachment.domain->disk(Definition::live, disk.target);
        if (live != nullptr && live->source.path == source.path) return "the guest runs on it";
        return std::nullopt;
    }

    std::optional<ImageRef> find(const ImageSpec& name) const {
        return with_.storage.exists(name.pool) ? with_.storage.find(name) : std::nullopt;
    }

    std::optional<std::string> doubt(const ImageSpec& name,
                                     const std::vector<Whereabouts>& volumes) const {
        const auto& now = volumes.front();
        const auto& home = now.location.image;
        for (const auto& other : volumes) {
            if (other.image != now.image) return "several volumes have had that name";
        }
        if (find(home) != now.image) {
            if (const auto move = with_.journal.moves.taken(home, home)) throw Error(*move);
            return "that image has been removed or replaced";
        }
        if (home != name && find(name)) return "another image has the old name now";
        return std::nullopt;
    }

    const Return& with_;
    ClusterMap clusters_;
    std::multimap<std::string, const MissedMove*> by_path_;
    std::multimap<ImageRef, const MissedMove*> by_image_;
};

}  // namespace

void learn_missed_moves(const HostReport& report, const std::vector<MissedMove>& missed,
                        const Return& with) {
    Learner learner(missed, with);
    std::vector<std::string> found;
    std::optional<Problem> postponed;
    for (const auto& domain : report.domains) {
        for (const auto& disk : domain.disks) {
            for (const auto& source : disk.all_sources()) {
                try {
                    if (auto note = learner.mend({&report, &domain, &disk}, source))
                        log::warning(report.host.c_str(), found.emplace_back(std::move(*note)));
                } catch (const Error& error) {
                    // A volume that is being moved again must not hold up the other volumes.
                    if (error.code() != code::conflict) throw;
                    postponed = error.problem();
                }
            }
        }
    }
    if (!found.empty()) {
        if (const auto count = found.size(); count > most_notes) {
            found.resize(most_notes);
            found.push_back(fmt::format("{} more are in the leader's log.", count - most_notes));
        }
        for (auto& note : found)
            note = fmt::format("{:.16}Z {}", to_string(with.clock.now()), note);
        with.journal.hosts.modify(report.host, [&](HostRecord& record) { record.notes = found; });
    }
    if (postponed) throw Error(*postponed);
    with.journal.hosts.note_learned(report.host, missed);
    log::info(report.host.c_str(), fmt::format("it has learned of {} missed moves", missed.size()));
}

}  // namespace poolshift
