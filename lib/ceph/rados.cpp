#include "lib/ceph/rados.hpp"

#include <fmt/core.h>
#include <sys/resource.h>
#include <unistd.h>

#include <array>
#include <mutex>
#include <nlohmann/json.hpp>
#include <rados/librados.hpp>
#include <span>

#include "lib/ceph/old_library.hpp"
#include "poolshift/support/encoding.hpp"
#include "poolshift/support/text.hpp"

namespace poolshift::ceph {
namespace {

constexpr std::uint64_t ping_timeout_ms = 2000;

using Connection = Handle<rados_t, rados_shutdown>;

/// A client has a socket for each OSD, and a process starts with leave to open 1,024 files.
void allow_many_files() {
    rlimit limit{};
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0 || limit.rlim_cur == limit.rlim_max) return;
    limit.rlim_cur = limit.rlim_max;
    (void)setrlimit(RLIMIT_NOFILE, &limit);
}

Connection create(const ClusterConfig& config, const std::string& user) {
    allow_many_files();
    rados_t raw = nullptr;
    check(rados_create(&raw, user.empty() ? nullptr : user.c_str()), "start a Ceph client");
    Connection handle(raw);
    const int read = rados_conf_read_file(raw, config.conf.empty() ? nullptr : config.conf.c_str());
    if (read < 0) {
        throw Error(
            code::bad_config,
            fmt::format("cannot read {}: {}", config.conf.empty() ? "ceph.conf" : config.conf,
                        std::generic_category().message(-read)),
            "Set the cluster's conf in poolshift.toml, or CEPH_CONF.");
    }
    return handle;
}

/// Parses an address such as "v2:10.0.0.1:3300/0", which may still have a bracket of its list.
Monitor parse_address(std::string_view text) {
    if (text.starts_with("[v") || text.starts_with("[[")) text.remove_prefix(1);
    if (text.starts_with("v1:") || text.starts_with("v2:")) text.remove_prefix(3);
    if (std::ranges::count(text, ']') > std::ranges::count(text, '[')) text.remove_suffix(1);
    return Monitor::parse(text.substr(0, text.find('/')));
}

std::string setting_of(rados_t client, const char* option) {
    std::array<char, 8192> value{};
    check(rados_conf_get(client, option, value.data(), value.size()),
          fmt::format("read {}", option));
    return value.data();
}

std::vector<Monitor> mon_host(rados_t client) {
    std::vector<Monitor> monitors;
    for (const auto& address : split(setting_of(client, "mon_host"), ",; ")) {
        if (!address.empty()) monitors.push_back(parse_address(address));
    }
    return monitors;
}

/// A client that dies just as its watch is being stored leaves a watch that the OSD lists, but
/// never notifies or expires. That watch keeps the image from being removed, until the OSD next
/// loads the object. The OSD caches 64 objects for each placement group, so this forces a reload by
/// asking it to remove more than 64 objects, none of which exist. No release of Ceph is known to
/// have mended this.
void reload_in_osd(const Pool& home, const std::string& object) {
    constexpr int others = 128;
    const Pool pool(home.cluster(), home.spec());
    rados_ioctx_locator_set_key(pool.get(), object.c_str());
    for (int index = 0; index < others; ++index) {
        found(rados_remove(pool.get(), fmt::format("{}-{}", probe_object, index).c_str()),
              "refresh an image's watchers");
    }
}

template <class Prepare>
std::map<std::string, std::string> read_omap(rados_ioctx_t pool, const std::string& object,
                                             const Prepare& prepare) {
    const Handle<rados_read_op_t, rados_release_read_op> operation(rados_create_read_op());
    rados_omap_iter_t iterator = nullptr;
    prepare(operation.get(), &iterator);
    const Handle<rados_omap_iter_t, rados_omap_get_end> owner(iterator);
    std::map<std::string, std::string> entries;
    if (!found(rados_read_op_operate(operation.get(), pool, object.c_str(), 0), "read " + object))
        return entries;
    char* key = nullptr;
    char* value = nullptr;
    std::size_t key_length = 0;
    std::size_t value_length = 0;
    while (rados_omap_get_next2(iterator, &key, &value, &key_length, &value_length) == 0 &&
           key != nullptr) {
        entries.emplace(std::string(key, key_length), std::string(value, value_length));
    }
    return entries;
}

}  // namespace

