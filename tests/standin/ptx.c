/* Kernels and globals of PTX text. Declarations are parsed; of the code, only the braces are checked. */
#include "standin.h"
#include <ctype.h>

typedef struct {
    const char *text; /* the current token; its length is 0 at the end */
    size_t length;
} Token;

typedef struct {
    Token name;
    size_t size, alignment, width;
} Variable;

static bool in_word(char c) { return isalnum((unsigned char)c) || c == '_' || c == '$' || c == '%'; }

static void advance(Token *token) {
    const char *at = token->text + token->length;
    for (;;) {
        if (isspace((unsigned char)*at)) at++;
        else if (!strncmp(at, "//", 2)) at = strchrnul(at, '\n');
        else if (!strncmp(at, "/*", 2) && strstr(at + 2, "*/")) at = strstr(at + 2, "*/") + 2;
        else break;
    }
    const char *end = at + (*at != 0);
    if (*at == '"') {
        end = strchrnul(end, '"');
        end += *end != 0;
    } else if (*at == '.' || in_word(*at)) {
        /* An instruction such as ld.shared.f32 is one token; directives that touch are several. */
        while (in_word(*end) || (*at != '.' && *end == '.')) end++;
    }
    *token = (Token){at, end - at};
}

static bool is(const Token *token, const char *text) {
    return token->length == strlen(text) && !memcmp(token->text, text, token->length);
}

static bool accept(Token *token, const char *text) {
    if (!is(token, text)) return false;
    advance(token);
    return true;
}

static size_t number(Token *token) {
    size_t value = strtoull(token->text, NULL, 0);
    advance(token);
    return value;
}

static void dimensions(Token *token, unsigned size[3]) {
    for (int axis = 0; axis < 3; axis++) size[axis] = !axis || accept(token, ",") ? number(token) : 1;
}

/* What follows a state space, as in ".align 8 .b8 name[24]". */
static Variable variable(Token *token) {
    size_t width = 1, count = 1, alignment = 0;
    bool pointee = false;
    while (*token->text == '.' || is(token, "(") || is(token, ")")) {
        if (accept(token, ".align")) {
            size_t value = number(token);
            if (!pointee) alignment = value;
            continue;
        }
        pointee |= is(token, ".ptr");
        if (token->length > 2 && isdigit((unsigned char)token->text[2])) {
            size_t n = atoi(token->text + 2);
            width *= token->text[1] == 'v' ? n : n / 8;
        }
        advance(token);
    }
    Token name = *token;
    for (advance(token); accept(token, "["); accept(token, "]")) count *= is(token, "]") ? 0 : number(token);
    return (Variable){name, width * count, alignment ?: width ?: 1, width};
}

static CUdeviceptr address_of(const Image *image, const Token *name) {
    for (const Global *global = image->globals; global; global = global->next)
        if (is(name, global->symbol)) return global->address;
    return 0;
}

/* One value of an initializer: 7, -7, 0f3F800000, name, generic(name)+4, or one byte of those, as in 0xFF00(name). */
static uint64_t initial_value(Token *token, const Image *image) {
    if (accept(token, "-")) return -initial_value(token, image);
    const char *text = token->text;
    bool bits = text[0] == '0' && (tolower(text[1]) == 'f' || tolower(text[1]) == 'd'), generic = is(token, "generic");
    uint64_t value = isdigit(*text) ? strtoull(text + 2 * bits, NULL, 16 * bits) : address_of(image, token);
    advance(token);
    if (accept(token, "(")) {
        uint64_t inner = initial_value(token, image);
        value = generic || !value ? inner : (inner & value) >> __builtin_ctzll(value);
        accept(token, ")");
    }
    return accept(token, "+") ? value + initial_value(token, image) : value;
}

/* All of the image's globals must have their addresses. */
void initialize_global(const Image *image, const Global *global) {
    Token token = {global->initializer, 0};
    advance(&token);
    for (size_t at = 0; at < global->size && token.length && !is(&token, ";");) {
        if (accept(&token, "{") || accept(&token, "}") || accept(&token, ",")) continue;
        uint64_t value = initial_value(&token, image);
        memcpy((char *)global->address + at, &value, MIN(global->width, sizeof value));
        at += global->width;
    }
}

static void parse_global(Token *token, bool constant, Image *image) {
    Variable found = variable(token);
    Global *global = add_global(image, found.name.text, found.name.length, found.size);
    global->width = found.width;
    if (accept(token, "=")) global->initializer = token->text;
    if (constant) image->constant_bytes += found.size;
}

