#include "frame/listing.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static void *allocated(void *memory) {
    if (!memory) bench_fail("out of memory");
    return memory;
}

/* Runs a script with the input's path in $input, and an empty file's in $scratch. NULL if a tool is missing. */
static char *output_of_tools(const char *script, blob input) {
    enum { NOT_FOUND = 127 };
    int file = memory_file(input.data, input.size), scratch = memory_file("", 0);
    char command[512], *output = NULL;
    snprintf(command, sizeof command,
             "PATH=\"$PATH:${CUDA_HOME:-/usr/local/cuda}/bin\" input=/dev/fd/%d scratch=/dev/fd/%d; { %s; } 2>&1", file, scratch,
             script);
    FILE *tools = popen(command, "r");
    if (!tools || getdelim(&output, &(size_t){0}, '\0', tools) < 0) bench_fail("no output from: %s", script);
    int status = pclose(tools);
    close(file);
    close(scratch);
    if (status == 0) return output;
    if (!WIFEXITED(status) || WEXITSTATUS(status) != NOT_FOUND) bench_fail("%s: %.2000s", script, output);
    free(output);
    return NULL;
}

char *sass_of_cubin(blob cubin) { return output_of_tools("nvdisasm -c -ndf $input", cubin); }

char *sass_of_ptx(blob ptx) {
    return output_of_tools("ptxas -v -arch=$(sed -n 's/^.target \\([a-z_0-9]*\\).*/\\1/p' $input) -o $scratch $input && "
                           "nvdisasm -c -ndf $scratch",
                           ptx);
}

int occurrences(const char *text, const char *words) {
    int count = 0;
    for (; (text = strstr(text, words)); text += strlen(words)) count++;
    return count;
}

enum { NOWHERE = -1 };
enum { AFTER = 1, BEFORE = 2, ROUND = AFTER | BEFORE };

/* A label or an instruction. */
typedef struct line {
    const char *text;
    int next[2];
    int reach; /* how it lies to the instruction that is being tried */
} line;

static bool begins(const char *text, const char *prefix) { return strncmp(text, prefix, strlen(prefix)) == 0; }
static bool is_label(const char *text) { return *text == '.'; }

/* Cuts a line down to its label or instruction, or returns NULL. A SASS instruction follows its address in a comment, and an AMD
 * one begins with its unit and an underscore. */
static const char *trimmed(char *text) {
    text[strcspn(text, ";")] = '\0';
    if (begins(text, ".L") && strchr(text, ':')) return text;
    bool has_tab = *text == '\t';
    text += strspn(text, " \t");
    char *address_end = begins(text, "/*") ? strstr(text, "*/") : NULL;
    if (address_end) return address_end + 2 + strspn(address_end + 2, " ");
    size_t unit = strspn(text, "abcdefghijklmnopqrstuvwxyz");
    return has_tab && unit && text[unit] == '_' ? text : NULL;
}

static int target_of(const line *lines, int count, const char *instruction) {
    const char *label = strstr(instruction, "BRA") || strstr(instruction, "branch") ? strstr(instruction, ".L") : NULL;
    size_t length = label ? strcspn(label, " )") : 0;
    for (int i = 0; label && i < count; i++)
        if (strncmp(lines[i].text, label, length) == 0 && lines[i].text[length] == ':') return i;
    return NOWHERE;
}

static void link_lines(line *lines, int count) {
    for (int i = 0; i < count; i++) {
        const char *text = lines[i].text;
        bool leaves = begins(text, "BRA `") || begins(text, "EXIT") || begins(text, "s_branch") || begins(text, "s_endpgm");
        lines[i].next[0] = leaves || i + 1 == count ? NOWHERE : i + 1;
        lines[i].next[1] = target_of(lines, count, text);
    }
}

/* Marks what can be reached from `start`, and what can reach it. */
static void spread(line *lines, int count, int start) {
    for (int i = 0; i < count; i++) lines[i].reach = 0;
    for (bool changed = true; changed;) {
        changed = false;
        for (int i = 0; i < 2 * count; i++) {
            int from = i < count ? i : 2 * count - 1 - i;
            for (int way = 0; way < 2; way++) {
                int to = lines[from].next[way];
                if (to == NOWHERE) continue;
                int after = (from == start ? AFTER : lines[from].reach & AFTER) & ~lines[to].reach;
                int before = (to == start ? BEFORE : lines[to].reach & BEFORE) & ~lines[from].reach;
                lines[to].reach |= after;
                lines[from].reach |= before;
                changed |= after || before;
            }
        }
    }
}

