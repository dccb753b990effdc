#pragma once

#include <sys/types.h>

#include <cstdio>
#include <memory>
#include <string>
#include <vector>

namespace poolshift::cli::openstack {

struct ApiRequest {
    std::string service{};
    std::string route{};
    /// A request that has a body, which is JSON, is a POST.
    std::string body{};
};

struct ApiAnswer {
    unsigned status = 0;
    std::string body{};
};

/// Calls OpenStack's APIs through the program `poolshift-openstack-api`. That program uses
/// OpenStack's own library, and the credentials never leave it.
class Api {
public:
    Api();
    ~Api();
    Api(const Api&) = delete;
    Api(Api&&) = delete;
    Api& operator=(const Api&) = delete;
    Api& operator=(Api&&) = delete;

    /// Sends several requests at a time. Throws unless each gets an answer.
    std::vector<ApiAnswer> ask(const std::vector<ApiRequest>& requests);

private:
    std::unique_ptr<std::FILE, int (*)(std::FILE*)> socket_{nullptr, std::fclose};
    pid_t process_ = 0;
};

}  // namespace poolshift::cli::openstack
