#include "poolshift/http/tls.hpp"

#include <fmt/core.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>

#include <array>

#include "poolshift/support/error.hpp"
#include "poolshift/support/handle.hpp"
#include "poolshift/support/log.hpp"

namespace poolshift::http {
namespace {

constexpr Millis look_interval{500};

using Bio = Handle<BIO*, BIO_free>;

Bio reader(const std::string& text) { return Bio(BIO_new_mem_buf(text.data(), int(text.size()))); }

/// Returns true if the text has at least one certificate, and `take` succeeds with each.
template <class Take>
bool each_certificate(const std::string& text, const Take& take) {
    const auto source = reader(text);
    for (bool first = true;; first = false) {
        const Handle<X509*, X509_free> one(
            PEM_read_bio_X509(source.get(), nullptr, nullptr, nullptr));
        if (!one) return !first;
        if (take(one.get(), first) != 1) return false;
    }
}

std::shared_ptr<SSL_CTX> context_for(const trust::Identity& identity) {
    std::shared_ptr<SSL_CTX> owner(SSL_CTX_new(TLS_method()), SSL_CTX_free);
    auto* context = owner.get();
    const auto require = [](bool holds, const char* otherwise) {
        ERR_clear_error();
        if (!holds) throw Error(code::bad_config, otherwise);
    };
    require(context != nullptr && SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION) == 1,
            "OpenSSL has no TLS 1.3");
    // A resumed session would skip the check of the peer's certificate.
    SSL_CTX_set_num_tickets(context, 0);
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, nullptr);
    SSL_CTX_set_mode(context, SSL_MODE_NO_AUTO_CHAIN);
    require(each_certificate(identity.authority,
                             [&](X509* one, bool /*first*/) {
                                 return X509_STORE_add_cert(SSL_CTX_get_cert_store(context), one);
                             }),
            "ca.pem holds no certificate");
    require(each_certificate(identity.certificate,
                             [&](X509* one, bool first) {
                                 return first ? SSL_CTX_use_certificate(context, one)
                                              : int(SSL_CTX_add1_chain_cert(context, one));
                             }),
            "cert.pem holds no usable certificate");
    std::array<char, 1> no_passphrase{};
    const Handle<EVP_PKEY*, EVP_PKEY_free> key(PEM_read_bio_PrivateKey(
        reader(identity.key).get(), nullptr, nullptr, no_passphrase.data()));
    require(key && SSL_CTX_use_PrivateKey(context, key.get()) == 1 &&
                SSL_CTX_check_private_key(context) == 1,
            "key.pem is not the unencrypted key of cert.pem");
    return owner;
}

}  // namespace

Tls::Tls(std::filesystem::path folder) : folder_(std::move(folder)) {
    const auto identity = trust::load_identity(folder_);
    try {
        use(identity);
    } catch (const Error& error) {
        throw Error(code::bad_config, fmt::format("in {}, {}", folder_.string(), error.what()),
                    error.problem().remedy);
    }
}

Tls::Tls(const trust::Identity& identity) { use(identity); }

void Tls::use(const trust::Identity& identity) {
    auto context = context_for(identity);
    self_ = trust::describe(identity.certificate);
    context_ = std::move(context);
    identity_ = identity;
    looked_ = real_clock().now();
}

void Tls::refresh() {
    if (folder_.empty() || real_clock().now() - looked_ < look_interval) return;
    looked_ = real_clock().now();
    try {
        const auto identity = trust::load_identity(folder_);
        if (identity == identity_) return;
        // A member's name is in the journal and its moves, so it cannot change at run time.
        const auto next = trust::describe(identity.certificate);
        if (next.name != self_.name || next.role != self_.role) return;
        use(identity);
        log::info("trust",
                  self_.name + "'s certificate now lasts until " + to_string(self_.expires));
    } catch (const Error& error) {
        log::debug("trust", error.what());
    }
}

trust::Identity Tls::identity() {
    const std::scoped_lock lock(mutex_);
    refresh();
    return identity_;
}

Peer Tls::self() {
    const std::scoped_lock lock(mutex_);
    refresh();
    return self_;
}

SSL_CTX* Tls::new_reference() {
    const std::scoped_lock lock(mutex_);
    refresh();
    SSL_CTX_up_ref(context_.get());
    return context_.get();
}

}  // namespace poolshift::http
