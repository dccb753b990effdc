#pragma once

// Would every guest survive a reboot, on the right data? The rules, which do no I/O.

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
};

/// One step of a repair. None deletes data.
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
    /// Besides the finding's own.
    std::vector<ImageSpec> involves{};
    /// Empty if no safe repair is known.
    std::vector<Mend> mends{};
    /// Why not, or what to do after them.
    std::string note{};
    /// The host and the name of each guest that it concerns, besides the finding's own.
    std::set<std::pair<std::string, std::string>> guests{};
};

/// The gravest first.
std::vector<Diagnosis> diagnose(const Facts& facts);
/// A scheduled audit that is long overdue says nothing of the present.
void note_age(AuditReport& report, Time now, Millis verify_every);
bool passes(const Diagnosis& diagnosis, const AuditFilter& filter);

}  // namespace poolshift
