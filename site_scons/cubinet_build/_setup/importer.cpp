// The file that Python imports for an extension, `_C.so`. It returns the module in the bundle beside it:
//
//     cubinet.open("_C.cubinet").extension(MODULE_NAME)
//
// A file of Python could do that, but many packages look for their extension's shared object, and give it to
// torch.ops.load_library. This one suits every Python: it includes none of Python's headers, and looks up by name the
// few functions that it calls, which are all in the stable ABI.

#include <dlfcn.h>
#include <limits.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace {

struct Object;

template <typename Result, typename... Arguments>
Result python(const char* name, Arguments... arguments) {
  return reinterpret_cast<Result (*)(Arguments...)>(dlsym(RTLD_DEFAULT, name))(arguments...);
}

// Calls a method with one argument, and gives up the reference to `object`. A null object stands for an exception.
Object* call_and_release(Object* object, const char* method, const char* format, const char* argument) {
  if (!object) return nullptr;
  using CallMethod = Object* (*)(Object*, const char*, const char*, ...);
  auto call_method = reinterpret_cast<CallMethod>(dlsym(RTLD_DEFAULT, "PyObject_CallMethod"));
  Object* result = call_method(object, method, format, argument);
  python<void>("Py_DecRef", object);
  return result;
}

// Returns a new reference to the extension's module, or null with an exception set.
Object* load(Object* /* spec */, void* /* definition */) {
  Dl_info self;
  dladdr(reinterpret_cast<void*>(load), &self);
  char bundle[PATH_MAX + sizeof ".cubinet"];
  const char* suffix = strrchr(self.dli_fname, '.');
  size_t length = suffix ? suffix - self.dli_fname : 0;
  memcpy(bundle, self.dli_fname, length);
  memcpy(bundle + length, ".cubinet", sizeof ".cubinet");

  Object* cubinet = python<Object*>("PyImport_ImportModule", "cubinet");
  return call_and_release(call_and_release(cubinet, "open", "y", bundle), "extension", "s", MODULE_NAME);
}

// Loads the module only for the operators that it registers. Returns -1 with an exception set if that fails.
int load_operators(void*) {
  Object* module = load(nullptr, nullptr);
  python<void>("Py_DecRef", module);
  return module ? 0 : -1;
}

// Tells whether the Python code that is opening this file is that of ctypes, which torch.ops.load_library uses.
bool is_opened_by_ctypes() {
  Object* globals = python<Object*>("PyEval_GetGlobals");
  Object* name = globals ? python<Object*>("PyDict_GetItemString", globals, "__name__") : nullptr;
  return name && python<int>("PyUnicode_CompareWithASCIIString", name, "ctypes") == 0;
}

// An import goes on to call the function at the end of this file. ctypes calls nothing, so its work is done here.
__attribute__((constructor)) void when_opened() {
  if (!dlsym(RTLD_DEFAULT, "Py_IsInitialized") || !python<int>("Py_IsInitialized")) return;
  int state = python<int>("PyGILState_Ensure");
  if (is_opened_by_ctypes()) {
    // The main thread runs a pending call as soon as dlopen returns. The loader's lock is then free, and an exception
    // reaches the caller. Other threads run no pending calls.
    bool is_main_thread = syscall(SYS_gettid) == getpid();
    bool is_pending = is_main_thread && python<int>("Py_AddPendingCall", load_operators, nullptr) == 0;
    if (!is_pending && load_operators(nullptr) != 0) python<void>("PyErr_WriteUnraisable", nullptr);
  }
  python<void>("PyGILState_Release", state);
}

struct Slot {
  int kind;
  Object* (*function)(Object*, void*);
};

constexpr int kCreateSlot = 1;  // Py_mod_create
const Slot slots[] = {{kCreateSlot, load}, {0, nullptr}};

// What follows the object's header in a PyModuleDef.
struct Definition {
  void* for_python[3];
  const char* name;
  const char* doc;
  long state_size;
  void* methods;
  const Slot* slots;
  void* collector_functions[3];
};

// Returns the size of an object's header, which differs among builds of Python, or -1 with an exception set.
long header_size() {
  Object* size = python<Object*>("PyObject_GetAttrString", dlsym(RTLD_DEFAULT, "PyBaseObject_Type"), "__basicsize__");
  if (!size) return -1;
  long result = python<long>("PyLong_AsLong", size);
  python<void>("Py_DecRef", size);
  return result;
}

}  // namespace

extern "C" __attribute__((visibility("default"))) Object* MODULE_INIT() {
  alignas(16) static char object[128 + sizeof(Definition)];
  long offset = header_size();
  if (offset < 0) return nullptr;
  auto* definition = reinterpret_cast<Definition*>(object + offset);
  definition->name = MODULE_NAME;
  definition->slots = slots;
  return python<Object*>("PyModuleDef_Init", object);
}