/* The instructions that are marked ROUND. */
static char *text_of_loop(const line *lines, int count, size_t room) {
    char *loop = allocated(calloc(room + 1, 1)), *end = loop;
    for (int i = 0; i < count; i++)
        if (lines[i].reach == ROUND && !is_label(lines[i].text)) end = stpcpy(stpcpy(end, lines[i].text), "\n");
    return loop;
}

/* Marks `head`, and what reaches `tail` without passing it. False if the kernel's start does, for then they make no loop. */
static bool mark_back_to(line *lines, int count, int head, int tail) {
    for (int i = 0; i < count; i++) lines[i].reach = i == head || i == tail ? ROUND : 0;
    for (bool changed = true; changed;) {
        changed = false;
        for (int from = count; from--;)
            for (int way = 0; way < 2 && !lines[from].reach; way++) {
                int to = lines[from].next[way];
                if (to == NOWHERE || to == head || !lines[to].reach) continue;
                lines[from].reach = ROUND;
                changed = true;
            }
    }
    return !lines[0].reach;
}

/* Cuts `text` into its linked lines. Free them. */
static line *lines_of(char *text, int *out_count) {
    line *lines = allocated(calloc((size_t)occurrences(text, "\n") + 1, sizeof *lines));
    char *rest = NULL;
    int count = 0;
    for (text = strtok_r(text, "\n", &rest); text; text = strtok_r(NULL, "\n", &rest))
        if ((lines[count].text = trimmed(text))) count++;
    link_lines(lines, count);
    *out_count = count;
    return lines;
}

/* Nothing leads on from the straight code around each such instruction. */
static void cut_off(line *lines, int count, const char *instruction) {
    for (int i = 0; i < count; i++) {
        if (!strstr(lines[i].text, instruction)) continue;
        while (i + 1 < count && lines[i].next[1] == NOWHERE && !is_label(lines[i + 1].text)) i++;
        lines[i].next[0] = lines[i].next[1] = NOWHERE;
    }
}

static double length_for_each(const char *loop, const char *marker) {
    return (double)occurrences(loop, "\n") / occurrences(loop, marker);
}

char *find_steady_loop(const char *listing, const char *marker, const char *needed, const char *rare) {
    char *copy = allocated(strdup(listing)), *best = NULL;
    int count = 0;
    line *lines = lines_of(copy, &count);
    if (rare) cut_off(lines, count, rare);
    for (int i = 0; i < 2 * count; i++) {
        int tail = i / 2, head = lines[tail].next[i % 2];
        if (head == NOWHERE || !is_label(lines[head].text) || !mark_back_to(lines, count, head, tail)) continue;
        char *loop = text_of_loop(lines, count, strlen(listing) + 1);
        bool is_better = strstr(loop, marker) && strstr(loop, needed) &&
                         (!best || length_for_each(loop, marker) < length_for_each(best, marker));
        free(is_better ? best : loop);
        if (is_better) best = loop;
    }
    free(lines);
    free(copy);
    return best;
}

char *steady_loop_of(const char *listing, const char *marker, const char *needed, const char *rare) {
    char *loop = find_steady_loop(listing, marker, needed, rare);
    if (!loop) bench_fail("the machine code has no loop with %s in it", marker);
    return loop;
}

char *main_loop_of(const char *listing, const char *marker) {
    char *copy = allocated(strdup(listing)), *best = NULL;
    int count = 0, most = 0;
    line *lines = lines_of(copy, &count);
    for (int i = 0; i < count; i++) {
        if (lines[i].reach == ROUND || !strstr(lines[i].text, marker)) continue;
        spread(lines, count, i);
        char *loop = text_of_loop(lines, count, strlen(listing) + 1);
        int markers = occurrences(loop, marker);
        free(markers > most ? best : loop);
        if (markers > most) best = loop, most = markers;
    }
    free(lines);
    free(copy);
    if (!best) bench_fail("the machine code has no loop with %s in it", marker);
    return best;
}
