/* Gathers the table of symbols, and takes the source's static initialisers from the loader: handlers.cpp runs them. */
SECTIONS {
    .cubinet_symbols : ALIGN(8) {
        HIDDEN(cubinet_symbols = .);
        KEEP(*(.cubinet_symbols))
        HIDDEN(cubinet_symbols_end = .);
    }
    .cubinet_initialisers : ALIGN(8) {
        HIDDEN(cubinet_initialisers = .);
        KEEP(cubinet_host*.o(SORT_BY_INIT_PRIORITY(.init_array.*)))
        KEEP(cubinet_host*.o(.init_array))
        HIDDEN(cubinet_initialisers_end = .);
    }
}
INSERT AFTER .data;

/* Nothing else is exported, so these functions and another CUDA runtime in the process never meet. */
VERSION { { global: cubinet_launcher_[0-9]*; cubinet_describe; cubinet_asks_for_context; local: *; }; }
