#include "coordinator/server/service.hpp"

#include <fmt/core.h>

#include "coordinator/journal/migration.hpp"
#include "coordinator/journal/relocation.hpp"
#include "coordinator/server/api/api.hpp"
#include "coordinator/server/host_watch.hpp"
#include "coordinator/server/metrics.hpp"
#include "poolshift/ceph/ceph.hpp"
#include "poolshift/http/leader_client.hpp"
#include "poolshift/support/encoding.hpp"
#include "poolshift/support/files.hpp"
#include "poolshift/support/periodic.hpp"
#include "poolshift/support/text.hpp"

namespace poolshift::coordinator {
namespace {

/// The lease only decides who tries to lead. Safety comes from the journal's epoch.
constexpr Millis lease = std::chrono::seconds(5);
/// Ceph takes some 25 s to mark a stalled OSD down. A leader waits that out, and keeps its moves.
constexpr std::chrono::seconds leaders_timeout{45};
constexpr Millis tick{500};
constexpr unsigned temporary_redirect = 307;
constexpr unsigned unavailable = 503;
constexpr Millis longest_wind_down = std::chrono::seconds(15);

constexpr std::string_view alert_rules =
#include "alerts.inc"
    ;

void write_alert_rules(const Config& config) {
    write_file(config.coordinator->state_dir / "alerts.yml", alert_rules);
}

class Service {
public:
    Service(Daemon& daemon, Effects& effects)
        : daemon_(daemon), own_(daemon.config()->coordinator.value()), effects_(effects) {}

    [[noreturn]] void serve() {
        check_journal();
        if (daemon_.deployed_by().empty()) daemon_.try_to_deploy();
        const http::Server server(
            own_.listen, &tls_, [this](const auto& request) { return handle(request); },
            Daemon::pulse);
        std::optional<http::Server> status;
        if (!own_.status_listen.empty()) {
            status.emplace(own_.status_listen, nullptr, [this](const http::Request& request) {
                if (auto response = handle_status(request)) return std::move(*response);
                http::throw_no_route(request);
            });
        }
        log::info("coordinator", name_ + " listens on " + own_.listen);
        const Periodic election("election", tick, [this] { elect(); });
        const Periodic renewal("trust", 2 * tick, [this] { renew(); });
        const auto pools = while_leading("housekeeping", [](Leader& held) {
            held.workers.close_idle_connections();
            held.housekeeper.watch_pools(held.dispatcher);
        });
        const auto upkeep = while_leading("housekeeping", [](Leader& held) {
            held.upgrader.settle_level();
            held.housekeeper.prune_and_audit(held.audits);
        });
        const auto watching = [this](Presence presence) {
            return while_leading("hosts", [presence](Leader& held) {
                watch_hosts(presence, held.journal, held.members, held.ceph);
            });
        };
        const auto present = watching(Presence::present);
        const auto absent = watching(Presence::absent);
        const auto webhook = while_leading("webhook", [](Leader& held) {
            held.webhook.deliver(held.config()->coordinator->webhook);
        });
        const auto upgrade = while_leading("upgrade", [this](Leader& held) {
            if (held.upgrader.roll(held.config()->coordinator.value())) return give_way(held);
            held.issuer.follow_level();
        });
        daemon_.run_until_stopped();
        if (const auto held = leader()) wind_down(*held);
        // This lock is never released, since the election must not begin again.
        if (election_mutex_.try_lock_for(lease)) step_down();
        daemon_.exit_now();
    }

private:
    std::shared_ptr<Leader> leader() const {
        const std::scoped_lock lock(mutex_);
        return leader_ && leader_->journal.open() ? leader_ : nullptr;
    }

    Periodic while_leading(const char* name, const std::function<void(Leader&)>& task) {
        return {name, tick, [this, task] {
                    try {
                        if (const auto held = leader()) task(*held);
                    } catch (const Error& error) {
                        if (needs_operator(error) && error.code() != code::bad_config)
                            Daemon::fail(error);
                        throw;
                    }
                }};
    }

    Member self() { return Member::self(tls_.self(), own_.url, daemon_.deployed_by()); }

    Heartbeat heartbeat() {
        return {.member = self(), .trusts = digest_of(tls_.identity().authority)};
    }

    void follow_leader(const HeartbeatReply& reply) {
        asked_to_renew_ = reply.renew.value_or(false);
        if (reply.deploy) daemon_.try_to_deploy();
    }

    /// Throws if this program cannot be a member.
    void read_level() {
        if (!store_ || has_signpost(*store_))
            store_ = find_journal(std::bind_front(ceph::open_store, daemon_.config()->clusters),
                                  journal_pool_);
        auto levels = stored_levels(*store_);
        if (!levels) {
            throw Error(code::bad_config,
                        fmt::format("the pool '{}' holds no journal", to_string(journal_pool_)),
                        "Run `poolshift init`, or `poolshift state restore`.");
        }
        if (levels->oldest == 1) levels = leave_level_1();
        adopt_level(*levels);
    }

