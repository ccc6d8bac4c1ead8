/* The tables that the AMD linker makes for the loader: both symbol tables, both hash tables, .dynamic and .rela.dyn. Where the
 * formats leave a choice, such as the number of buckets, it is lld's. */
#include "codegen/amd_link_state.h"

#include <string.h>

enum { BLOOM_BITS_PER_SYMBOL = 12, BLOOM_SHIFT = 26, GNU_HASH_HEADER_WORDS = 4, MAX_DYNAMIC_ENTRIES = 10, RELA_ENTRIES = 3 };

static uint32_t gnu_hash(const char *name) {
    uint32_t hash = 5381;
    for (; *name; name++) hash = hash * 33 + (uint8_t)*name;
    return hash;
}

static uint32_t sysv_hash(const char *name) {
    uint32_t hash = 0;
    for (; *name; name++) {
        hash = (hash << 4) + (uint8_t)*name;
        hash = (hash ^ (hash >> 24 & 0xf0)) & 0x0fffffff;
    }
    return hash;
}

static uint32_t bucket_count(const hl_linker *l) { return (uint32_t)hl_max(l->exports.count / 4, 1); }
static uint32_t bucket_of(const hl_linker *l, uint32_t export) { return l->exports.items[export]->gnu_hash % bucket_count(l); }

static uint32_t bloom_words(const hl_linker *l) {
    uint32_t words = 1;
    while (words <= l->exports.count * BLOOM_BITS_PER_SYMBOL / 64) words *= 2;
    return words;
}

/* .gnu.hash needs each bucket's symbols to be adjacent in .dynsym. */
static void sort_exports_by_bucket(hl_linker *l) {
    for (uint32_t i = 1; i < l->exports.count; i++)
        for (uint32_t j = i; j > 0 && bucket_of(l, j - 1) > bucket_of(l, j); j--) {
            hl_link_symbol *later = l->exports.items[j];
            l->exports.items[j] = l->exports.items[j - 1];
            l->exports.items[j - 1] = later;
        }
}

static uint32_t dynamic_entry_count(const hl_linker *l) { return MAX_DYNAMIC_ENTRIES - (l->got_slots ? 0 : RELA_ENTRIES); }

void hl_link_size_tables(hl_linker *l) {
    uint64_t size[HL_LINK_ROLE_COUNT] = {[HL_LINK_DYNSTR] = 1, [HL_LINK_STRTAB] = 1, [HL_LINK_SYMTAB] = sizeof(Elf64_Sym)};
    for (hl_link_symbol *symbol = l->symbols; symbol < l->symbols + l->symbol_count; symbol++) {
        if (!symbol->listed) continue;
        symbol->entry.st_name = (Elf64_Word)size[HL_LINK_STRTAB];
        size[HL_LINK_STRTAB] += strlen(symbol->name) + 1;
        size[HL_LINK_SYMTAB] += sizeof(Elf64_Sym);
        if (!hl_link_is_exported(symbol)) continue;
        symbol->dynamic_name = (uint32_t)size[HL_LINK_DYNSTR];
        size[HL_LINK_DYNSTR] += strlen(symbol->name) + 1;
        symbol->gnu_hash = gnu_hash(symbol->name);
        HL_PUSH(&l->arena, l->exports, symbol);
    }
    sort_exports_by_bucket(l);

    uint64_t exports = l->exports.count;
    size[HL_LINK_DYNSYM] = (exports + 1) * sizeof(Elf64_Sym);
    size[HL_LINK_GNU_HASH] =
        (GNU_HASH_HEADER_WORDS + bucket_count(l) + exports) * sizeof(uint32_t) + bloom_words(l) * sizeof(uint64_t);
    size[HL_LINK_HASH] = (2 + 2 * (exports + 1)) * sizeof(uint32_t);
    size[HL_LINK_RELA_DYN] = l->got_slots * sizeof(Elf64_Rela);
    size[HL_LINK_GOT] = l->got_slots * sizeof(Elf64_Addr);
    size[HL_LINK_DYNAMIC] = dynamic_entry_count(l) * sizeof(Elf64_Dyn);
    for (uint32_t role = 0; role < HL_LINK_ROLE_COUNT; role++) {
        l->sections[role].header.sh_size += size[role];
        l->sections[role].used |= size[role] > 0;
    }
}

/* Gives the symbol's entry, and writes its name at `name` in the string table `strings`. */
static Elf64_Sym write_symbol(const hl_linker *l, const hl_link_symbol *symbol, hl_link_role strings, uint32_t name) {
    memcpy((char *)hl_link_bytes(l, strings) + name, symbol->name, strlen(symbol->name) + 1);
    Elf64_Sym entry = symbol->entry;
    entry.st_name = name;
    entry.st_value = hl_link_address(symbol);
    entry.st_shndx = symbol->home ? symbol->home->index : SHN_ABS;
    return entry;
}

/* Appends the exported symbols or the others to the `count` entries of .symtab, and returns the new count. */
static uint32_t write_symtab_part(const hl_linker *l, bool exported, uint32_t count) {
    Elf64_Sym *table = hl_link_bytes(l, HL_LINK_SYMTAB);
    for (const hl_link_symbol *symbol = l->symbols; symbol < l->symbols + l->symbol_count; symbol++)
        if (symbol->listed && hl_link_is_exported(symbol) == exported)
            table[count++] = write_symbol(l, symbol, HL_LINK_STRTAB, symbol->entry.st_name);
    return count;
}

