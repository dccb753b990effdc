#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "poolshift/model/image.hpp"
#include "poolshift/support/error.hpp"
#include "poolshift/support/time.hpp"

namespace poolshift {

struct Monitor {
    std::string host{};
    /// An empty port means the default ports.
    std::string port{};

    static Monitor parse(std::string_view text);
};
POOLSHIFT_FIELDS(Monitor, host, port)

std::string to_string(const Monitor& monitor);
std::string to_string(const std::vector<Monitor>& monitors);

/// Returns whether `monitors` lacks this address. A host name cannot be judged, and gives false.
bool is_missing_from(const Monitor& monitor, const std::vector<Monitor>& monitors);

/// The addresses of each configured cluster's monitors.
using ClusterMap = std::map<std::string, std::vector<Monitor>>;

/// A Ceph user, and the libvirt secret that holds its key.
struct Credentials {
    std::string user{};
    std::string secret_uuid{};
    std::string secret_usage{};
};
POOLSHIFT_FIELDS(Credentials, user, secret_uuid, secret_usage)

/// Returns a user as libvirt names it. Ceph's own commands put "client." before that.
std::string ceph_user(std::string_view name);

/// The ways, other than a network disk, in which a domain can name an image. poolshift sees these,
/// and does not change them.
BOOST_DEFINE_ENUM_CLASS(Via, device, storage_pool, firmware, command_line)

/// An image as a domain names it. Only the monitors tell which cluster it is in.
struct DiskSource {
    std::string path{};
    std::vector<Monitor> monitors{};
    std::optional<Via> via{};
    /// libvirt numbers each image that QEMU opens. The number tells two images of one name apart.
    std::optional<unsigned> node{};
};
POOLSHIFT_FIELDS(DiskSource, path, monitors, via, node)

/// Returns the cluster that these monitors belong to, or nothing if that cannot be told.
std::optional<std::string> cluster_of(const std::vector<Monitor>& monitors,
                                      const ClusterMap& clusters);
bool names_image(const DiskSource& source, const ImageSpec& image, const ClusterMap& clusters);

struct BlockJob {
    /// The kind is libvirt's word: "copy" or "active-commit".
    std::string kind{};
    bool ready = false;
    DiskSource target{};
};
POOLSHIFT_FIELDS(BlockJob, kind, ready, target)

/// Says which of a domain's XML documents a disk is in.
BOOST_DEFINE_ENUM_CLASS(Definition, live, persistent, saved, snapshot)

/// Each field is set only if it is true. An agent of version 0.2 reports none.
struct DiskExtra {
    std::optional<bool> copies_on_read{};
    std::optional<bool> detects_zeroes{};
    std::optional<bool> librbd_encryption{};
    std::optional<bool> several_iothreads{};
};
POOLSHIFT_FIELDS(DiskExtra, copies_on_read, detects_zeroes, librbd_encryption, several_iothreads)

/// A disk that has an RBD image anywhere in its chain.
struct Disk {
    Definition definition = Definition::live;
    std::string target{};
    /// The path is empty if the top of the chain is not on RBD.
    DiskSource source{};
    std::vector<DiskSource> backing{};
    std::string snapshot{};
    std::optional<Credentials> credentials{};
    /// The disk is raw and spans the whole image, so the guest's bytes are the image's bytes.
    bool raw = true;
    bool read_only = false;
    bool shareable = false;
    bool encrypted = false;
    std::optional<BlockJob> job{};
    /// The whole image is a qcow2 file.
    std::optional<bool> qcow2{};
    /// With `cache='unsafe'`, QEMU passes no flush on to librbd.
    std::optional<bool> unflushed{};
    DiskExtra extra{};

    /// Returns the disk's source, its backing chain and its block job's target.
    std::vector<DiskSource> all_sources() const;
    /// Returns the path of the next layer of the chain, if `path` is a layer and not the last.
    std::optional<std::string> path_below(const std::string& path) const;
};
POOLSHIFT_FIELDS(Disk, definition, target, source, backing, snapshot, credentials, raw, read_only,
                 shareable, encrypted, job, qcow2, unflushed, extra)

BOOST_DEFINE_ENUM_CLASS(DomainState, stopped, paused, running)

struct DomainExtra {
    /// The guest has suspended itself to memory, and counts as paused.
    std::optional<bool> asleep{};
    /// These disks are not on RBD. Each is given as its target and its file or name.
    std::optional<std::vector<std::string>> other_disks{};
};
POOLSHIFT_FIELDS(DomainExtra, asleep, other_disks)

struct Domain {
    std::string uuid{};
    std::string name{};
    DomainState state = DomainState::stopped;
    /// This is libvirt's id of the domain, which changes with each start.
    int run = -1;
    bool persistent = false;
    bool managed_by_nova = false;
    std::vector<Disk> disks{};
    /// This names any other manager that has marked the XML, as managers.cpp spells it.
    std::optional<std::string> manager{};
    DomainExtra extra{};

