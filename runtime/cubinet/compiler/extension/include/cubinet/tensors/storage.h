// Memory: a tensor's storage, owning pointers, and allocators.
#pragma once

#include <cubinet/tensors/device.h>
#include <cubinet/tensors/sym_int.h>

namespace c10 {

using DeleterFnPtr = void (*)(void*);

// An address on a device. When it dies, its deleter is called with its context.
class DataPtr {
public:
    DataPtr() = default;
    DataPtr(void* data, Device device) : data_(data), device_(device) {}
    DataPtr(void* data, void* context, DeleterFnPtr deleter, Device device)
        : data_(data), context_(context), deleter_(deleter), device_(device) {}
    // Keeps one of PyTorch's storages alive.
    explicit DataPtr(cubinet::Object storage);
    DataPtr(DataPtr&& other) noexcept { *this = static_cast<DataPtr&&>(other); }
    DataPtr& operator=(DataPtr&& other) noexcept;
    ~DataPtr() { clear(); }

    void* get() const { return data_; }
    void* mutable_get() { return data_; }
    void* operator->() const { return data_; }
    operator bool() const { return data_ || context_; }
    bool operator==(std::nullptr_t) const { return !*this; }
    bool operator!=(std::nullptr_t) const { return *this; }
    Device device() const { return device_; }
    void* get_context() const { return context_; }
    DeleterFnPtr get_deleter() const { return deleter_; }
    void* release_context() {
        void* context = context_;
        context_ = nullptr;
        return context;
    }
    void clear();
    // Null unless the memory is PyTorch's.
    cubinet::Object storage_object() const;

private:
    void* data_ = nullptr;
    void* context_ = nullptr;
    DeleterFnPtr deleter_ = nullptr;
    Device device_ = kCPU;
};

struct Allocator {
    virtual ~Allocator() = default;
    virtual DataPtr allocate(size_t size) = 0;
    virtual void* raw_allocate(size_t size) = 0;
    virtual void raw_deallocate(void* data) = 0;
};

Allocator* GetCPUAllocator();
inline Allocator* GetDefaultCPUAllocator() { return GetCPUAllocator(); }
Allocator* GetAllocator(const DeviceType& type);

struct Storage {
    Storage() = default;
    explicit Storage(cubinet::Object storage) : object_(static_cast<cubinet::Object&&>(storage)) {}
    cubinet::Object object() const { return object_; }
    explicit operator bool() const { return static_cast<bool>(object_); }

    size_t nbytes() const;
    SymInt sym_nbytes() const { return static_cast<int64_t>(nbytes()); }
    const void* data() const { return mutable_data(); }
    void* mutable_data() const;
    const DataPtr data_ptr() const { return DataPtr(object_); }
    Device device() const;
    DeviceType device_type() const { return device().type(); }
    Allocator* allocator() const { return GetAllocator(device_type()); }
    bool resizable() const;
    bool is_alias_of(const Storage& other) const;

private:
    cubinet::Object object_;
};

}  // namespace c10

namespace at {
inline Allocator* getCPUAllocator() { return GetCPUAllocator(); }
}
