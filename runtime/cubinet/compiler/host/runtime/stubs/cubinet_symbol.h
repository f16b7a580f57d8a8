// A row of the table of kernels and device variables. host/reach.py reads the same rows from the object file.
#pragma once

struct cubinet_symbol {
    const void* cubinet_host;  // what stands for it in host code
    const char* cubinet_name;  // in the PTX. The name of its unit follows its terminating zero
    // What the launcher last opted a kernel into. Code often does that once in a process, and means it for each module.
    int cubinet_shared, cubinet_large_clusters;
};
