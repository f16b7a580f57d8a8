/* The two journals that Python reads, of launches and of all operations. Each entry is one line of JSON. */
#include "standin.h"
#include <stdarg.h>

Journal launch_journal;
static Journal operation_journal;
static bool recording;

FILE *journal_file(Journal *journal) {
    if (!recording) return NULL;
    return journal->file = journal->file ?: open_memstream(&journal->text, &journal->size);
}

static char *close_journal(Journal *journal) {
    if (!journal->file) return NULL;
    fclose(journal->file);
    journal->file = NULL;
    return journal->text;
}

/* The lines since the last call, or null. They last until the next call. */
static const char *take(Journal *journal) {
    LOCK;
    free(journal->taken);
    return journal->taken = close_journal(journal);
}

EXPORT const char *standin_take_launches(void) { return take(&launch_journal); }
EXPORT const char *standin_take_operations(void) { return take(&operation_journal); }

EXPORT void standin_record(int on) {
    LOCK;
    recording = on;
}

void reset_journals(void) {
    free(close_journal(&launch_journal));
    free(close_journal(&operation_journal));
    recording = true;
}

/* `format` gives one or more further members of the entry, which replace earlier ones of the same name. */
void note(const char *kind, CUstream stream, const char *format, ...) {
    FILE *out = journal_file(&operation_journal);
    if (!out) return;
    fprintf(out, "{\"kind\":\"%s\",\"stream\":%zu,", kind, (size_t)stream);
    va_list members;
    va_start(members, format);
    vfprintf(out, format, members);
    va_end(members);
    fputs("}\n", out);
}
