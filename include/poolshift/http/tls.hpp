#pragma once

#include <filesystem>
#include <memory>
#include <mutex>

#include "poolshift/trust/trust.hpp"

// OpenSSL's SSL_CTX.
struct ssl_ctx_st;

namespace poolshift::http {

/// One side of mutual TLS. For any number of threads.
class Tls {
public:
    /// Follows the folder's files as they change. While they do not fit together, as in the
    /// middle of a rotation, the last ones that did stay in use.
    explicit Tls(std::filesystem::path folder);
    explicit Tls(const trust::Identity& identity);

    const std::filesystem::path& folder() const { return folder_; }
    trust::Identity identity();
    Peer self();
    /// The caller owns a reference to it.
    ssl_ctx_st* new_reference();

private:
    void use(const trust::Identity& identity);
    void refresh();

    std::filesystem::path folder_;
    std::mutex mutex_;
    Time looked_{};
    trust::Identity identity_;
    Peer self_;
    std::shared_ptr<ssl_ctx_st> context_;
};

}  // namespace poolshift::http
