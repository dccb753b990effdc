#pragma once

// The empty image that a move adopts: see `Route::placeholder`.

#include "coordinator/records/move_record.hpp"
#include "poolshift/model/storage/storage.hpp"

namespace poolshift {

/// Whether nothing would be lost with this image.
bool is_empty(ImageReader& storage, const ImageRef& image);
/// Throws `name-taken` if it is not.
void require_empty(ImageReader& storage, const ImageRef& image, const ImageSpec& name);
/// Gives it its name back, unless another image has taken that.
void return_placeholder(Storage& storage, const MoveRecord& move);

}  // namespace poolshift
