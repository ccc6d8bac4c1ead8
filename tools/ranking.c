#include "ranking.h"

#include <math.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { MAX_LINE = 512, USUAL_COLUMNS = 80 };

static const haul_trial_info *info_at(const search *of, uint32_t rank) {
    return haul_trial_get_info(haul_tuner_trial(of->tuner, rank));
}
static bool has_passed(const haul_trial_info *info) {
    return info->outcome == HAUL_OUTCOME_TIMED || info->outcome == HAUL_OUTCOME_UNTIMED;
}
static bool is_timed(const haul_trial_info *info) { return info && info->outcome == HAUL_OUTCOME_TIMED; }
static value_text value_of(const search *of, const haul_trial_info *info, uint32_t i) {
    return axis_spell(&of->space->axes[i], info->values[i]);
}

/* Progress */

void end_progress(void) {
    if (is_terminal(stderr)) fputs("\r\033[K", stderr);
}

void print_progress(const search *of, const haul_trial *trial) {
    const haul_trial_info *info = haul_trial_get_info(trial), *best = info_at(of, 0);
    uint32_t most = of->space->fixed.tune.max_trials;
    char line[MAX_LINE], time[32] = "", record[32] = "";
    if (is_timed(info)) snprintf(time, sizeof time, " at %.4g ms", info->ms);
    if (is_timed(best)) snprintf(record, sizeof record, " best %.4g ms;", best->ms);
    snprintf(line, sizeof line, "[%u/%.0f]%s %s%s: %s", haul_tuner_trial_count(of->tuner),
             fmin(space_size(of->space), most ? most : INFINITY), record, haul_outcome_name(info->outcome), time, info->label);
    if (!is_terminal(stderr)) {
        if (!info->is_recalled) fprintf(stderr, "%s\n", line);
        return;
    }
    struct winsize window = {0};
    int columns = ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col ? window.ws_col : USUAL_COLUMNS;
    fprintf(stderr, "\r%.*s\033[K", columns - 1, line);
}

void warn_of_losses(const search *of) {
    const haul_station_info *station = NULL;
    for (uint32_t i = 0; (station = haul_tuner_station(of->tuner, i)); i++) {
        if (!*station->loss) continue;
        print_in(YELLOW, stderr, "haul: warning: ");
        print_in(PLAIN, stderr, "the search went on without %s: %s\n", station->name, station->loss);
    }
}

/* The table */

/* A setting with one value gets no column. */
static int column_width(const axis *of) {
    size_t width = strlen(of->name);
    for (uint32_t i = 0; i < of->count; i++)
        if (strlen(axis_spell(of, of->values[i]).text) > width) width = strlen(axis_spell(of, of->values[i]).text);
    return of->count > 1 ? (int)width : 0;
}

static void print_heading(const search *of, bool has_times) {
    if (has_times) print_in(BOLD, stdout, "RANK  %10s  VS BEST  RUNS  ", "MS");
    for (const axis *each = of->space->axes; each < of->space->axes + of->space->count; each++)
        if (column_width(each)) print_in(BOLD, stdout, "%*s  ", column_width(each), each->name);
    print_in(BOLD, stdout, "OUTCOME");
    putchar('\n');
}

static void print_row(const search *of, uint32_t rank, bool has_times) {
    const haul_trial_info *info = info_at(of, rank), *best = info_at(of, 0);
    if (is_timed(info))
        printf("%4u  %10.4g  %7.2f  %4u  ", rank + 1, info->ms, best->ms > 0 ? info->ms / best->ms : 1, info->repetitions);
    else if (has_times) printf("%4s  %10s  %7s  %4s  ", "-", "-", "-", "-");
    for (uint32_t i = 0; i < of->space->count; i++)
        if (column_width(&of->space->axes[i])) printf("%*s  ", column_width(&of->space->axes[i]), value_of(of, info, i).text);
    bool is_harmless = info->outcome <= HAUL_OUTCOME_UNFIT || info->outcome == HAUL_OUTCOME_DROPPED;
    colour shade = has_passed(info) ? GREEN : is_harmless ? YELLOW : RED;
    print_in(shade, stdout, "%s", has_passed(info) ? "right" : haul_outcome_name(info->outcome));
    if (*info->reason) print_in(PLAIN, stdout, ": %.*s", (int)strcspn(info->reason, "\n"), info->reason);
    puts(has_passed(info) && info->is_checked ? ", checked" : "");
}

static void print_stations(const search *of) {
    const haul_station_info *station = NULL;
    for (uint32_t i = 0; haul_tuner_station(of->tuner, 1) && (station = haul_tuner_station(of->tuner, i)); i++) {
        printf("%s had %u of the runs", station->name, station->runs);
        if (i && station->scale > 0) printf(", and its times were scaled by %.3f", station->scale);
        puts(".");
    }
}

