// The signature of a function, a lambda or a method.
#pragma once

#include <stddef.h>

#include <type_traits>

namespace cubinet {

template <class Result, class... Parameters>
struct Signature {};

// These are only for `decltype`. A function that is `noexcept` converts to one that is not.
template <class Result, class... Parameters>
Signature<Result, Parameters...> signature_of_method(Result (*)(Parameters...));
template <class Result, class Class, class... Parameters>
Signature<Result, Parameters...> signature_of_method(Result (Class::*)(Parameters...));
template <class Result, class Class, class... Parameters>
Signature<Result, Parameters...> signature_of_method(Result (Class::*)(Parameters...) const);
template <class Result, class Class, class... Parameters>
Signature<Result, Parameters...> signature_of_method(Result (Class::*)(Parameters...) &);
template <class Result, class Class, class... Parameters>
Signature<Result, Parameters...> signature_of_method(Result (Class::*)(Parameters...) const&);

// A method's signature leaves out the object that it is called on.
template <class Function, bool = std::is_class_v<Function>>
struct SignatureOf {
    using type = decltype(signature_of_method(Function()));
};
template <class Function>
struct SignatureOf<Function, true> {
    using type = decltype(signature_of_method(&Function::operator()));
};
template <class Function>
using signature_t = typename SignatureOf<std::decay_t<Function>>::type;

// A tuple that is cheap to compile. An item is reached by a cast to its `Slot`.
template <size_t At, class T>
struct Slot {
    T item;
};
template <class... Bases>
struct Slots : Bases... {};

template <class T>
void delete_as(void* pointer) {
    delete static_cast<T*>(pointer);
}

}  // namespace cubinet
