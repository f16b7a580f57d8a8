/* Texture objects over linear memory. They are only handles: the interpreter cannot sample one. */
#include "standin.h"

#define FIRST 0x700000000000ull

static CUtexObject next = FIRST;

CUresult cuTexObjectCreate(CUtexObject *handle, const CUDA_RESOURCE_DESC *resource, const CUDA_TEXTURE_DESC *texture,
                           const CUDA_RESOURCE_VIEW_DESC *view) {
    ENTER_CONTEXT(context);
    REQUIRE(handle && resource && texture, INVALID_VALUE);
    REQUIRE(resource->resType == CU_RESOURCE_TYPE_LINEAR, NOT_SUPPORTED);
    REQUIRE(is_allocated(resource->res.linear.devPtr, resource->res.linear.sizeInBytes), INVALID_VALUE);
    *handle = next++;
    return CUDA_SUCCESS;
}

CUresult cuTexObjectDestroy(CUtexObject handle) {
    ENTER;
    REQUIRE(FIRST <= handle && handle < next, INVALID_VALUE);
    return CUDA_SUCCESS;
}
