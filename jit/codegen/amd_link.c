/* Links one AMD object in memory: lays out its segments, applies its relocations and writes the headers. The layout is that of
 * `ld.lld -shared`, byte for byte in all that is loaded, because that is what ROCm's loaders are tested on. */
#include "codegen/amd_link.h"

#include "codegen/amd_link_state.h"

#include <string.h>

enum { PAGE = 0x1000, MAX_PROGRAM_HEADERS = 9 };

/* The sections `first` to `last` make one PT_LOAD. */
typedef struct segment {
    hl_link_role first, last;
    Elf64_Word flags;
} segment;

static const segment segments[] = {
    {HL_LINK_NOTE, HL_LINK_RODATA, PF_R},
    {HL_LINK_TEXT, HL_LINK_TEXT, PF_R | PF_X},
    {HL_LINK_DYNAMIC, HL_LINK_RELRO_PADDING, PF_R | PF_W},
    {HL_LINK_DATA, HL_LINK_BSS, PF_R | PF_W},
};

static uint64_t align_up(uint64_t value, uint64_t alignment) { return (value + alignment - 1) & ~(alignment - 1); }

/* A program header over those of the sections `first` to `last` that are written; its type is PT_NULL if none is. */
static Elf64_Phdr cover(const hl_linker *l, Elf64_Word type, segment range, uint64_t alignment) {
    Elf64_Phdr header = {0};
    for (const hl_link_section *s = &l->sections[range.first]; s <= &l->sections[range.last]; s++) {
        if (!s->used) continue;
        if (header.p_type == PT_NULL)
            header = (Elf64_Phdr){type, range.flags, s->header.sh_offset, s->header.sh_addr, s->header.sh_addr, 0, 0, alignment};
        header.p_memsz = s->header.sh_addr + s->header.sh_size - header.p_vaddr;
        if (s->header.sh_type != SHT_NOBITS) header.p_filesz = header.p_memsz;
    }
    return header;
}

/* Their number does not depend on the layout, and so can be asked for before it. */
static uint32_t make_program_headers(const hl_linker *l, Elf64_Phdr *out) {
    Elf64_Phdr all[MAX_PROGRAM_HEADERS] = {
        {PT_PHDR, PF_R, sizeof(Elf64_Ehdr), sizeof(Elf64_Ehdr), sizeof(Elf64_Ehdr), 0, 0, 8},
        cover(l, PT_LOAD, segments[0], PAGE),
        cover(l, PT_LOAD, segments[1], PAGE),
        cover(l, PT_LOAD, segments[2], PAGE),
        cover(l, PT_LOAD, segments[3], PAGE),
        cover(l, PT_DYNAMIC, (segment){HL_LINK_DYNAMIC, HL_LINK_DYNAMIC, PF_R | PF_W}, 8),
        cover(l, PT_GNU_RELRO, (segment){HL_LINK_DYNAMIC, HL_LINK_RELRO_PADDING, PF_R}, 1),
        {.p_type = PT_GNU_STACK, .p_flags = PF_R | PF_W},
        cover(l, PT_NOTE, (segment){HL_LINK_NOTE, HL_LINK_NOTE, PF_R}, 4),
    };
    /* The first segment also holds the file's headers. */
    uint64_t first_end = all[1].p_vaddr + all[1].p_memsz;
    all[1] = (Elf64_Phdr){PT_LOAD, PF_R, 0, 0, 0, first_end, first_end, PAGE};
    uint32_t count = 0;
    for (uint32_t i = 0; i < MAX_PROGRAM_HEADERS; i++)
        if (all[i].p_type != PT_NULL) out[count++] = all[i];
    out[0].p_filesz = out[0].p_memsz = count * sizeof(Elf64_Phdr);
    return count;
}

/* The next free address and file offset. They stay congruent modulo the page size, so the file needs no padding to pages. */
typedef struct cursor {
    uint64_t address, offset;
} cursor;

static void lay_out_segment(hl_linker *l, const segment *range, cursor *at) {
    bool needs_page = range != segments;
    for (hl_link_section *s = &l->sections[range->first]; s <= &l->sections[range->last]; s++) {
        if (!s->used) continue;
        if (needs_page) at->address = align_up(at->address, PAGE) + at->address % PAGE;
        uint64_t address = align_up(at->address, s->header.sh_addralign);
        s->header.sh_addr = address;
        s->header.sh_offset = at->offset + (needs_page ? (address - at->offset) % PAGE : address - at->address);
        needs_page = false;
        if (s == &l->sections[HL_LINK_RELRO_PADDING]) {
            s->header.sh_size = align_up(address, PAGE) - address;
            continue;
        }
        at->address = address + s->header.sh_size;
        if (s->header.sh_type != SHT_NOBITS) at->offset = s->header.sh_offset + s->header.sh_size;
    }
}

