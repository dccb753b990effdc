#include <fmt/core.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include <algorithm>
#include <array>

#include "poolshift/support/encoding.hpp"
#include "poolshift/support/error.hpp"
#include "poolshift/support/handle.hpp"
#include "poolshift/support/text.hpp"
#include "poolshift/support/url.hpp"
#include "poolshift/trust/trust.hpp"

namespace poolshift::trust {
namespace {

using Bio = Handle<BIO*, BIO_free>;
using Key = Handle<EVP_PKEY*, EVP_PKEY_free>;
using Certificate = Handle<X509*, X509_free>;

constexpr Millis clock_skew = std::chrono::minutes(5);
constexpr Millis authority_lifetime = std::chrono::days(20 * 365);
constexpr std::size_t longest_name = 64;
constexpr int least_security_bits = 112;

void check(bool succeeded, std::string_view action) {
    if (succeeded) return;
    const char* reason = ERR_reason_error_string(ERR_peek_last_error());
    ERR_clear_error();
    throw Error(code::untrusted,
                fmt::format("cannot {}: {}", action, reason != nullptr ? reason : "it is unfit"));
}

template <class Owner, class Read>
Owner from_pem(const std::string& text, Read read, std::string_view action) {
    const Bio source(BIO_new_mem_buf(text.data(), int(text.size())));
    // With no passphrase at all, OpenSSL would ask the terminal for one.
    std::array<char, 1> no_passphrase{};
    Owner owner(read(source.get(), nullptr, nullptr, no_passphrase.data()));
    check(owner != nullptr, action);
    return owner;
}

template <class Write>
std::string to_pem(const Write& write) {
    const Bio sink(BIO_new(BIO_s_mem()));
    check(write(sink.get()) == 1, "write PEM");
    char* data = nullptr;
    const auto length = BIO_get_mem_data(sink.get(), &data);
    return {data, std::size_t(length)};
}

Key private_key(const std::string& text) {
    return from_pem<Key>(text, PEM_read_bio_PrivateKey, "read the private key");
}

Certificate certificate_in(const std::string& text) {
    return from_pem<Certificate>(text, PEM_read_bio_X509, "read the certificate");
}

void add_to_subject(X509* made, int field, std::string_view text) {
    check(X509_NAME_add_entry_by_NID(X509_get_subject_name(made), field, MBSTRING_UTF8,
                                     reinterpret_cast<const unsigned char*>(text.data()),
                                     int(text.size()), -1, 0) == 1,
          "name the certificate");
}

void extend(X509* made, X509* issuer, int kind, const std::string& value) {
    X509V3_CTX context{};
    X509V3_set_ctx(&context, issuer, made, nullptr, nullptr, 0);
    const Handle<X509_EXTENSION*, X509_EXTENSION_free> extension(
        X509V3_EXT_conf_nid(nullptr, &context, kind, value.c_str()));
    check(extension && X509_add_ext(made, extension.get(), -1) == 1, "extend the certificate");
}

Certificate draft(std::string_view name, EVP_PKEY* key, Time now, Millis lifetime,
                  Time not_before = {}) {
    constexpr int serial_bits = 127;
    const auto seconds = [](Time time) { return time.time_since_epoch().count() / 1000; };
    Certificate made(X509_new());
    const Handle<BIGNUM*, BN_free> serial(BN_new());
    check(made && serial && X509_set_version(made.get(), X509_VERSION_3) == 1 &&
              BN_rand(serial.get(), serial_bits, BN_RAND_TOP_ONE, BN_RAND_BOTTOM_ANY) == 1 &&
              BN_to_ASN1_INTEGER(serial.get(), X509_get_serialNumber(made.get())) != nullptr &&
              ASN1_TIME_set(
                  X509_getm_notBefore(made.get()),
                  seconds(std::max(not_before, now - std::min(clock_skew, lifetime / 2)))) !=
                  nullptr &&
              ASN1_TIME_set(X509_getm_notAfter(made.get()), seconds(now + lifetime)) != nullptr &&
              X509_set_pubkey(made.get(), key) == 1,
          "make a certificate");
    add_to_subject(made.get(), NID_commonName, name);
    return made;
}

std::string sign(X509* made, X509* issuer, EVP_PKEY* key) {
    check(X509_set_issuer_name(made, X509_get_subject_name(issuer)) == 1, "name the issuer");
    extend(made, issuer, NID_subject_key_identifier, "hash");
    extend(made, issuer, NID_authority_key_identifier, "keyid:always");
    check(X509_sign(made, key, EVP_sha256()) > 0, "sign the certificate");
    return to_pem([&](BIO* sink) { return PEM_write_bio_X509(sink, made); });
}

/// Returns an empty string unless the subject has exactly one such field.
std::string subject_field(const X509& certificate, int field) {
    const auto* subject = X509_get_subject_name(&certificate);
    const int index = X509_NAME_get_index_by_NID(subject, field, -1);
    if (index < 0 || X509_NAME_get_index_by_NID(subject, field, index) >= 0) return {};
    const auto* data = X509_NAME_ENTRY_get_data(X509_NAME_get_entry(subject, index));
    const auto* bytes = ASN1_STRING_get0_data(data);
    return {bytes, bytes + ASN1_STRING_length(data)};
}

Time time_of(const ASN1_TIME* time) {
    std::tm parts{};
    check(ASN1_TIME_to_tm(time, &parts) == 1, "read the certificate's dates");
    return Time(std::chrono::seconds(timegm(&parts)));
}

std::string id_text(const ASN1_OCTET_STRING* id) {
    if (id == nullptr) return {};
    const auto* bytes = ASN1_STRING_get0_data(id);
    return to_base64(std::string(bytes, bytes + ASN1_STRING_length(id)));
}

/// Returns the id of the issuer's key, or an empty string if the certificate names none.
std::string issuer_of(const X509& certificate) {
    const Handle<AUTHORITY_KEYID*, AUTHORITY_KEYID_free> named(static_cast<AUTHORITY_KEYID*>(
        X509_get_ext_d2i(&certificate, NID_authority_key_identifier, nullptr, nullptr)));
    return id_text(named ? named->keyid : nullptr);
}

/// All authorities have the same name, or a link between two would exceed the path length limit.
Certificate draft_authority(EVP_PKEY* key, Time now) {
    auto made = draft("poolshift authority", key, now, authority_lifetime);
    extend(made.get(), made.get(), NID_basic_constraints, "critical,CA:TRUE,pathlen:0");
    extend(made.get(), made.get(), NID_key_usage, "critical,keyCertSign");
    return made;
}

bool is_member_name(std::string_view name) {
    return is_plain(name, "._@-") && is_plain(name.substr(0, 1), "") && name.size() <= longest_name;
}

}  // namespace

std::string new_key() {
    const Key key(EVP_EC_gen("P-256"));
    check(key != nullptr, "make a key");
    return to_pem([&](BIO* sink) {
        return PEM_write_bio_PrivateKey(sink, key.get(), nullptr, nullptr, 0, nullptr, nullptr);
    });
}

std::string public_part(const std::string& key) {
    return to_pem([&](BIO* sink) { return PEM_write_bio_PUBKEY(sink, private_key(key).get()); });
}

Authority new_authority(Time now) {
    Authority authority{.key = new_key()};
    const auto key = private_key(authority.key);
    const auto made = draft_authority(key.get(), now);
    authority.certificate = sign(made.get(), made.get(), key.get());
    return authority;
}

Authority successor_of(const Authority& old, Time now) {
    auto next = new_authority(now);
    next.link = sign(draft_authority(private_key(next.key).get(), now).get(),
                     certificate_in(old.certificate).get(), private_key(old.key).get());
    next.previous = old.certificate;
    return next;
}

std::string key_id(const Authority& authority) {
    return id_text(X509_get0_subject_key_id(certificate_in(authority.certificate).get()));
}

bool has_own_key(const Authority& authority) {
    return X509_check_private_key(certificate_in(authority.certificate).get(),
                                  private_key(authority.key).get()) == 1;
}

std::string issue(const Authority& authority, const Grant& grant, const std::string& public_key,
                  Time now) {
    check_member_name(grant.name);
    const auto key = from_pem<Key>(public_key, PEM_read_bio_PUBKEY, "read the public key");
    check(EVP_PKEY_get_security_bits(key.get()) >= least_security_bits, "accept so weak a key");
    const auto issuer = certificate_in(authority.certificate);
    const auto made = draft(grant.name, key.get(), now, grant.lifetime, grant.not_before);
    add_to_subject(made.get(), NID_organizationalUnitName, name_of(grant.role));
    extend(made.get(), issuer.get(), NID_basic_constraints, "critical,CA:FALSE");
    extend(made.get(), issuer.get(), NID_key_usage, "critical,digitalSignature");
    extend(made.get(), issuer.get(), NID_ext_key_usage,
           is_member(grant.role) ? "clientAuth,serverAuth" : "clientAuth");
    std::vector<std::string> hosts;
    for (const auto& host : grant.hosts) {
        check_host(host);
        hosts.push_back((is_address(host) ? "IP:" : "DNS:") + host);
    }
    if (!hosts.empty()) extend(made.get(), issuer.get(), NID_subject_alt_name, join(hosts, ","));
    return sign(made.get(), issuer.get(), private_key(authority.key).get()) +
           authority.link.value_or("");
}

Peer describe(const std::string& certificate) { return describe(*certificate_in(certificate)); }

Peer describe(const X509& certificate) {
    const auto name = subject_field(certificate, NID_commonName);
    const auto role = enum_named<Role>(subject_field(certificate, NID_organizationalUnitName));
    if (!role || !is_member_name(name)) {
        throw Error(
            code::untrusted,
            fmt::format("the certificate of '{}' lacks a plain name or a role", name),
            "Give it one CN, and one OU: coordinator, agent, admin, workflow or read-only.");
    }
    std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
    unsigned length = 0;
    check(X509_pubkey_digest(&certificate, EVP_sha256(), digest.data(), &length) == 1,
          "read the certificate's key");
    return {name,
            *role,
            to_base64(std::string(digest.begin(), digest.begin() + length)),
            time_of(X509_get0_notBefore(&certificate)),
            time_of(X509_get0_notAfter(&certificate)),
            issuer_of(certificate)};
}

void check_member_name(std::string_view name) {
    if (is_member_name(name)) return;
    throw Error(code::bad_request, fmt::format("'{:.100}' cannot be a name in the fleet", name),
                "A name has 1 to 64 letters, digits and ._@- and begins with a letter or digit.");
}

}  // namespace poolshift::trust
