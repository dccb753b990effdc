// This file has the commands that start moves: `move`, `retype`, `drain`, `undo` and
// `reconnect`.

#include <fmt/core.h>

#include <algorithm>
#include <random>

#include "coordinator/cli/commands.hpp"
#include "coordinator/cli/describe.hpp"
#include "coordinator/cli/follow.hpp"
#include "coordinator/cli/history.hpp"
#include "coordinator/cli/input/clusters.hpp"
#include "coordinator/cli/input/lists.hpp"
#include "coordinator/cli/openstack/checks/obstacles.hpp"
#include "coordinator/cli/openstack/retype.hpp"
#include "coordinator/records/window.hpp"
#include "poolshift/support/text.hpp"
#include "poolshift/support/units.hpp"

namespace poolshift::cli {
namespace {

constexpr std::size_t max_list_bytes = 16 * mib;

struct MoveOptions {
    BatchRequest batch{};
    std::vector<Listed> images{};
    std::string file{};
    std::optional<PoolSpec> pool{};
    std::string from_type{};
    std::string backend{};
    std::optional<std::string> domain{};
    std::optional<std::string> server{};
    std::string undone{};
    std::optional<std::string> host{};
    Credentials credentials{};
    std::optional<std::string> from_cluster{};
    std::optional<std::string> to_cluster{};
    std::map<std::string, std::string> map{};
    bool if_needed = false;
    bool all = false;
    bool dependents = false;
    bool behind_manager = false;
    bool dry_run = false;
    WaitOptions waiting{};
};

int move_one(Session& session, const MoveRequest& request, const MoveOptions& options) {
    if (options.dry_run) {
        const auto plan = session.post<Plan>("/v1/plans", request, planning_time);
        session.print(encode(plan), describe(plan));
        return done;
    }
    std::random_device random;
    const auto key =
        fmt::format("cli-{:08x}{:08x}{:08x}{:08x}", random(), random(), random(), random());
    Job job;
    try {
        job =
            decode<Job>(session.call({"POST",
                                      options.if_needed ? "/v1/moves?if_needed=true" : "/v1/moves",
                                      encode(request),
                                      {{"idempotency-key", key}}},
                                     planning_time));
    } catch (const Error& error) {
        if (exit_status_of(error) != failed) throw;
        // A refusal makes no job. Programs still get the fields that they expect, with no id.
        job = {.state = MoveState::failed, .source = request.source, .error = error.problem()};
        if (request.to)
            job.destination = {*request.to,
                               request.name.empty() ? request.source.name : request.name};
        session.print(encode(job), "");
        complain(error.problem());
        return failed;
    }
    return follow(session, job, options.waiting);
}

int move_many(Session& session, const MoveOptions& options) {
    return run_batch(session, options.batch, options.dry_run, options.waiting);
}

ImageSpec image_in(const Listed& listed, const std::optional<PoolSpec>& pool) {
    const bool bare = listed.text.find('/') == std::string::npos;
    try {
        return ImageSpec::parse(bare && pool ? to_string(*pool) + "/" + listed.text : listed.text);
    } catch (const Error& error) {
        if (listed.place.empty()) throw;
        throw Error({error.code()}, fmt::format("{} of the list: {}", listed.place, error.what()),
                    bare && !pool ? "Give its pool with --pool." : error.problem().remedy);
    }
}

int through_cinder(Session& session, const MoveOptions& options) {
    openstack::RetypeRequest request{
        {}, options.from_type, options.backend, options.batch, options.dry_run, options.waiting};
    if (options.pool)
        throw Error(code::bad_request, "--pool does not choose among Cinder's volumes");
    for (const auto& listed : options.images) request.volumes.push_back(lower_case(listed.text));
    return openstack::retype(session, request);
}

int undo(Session& session, MoveOptions& options) {
    auto& batch = options.batch;
    if (options.behind_manager) batch.move.behind_manager = true;
    if (options.undone.starts_with(batch_id_prefix)) {
        batch.undo = options.undone;
        return move_many(session, options);
    }
    if (!batch.window.empty() || batch.max_failures > 0 || batch.bandwidth)
        throw Error(code::bad_request,
                    "--window, --max-failures and --batch-bandwidth are for the undo of a batch");
    const bool is_image = options.undone.find('/') != std::string::npos;
    batch.move.undo =
        is_image ? last_move_of(session, ImageSpec::parse(options.undone)) : options.undone;
    return move_one(session, batch.move, options);
}

int reconnect(Session& session, MoveOptions& options) {
    auto& batch = options.batch;
    if (options.all == (options.domain || options.host || options.pool) ||
        (options.domain && options.host))
        throw Error(code::bad_request, "give one of --domain, --host, --pool and --all");
    const auto& login = options.credentials;
    if (login.user.empty() != login.secret_uuid.empty())
        throw Error(code::bad_request, "give --user and --secret-uuid together");
    if (!login.user.empty()) batch.move.credentials = login;
    if (options.behind_manager) batch.move.behind_manager = true;
    batch.move.reconnect = true;
    if (options.domain) {
        batch.guest = {*options.domain, options.pool};
    } else {
        batch.attached = {options.host, options.pool};
    }
    return move_many(session, options);
}

int start(Session& session, MoveOptions& options) {
    auto& batch = options.batch;
    // These fields are sent only when true, since a coordinator of version 0.1 would refuse them.
    if (options.dependents) batch.dependents = true;
    if (options.behind_manager) batch.move.behind_manager = true;
    if (options.from_cluster.has_value() != options.to_cluster.has_value() ||
        (!options.map.empty() && !options.from_cluster))
        throw Error(code::bad_request,
                    "only `drain CLUSTER:: --to CLUSTER::` takes a whole cluster, and --map");
    if (options.from_cluster && options.to_cluster) {
        // Every image that needs the cluster is in it.
        batch.dependents.reset();
        batch.cluster = {*options.from_cluster, *options.to_cluster, options.map};
    }
    if (batch.drain || batch.cluster) return move_many(session, options);
    if (options.domain || options.server) {
        if (!options.images.empty() || !options.file.empty() || !options.from_type.empty() ||
            (options.domain && options.server))
            throw Error(code::bad_request, "give only one of --domain, --server and the images");
        batch.guest = {options.domain.value_or(""), options.pool};
        if (options.server) openstack::choose_ephemeral_disks(session, *options.server, batch);
        return move_many(session, options);
    }
    if (!options.file.empty()) {
        const auto list = parse_list(read_input(options.file, max_list_bytes), options.pool);
        if (!list.doubt.empty()) complain(list.doubt);
        options.images.insert(options.images.end(), list.images.begin(), list.images.end());
    }
    const auto is_cinders = [&](const Listed& one) {
        return !options.pool && openstack::is_uuid(lower_case(one.text));
    };
    if (!options.from_type.empty() ||
        (!batch.move.type.empty() && std::ranges::any_of(options.images, is_cinders)))
        return through_cinder(session, options);
    if (!options.backend.empty())
        throw Error(code::bad_request, "--backend is for Cinder's volumes");
    if (options.images.empty())
        throw Error(code::bad_request, options.file.empty()
                                           ? "name an IMAGE, or give --domain or --from-file"
                                           : "the list names no image");
    for (const auto& listed : options.images)
        batch.sources.push_back(image_in(listed, options.pool));
    if (batch.sources.size() > 1 || !options.file.empty() || !batch.window.empty() ||
        batch.bandwidth)
        return move_many(session, options);
    batch.move.source = batch.sources[0];
    return move_one(session, batch.move, options);
}

void add_layout(Command& command, MoveRequest& move) {
    command
        .text("--data-pool", "POOL",
              "Keep the data in this pool, such as an erasure-coded one; --to may then be the "
              "image's own pool",
              move.data_pool)
        .flag("--flatten", "Make the copy of a clone independent of its parent", move.flatten);
}

void add_when(Command& command, MoveOptions& options) {
    auto& move = options.batch.move;
    command
        .one("--max-pause", "DURATION", "The longest suspension of a guest; default 1s",
             [&](const auto& text) { move.max_pause_ms = parse_duration(text); })
        .one("--window", "WINDOW",
             "Start cutovers only then: 22:00-04:00 in UTC, or '[DATE[..DATE]] [Mon-Fri] "
             "22:00-04:00 [Europe/Berlin]'",
             [&](const auto& text) { CutoverWindow::parse(options.batch.window = text); })
        .one("--max-failures", "N", "Start no more moves after this many have failed",
             [&](const auto& text) {
                 options.batch.max_failures =
                     parse_count("--max-failures", text, 1, max_unfinished_moves);
             })
        .flag("--behind-openstack", "Move OpenStack's disks too; you then mend its records",
              move.behind_openstack)
        .flag("--behind-manager", "The same for the disks of any manager", options.behind_manager)
        .flag("--dry-run", "Run the checks, print the plan, and change nothing", options.dry_run);
    options.waiting.add_to(command, true);
}

void add_how(Command& command, MoveOptions& options) {
    auto& move = options.batch.move;
    command
        .one("--method", "METHOD", "Default: auto",
             [&](const auto& text) { move.method = enum_named<Method>(text); })
        .among({"auto", "precopy", "mirror"})
        .one("--bandwidth", "BYTES", "Limit on each move's bytes a second, such as 100M",
             [&](const auto& text) { move.bandwidth = parse_size(text); })
        .one("--batch-bandwidth", "BYTES", "Limit on all of the batch's moves together",
             [&](const auto& text) { options.batch.bandwidth = parse_size(text); })
        .one("--verify", "DEPTH", "full also compares every snapshot, trusting no change list",
             [&](const auto& text) {
                 move.verify = enum_named<Verification>(text).value_or(move.verify);
             })
        .among({"standard", "full"});
    add_when(command, options);
}

void add_connection(Command& command, MoveOptions& options) {
    command
        .one("--domain", "NAME", "The disks of this guest; or its UUID",
             [&](const auto& text) { options.domain = text; })
        .one("--host", "NAME", "The disks of every guest on this host",
             [&](const auto& text) { options.host = text; })
        .one("--pool", "POOL", "The guests' disks in this pool; it also narrows the other two",
             [&](const auto& text) { options.pool = PoolSpec::parse(text); })
        .flag("--all", "Every guest's disks", options.all)
        .one("--monitors", "LIST", "HOST[:PORT],...; default: the cluster's present ones",
             [&](const auto& text) {
                 for (const auto& one : split(text, ",; ")) {
                     if (!one.empty()) options.batch.move.monitors.push_back(Monitor::parse(one));
                 }
             })
        .one("--user", "NAME", "The new Ceph user; default: each disk's own",
             [&](const auto& text) { options.credentials.user = ceph_user(text); })
        .one("--secret-uuid", "UUID", "The libvirt secret that holds its key, on every host",
             [&](const auto& text) { options.credentials.secret_uuid = lower_case(text); });
}

void add_images(Command& command, MoveOptions& options) {
    command
        .many("IMAGE", "",
              "POOL[/NAMESPACE]/IMAGE, or for `retype` a Cinder volume's id; several make a batch",
              [&](const auto& text) { options.images.push_back({text}); })
        .text("--from-file", "FILE", "Lines, CSV, or `rbd ls --format json`; - for standard input",
              options.file)
        .one("--domain", "NAME", "Every RBD disk of this guest, in one cutover; or its UUID",
             [&](const auto& text) { options.domain = text; })
        .one("--pool", "POOL", "Of images named without one; with --domain, only disks in it",
             [&](const auto& text) { options.pool = PoolSpec::parse(text); })
        .flag("--if-needed", "Succeed if this move has been made, or is under way",
              options.if_needed)
        .text("--name", "NAME", "The image's new name", options.batch.move.name);
    add_layout(command, options.batch.move);
    add_how(command, options);
}

}  // namespace

void add_move_commands(Command& root, Session& session) {
    static MoveOptions options;
    auto& batch = options.batch;
    const auto add_to = [&](Command& command) {
        command
            .one("--to", "POOL", "[CLUSTER::]POOL[/NAMESPACE]",
                 [&](const auto& text) {
                     options.to_cluster = whole_cluster(text);
                     if (!options.to_cluster) batch.move.to = PoolSpec::parse(text);
                 })
            .required();
    };
    auto move = session.add(root, "move", "Move images to another pool",
                            [&] { return start(session, options); });
    add_to(move);
    move.one("--server", "ID", "The ephemeral disks of this Nova server",
             [&](const auto& text) { options.server = text; });
    add_images(move, options);

    auto retype = session.add(root, "retype", "Move images, or Cinder's volumes, to a volume type",
                              [&] { return start(session, options); });
    retype
        .text("--type", "NAME",
              "A [types.NAME] of the coordinators; for volume ids, a type of Cinder's",
              batch.move.type)
        .required()
        .text("--from-type", "NAME", "Every Cinder volume of this type", options.from_type)
        .text("--backend", "NAME", "Cinder's HOST@BACKEND#POOL, if the type has several",
              options.backend);
    add_images(retype, options);

    auto drain = session.add(root, "drain", "Move every image of a pool or a cluster, as one batch",
                             [&] { return start(session, options); });
    drain
        .one("POOL", "", "[CLUSTER::]POOL[/NAMESPACE], or CLUSTER:: here and for --to",
             [&](const auto& text) {
                 options.from_cluster = whole_cluster(text);
                 if (!options.from_cluster) batch.drain = PoolSpec::parse(text);
             })
        .required();
    add_to(drain);
    drain
        .many("--map", "POOL=POOL",
              "For a cluster: a pool whose images go to another name; repeatable",
              [&](const auto& text) { add_mapping(options.map, text); })
        .many("--match", "GLOB", "Only images with such a name; repeatable",
              [&](const auto& text) { batch.match.push_back(text); })
        .many("--exclude", "GLOB", "No images with such a name; repeatable",
              [&](const auto& text) { batch.exclude.push_back(text); })
        .flag("--dependents",
              "Also its namespaces, and the images elsewhere that have their parent or data in it",
              options.dependents);
    add_layout(drain, batch.move);
    add_how(drain, options);

    auto back = session.add(root, "undo",
                            "Move volumes back onto their retired sources, copying what changed",
                            [&] { return undo(session, options); });
    back.text("ID", "", "A complete move, POOL/IMAGE for its last move, or a batch that has ended",
              options.undone)
        .required();
    add_how(back, options);

    auto anew = session.add(root, "reconnect",
                            "Give guests new monitors or a new key, with no copy and no reboot",
                            [&] { return reconnect(session, options); });
    add_connection(anew, options);
    add_when(anew, options);
}

}  // namespace poolshift::cli