static void number_sections(hl_linker *l) {
    hl_link_section *names = &l->sections[HL_LINK_SHSTRTAB];
    names->used = l->sections[HL_LINK_RELRO_PADDING].used = true;
    names->header.sh_size = 1;
    l->header.e_shnum = 1;
    for (hl_link_section *s = l->sections; s < l->sections + l->section_count; s++) {
        if (!s->used) continue;
        s->index = l->header.e_shnum++;
        s->header.sh_name = (Elf64_Word)names->header.sh_size;
        names->header.sh_size += strlen(s->name) + 1;
    }
    l->header.e_shstrndx = names->index;
}

/* Returns the size of the file. HIP is given no size, and takes the file to end with its section table. */
static size_t lay_out(hl_linker *l) {
    number_sections(l);
    Elf64_Phdr program_headers[MAX_PROGRAM_HEADERS];
    l->header.e_type = ET_DYN;
    l->header.e_phoff = sizeof(Elf64_Ehdr);
    l->header.e_phentsize = sizeof(Elf64_Phdr);
    l->header.e_phnum = (Elf64_Half)make_program_headers(l, program_headers);

    uint64_t headers_end = l->header.e_phoff + l->header.e_phnum * sizeof(Elf64_Phdr);
    cursor at = {headers_end, headers_end};
    for (size_t i = 0; i < HL_COUNT(segments); i++) lay_out_segment(l, &segments[i], &at);
    for (hl_link_section *s = &l->sections[HL_LINK_SYMTAB]; s < l->sections + l->section_count; s++) {
        s->header.sh_offset = align_up(at.offset, s->header.sh_addralign);
        at.offset = s->header.sh_offset + s->header.sh_size;
    }
    l->header.e_shoff = align_up(at.offset, 8);
    return l->header.e_shoff + l->header.e_shnum * sizeof(Elf64_Shdr);
}

static uint8_t *bytes_of(const hl_linker *l, const hl_link_input *input) {
    return l->image + input->home->header.sh_offset + input->offset;
}

static void relocate(const hl_linker *l, const hl_link_relocation *r) {
    uint64_t value = (hl_link_uses_got(r->type) ? hl_link_got_address(l, r->symbol) : hl_link_address(r->symbol)) + r->addend;
    if (r->type != HL_RELOC_ABS32 && r->type != HL_RELOC_ABS64)
        value -= r->section->home->header.sh_addr + r->section->offset + r->offset;
    if (r->type == HL_RELOC_REL32_HI || r->type == HL_RELOC_GOTPCREL32_HI) value >>= 32;
    /* The hosts that ROCm runs on are little-endian, as the GPU is. */
    memcpy(bytes_of(l, r->section) + r->offset, &value, hl_link_relocation_bytes(r->type));
}

static void write_headers(const hl_linker *l) {
    memcpy(l->image, &l->header, sizeof l->header);
    make_program_headers(l, (Elf64_Phdr *)(l->image + l->header.e_phoff));
    Elf64_Shdr *table = (Elf64_Shdr *)(l->image + l->header.e_shoff);
    for (const hl_link_section *s = l->sections; s < l->sections + l->section_count; s++) {
        if (!s->used) continue;
        table[s->index] = s->header;
        memcpy((char *)hl_link_bytes(l, HL_LINK_SHSTRTAB) + s->header.sh_name, s->name, strlen(s->name) + 1);
    }
}

typedef struct link_job {
    hl_linker linker;
    const void *object;
    size_t size;
    hl_text *out;
} link_job;

static void link_object(void *context) {
    link_job *job = context;
    hl_linker *l = &job->linker;
    hl_link_read(l, job->object, job->size);
    hl_link_size_tables(l);
    size_t size = lay_out(l);
    l->image = HL_NEW(&l->arena, uint8_t, size);
    for (const hl_link_input *input = l->inputs; input < l->inputs + l->input_count; input++)
        if (input->home && input->bytes) memcpy(bytes_of(l, input), input->bytes, input->header.sh_size);
    for (uint32_t i = 0; i < l->relocations.count; i++) relocate(l, &l->relocations.items[i]);
    hl_link_write_tables(l);
    write_headers(l);
    hl_text_append(job->out, l->image, size);
    if (job->out->failed) hl_throw_memory(l->arena.escape);
}

haul_status hl_amd_link(const void *object, size_t size, hl_text *out, haul_diag **out_diag) {
    hl_escape escape = {0};
    link_job job = {.linker.arena.escape = &escape, .object = object, .size = size, .out = out};
    haul_status status = hl_try(&escape, link_object, &job, out_diag);
    hl_arena_release(&job.linker.arena);
    return status;
}
