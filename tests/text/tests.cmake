target_link_options(text_memory PRIVATE "LINKER:--wrap=hl_malloc,--wrap=hl_realloc,--wrap=hl_free")
