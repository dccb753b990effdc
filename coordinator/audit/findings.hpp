#pragma once

// These rules decide whether every guest would survive a reboot on the right data. They do no I/O.

#include <set>
#include <string>
#include <vector>

#include "coordinator/journal/stored.hpp"
#include "coordinator/records/audit_report.hpp"
#include "poolshift/model/survey.hpp"

namespace poolshift {

struct Facts {
    ClusterMap clusters{};
    std::vector<HostReport> hosts{};
    Survey survey{};
    JournalContents journal{};
    std::vector<Revocation> removed_hosts{};
    /// These are the monitors to write into a disk's XML, for each cluster that has answered.
    ClusterMap monitors{};
    std::optional<std::string> without_user{};
};

/// A mend is one step of a repair. No mend deletes data.
struct Mend {
    enum class Kind { set_aside, restore, rename_back, repoint, trash, remove_snapshot };

    Kind kind = Kind::restore;
    ImageRef image{};
    std::string name{};
    Snapshot snapshot{};
    std::string host{};
    std::string domain_name{};
    RepointRequest repoint{};
};

struct Diagnosis {
    Finding finding{};
    /// The finding concerns these images besides its own.
    std::vector<ImageSpec> involves{};
    /// This is empty if no safe repair is known.
    std::vector<Mend> mends{};
    /// The note says why there is no repair, or what to do after the mends.
    std::string note{};
    /// The finding concerns these guests besides its own. Each is a host and a name.
    std::set<std::pair<std::string, std::string>> guests{};
};

/// Returns the gravest finding first.
std::vector<Diagnosis> diagnose(const Facts& facts);
/// A scheduled audit that is long overdue says nothing of the present.
void note_age(AuditReport& report, Time now, Millis verify_every);
bool passes(const Diagnosis& diagnosis, const AuditFilter& filter);

}  // namespace poolshift
