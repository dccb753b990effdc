#include "coordinator/service.hpp"

#include <fmt/core.h>
#include <sysexits.h>

#include "coordinator/api.hpp"
#include "poolshift/ceph/ceph.hpp"
#include "poolshift/config/daemon.hpp"
#include "poolshift/model/codec.hpp"
#include "poolshift/model/periodic.hpp"

namespace poolshift::coordinator {
namespace {

/// The lease only decides who tries to lead. Safety comes from the journal's epoch.
constexpr Millis lease = std::chrono::seconds(5);
constexpr Millis tick{500};
constexpr unsigned temporary_redirect = 307;

class Service {
public:
    Service(const Config& config, const CoordinatorConfig& own, Effects& effects)
        : config_(config),
          own_(own),
          effects_(effects),
          self_(Member::self(own.name, Role::coordinator, own.url)) {}

    [[noreturn]] void serve() {
        const http::Server server(own_.listen,
                                  [this](const auto& request) { return handle(request); });
        log::info("coordinator", own_.name + " listens on " + own_.listen);
        const Periodic election("election", tick, [this] { elect(); });
        const Periodic housekeeping("housekeeping", tick, [this] {
            if (const auto held = leader()) held->housekeep();
        });
        wait_for_stop_signal();
        // Never released: the election must not begin again.
        election_mutex_.lock();
        step_down();
        exit_now();
    }

private:
    std::shared_ptr<Leader> leader() const {
        const std::scoped_lock lock(mutex_);
        return leader_ && leader_->journal().open() ? leader_ : nullptr;
    }

    void elect() {
        const std::scoped_lock lock(election_mutex_);
        try {
            if (!store_) store_ = ceph::open_store(config_.clusters, own_.journal_pool);
            leader_ ? keep_leading() : stand_by();
        } catch (const Error& error) {
            // A connection that has timed out may keep to an OSD's old address for ever. The lease
            // cannot be released through it, and expires.
            if (error.outcome() == Outcome::unknown) store_.reset();
            step_down();
            if (error.code() != code::bad_config && error.code() != code::unsupported_level &&
                error.code() != code::bad_record)
                throw;
            fmt::print(stderr, "poolshift-coordinator: {}\n{}\n", error.what(),
                       error.problem().remedy);
            std::_Exit(EX_CONFIG);
        }
    }

    void keep_leading() {
        if (!leader_->journal().open() || !store_->renew_lease(lease)) return step_down();
        leader_->members().heard_from(self_);
        leader_->schedule();
    }

    void stand_by() {
        if (store_->acquire_lease(lease)) return lead();
        const auto known = Journal::last_leader(*store_).value_or(Leadership{});
        {
            const std::scoped_lock lock(mutex_);
            known_ = known.leader == own_.name ? Leadership{} : known;
        }
        if (known.url.empty() || known.leader == own_.name) return;
        try {
            http::body_of(http::send(known.url,
                                     {"POST", "/v1/fleet/heartbeat", encode(Heartbeat{self_})},
                                     heartbeat_interval));
        } catch (const Error& error) {
            if (error.code() == code::conflict) throw;
            log::debug("election", error.what());
        }
    }

    void lead() {
        const auto made = std::make_shared<Leader>(store_, self_, config_, effects_);
        made->members().heard_from(self_);
        {
            const std::scoped_lock lock(mutex_);
            leader_ = made;
            known_ = {};
        }
        log::info("election",
                  fmt::format("{} leads, in epoch {}", own_.name, made->journal().epoch()));
        // So that the agents refuse the predecessor from now on.
        std::thread([made] { made->members().wake(); }).detach();
        made->schedule();
    }

    void step_down() {
        std::unique_lock lock(mutex_);
        const auto former = std::exchange(leader_, nullptr);
        lock.unlock();
        if (former) {
            former->journal().close();
            log::warning("election", own_.name + " no longer leads");
        }
        try {
            if (store_) store_->release_lease();
        } catch (const Error& error) {
            // It expires by itself.
            log::debug("election", error.what());
        }
    }

    http::Response handle(const http::Request& request) {
        const auto held = leader();
        std::unique_lock lock(mutex_);
        const auto known = held ? Leadership{true, own_.name, own_.url} : known_;
        lock.unlock();
        if (request.match("GET /v1/leader")) return {200, encode(known)};
        if (held) return serve_api(*held, own_.name, request);
        auto response = http::error_response({code::not_leader, own_.name + " does not lead",
                                              "Ask the leader, which GET /v1/leader names."});
        if (!known.url.empty()) {
            response.status = temporary_redirect;
            response.location = known.url + request.target;
        }
        return response;
    }

    const Config& config_;
    const CoordinatorConfig& own_;
    Effects& effects_;
    const Member self_;
    std::mutex election_mutex_;
    std::shared_ptr<Store> store_;
    /// Only the election changes what follows, so it reads without this.
    mutable std::mutex mutex_;
    std::shared_ptr<Leader> leader_;
    Leadership known_;
};

}  // namespace

int run(int argc, char** argv, Effects& effects) {
    return run_daemon(
        argc, argv, "poolshift-coordinator", "Plans, copies and proves moves, and serves the API.",
        [&](const Config& config) {
            if (!config.coordinator)
                throw Error(code::bad_config, "the configuration has no [coordinator] section",
                            "Add one.");
            Service(config, *config.coordinator, effects).serve();
        });
}

}  // namespace poolshift::coordinator
