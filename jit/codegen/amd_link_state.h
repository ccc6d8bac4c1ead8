/* What the parts of the AMD linker share: one input object, and the sections and symbols of the output. */
#ifndef HL_CODEGEN_AMD_LINK_STATE_H
#define HL_CODEGEN_AMD_LINK_STATE_H

#include "base/arena.h"

#include <elf.h>

/* The output's own sections, in the order of the file. The debug sections of the input follow them. */
typedef enum hl_link_role {
    HL_LINK_NOTE,
    HL_LINK_DYNSYM,
    HL_LINK_GNU_HASH,
    HL_LINK_HASH,
    HL_LINK_DYNSTR,
    HL_LINK_RELA_DYN,
    HL_LINK_RODATA,
    HL_LINK_TEXT,
    HL_LINK_DYNAMIC,
    HL_LINK_GOT,
    HL_LINK_RELRO_PADDING,
    HL_LINK_DATA,
    HL_LINK_BSS,
    HL_LINK_SYMTAB,
    HL_LINK_SHSTRTAB,
    HL_LINK_STRTAB,
    HL_LINK_ROLE_COUNT
} hl_link_role;

/* The relocations of LLVM's AMDGPUUsage page that a code object can need. */
enum {
    HL_RELOC_NONE = 0,
    HL_RELOC_ABS64 = 3,
    HL_RELOC_REL32 = 4,
    HL_RELOC_REL64 = 5,
    HL_RELOC_ABS32 = 6,
    HL_RELOC_GOTPCREL = 7,
    HL_RELOC_GOTPCREL32_LO = 8,
    HL_RELOC_GOTPCREL32_HI = 9,
    HL_RELOC_REL32_LO = 10,
    HL_RELOC_REL32_HI = 11
};

typedef struct hl_link_section {
    const char *name;
    Elf64_Shdr header;
    bool used;      /* it is written even if empty */
    uint16_t index; /* in the file's section table; 0 if it is left out */
} hl_link_section;

/* A section of the input, and where it goes. */
typedef struct hl_link_input {
    const char *name;
    Elf64_Shdr header;
    const uint8_t *bytes;
    hl_link_section *home; /* NULL if it is dropped */
    uint64_t offset;       /* in its home */
} hl_link_input;

typedef struct hl_link_symbol {
    const char *name;
    Elf64_Sym entry;       /* the value counts from the start of `home` */
    hl_link_section *home; /* NULL for an absolute symbol */
    bool listed;           /* in .symtab */
    uint32_t got_slot;     /* counted from 1; 0 if it has none */
    uint32_t dynamic_name; /* in .dynstr */
    uint32_t gnu_hash;
} hl_link_symbol;

typedef struct hl_link_relocation {
    const hl_link_input *section;
    uint64_t offset;
    uint32_t type;
    hl_link_symbol *symbol;
    int64_t addend;
} hl_link_relocation;

typedef struct hl_linker {
    hl_arena arena;
    Elf64_Ehdr header;
    hl_link_input *inputs;
    uint32_t input_count;
    hl_link_section *sections; /* one for each role, then the debug sections */
    uint32_t section_count;
    hl_link_symbol *symbols; /* the input's, then _DYNAMIC */
    uint32_t symbol_count;
    HL_LIST(hl_link_symbol *) exports; /* in the order of .dynsym, without its null entry */
    HL_LIST(hl_link_relocation) relocations;
    uint32_t got_slots;
    uint8_t *image; /* the output, once it is laid out */
} hl_linker;

static inline uint64_t hl_link_address(const hl_link_symbol *symbol) {
    return symbol->entry.st_value + (symbol->home ? symbol->home->header.sh_addr : 0);
}
static inline uint64_t hl_link_got_address(const hl_linker *l, const hl_link_symbol *symbol) {
    return l->sections[HL_LINK_GOT].header.sh_addr + (symbol->got_slot - 1) * sizeof(Elf64_Addr);
}
static inline bool hl_link_is_exported(const hl_link_symbol *symbol) { return ELF64_ST_BIND(symbol->entry.st_info) != STB_LOCAL; }
static inline bool hl_link_uses_got(uint32_t type) { return type >= HL_RELOC_GOTPCREL && type <= HL_RELOC_GOTPCREL32_HI; }
static inline size_t hl_link_relocation_bytes(uint32_t type) { return type == HL_RELOC_ABS64 || type == HL_RELOC_REL64 ? 8 : 4; }
static inline void *hl_link_bytes(const hl_linker *l, hl_link_role role) { return l->image + l->sections[role].header.sh_offset; }

/* Checks the object, gives each of its sections a home, and resolves its symbols and relocations. */
void hl_link_read(hl_linker *l, const uint8_t *object, size_t size);
/* The tables that a loader reads: symbols, their hashes, .dynamic and .rela.dyn. The sizes are needed for the layout, and the
 * contents need the layout. */
void hl_link_size_tables(hl_linker *l);
void hl_link_write_tables(hl_linker *l);

#endif
