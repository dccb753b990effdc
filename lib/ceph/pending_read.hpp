#pragma once

#include <rados/librados.hpp>

#include "lib/ceph/rados.hpp"

namespace poolshift::ceph {

/// Holds a read in flight. The destructor waits for the answer, so declare a PendingRead after
/// whatever the operation writes into.
class PendingRead {
public:
    PendingRead(librados::IoCtx& context, const std::string& object,
                librados::ObjectReadOperation& operation) {
        auto* completion = librados::Rados::aio_create_completion();
        const int result = context.aio_operate(object, completion, &operation, nullptr);
        if (result < 0) completion->release();
        check(result, "ask about an object");
        completion_.reset(completion);
    }

    int result() {
        completion_->wait_for_complete();
        return completion_->get_return_value();
    }

    /// Returns the object's version, after `result`. An IoCtx's last version is shared by threads.
    std::uint64_t version() { return completion_->get_version64(); }

private:
    static void release(librados::AioCompletion* completion) {
        completion->wait_for_complete();
        completion->release();
    }

    Handle<librados::AioCompletion*, release> completion_;
};

}  // namespace poolshift::ceph