    /// Returns the level afterwards, which stays at 1 if an older coordinator keeps leading.
    FleetLevel leave_level_1() {
        for (const auto end = real_clock().now() + 2 * lease;; real_clock().sleep(Millis(200))) {
            const auto levels = stored_levels(*store_).value();
            if (levels.oldest > 1 || real_clock().now() > end) return levels;
            if (!store_->acquire_lease(lease)) continue;
            migrate_journal(*store_, real_clock().now());
            store_->release_lease();
            log::info("election", "the journal has been migrated from level 1");
        }
    }

    /// Runs before the daemon listens or writes. The daemon starts even if Ceph is down for now.
    void check_journal() {
        try {
            read_level();
        } catch (const Error& error) {
            if (needs_operator(error)) throw;
            store_.reset();
        }
    }

    void elect() {
        const std::scoped_lock lock(election_mutex_);
        try {
            leader_ ? keep_leading() : stand_by();
            reached_journal_ = real_clock().now();
            if (leader_) note_trouble(std::nullopt);
        } catch (const Error& error) {
            note_trouble(error.problem());
            // A connection that has timed out may keep using an OSD's old address for ever. The
            // lease cannot be released through that connection, so it is left to expire.
            if (error.outcome() == Outcome::unknown) store_.reset();
            step_down();
            // A coordinator that has been removed must not lead, although Ceph would let it.
            if (error.code() == code::forbidden)
                Daemon::fail({code::bad_config, error.what(), error.problem().remedy});
            if (needs_operator(error)) Daemon::fail(error);
            throw;
        }
    }

    void note_trouble(std::optional<Problem> trouble) {
        const std::scoped_lock lock(mutex_);
        trouble_ = std::move(trouble);
        troubled_at_ = real_clock().now();
    }

    void keep_leading() {
        if (!leader_->journal.open()) return step_down();
        if (!store_->renew_lease(lease)) {
            // A stall lets the lease expire. The journal shows whether another has led meanwhile.
            if (!store_->acquire_lease(lease)) return step_down();
            leader_->journal.require_latest();
        }
        follow_leader(leader_->members.heard_from(heartbeat(), tls_.self()));
        leader_->schedule();
    }

    /// A standby leaves the lease alone while the leader answers, even if it has expired.
    void stand_by() {
        read_level();
        if (!reach_leader() && real_clock().now() >= abstain_until_ && store_->acquire_lease(lease))
            lead();
    }

    bool reach_leader() {
        auto known = stored_leader(*store_).value_or(Member{});
        if (known.name == name_) known = {};
        {
            const std::scoped_lock lock(mutex_);
            known_ = {false, known.name, known.url};
        }
        if (known.url.empty()) return false;
        bool answered = false;
        try {
            const http::Callee callee{known.url, [](const Peer& peer) {
                                          if (peer.role != Role::coordinator)
                                              throw Error(code::unreachable,
                                                          peer.name + " has the leader's address");
                                      }};
            const http::Request request{.method = "POST",
                                        .target = "/v1/fleet/heartbeat",
                                        .body = encode(heartbeat()),
                                        .repeatable = true};
            follow_leader(decode<HeartbeatReply>(
                http::body_of(client_.send(callee, request, heartbeat_interval))));
            answered = true;
            share_key(callee);
        } catch (const Error& error) {
            if (error.code() == code::conflict || error.code() == code::forbidden) throw;
            // The leader may come back with an empty disk.
            key_shared_ = {};
            log::debug("election", error.what());
        }
        return answered;
    }

    /// Copies the authority's key between this standby and the leader, once for each leader.
    void share_key(const http::Callee& leader) {
        const auto stored = stored_authority(*store_);
        if (!stored) return;
        if (!stored->key.empty()) return trust::save_key(*stored, own_.identity);
        auto authority = trust::with_saved_key(*stored, own_.identity);
        if (!authority.key.empty() && key_shared_ == std::pair(leader.url, authority.key)) return;
        const http::Request request{"POST", "/v1/authority/key",
                                    encode(AuthorityKey{authority.key})};
        authority.key =
            decode<AuthorityKey>(http::body_of(client_.send(leader, request, heartbeat_interval)))
                .key;
        trust::save_key(authority, own_.identity);
        key_shared_ = {leader.url, authority.key};
    }