void fail(std::int64_t result, std::string_view action) {
    const int number = int(-result);
    const auto message = fmt::format("cannot {}: {}", action,
                                     number == ESHUTDOWN ? "this client is blocklisted"
                                                         : std::generic_category().message(number));
    switch (number) {
        case ETIMEDOUT:
        case ESHUTDOWN:
        case ENOTCONN:
            throw Error(code::unreachable, message, "Check `ceph status`.", Outcome::unknown);
        case ENOSPC:
        case EDQUOT:
            throw Error(code::no_space, message, "Free space in the pool, or raise its quota.");
        case EPERM:
        case EACCES:
            throw Error(code::no_access, message,
                        "Check the key and the capabilities of the Ceph user that poolshift.toml "
                        "names. \"Ceph capabilities\" in docs/security.md lists them.");
        case EEXIST:
            throw Error(code::name_taken, message, "Rename or remove what has taken the name.");
        default: throw Error(code::ceph_error, message, "Check `ceph status` and the image.");
    }
}

librados::IoCtx cxx_context(rados_ioctx_t handle) {
    librados::IoCtx context;
    librados::IoCtx::from_rados_ioctx_t(handle, context);
    return context;
}

bool found(std::int64_t result, std::string_view action) {
    return result != -ENOENT && check(result, action) >= 0;
}

const ClusterConfig& config_of(const Clusters& clusters, const std::string& name) {
    const auto config = clusters.find(name);
    if (config != clusters.end()) return config->second;
    throw Error(
        code::unknown_cluster, fmt::format("no cluster called '{}' is configured", name),
        fmt::format(
            "Add [clusters.{}] on the coordinators and the agents. If you have left it, write "
            "CLUSTER:: before each pool, also in journal_pool.",
            name));
}

Cluster::Cluster(std::string name, const ClusterConfig& config, std::chrono::seconds timeout,
                 const std::optional<CephLogin>& login)
    : name_(std::move(name)),
      handle_(create(config, login && !login->user.empty() ? login->user : config.user)) {
    const auto set = [&](const char* option, const std::string& value) {
        check(rados_conf_set(get(), option, value.c_str()), fmt::format("set Ceph's {}", option));
    };
    if (!config.keyring.empty()) set("keyring", config.keyring);
    if (login && !login->user.empty()) set("key", to_base64(login->secret));
    if (login && !login->monitors.empty()) set("mon_host", to_string(login->monitors));
    set("client_mount_timeout", "10");
    set("rados_mon_op_timeout", std::to_string(timeout.count()));
    set_timeout(timeout);
    // A client asks for a newer OSD map once a request is this late, by default after 10 to 15 s.
    set("objecter_timeout", "2");
    set("objecter_tick_interval", "1");
    set("log_to_stderr", "false");
    set("err_to_stderr", "false");
    set("admin_socket", "");
    // What is read back must come from the OSDs, and what is written must have reached them.
    set("rbd_cache", "false");
    set("rbd_plugins", "");
    set("rbd_io_scheduler", "none");
    set("rbd_clone_copy_on_read", "false");
    set("rbd_discard_granularity_bytes", "4096");
    set("rbd_concurrent_management_ops", "32");
    set("rbd_move_to_trash_on_remove", "false");
    // A write that times out is repeated. An invalid object map would slow the guest for good.
    set("rbd_invalidate_object_map_on_timeout", "false");
    // Nobody is blocklisted as a side effect: an owner that is silent may be a stalled guest.
    set("rbd_blocklist_on_break_lock", "false");
    const int result = rados_connect(get());
    const bool as_other = login && !login->user.empty();
    const auto& user = as_other ? login->user : config.user;
    // With no key, librados may only time out.
    if (result < 0 && !as_other && !config.keyring.empty() && !keyring()) {
        throw Error(code::bad_config,
                    fmt::format("cannot read {}, the keyring for the Ceph cluster '{}'",
                                config.keyring, name_),
                    "Put it there, where this program's user can read it.");
    }
    if (const auto problem = result < 0 ? blame_on_library(*this, user, result) : std::nullopt)
        throw Error(*problem);
    if (as_other && (result == -EPERM || result == -EACCES)) {
        throw Error(code::no_access,
                    fmt::format("the Ceph cluster '{}' refuses the login of {}", name_, user),
                    "Check that user's name, and that the libvirt secret holds its key.");
    }
    check(result, fmt::format("connect to the Ceph cluster '{}'", name_));
}

