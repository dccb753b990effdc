#include "poolshift/model/storage.hpp"

#include <fmt/core.h>

namespace poolshift {

Naming naming_of(Storage& storage, const ImageRef& image, const std::string& usual,
                 const std::string& temporary) {
    const bool has_usual = storage.find({image.pool, usual}) == image;
    const bool has_temporary = storage.find({image.pool, temporary}) == image;
    if (has_usual) return has_temporary ? Naming::torn : Naming::usual;
    if (has_temporary) return Naming::temporary;
    const auto info = storage.inspect(image);
    const bool listed = info && !info->trashed && (info->name == usual || info->name == temporary);
    return listed ? Naming::torn : Naming::neither;
}

void require_identical(Storage& storage, const Comparison& comparison, const std::string& what,
                       const OnProgress& progress) {
    if (const auto offset = storage.compare(comparison, progress)) {
        throw Error(code::data_mismatch,
                    fmt::format("the copy of {} differs from the source at byte {}", what, *offset),
                    "The source is intact. Check the destination pool's health and who writes to "
                    "it, then move again.");
    }
}

}  // namespace poolshift
