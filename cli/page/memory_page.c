#include "page/memory_page.h"

#include "arguments/shapes.h"
#include "base/file.h"
#include "output/report.h"
#include "page/arena_picture.h"
#include "page/html.h"
#include "page/style.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum {
    MOST_PEAK_ROWS = 12
};

typedef struct Page {
    FILE *file;
    const PageSubject *subject;
    const thimble_engine_info *info;
    ArenaMap map;
} Page;

static double percent(int64_t part, int64_t whole) {
    return whole > 0 ? 100 * (double)part / (double)whole : 0;
}

static void text_cell(FILE *file, const char *text) {
    fputs("<td>", file);
    html_text(file, text);
    fputs("</td>", file);
}

static void size_cell(FILE *file, int64_t bytes) {
    fprintf(file, "<td class=\"number\">%s</td>", size_text(bytes).text);
}

static void write_head(const Page *page) {
    FILE *file = page->file;
    fputs("<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
          "<meta name=\"viewport\" content=\"width=device-width\">\n"
          "<meta http-equiv=\"Content-Security-Policy\" "
          "content=\"default-src 'none'; style-src 'unsafe-inline'\">\n<title>",
          file);
    html_text(file, page->subject->engine_path);
    fprintf(file, ": memory</title>\n<style>\n%s</style>\n<h1>", PAGE_STYLE);
    html_text(file, page->subject->engine_path);
    fprintf(file, " takes %s</h1>\n", size_text(page->map.memory.total).text);
}

static void write_setting(const Page *page) {
    FILE *file = page->file;
    const thimble_engine_info *info = page->info;
    fprintf(file, "<p>%s", device_name(info));
    if (info->device == THIMBLE_DEVICE_CUDA) {
        fprintf(file, " sm_%d", info->architectures[0]);
    } else {
        fprintf(file, " with %d thread%s", page->subject->threads,
                page->subject->threads == 1 ? "" : "s");
    }
    fprintf(file, ", %s", precision_name(info));
    for (int i = 0; i < info->input_count; i++) {
        fputs(", <code>", file);
        html_text(file, info->inputs[i].name);
        fprintf(file, "=%s</code>", written_shape(&page->subject->input_shapes[i]).text);
    }
    if (info->budget != 0) {
        fprintf(file, ", built for a budget of %s", size_text(info->budget).text);
    }
    fputs(".</p>\n", file);
}

static void write_part(const Page *page, const char *name, int64_t bytes, const char *meaning) {
    fprintf(page->file, "<tr><th>%s</th>", name);
    size_cell(page->file, bytes);
    fprintf(page->file,
            "<td class=\"bar\"><div class=\"tensor\" style=\"width: %.1f%%\"></div></td>"
            "<td>%s</td></tr>\n",
            percent(bytes, page->map.memory.total), meaning);
}

static void write_breakdown(const Page *page) {
    const thimble_memory *memory = &page->map.memory;
    fputs("<table id=\"breakdown\">\n", page->file);
    write_part(page, "weights", memory->weights, "those that stay in memory");
    write_part(page, "code", memory->code, "GPU kernels");
    write_part(page, "activations", memory->activations, "the arena, drawn below");
    if (memory->states > 0) {
        write_part(page, "states", memory->states, "kept from run to run");
    }
    write_part(page, "io", memory->io, "Thimble's copies of inputs and outputs");
    write_part(page, "bookkeeping", memory->bookkeeping, "the plan and the context");
    char split[128];
    snprintf(split, sizeof split, "host %s, device %s; the process and the driver come on top",
             size_text(memory->host).text, size_text(memory->device).text);
    write_part(page, "total", memory->total, split);
    fputs("</table>\n", page->file);
    if (memory->streamed > 0) {
        fprintf(page->file, "<p>Each run reads %s of weights from the file.</p>\n",
                size_text(memory->streamed).text);
    }
}

static void write_key(FILE *file, const char *class, const char *meaning) {
    fprintf(file, "<span><span class=\"key %s\"></span>%s</span>\n", class, meaning);
}