std::vector<Monitor> Cluster::configured_monitors(const ClusterConfig& config) {
    return mon_host(create(config, config.user).get());
}

std::vector<Monitor> Cluster::configured_monitors() const { return mon_host(get()); }

std::string Cluster::setting(const char* option) const { return setting_of(get(), option); }

std::optional<std::string> Cluster::keyring() const {
    for (const auto& path : split(setting("keyring"), ",; ")) {
        if (access(path.c_str(), R_OK) == 0) return path;
    }
    return std::nullopt;
}

void Cluster::set_timeout(std::chrono::seconds timeout) const {
    check(rados_conf_set(get(), "rados_osd_op_timeout", std::to_string(timeout.count()).c_str()),
          "set Ceph's time limit");
}

std::string Cluster::address() const {
    char* text = nullptr;
    check(rados_getaddrs(get(), &text), "learn this client's address");
    return Handle<char*, free>(text).get();
}

std::string Cluster::command(const std::string& json) const {
    const char* text = json.c_str();
    char* output = nullptr;
    std::size_t length = 0;
    const int result =
        rados_mon_command(get(), &text, 1, "", 0, &output, &length, nullptr, nullptr);
    const Handle<char*, rados_buffer_free> owner(output);
    check(result, fmt::format("ask the monitors of '{}'", name_));
    return {output, length};
}

std::vector<std::vector<Monitor>> Cluster::monitors() const {
    const auto dump = nlohmann::json::parse(command(R"({"prefix":"mon dump","format":"json"})"));
    std::vector<std::vector<Monitor>> all;
    for (const auto& monitor : dump.at("mons")) {
        auto& addresses = all.emplace_back();
        for (const auto& address : monitor.at("public_addrs").at("addrvec")) {
            addresses.insert(address.at("type") == "v1" ? addresses.begin() : addresses.end(),
                             parse_address(address.at("addr").get<std::string>()));
        }
    }
    return all;
}

std::shared_ptr<const PoolMap> Cluster::pool_map() const {
    static std::mutex mutex;
    static std::map<std::string, std::shared_ptr<const PoolMap>> by_fsid;
    std::array<char, 64> fsid{};
    check(rados_cluster_fsid(get(), fsid.data(), fsid.size()), "learn the cluster's fsid");
    const std::uint64_t epoch =
        nlohmann::json::parse(command(R"({"prefix":"osd stat","format":"json"})")).at("epoch");
    std::unique_lock lock(mutex);
    if (auto known = by_fsid[fsid.data()]; known && known->epoch == epoch) return known;
    lock.unlock();
    const auto dump = command(R"({"prefix":"osd dump","format":"json"})");
    auto fresh = std::make_shared<const PoolMap>(
        read_pool_map(dump, command(R"({"prefix":"osd crush dump","format":"json"})")));
    lock.lock();
    return by_fsid[fsid.data()] = std::move(fresh);
}

std::map<std::string, std::int64_t> Cluster::pool_ids() const {
    check(rados_wait_for_latest_osdmap(get()), "get the OSD map");
    librados::Rados client;
    librados::Rados::from_rados_t(get(), client);
    std::list<std::pair<std::int64_t, std::string>> listed;
    check(client.pool_list2(listed), "list the pools");
    std::map<std::string, std::int64_t> ids;
    for (const auto& [id, name] : listed) ids[name] = id;
    return ids;
}