    bool active() const { return state != DomainState::stopped; }
    const Disk* disk(Definition definition, std::string_view target) const;
};
POOLSHIFT_FIELDS(Domain, uuid, name, state, run, persistent, managed_by_nova, disks, manager, extra)

/// An image that one of a domain's documents names.
struct SeenDisk {
    std::string path{};
    std::string domain{};
    std::string uuid{};
    bool open = false;

    bool operator<(const SeenDisk& other) const {
        return std::tie(path, domain, uuid, open) <
               std::tie(other.path, other.domain, other.uuid, other.open);
    }
};
POOLSHIFT_FIELDS(SeenDisk, path, domain, uuid, open)

/// The images that a host named in its last full inventory, and in any answer since.
struct Sighting {
    Time at{};
    std::vector<SeenDisk> disks{};
};
POOLSHIFT_FIELDS(Sighting, at, disks)

struct HostReport {
    std::string host{};
    /// This is set if the host could not be asked. Its domains are then unknown, not absent.
    std::optional<Problem> failure{};
    /// This is unset if the guard cannot be seen, as over a remote libvirt connection.
    std::optional<bool> guarded{};
    std::vector<Domain> domains{};
    /// These moves have a cutover that holds one of the host's guests.
    std::vector<std::string> cutovers{};
    /// On a failure, the coordinator adds the host's sighting of the images that it asked about. A
    /// host that has never reported has no sighting.
    std::optional<Sighting> last_seen{};
};
POOLSHIFT_FIELDS(HostReport, host, failure, guarded, domains, cutovers, last_seen)

struct DiskRef {
    std::string domain{};
    std::string target{};
};
POOLSHIFT_FIELDS(DiskRef, domain, target)

/// One disk of one domain on one host. It points into the reports in which it was found.
struct Attachment {
    const HostReport* host = nullptr;
    const Domain* domain = nullptr;
    const Disk* disk = nullptr;

    bool live() const { return disk->definition == Definition::live; }
};

/// Calls `visit` with each disk of each domain of each host.
template <class Visit>
void for_each_attachment(const std::vector<HostReport>& hosts, const Visit& visit) {
    for (const auto& host : hosts) {
        for (const auto& domain : host.domains) {
            for (const auto& disk : domain.disks) visit(Attachment{&host, &domain, &disk});
        }
    }
}

/// Returns every disk that has the image anywhere in its chain.
std::vector<Attachment> attachments_of(const ImageSpec& image, const std::vector<HostReport>& hosts,
                                       const ClusterMap& clusters);
/// Drops the domains that have none of these paths in any disk's chain. With no paths, drops none.
void keep_users_of(const std::vector<std::string>& paths, std::vector<Domain>& domains);
/// Drops a sighting's disks that have none of these paths. With no paths, drops none.
void keep_paths(const std::vector<std::string>& paths, Sighting& seen);
/// Returns text such as "the live XML of web-1 (vda) on host-a".
std::string to_string(const Attachment& attachment);
/// Returns the problem of a disk that names `path` with monitors of no configured cluster.
Problem cluster_unclear(const Attachment& attachment, const std::string& path);

/// What a disk's XML must say to reach an image. Where a field is empty, each disk keeps its own.
struct Location {
    ImageSpec image{};
    std::vector<Monitor> monitors{};
    std::optional<Credentials> credentials{};

    bool is_only_a_name() const { return monitors.empty() && !credentials; }
    /// Returns what this would change in the disk besides its image, such as "the Ceph user to x".
    std::vector<std::string> changes_in(const Disk& disk) const;
};
POOLSHIFT_FIELDS(Location, image, monitors, credentials)

struct Relocation {
    ImageSpec from{};
    Location to{};
    ClusterMap clusters{};

    /// Returns whether the destination takes the source's name. Only one can have it at a time.
    bool in_place() const { return from == to.image; }
};
POOLSHIFT_FIELDS(Relocation, from, to, clusters)

}  // namespace poolshift