static void write_arena(const Page *page) {
    FILE *file = page->file;
    fprintf(file,
            "<h2>The arena</h2>\n<p>%d buffers over %d steps. Time runs across and addresses up; "
            "the line is the sum of the live bytes. Point at a box or a gap for its name.</p>\n",
            page->map.buffer_count, page->map.step_count);
    draw_arena(file, &page->map);
    fputs("<p class=\"legend\">", file);
    write_key(file, "tensor", "tensor");
    write_key(file, "at-peak", "tensor that is live at the peak");
    write_key(file, "scratch", "threads' scratch");
    write_key(file, "streamed", "streamed weights");
    write_key(file, "repeated", "steps that repeat, a part at a time");
    fputs("</p>\n", file);
}

static int largest_first(const void *a, const void *b) {
    const thimble_buffer_info *first = a;
    const thimble_buffer_info *second = b;
    if (first->bytes != second->bytes) {
        return first->bytes > second->bytes ? -1 : 1;
    }
    return (first->offset > second->offset) - (first->offset < second->offset);
}

static void write_peak_buffer(const Page *page, const thimble_buffer_info *buffer) {
    fputs("<tr>", page->file);
    size_cell(page->file, buffer->bytes);
    fprintf(page->file, "<td class=\"word\">%s</td>", buffer_kind(buffer));
    text_cell(page->file, buffer->name);
    text_cell(page->file, page->map.steps[buffer->last_step].name);
    fprintf(page->file, "<td class=\"number\">%d to %d</td></tr>\n", buffer->first_step,
            buffer->last_step);
}

// The buffers are sorted.
static void write_peak(const Page *page) {
    FILE *file = page->file;
    const ArenaMap *map = &page->map;
    const thimble_step_info *peak = &map->steps[map->peak_step];
    fprintf(file, "<h2>The peak</h2>\n<p>%s is live at step %d, <code>",
            size_text(peak->live_bytes).text, map->peak_step);
    html_text(file, peak->name);
    fprintf(file, "</code>. No layout of these buffers can be smaller; this one adds %.1f%%.</p>\n",
            percent(map->memory.activations - peak->live_bytes, peak->live_bytes));
    fputs("<table id=\"peak\">\n<tr><th class=\"number\">Size</th><th>Kind</th><th>Made by</th>"
          "<th>Kept until</th><th class=\"number\">Steps</th></tr>\n",
          file);
    int count = 0;
    int64_t rest = 0;
    for (int i = 0; i < map->buffer_count; i++) {
        if (!buffer_is_live(&map->buffers[i], map->peak_step)) {
            continue;
        }
        if (count++ < MOST_PEAK_ROWS) {
            write_peak_buffer(page, &map->buffers[i]);
        } else {
            rest += map->buffers[i].bytes;
        }
    }
    if (rest > 0) {
        fputs("<tr>", file);
        size_cell(file, rest);
        fprintf(file, "<td colspan=\"4\">in %d smaller ones</td></tr>\n", count - MOST_PEAK_ROWS);
    }
    fputs("</table>\n", file);
}

static void write_saving(const Page *page, const char *option, int64_t bytes, const char *how) {
    fprintf(page->file, "<tr><th><code>%s</code></th>", option);
    size_cell(page->file, bytes);
    fprintf(page->file, "<td class=\"number\">%.0f%%</td><td>%s</td></tr>\n",
            percent(bytes, page->map.memory.total), how);
}

static void write_banding(const Page *page) {
    const ArenaMap *map = &page->map;
    int64_t limit = map->steps[map->peak_step].live_bytes / 2;
    int steps_over = 0;
    for (int i = 0; i < map->step_count; i++) {
        steps_over += map->steps[i].live_bytes > limit;
    }
    char how[256];
    snprintf(how, sizeof how,
             "runs layers a part at a time; to halve the arena, the %d of %d steps that hold over "
             "%s must do so",
             steps_over, map->step_count, size_text(limit).text);
    write_saving(page, "--budget", map->memory.activations, how);
}