/* The loader fills each GOT entry from the symbol that its relocation names. */
static void write_dynsym_and_rela(const hl_linker *l) {
    Elf64_Sym *table = hl_link_bytes(l, HL_LINK_DYNSYM);
    Elf64_Rela *rela = hl_link_bytes(l, HL_LINK_RELA_DYN);
    for (uint32_t index = 1; index <= l->exports.count; index++) {
        const hl_link_symbol *symbol = l->exports.items[index - 1];
        table[index] = write_symbol(l, symbol, HL_LINK_DYNSTR, symbol->dynamic_name);
        if (symbol->got_slot) *rela++ = (Elf64_Rela){hl_link_got_address(l, symbol), ELF64_R_INFO(index, HL_RELOC_ABS64), 0};
    }
}

static void write_gnu_hash(const hl_linker *l) {
    uint32_t *header = hl_link_bytes(l, HL_LINK_GNU_HASH), words = bloom_words(l);
    memcpy(header, (uint32_t[GNU_HASH_HEADER_WORDS]){bucket_count(l), 1, words, BLOOM_SHIFT},
           GNU_HASH_HEADER_WORDS * sizeof *header);
    uint64_t *bloom = (uint64_t *)(header + GNU_HASH_HEADER_WORDS);
    uint32_t *buckets = (uint32_t *)(bloom + words), *chain = buckets + bucket_count(l);
    for (uint32_t i = 0; i < l->exports.count; i++) {
        uint32_t hash = l->exports.items[i]->gnu_hash, bucket = bucket_of(l, i);
        bloom[hash / 64 % words] |= 1ULL << hash % 64 | 1ULL << (hash >> BLOOM_SHIFT) % 64;
        if (!buckets[bucket]) buckets[bucket] = i + 1;
        bool ends_bucket = i + 1 == l->exports.count || bucket_of(l, i + 1) != bucket;
        chain[i] = (hash & ~1U) | ends_bucket;
    }
}

static void write_sysv_hash(const hl_linker *l) {
    uint32_t *header = hl_link_bytes(l, HL_LINK_HASH), count = l->exports.count + 1;
    header[0] = header[1] = count;
    uint32_t *buckets = header + 2, *chain = buckets + count;
    for (uint32_t index = 1; index < count; index++) {
        uint32_t *bucket = &buckets[sysv_hash(l->exports.items[index - 1]->name) % count];
        chain[index] = *bucket;
        *bucket = index;
    }
}

static void write_dynamic(const hl_linker *l) {
    const hl_link_section *s = l->sections;
    const Elf64_Dyn entries[MAX_DYNAMIC_ENTRIES] = {
        {DT_RELA, {s[HL_LINK_RELA_DYN].header.sh_addr}},
        {DT_RELASZ, {s[HL_LINK_RELA_DYN].header.sh_size}},
        {DT_RELAENT, {sizeof(Elf64_Rela)}},
        {DT_SYMTAB, {s[HL_LINK_DYNSYM].header.sh_addr}},
        {DT_SYMENT, {sizeof(Elf64_Sym)}},
        {DT_STRTAB, {s[HL_LINK_DYNSTR].header.sh_addr}},
        {DT_STRSZ, {s[HL_LINK_DYNSTR].header.sh_size}},
        {DT_GNU_HASH, {s[HL_LINK_GNU_HASH].header.sh_addr}},
        {DT_HASH, {s[HL_LINK_HASH].header.sh_addr}},
        {DT_NULL, {0}},
    };
    memcpy(hl_link_bytes(l, HL_LINK_DYNAMIC), entries + MAX_DYNAMIC_ENTRIES - dynamic_entry_count(l),
           s[HL_LINK_DYNAMIC].header.sh_size);
}

static void link_section_headers(hl_linker *l, uint32_t local_symbols) {
    static const hl_link_role links[][2] = {
        {HL_LINK_DYNSYM, HL_LINK_DYNSTR},   {HL_LINK_GNU_HASH, HL_LINK_DYNSYM}, {HL_LINK_HASH, HL_LINK_DYNSYM},
        {HL_LINK_RELA_DYN, HL_LINK_DYNSYM}, {HL_LINK_DYNAMIC, HL_LINK_DYNSTR},  {HL_LINK_SYMTAB, HL_LINK_STRTAB},
    };
    for (size_t i = 0; i < HL_COUNT(links); i++) l->sections[links[i][0]].header.sh_link = l->sections[links[i][1]].index;
    l->sections[HL_LINK_DYNSYM].header.sh_info = 1;
    l->sections[HL_LINK_SYMTAB].header.sh_info = local_symbols;
}

void hl_link_write_tables(hl_linker *l) {
    uint32_t local_symbols = write_symtab_part(l, false, 1);
    write_symtab_part(l, true, local_symbols);
    write_dynsym_and_rela(l);
    write_gnu_hash(l);
    write_sysv_hash(l);
    write_dynamic(l);
    link_section_headers(l, local_symbols);
}