    void lead() {
        require_unrevoked(tls_.self(), stored_fleet(*store_).revoked);
        const auto made =
            std::make_shared<Leader>(store_, journal_pool_, self(), daemon_, tls_, effects_);
        store_->set_timeout(leaders_timeout);
        made->members.heard_from(heartbeat(), tls_.self());
        {
            const std::scoped_lock lock(mutex_);
            leader_ = made;
            known_ = {};
        }
        log::info("election", fmt::format("{} leads, in epoch {}", name_, made->journal.epoch()));
        // The agents are woken so that they refuse the predecessor from now on.
        std::thread([made] { made->members.wake(); }).detach();
        made->schedule();
    }

    static void wind_down(Leader& held) {
        const auto deadline = real_clock().now() + longest_wind_down;
        while (!held.dispatcher.wind_down() && held.journal.open() && real_clock().now() < deadline)
            real_clock().sleep(Millis(20));
    }

    void give_way(Leader& held) {
        wind_down(held);
        const std::scoped_lock lock(election_mutex_);
        abstain_until_ = real_clock().now() + 2 * lease;
        step_down();
    }

    void renew() {
        if (!renewals_.begin(tls_.self(), asked_to_renew_, real_clock().now())) return;
        http::LeaderClient(tls_, {own_.url}).renew(own_.hosts());
    }

    void step_down() {
        std::unique_lock lock(mutex_);
        const auto former = std::exchange(leader_, nullptr);
        lock.unlock();
        if (former) {
            former->journal.close();
            log::warning("election", name_ + " no longer leads");
        }
        try {
            if (!store_) return;
            store_->set_timeout(Store::usual_timeout);
            store_->release_lease();
        } catch (const Error& error) {
            // The lease expires by itself.
            log::debug("election", error.what());
        }
    }

    std::optional<http::Response> handle_status(const http::Request& request) {
        const auto held = leader();
        const auto now = real_clock().now();
        if (request.match("GET /metrics"))
            return http::Response{200, metrics_of(held.get(), now), "",
                                  "text/plain; version=0.0.4"};
        if (!request.match("GET /healthz")) return std::nullopt;
        if (now - reached_journal_.load() > 2 * lease)
            return http::Response{unavailable, "cannot reach the journal", "", "text/plain"};
        const bool fit = held || !request.flag("leader");
        auto lines = request.ignored_parameters({{"leader", true}});
        lines.emplace(lines.begin(), held ? "leading" : "standing by");
        return http::Response{fit ? 200 : unavailable, join(lines, "\n"), "", "text/plain"};
    }

    http::Response handle(const http::Request& request) {
        const auto held = leader();
        if (held) require_unrevoked(request.peer, held->journal.fleet.revoked());
        if (held) held->members.called_by(request.peer);
        if (auto response =
                request.peer.role == Role::joining ? std::nullopt : handle_status(request))
            return std::move(*response);
        std::unique_lock lock(mutex_);
        auto known = held ? Leadership{true, name_, own_.url} : known_;
        if (real_clock().now() - troubled_at_ < 4 * lease) known.trouble = trouble_;
        lock.unlock();
        known.levels = fleet_level();
        if (const auto authority = held ? held->journal.fleet.authority() : std::nullopt)
            known.authorities = authority->announced();
        if (request.match("GET /v1/leader"))
            return {200, with_warnings(encode(known), request.ignored_parameters({}))};
        if (held) return serve_api(*held, request);
        auto response = http::error_response({code::not_leader, name_ + " does not lead",
                                              "Ask the leader, which GET /v1/leader names."});
        if (!known.url.empty()) {
            response.status = temporary_redirect;
            response.location = known.url + request.target;
        }
        return response;
    }

    Daemon& daemon_;
    /// This is the configuration at the start. A reload does not change it.
    const CoordinatorConfig own_;
    Effects& effects_;
    http::Tls tls_{own_.identity};
    http::Client client_{tls_};
    const std::string name_ = tls_.self().name;
    http::Renewals renewals_;
    std::atomic<bool> asked_to_renew_ = false;
    std::atomic<Time> reached_journal_{};
    std::timed_mutex election_mutex_;
    Time abstain_until_{};
    std::pair<std::string, std::string> key_shared_;
    std::shared_ptr<Store> store_;
    /// This follows the journal when it moves.
    PoolSpec journal_pool_ = own_.journal_pool;
    /// Only the election changes the fields below, so it reads them without this lock.
    mutable std::mutex mutex_;
    std::shared_ptr<Leader> leader_;
    Leadership known_;
    std::optional<Problem> trouble_;
    Time troubled_at_{};
};

}  // namespace

int run(int argc, char** argv, Effects& effects) {
    return run_daemon(
        argc, argv,
        {Role::coordinator, "Plans, copies and proves moves, and serves the API.",
         write_alert_rules, [&](Daemon& daemon) { Service(daemon, effects).serve(); }});
}

}  // namespace poolshift::coordinator
