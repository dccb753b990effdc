#include "coordinator/fleet/doctor.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "poolshift/model/storage/readers.hpp"
#include "poolshift/support/parallel.hpp"
#include "poolshift/support/text.hpp"

namespace poolshift {
namespace {

constexpr std::size_t examined_at_once = 32;

class Checks {
public:
    explicit Checks(std::string member) : member_(std::move(member)) {}

    /// `examine` returns what it saw, or throws the fault with its fix.
    template <class Examine>
    bool add(const char* check, const Examine& examine) {
        try {
            all.push_back({check, member_, true, examine()});
        } catch (const Error& error) {
            all.push_back({check, member_, false, error.what(), error.problem().remedy});
        }
        return all.back().ok;
    }

    std::vector<HealthCheck> all;

private:
    std::string member_;
};

std::string require(bool holds, std::string fine, std::string fault, std::string fix) {
    if (!holds) throw Error(code::unhealthy, std::move(fault), std::move(fix));
    return fine;
}

std::string named(const char* name, StackPart part, Release number) {
    return fmt::format("{} {}{}", name, release_text(number),
                       is_tested(part, number) ? "" : " (untested)");
}

void examine_ceph(Checks& checks, const Config& config, PoolReader& storage,
                  const ClusterReleases& releases) {
    for (const auto& cluster : config.clusters) {
        checks.add("ceph", [&] {
            std::vector<std::string> all;
            for (const auto number : releases(cluster.first))
                all.push_back(named("Ceph", StackPart::ceph, number));
            return fmt::format("cluster {} has {} monitors, and runs {}", cluster.first,
                               storage.monitors(cluster.first).size(), join(all));
        });
    }
    for (const auto& type : config.types) {
        checks.add("ceph", [&] {
            const auto& pool = type.second.pool;
            require_pool(storage, pool);
            return require(
                storage.may_write(pool, std::nullopt),
                fmt::format("it may write to {}, of the type {}", to_string(pool), type.first),
                "its Ceph user may not write to " + to_string(pool),
                "Add `profile rbd` for that pool with `ceph auth caps`.");
        });
    }
}

void examine_host(Checks& checks, const std::string& name, const Config& config, Members& members) {
    HostHealth health;
    std::optional<HostStack> stack;
    checks.add("libvirt", [&] {
        stack = members.stack(name);
        health = members.health(name);
        const auto number = health.libvirt_version;
        return require(
            number >= release(9, 0), named("libvirt", StackPart::libvirt, number),
            "libvirt " + release_text(number) + " is older than any that poolshift has run on",
            "Upgrade it to 9.0 or later.");
    });
    if (health.libvirt_version == 0) return;
    checks.add("qemu", [&]() -> std::string {
        if (!stack) return "its agent is too old to say";
        if (const auto hazard = block_copy_hazard(*stack)) throw Error(*hazard);
        return named("QEMU", StackPart::qemu, stack->qemu) + ", " +
               named("the agent's librbd", StackPart::librbd, stack->librbd);
    });
    checks.add("guard", [&] {
        if (health.guarded && stack) members.prove_guard(name);
        return require(health.guarded,
                       stack ? "libvirt ran it for a trial start"
                             : "its hook is in place; its agent is too old to try it",
                       "its hook is missing",
                       "Run `poolshift-agent --deploy` there, and reload libvirtd or virtqemud.");
    });
    const auto logs_in = [&] {
        members.check_access(name, {});
        return "it logs in to every cluster";
    };
    if (stack && !checks.add("ceph", logs_in)) return;
    for (const auto& [type_name, type] : config.types) {
        const AccessRequest use{type.credentials.value_or(Credentials{}), {type.pool}};
        if (std::ranges::count(health.uses, use) == 0) health.uses.push_back(use);
    }
    for (const auto& use : health.uses) {
        const auto& user = use.credentials.user;
        checks.add(user.empty() ? "ceph" : "secret", [&] {
            members.check_access(name, use);
            return fmt::format("{} may write to {}", user.empty() ? "it" : user,
                               to_string(use.pools.at(0)));
        });
    }
}

void examine_member(Checks& checks, const MemberStatus& member, const Config& config,
                    Members& members, Time now) {
    const auto unit = fmt::format("poolshift-{}", name_of(member.role));
    checks.add("online", [&]() -> std::string {
        if (member.maintenance && !member.online) return "it is offline, and in maintenance";
        return require(member.online, fmt::format("{} at {}", member.version, member.url),
                       "it sends no heartbeat",
                       fmt::format("See `journalctl -u {}` there. If it is gone for good, run "
                                   "`poolshift fleet remove {}`.",
                                   unit, member.name));
    });
    if (!member.online) return;
    checks.add("deployed", [&] {
        return require(member.deployed_by == member.version, "by " + member.deployed_by,
                       fmt::format("its files are from '{}'", member.deployed_by),
                       fmt::format("Run `poolshift upgrade start --to {}`, or `{} --deploy` there.",
                                   member.version, unit));
    });
    checks.add("certificate", [&] {
        const auto expires = member.certificate_expires.value_or(now);
        const auto margin =
            std::min<Millis>(std::chrono::days(14), config.coordinator->certificate_lifetime / 6);
        return require(expires - now > margin, "until " + to_string(expires),
                       "it expires at " + to_string(expires),
                       "Its log says why it is not renewed. With an authority of your own, replace "
                       "its files.");
    });
    if (member.role == Role::agent && !member.maintenance)
        examine_host(checks, member.name, config, members);
}

}  // namespace

HealthReport examine(const Config& config, Members& members, const Issuer& issuer,
                     const std::vector<Workflow>& workflows, PoolReader& storage,
                     const ClusterReleases& releases, Time now) {
    const auto fleet = members.status();
    Checks own(fleet.leader);
    examine_ceph(own, config, storage, releases);
    if (issuer.journal.authority()) {
        own.add("authority", [&] {
            issuer.with_key();
            return issuer.stored().key.empty()
                       ? "the coordinators have its key"
                       : "its key is in the journal until `upgrade finalize`";
        });
    }
    own.add("agents", [&] {
        const auto agents = std::ranges::count(fleet.members, Role::agent, &MemberStatus::role);
        return require(agents > 0, fmt::format("{} have joined", agents), "no agent has joined",
                       "Enrol each libvirt host with `poolshift token` and `poolshift join`.");
    });
    std::vector<Checks> each;
    for (const auto& member : fleet.members) each.emplace_back(member.name);
    for_each_index(each.size(), examined_at_once, [&](std::size_t index) {
        examine_member(each[index], fleet.members[index], config, members, now);
    });
    for (const auto& checks : each)
        own.all.insert(own.all.end(), checks.all.begin(), checks.all.end());
    for (const auto& workflow : workflows) {
        const auto misfit = workflow.details.find("misfit");
        if (misfit == workflow.details.end()) continue;
        own.all.push_back({"driver", workflow.name, false,
                           "it acts as the stock driver, and refuses retypes: " + misfit->second,
                           "Install drivers that fit that release of OpenStack."});
    }
    return {own.all};
}

}  // namespace poolshift