static void print_summary(const search *of) {
    uint32_t count = haul_tuner_trial_count(of->tuner), passed = 0, recalled = 0, dropped = 0;
    for (uint32_t rank = 0; rank < count; rank++) {
        passed += has_passed(info_at(of, rank));
        recalled += info_at(of, rank)->is_recalled;
        dropped += info_at(of, rank)->outcome == HAUL_OUTCOME_DROPPED;
    }
    print_in(PLAIN, stdout, "\n%s on %s (%s): %u of %u candidates passed, against %s.\n", of->kernel, of->device->id,
             of->device->name, passed, count, of->reference);
    const char *record = haul_tuner_record_path(of->tuner);
    print_stations(of);
    if (dropped) printf("%u spilled or could not be resident; --no-drops times those too.\n", dropped);
    if (recalled) printf("%u came from the record; --fresh tries them again.\n", recalled);
    if (record)
        print_in(PLAIN, stdout, "%s %s\n", of->was_stopped ? "Stopped. The same command resumes from" : "The record is", record);
    if (of->device->backend == HAUL_BACKEND_CPU) puts("The CPU device validates candidates, but it cannot rank them for a GPU.");
    if (!is_timed(haul_trial_get_info(of->best))) return;
    print_in(GREEN, stdout, "best");
    putchar(':');
    for (uint32_t i = 0; i < of->space->count; i++)
        printf(" -D %s=%s", of->space->axes[i].name, value_of(of, info_at(of, 0), i).text);
    putchar('\n');
}

void print_ranking(const search *of) {
    if (!haul_tuner_trial_count(of->tuner)) return;
    bool has_times = is_timed(info_at(of, 0));
    print_heading(of, has_times);
    for (uint32_t rank = 0; rank < haul_tuner_trial_count(of->tuner); rank++) print_row(of, rank, has_times);
    print_summary(of);
}

/* CSV and JSON */

/* A spreadsheet takes a cell that begins with one of these signs for a formula, even in quotes, unless an apostrophe comes first.
 */
static void write_text_cell(FILE *to, const char *text) {
    char first = text[strspn(text, " \t\r\n")];
    fputs(first && strchr("=+-@", first) ? "\"'" : "\"", to);
    for (const char *at = text; *at; at++) fprintf(to, *at == '"' ? "\"%c" : "%c", *at);
    fputc('"', to);
}

char *ranking_as_csv(const search *of) {
    text_stream out;
    text_stream_open(&out);
    fputs("rank,", out.file);
    for (uint32_t i = 0; i < of->space->count; i++) fprintf(out.file, "%s,", of->space->axes[i].name);
    fputs("outcome,ms,repetitions,checked,recalled,reason\n", out.file);
    const haul_trial_info *info = NULL;
    for (uint32_t rank = 0; (info = info_at(of, rank)); rank++) {
        if (is_timed(info)) fprintf(out.file, "%u", rank + 1);
        for (uint32_t i = 0; i < of->space->count; i++) fprintf(out.file, ",%s", value_of(of, info, i).text);
        fprintf(out.file, ",%s,", haul_outcome_name(info->outcome));
        if (is_timed(info)) fprintf(out.file, "%.6g", info->ms);
        fprintf(out.file, ",%u,%s,%s,", info->repetitions, info->is_checked ? "true" : "false",
                info->is_recalled ? "true" : "false");
        write_text_cell(out.file, info->reason);
        fputc('\n', out.file);
    }
    return text_stream_close(&out);
}

static void print_trial_json(const search *of, const char *key, const haul_trial_info *info) {
    json_open(key, '{');
    json_open("settings", '{');
    for (uint32_t i = 0; i < of->space->count; i++) {
        const axis *each = &of->space->axes[i];
        if (each->is_bool) json_bool(each->name, info->values[i]);
        else json_int(each->name, info->values[i]);
    }
    json_close('}');
    json_string("outcome", haul_outcome_name(info->outcome));
    if (is_timed(info)) json_double("ms", info->ms);
    json_int("repetitions", info->repetitions);
    json_bool("checked", info->is_checked);
    json_bool("recalled", info->is_recalled);
    if (*info->reason) json_string("reason", info->reason);
    json_close('}');
}

void print_ranking_json(const search *of, exit_status status, const char *error) {
    const char *record = haul_tuner_record_path(of->tuner);
    json_open(NULL, '{');
    json_int("exit_status", status);
    if (error) json_string("error", error);
    json_string("kernel", of->kernel);
    json_string("device", of->device->id);
    json_string("target", of->device->target);
    json_string("reference", of->reference);
    if (record) json_string("record", record);
    json_bool("stopped", of->was_stopped);
    json_bool("ranked", is_timed(info_at(of, 0)));
    if (is_timed(info_at(of, 0))) print_trial_json(of, "best", info_at(of, 0));
    json_open("devices", '[');
    const haul_station_info *station = NULL;
    for (uint32_t i = 0; (station = haul_tuner_station(of->tuner, i)); i++) {
        json_open(NULL, '{');
        json_string("id", station->name);
        json_int("runs", station->runs);
        if (station->scale > 0) json_double("scale", station->scale);
        if (*station->loss) json_string("loss", station->loss);
        json_close('}');
    }
    json_close(']');
    json_open("trials", '[');
    for (uint32_t rank = 0; rank < haul_tuner_trial_count(of->tuner); rank++) print_trial_json(of, NULL, info_at(of, rank));
    json_close(']');
    json_close('}');
}
