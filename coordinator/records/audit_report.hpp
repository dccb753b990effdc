#pragma once

// The API reports audits and repairs. These fields are a contract with users' programs.

#include <string>
#include <vector>

#include "coordinator/records/gaps.hpp"
#include "poolshift/model/image.hpp"
#include "poolshift/support/time.hpp"

namespace poolshift {

/// The order matters: a critical finding is reported even if a host could not be asked.
BOOST_DEFINE_ENUM_CLASS(Severity, ok, warning, unknown, critical)

struct Finding {
    std::string code{};
    Severity severity = Severity::warning;
    /// Each of these three is empty where it does not apply.
    ImageSpec image{};
    std::string host{};
    std::string domain{};
    std::string message{};
    std::vector<std::string> evidence{};
    std::string remedy{};
};
POOLSHIFT_FIELDS(Finding, code, severity, image, host, domain, message, evidence, remedy)

/// An empty list lets everything through.
struct AuditFilter {
    std::vector<ImageSpec> images{};
    std::vector<PoolSpec> pools{};
    std::vector<std::string> hosts{};
    std::vector<std::string> domains{};
    /// Adds what was seen to the report, for comparison with another system's records.
    bool observe = false;
    /// Adds a finding for each disk that logs in as this Ceph user.
    std::optional<std::string> without_user{};
};
POOLSHIFT_FIELDS(AuditFilter, images, pools, hosts, domains, observe, without_user)

struct ObservedImage {
    ImageSpec image{};
    bool exists = false;
    /// These are the UUIDs of the domains whose XML names the image.
    std::vector<std::string> domains{};
};
POOLSHIFT_FIELDS(ObservedImage, image, exists, domains)

struct Observations {
    std::vector<PoolSpec> pools{};
    bool every_host_answered = false;
    std::vector<ObservedImage> images{};
};
POOLSHIFT_FIELDS(Observations, pools, every_host_answered, images)

struct AuditReport {
    Severity status = Severity::ok;
    Time at{};
    std::size_t hosts = 0;
    std::size_t disks = 0;
    std::size_t images = 0;
    std::vector<Finding> findings{};
    std::optional<Observations> observed{};
    /// `status` rests on `checked`, and says nothing about `unchecked`.
    std::optional<std::vector<std::string>> checked{};
    std::optional<std::vector<Gap>> unchecked{};
    /// With `without_user`, this counts the disks of each Ceph user, so that a mistyped name shows.
    std::optional<std::map<std::string, std::size_t>> users{};
};
POOLSHIFT_FIELDS(AuditReport, status, at, hosts, disks, images, findings, observed, checked,
                 unchecked, users)

struct RepairRequest {
    AuditFilter filter{};
    /// Without this, the repair only says what it would do.
    bool act = false;
};
POOLSHIFT_FIELDS(RepairRequest, filter, act)

BOOST_DEFINE_ENUM_CLASS(RepairOutcome, planned, done, refused, failed)

struct Repair {
    Finding finding{};
    RepairOutcome outcome = RepairOutcome::refused;
    std::vector<std::string> steps{};
    /// The note says why the repair was refused or failed, or what to do next.
    std::string note{};
};
POOLSHIFT_FIELDS(Repair, finding, outcome, steps, note)

struct RepairReport {
    std::vector<Repair> repairs{};
};
POOLSHIFT_FIELDS(RepairReport, repairs)

}  // namespace poolshift
