// This file has the commands that hand out identities: `token`, `join`, `renew` and `authority`.

#include <fmt/core.h>

#include "coordinator/cli/commands.hpp"
#include "coordinator/cli/identities.hpp"
#include "poolshift/support/encoding.hpp"
#include "poolshift/support/files.hpp"
#include "poolshift/support/text.hpp"
#include "poolshift/support/units.hpp"
#include "poolshift/support/url.hpp"

namespace poolshift::cli {
namespace {

struct TrustOptions {
    TokenRequest request{};
    std::string token{};
    std::string name{};
    std::string into{};
    FinishRequest finish{};
};

/// Returns the folder's identity, if the fleet still takes it for this name and role.
std::optional<trust::Identity> present_identity(Session& session,
                                                const std::filesystem::path& folder,
                                                const Token& token, const std::string& name,
                                                const std::vector<std::string>& coordinators) try {
    auto identity = trust::load_identity(folder);
    const auto own = trust::describe(identity.certificate);
    if (own.name != name || own.role != token.role || identity.authority != token.authority)
        return std::nullopt;
    session.use(identity, coordinators);
    session.call({"GET", "/v1/leader"});
    return identity;
} catch (const Error& error) {
    if (error.code() != code::bad_config && error.code() != code::untrusted &&
        error.code() != code::forbidden)
        throw;
    return std::nullopt;
}

/// A folder that was not named may have the only admin's identity.
std::filesystem::path folder_for(const TrustOptions& options, const Config& config, Role role,
                                 const std::string& name) {
    if (!options.into.empty()) return options.into;
    if (role == Role::coordinator) return config.coordinator.value().identity;
    if (role == Role::agent) return config.agent.value_or(default_agent()).identity;
    const auto present = read_file(config.identity / "cert.pem", mib);
    if (!present) return config.identity;
    const auto own = trust::describe(*present);
    if (own.name == name) return config.identity;
    throw Error(code::conflict,
                fmt::format("{} has the identity of {}", config.identity.string(), own.name),
                "Give another folder with --into, or this one to replace that identity.");
}

int join_fleet(Session& session, const TrustOptions& options) {
    const auto token =
        parse_token(options.token == "-" ? read_input("-", 64 * kib) : options.token);
    const auto invited = trust::describe(token.certificate);
    if (token.shared && options.name.empty())
        throw Error(code::bad_request, "the token is for several names", "Give --name.");
    const auto name = options.name.empty() ? invited.name : options.name;
    trust::check_member_name(name);
    const auto config = session.config(IfAbsent::use_defaults);
    if (token.role == Role::coordinator && !config.coordinator) {
        throw Error(code::bad_config, "the configuration has no [coordinator] section",
                    "Add it first: the certificate names the host of its `url`.");
    }
    const auto folder = folder_for(options, config, token.role, name);
    auto coordinators = config.coordinators;
    coordinators.insert(coordinators.end(), token.coordinators.begin(), token.coordinators.end());
    const auto route = name == invited.name ? "/v1/join" : "/v1/join?name=" + percent_encode(name);
    const auto redeem = [&](const std::string& key) {
        session.use({token.authority, token.certificate, token.key}, coordinators);
        CertificateRequest request{trust::public_part(key)};
        if (token.role == Role::coordinator) request.hosts = config.coordinator->hosts();
        return session.post<Certificate>(route, request);
    };
    if (const auto present = present_identity(session, folder, token, name, coordinators)) {
        try {
            // Otherwise another holder of the token could still join under this name.
            redeem(present->key);
        } catch (const Error& error) {
            if (error.code() != code::forbidden && error.code() != code::untrusted) throw;
        }
        return print_identities(session, {{enrolled(folder, present->certificate)}},
                                "Nothing has changed.\n");
    }
    if (invited.expires <= real_clock().now())
        throw Error(code::forbidden, "the token expired at " + to_string(invited.expires),
                    "Make another with `poolshift token`.");

    // The key is stored before the token is spent on it, so that a join that is cut short can go
    // on.
    const auto draft = folder / fmt::format("joining-{}.pem", digest_of(invited.key + name));
    trust::Identity identity{token.authority, "", read_file(draft, mib).value_or(trust::new_key())};
    make_private_folder(folder);
    write_file(draft, identity.key, std::filesystem::perms(0600));
    const auto issued = redeem(identity.key);
    // A leader of version 0.2 passes over the name.
    if (trust::describe(issued.certificate).name != name)
        throw Error(code::forbidden, "the token is not for " + name);
    identity.certificate = issued.certificate;
    identity.authority = issued.authorities.value_or(token.authority);
    trust::save_identity(folder, identity);
    remove(draft);
    return print_identities(session, {{enrolled(folder, identity.certificate)}});
}

int renew(Session& session) {
    session.call({"GET", "/v1/leader"});
    session.client().renew({});
    const auto folder = session.tls().folder();
    return print_identities(session,
                            {{enrolled(folder, trust::load_identity(folder).certificate)}});
}

int print(const Session& session, const AuthorityStatus& status) {
    const auto names = printable(join(status.waiting_for));
    std::string text;
    if (!status.replacing) {
        text = names.empty() ? "The fleet trusts one authority.\n"
                             : "These have yet to drop the old authority: " + names + "\n";
    } else if (names.empty()) {
        text =
            "Every member has gone over to the new authority. Have each user run `poolshift "
            "renew`, and then run `poolshift authority finish`.\n";
    } else {
        text = "Both authorities are trusted. These have yet to go over: " + names + "\n";
    }
    session.print(encode(status), text);
    return done;
}

/// Waits a few heartbeats, which is how long the members that are up take to follow the change.
template <class Request>
int change_authority(Session& session, bool begin, const Request& request) {
    // This call also renews the caller's certificate, so the change does not lock the caller out.
    if (session.get<AuthorityStatus>("/v1/authority").replacing == begin)
        complain(begin ? "a replacement is under way already" : "no replacement is under way");
    auto status = session.post<AuthorityStatus>(
        begin ? "/v1/authority/replace" : "/v1/authority/finish", request);
    const auto deadline = real_clock().now() + std::chrono::seconds(10);
    try {
        session.client().renew({});
    } catch (const Error& error) {
        complain(std::string("cannot renew the certificate: ") + error.what());
    }
    while (!status.waiting_for.empty() && real_clock().now() < deadline) {
        real_clock().sleep(std::chrono::seconds(1));
        status = session.get<AuthorityStatus>("/v1/authority");
    }
    return print(session, status);
}

}  // namespace

void add_trust_commands(Command& root, Session& session) {
    static TrustOptions options;
    session
        .add(root, "token", "Make a token with which each named host or user can join once",
             [&] {
                 const auto made = session.post<TokenReply>("/v1/tokens", options.request);
                 session.print(encode(made), made.token + "\n");
                 return done;
             })
        .many("NAME", "", "Who may join with it",
              [](const auto& name) {
                  auto& request = options.request;
                  if (request.name.empty()) {
                      request.name = name;
                  } else {
                      (request.more_names ? *request.more_names : request.more_names.emplace())
                          .push_back(name);
                  }
              })
        .required()
        .one("--role", "ROLE", "Default: agent",
             [](const auto& text) {
                 options.request.role = enum_named<Role>(text).value_or(Role::agent);
             })
        .among({"agent", "coordinator", "admin", "operator", "workflow", "read-only"})
        .one("--lifetime", "DURATION", "Default: 1h",
             [](const auto& text) { options.request.lifetime_ms = parse_duration(text); });
    session
        .add(root, "join", "Exchange a token for an identity, unless this host has it already",
             [&] { return join_fleet(session, options); })
        .text("TOKEN", "", "- for standard input, which keeps it out of the process list",
              options.token)
        .required()
        .text("--name", "NAME", "Which of the token's names to join as", options.name)
        .text("--into", "FOLDER", "Default: the `identity` of its role in the configuration",
              options.into);
    session.add(root, "renew", "Renew this identity's certificate now",
                [&] { return renew(session); });
    auto authority = session.add(root, "authority", "Replace the certificate authority");
    session.add(authority, "replace", "Issue from a new one, and trust both",
                [&] { return change_authority(session, true, Nothing{}); });
    session.add(authority, "status", "Show who has yet to go over",
                [&] { return print(session, session.get<AuthorityStatus>("/v1/authority")); });
    session
        .add(authority, "finish", "Stop trusting the old one",
             [&] { return change_authority(session, false, options.finish); })
        .flag("--force", "Even if that locks members or users out", options.finish.force);
}

}  // namespace poolshift::cli