// The engine no longer has the model, so these are limits and not predictions.
static void write_savings(const Page *page) {
    const thimble_memory *memory = &page->map.memory;
    fputs("<h2>What could be saved</h2>\n<table id=\"savings\">\n<tr><th>Build option</th>"
          "<th class=\"number\">At most</th><th class=\"number\">Of the total</th><th>How</th>"
          "</tr>\n",
          page->file);
    if (page->info->precision == THIMBLE_PRECISION_INT8) {
        write_saving(page, "--precision int8", 0, "this engine already has it");
    } else if (page->info->precision == THIMBLE_PRECISION_BF16) {
        write_saving(page, "--precision bf16", 0, "this engine already has it");
    } else if (page->info->precision == THIMBLE_PRECISION_FP16) {
        write_saving(page, "--precision fp16", 0, "this engine already has it");
    } else if (page->info->device == THIMBLE_DEVICE_CUDA) {
        write_saving(page, "--precision fp16", (memory->weights + memory->activations) / 2,
                     "halves weights and activations, except where the range is at risk");
    } else {
        write_saving(page, "--precision fp16", memory->weights / 2,
                     "halves the weights; on the CPU, activations stay FP32");
    }
    write_saving(page, "--budget", memory->weights,
                 "streams the weights through a small window, reading them in every run");
    if (page->map.buffer_count > 0) {
        write_banding(page);
    }
    fprintf(page->file,
            "</table>\n<p>No budget removes the other %s. Build with <code>--budget min</code> to "
            "see the smallest total exactly.</p>\n",
            size_text(memory->total - memory->weights - memory->activations).text);
}

static void write_steps(const Page *page) {
    FILE *file = page->file;
    fputs("<details><summary>Every step</summary>\n<table id=\"steps\">\n"
          "<tr><th class=\"number\">Step</th><th class=\"number\">Live</th>"
          "<th class=\"number\">Runs</th><th>Kernel</th><th>The model's nodes</th></tr>\n",
          file);
    for (int i = 0; i < page->map.step_count; i++) {
        const thimble_step_info *step = &page->map.steps[i];
        fprintf(file, "<tr><td class=\"number\">%d</td>", i);
        size_cell(file, step->live_bytes);
        fprintf(file, "<td class=\"number\">%lld</td>", (long long)step->runs);
        text_cell(file, step->kernel);
        fputs("<td>", file);
        html_text(file, step->node_count > 0 ? step->nodes[0] : step->name);
        for (int node = 1; node < step->node_count; node++) {
            fputs(", ", file);
            html_text(file, step->nodes[node]);
        }
        fputs("</td></tr>\n", file);
    }
    fputs("</table>\n</details>\n", file);
}

static void write_page(Page *page) {
    ArenaMap *map = &page->map;
    // Small boxes are drawn last, so that none is hidden.
    qsort(map->buffers, (size_t)map->buffer_count, sizeof *map->buffers, largest_first);
    write_head(page);
    write_setting(page);
    write_breakdown(page);
    if (map->buffer_count > 0) {
        write_arena(page);
        write_peak(page);
    } else {
        fputs("<h2>The arena</h2>\n<p>It is empty: no step needs a buffer.</p>\n", page->file);
    }
    write_savings(page);
    write_steps(page);
    fputs("</html>\n", page->file);
}

static bool write_page_to(const OutputFile *file, Page *page) {
    int descriptor = os_duplicate(file->descriptor);
    page->file = descriptor < 0 ? NULL : fdopen(descriptor, "wb");
    if (!page->file) {
        os_close(descriptor);
        return false;
    }
    write_page(page);
    bool has_failed = ferror(page->file) != 0;
    return fclose(page->file) == 0 && !has_failed;
}

static thimble_status save_page(const char *path, Page *page, thimble_error *error) {
    if (page->map.memory.total == THIMBLE_UNKNOWN) {
        return FAIL(error, THIMBLE_ERROR_SHAPE,
                    "the engine's shapes have no bound; give --shape NAME=DIMS to draw one");
    }
    OutputFile file;
    TRY(output_file_open(&file, path, error));
    if (!write_page_to(&file, page)) {
        output_file_discard(&file);
        return FAIL(error, THIMBLE_ERROR_FILE, "cannot write %s: %s", path, strerror(errno));
    }
    return output_file_commit(&file, false, error);
}

thimble_status write_memory_page(const char *path, const PageSubject *subject,
                                 thimble_error *error) {
    Page page = {.subject = subject, .info = thimble_engine_get_info(subject->engine)};
    thimble_status status = arena_map_read(&page.map, subject->engine, subject->usage, error);
    if (status == THIMBLE_OK) {
        status = save_page(path, &page, error);
    }
    arena_map_release(&page.map);
    return status;
}
