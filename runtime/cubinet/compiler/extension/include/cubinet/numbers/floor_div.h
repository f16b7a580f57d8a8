// Division that rounds towards minus infinity.
#pragma once

template <class T>
static inline T div_rtn(T dividend, T divisor) {
    T quotient = dividend / divisor;
    bool was_rounded_up = quotient * divisor != dividend && (dividend < 0) != (divisor < 0);
    return was_rounded_up ? quotient - 1 : quotient;
}