std::vector<Release> Cluster::releases() const {
    return read_releases(command(R"({"prefix":"versions","format":"json"})"));
}

PoolSpace Cluster::space(const std::string& pool) const {
    const auto map = pool_map();
    if (!map->pools.contains(pool)) fail(-ENOENT, "learn the space of " + pool);
    auto space =
        read_space(*map, command(R"({"prefix":"df","detail":"detail","format":"json"})"), pool);
    if (!map->pools.at(pool).has_quota) return space;
    const nlohmann::json ask{{"prefix", "osd pool get-quota"}, {"pool", pool}, {"format", "json"}};
    return within_quota(space, command(ask.dump()));
}

std::optional<std::string> Cluster::find_pool(std::int64_t id) const {
    std::array<char, 4096> name{};
    if (!found(rados_pool_reverse_lookup(get(), id, name.data(), name.size()), "name a pool"))
        return std::nullopt;
    return name.data();
}

std::string Cluster::pool_name(std::int64_t id) const {
    if (auto name = find_pool(id)) return std::move(*name);
    throw Error(code::missing_data_pool, fmt::format("an image's data pool (id {}) is gone", id));
}

void Cluster::blocklist(std::string address, std::chrono::seconds time) const {
    check(rados_blocklist_add(get(), address.data(), std::uint32_t(time.count())),
          "blocklist " + address);
    // Our requests now carry the new map's number, and an OSD catches up before it serves them.
    check(rados_wait_for_latest_osdmap(get()), "get the OSD map");
}

Pool::Pool(const Cluster& cluster, PoolSpec spec, rados_ioctx_t handle)
    : cluster_(&cluster), spec_(std::move(spec)), handle_(handle, rados_ioctx_destroy) {
    rados_ioctx_set_namespace(handle, spec_.space.c_str());
    // Makes a full pool fail a write instead of blocking it, and lets removals through.
    rados_set_pool_full_try(handle);
}

std::optional<Pool> Pool::open(const Cluster& cluster, const PoolSpec& spec) {
    rados_ioctx_t handle = nullptr;
    if (!found(rados_ioctx_create(cluster.get(), spec.name.c_str(), &handle),
               "open the pool " + to_string(spec))) {
        return std::nullopt;
    }
    return Pool(cluster, spec, handle);
}

Pool::Pool(const Cluster& cluster, const PoolSpec& spec)
    : Pool([&] {
          auto pool = open(cluster, spec);
          if (!pool) fail(-ENOENT, "open the pool " + to_string(spec));
          return std::move(*pool);
      }()) {}

std::map<std::string, std::string> Pool::list_keys(const std::string& object,
                                                   const std::string& prefix,
                                                   const std::string& after,
                                                   std::size_t limit) const {
    std::map<std::string, std::string> all;
    // An OSD has its own limit on one answer.
    for (unsigned char more = 1; more != 0 && all.size() < limit;) {
        more = 0;
        const auto last = all.empty() ? after : all.rbegin()->first;
        all.merge(
            read_omap(get(), object, [&](rados_read_op_t operation, rados_omap_iter_t* iterator) {
                rados_read_op_omap_get_vals2(operation, last.c_str(), prefix.c_str(),
                                             limit - all.size(), iterator, &more, nullptr);
            }));
    }
    return all;
}

void Pool::for_each_object(const OnObject& visit) const {
    const auto action = "list the objects of " + spec_.name;
    rados_list_ctx_t raw = nullptr;
    check(rados_nobjects_list_open(get(), &raw), action);
    const Handle<rados_list_ctx_t, rados_nobjects_list_close> listing(raw);
    const char* name = nullptr;
    const char* locator = nullptr;
    const char* space = nullptr;
    std::size_t length = 0;
    while (found(rados_nobjects_list_next2(raw, &name, &locator, &space, &length, nullptr, nullptr),
                 action)) {
        if (!visit({name, length}, space, locator)) return;
    }
}

