#pragma once

#include <map>
#include <mutex>
#include <string>

#include "coordinator/journal.hpp"
#include "coordinator/move/hosts.hpp"

namespace poolshift {

/// The fleet's members: who they are (in the journal), when each was last heard from (in
/// memory), and the calls to the agents among them.
class Members : public Hosts {
public:
    Members(Journal& journal, Clock& clock);

    /// Enrols a new member. Throws if another that is online has its name.
    void heard_from(const Member& member);
    std::vector<MemberStatus> status() const;
    void remove(const std::string& name, bool force);

    std::vector<HostReport> inventory(const InventoryRequest& request) override;
    void repoint(const std::string& host, const RepointRequest& request) override;
    void check_access(const std::string& host, const AccessRequest& request) override;
    CutoverStatus cutover(const std::string& host, const CutoverRequest& request) override;
    void throttle(const std::string& host, const Throttle& throttle) override;
    void unthrottle(const std::string& host, const Throttle& throttle) override;
    void wake() override;

private:
    bool online(const std::string& name) const;
    std::vector<Member> agents() const;
    Member member(const std::string& name) const;
    std::string call(const Member& agent, const std::string& route, std::string body,
                     Millis timeout);

    Journal& journal_;
    Clock& clock_;
    mutable std::mutex mutex_;
    std::map<std::string, Time> heard_;
};

}  // namespace poolshift