/* What follows ".func", up to the name. A prototype and a definition give one entry. */
static void parse_function_name(Token *token, Image *image) {
    if (is(token, "("))
        while (token->length && !accept(token, ")")) advance(token);
    for (const Global *global = image->globals; global; global = global->next)
        if (is(token, global->symbol)) return;
    add_global(image, token->text, token->length, 0)->code = true;
}

/* Parameters are aligned within the constant bank, where their start depends on the GPU. */
static size_t first_param(int capability) { return capability < 90 ? 0x160 : capability < 100 ? 0x210 : 0x380; }

typedef struct {
    Variable items[256];
    size_t count;
} Variables;

static void add_shared(Kernel *kernel, Variable shared) {
    kernel->shared = ROUND_UP(kernel->shared, shared.alignment) + shared.size;
}

/* `shared` holds the module's shared variables. Those that only a callee uses are not counted. */
static CUresult parse_kernel(Token *token, int capability, const Variables *shared, Image *image) {
    Kernel *kernel = add_kernel(image, token->text, token->length);
    kernel->registers = 32; /* only an assembler could tell */
    advance(token);
    if (accept(token, "(")) {
        for (size_t start = first_param(capability); accept(token, ".param"); accept(token, ",")) {
            Variable param = variable(token);
            size_t offset = ROUND_UP(start + kernel->param_bytes, param.alignment) - start;
            REQUIRE(param.size < 32768, INVALID_PTX);
            set_param(kernel, kernel->param_count, (Param){offset, param.size});
        }
        REQUIRE(accept(token, ")"), INVALID_PTX);
    }
    while (!accept(token, "{")) {
        REQUIRE(token->length, INVALID_PTX);
        if (is(token, ";")) { /* only a prototype; the definition follows */
            image->kernels = kernel->next;
            kernel->next = NULL;
            free_image(&(Image){.kernels = kernel});
            return CUDA_SUCCESS;
        }
        if (accept(token, ".maxntid") || accept(token, ".reqntid")) {
            unsigned block[3];
            dimensions(token, block);
            kernel->thread_bound = block[0] * block[1] * block[2];
        } else if (accept(token, ".reqnctapercluster")) dimensions(token, kernel->cluster);
        else advance(token);
    }
    bool counted[COUNT(shared->items)] = {0};
    for (int depth = 1; depth; advance(token)) {
        if (accept(token, ".shared")) add_shared(kernel, variable(token));
        if (accept(token, ".local")) kernel->local += variable(token).size;
        REQUIRE(token->length, INVALID_PTX);
        depth += is(token, "{") - is(token, "}");
        for (size_t i = 0; i < shared->count; i++) {
            Token name = shared->items[i].name;
            if (counted[i] || name.length != token->length || memcmp(name.text, token->text, name.length)) continue;
            counted[i] = true;
            add_shared(kernel, shared->items[i]);
        }
    }
    return CUDA_SUCCESS;
}

/* PTX 9.1 came with CUDA 13.1, and so on, except that 8.6 to 8.8 came with 12.7 to 12.9. */
int ptx_driver(int major, int minor) { return (major + 4) * 1000 + (minor + (major == 8 && minor >= 6)) * 10; }

CUresult parse_ptx(const char *text, int capability, Image *image) {
    Token token = {image->text = strdup(text), 0};
    int major, minor, depth = 0;
    advance(&token);
    REQUIRE(accept(&token, ".version") && sscanf(token.text, "%2d.%2d", &major, &minor) == 2, INVALID_PTX);
    advance(&token);
    REQUIRE(accept(&token, ".target") && !strncmp(token.text, "sm_", 3), INVALID_PTX);
    char last = token.text[token.length - 1];
    image->target = (Target){true, atoi(token.text + 3), last == 'a' || last == 'f' ? last : 0};
    image->least_driver = ptx_driver(major, minor);

    Variables shared = {0};
    while (token.length) {
        if (!depth && accept(&token, ".entry")) {
            TRY(parse_kernel(&token, capability, &shared, image));
        } else if (!depth && accept(&token, ".global")) {
            parse_global(&token, false, image);
        } else if (!depth && accept(&token, ".const")) {
            parse_global(&token, true, image);
        } else if (!depth && accept(&token, ".func")) {
            parse_function_name(&token, image);
        } else if (!depth && accept(&token, ".shared")) {
            Variable found = variable(&token);
            if (found.size && shared.count < COUNT(shared.items)) shared.items[shared.count++] = found;
        } else {
            depth += (is(&token, "{") || is(&token, "(")) - (is(&token, "}") || is(&token, ")"));
            REQUIRE(depth >= 0, INVALID_PTX);
            advance(&token);
        }
    }
    REQUIRE(!depth, INVALID_PTX);
    return CUDA_SUCCESS;
}