std::optional<std::string> Pool::read_key(const std::string& object, const std::string& key) const {
    auto entries =
        read_omap(get(), object, [&](rados_read_op_t operation, rados_omap_iter_t* iterator) {
            const char* text = key.data();
            const std::size_t length = key.size();
            rados_read_op_omap_get_vals_by_keys2(operation, &text, 1, &length, iterator, nullptr);
        });
    if (entries.empty()) return std::nullopt;
    return std::move(entries.begin()->second);
}

std::vector<Watcher> Pool::watchers(const std::string& image_id) const {
    std::list<obj_watch_t> listed;
    found(cxx_context(get()).list_watchers(header_of(image_id), &listed),
          "list an image's watchers");
    std::vector<Watcher> all;
    all.reserve(listed.size());
    for (const auto& watch : listed) all.push_back({watch.addr, std::uint64_t(watch.watcher_id)});
    std::ranges::sort(all, {}, &Watcher::address);
    return all;
}

std::vector<Watcher> Pool::answering_watchers(const std::string& image_id) const {
    // librbd takes an empty notification for "the header has changed", and acknowledges it.
    char* reply = nullptr;
    std::size_t length = 0;
    const int result =
        rados_notify2(get(), header_of(image_id).c_str(), "", 0, ping_timeout_ms, &reply, &length);
    const Handle<char*, rados_buffer_free> owner(reply);
    if ((result != -ETIMEDOUT || length == 0) && !found(result, "ping an image's watchers"))
        return {};

    notify_ack_t* acks = nullptr;
    notify_timeout_t* timeouts = nullptr;
    std::size_t ack_count = 0;
    std::size_t timeout_count = 0;
    check(rados_decode_notify_response(reply, length, &acks, &ack_count, &timeouts, &timeout_count),
          "read the watchers' answers");
    std::set<std::uint64_t> answered;
    std::set<std::uint64_t> silent;
    for (const auto& ack : std::span(acks, ack_count)) answered.insert(ack.notifier_id);
    for (const auto& timeout : std::span(timeouts, timeout_count))
        silent.insert(timeout.notifier_id);
    rados_free_notify_response(acks, ack_count, timeouts);

    auto all = watchers(image_id);
    std::erase_if(all, [&](const Watcher& one) { return silent.contains(one.client); });
    const auto unasked = [&](const Watcher& one) { return !answered.contains(one.client); };
    if (std::erase_if(all, unasked) > 0) reload_in_osd(*this, header_of(image_id));
    return all;
}

void Pool::ask_to_unlock(const std::string& image_id) const {
    // librbd's notification in version 6, with 21 bytes: REQUEST_LOCK, no client's id, and no
    // force.
    constexpr std::array<char, 27> request{6, 1, 21, 0, 0, 0, 2};
    char* reply = nullptr;
    std::size_t length = 0;
    const int result = rados_notify2(get(), header_of(image_id).c_str(), request.data(),
                                     request.size(), ping_timeout_ms, &reply, &length);
    const Handle<char*, rados_buffer_free> owner(reply);
    if (result != -ETIMEDOUT || length == 0) found(result, "ask for an image's lock");
}

std::vector<Lock> Pool::locks(const std::string& image_id) const {
    std::list<librados::locker_t> lockers;
    int exclusive = 0;
    std::string tag;
    found(
        cxx_context(get()).list_lockers(header_of(image_id), lock_name, &exclusive, &tag, &lockers),
        "list an image's locks");
    std::vector<Lock> all;
    all.reserve(lockers.size());
    for (const auto& [client, cookie, address] : lockers) {
        const bool typed = address.starts_with('v') || address.starts_with("any:");
        all.push_back({client, cookie, address.substr(typed ? address.find(':') + 1 : 0)});
    }
    return all;
}

std::vector<std::string> Pool::lock_owners(const std::string& image_id) const {
    std::vector<std::string> owners;
    for (const auto& lock : locks(image_id)) owners.push_back(lock.address);
    return owners;
}

}  // namespace poolshift::ceph
