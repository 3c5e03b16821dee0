#include "page/arena_picture.h"

#include "base/values.h"
#include "page/html.h"

#include <math.h>

enum {
    WIDTH = 1200,
    HEIGHT = 560,
    LEFT = 76,
    RIGHT = WIDTH - 12,
    TOP = 26,
    BOTTOM = HEIGHT - 46,
    MOST_TICKS = 10,
    LABEL_WIDTH = 44, // the least that is worth a name
    LABEL_HEIGHT = 16
};

static double step_x(const ArenaMap *map, double step) {
    return LEFT + step * (RIGHT - LEFT) / map->step_count;
}

static double address_y(const ArenaMap *map, int64_t address) {
    return BOTTOM - (double)address * (BOTTOM - TOP) / (double)map->memory.activations;
}

const char *buffer_kind(const thimble_buffer_info *buffer) {
    if (buffer->is_streamed) {
        return "streamed";
    }
    return buffer->is_thread_scratch ? "scratch" : "tensor";
}

static int round_step_spacing(int step_count) {
    static const int LEADS[] = {1, 2, 5};
    for (int decade = 1;; decade *= 10) {
        for (size_t i = 0; i < COUNT_OF(LEADS); i++) {
            if (step_count / (LEADS[i] * decade) <= MOST_TICKS) {
                return LEADS[i] * decade;
            }
        }
    }
}

static void draw_axes(FILE *page, const ArenaMap *map) {
    int64_t spacing = 1;
    while (map->memory.activations / spacing > MOST_TICKS) {
        spacing *= 2;
    }
    for (int64_t tick = 0; tick <= map->memory.activations / spacing; tick++) {
        double y = address_y(map, tick * spacing);
        fprintf(page, "<path class=\"grid\" d=\"M%d %.1fH%d\"/>", LEFT, y, RIGHT);
        fprintf(page, "<text x=\"%d\" y=\"%.1f\" text-anchor=\"end\">%s</text>\n", LEFT - 6, y + 4,
                size_text(tick * spacing).text);
    }
    for (int step = 0; step < map->step_count; step += round_step_spacing(map->step_count)) {
        fprintf(page, "<text x=\"%.1f\" y=\"%d\" text-anchor=\"middle\">%d</text>\n",
                step_x(map, step + 0.5), BOTTOM + 18, step);
    }
    fprintf(page, "<text x=\"%d\" y=\"%d\" text-anchor=\"middle\">steps in running order</text>\n",
            (LEFT + RIGHT) / 2, HEIGHT - 6);
}

// Behind the boxes, so that a gap tells which step it is in.
static void draw_step(FILE *page, const ArenaMap *map, int index) {
    const thimble_step_info *step = &map->steps[index];
    fprintf(page, "<rect class=\"step%s\" x=\"%.2f\" y=\"%d\" width=\"%.2f\" height=\"%d\">",
            step->runs > 1 ? " repeated" : "", step_x(map, index), TOP, step_x(map, 1) - LEFT,
            BOTTOM - TOP);
    fprintf(page, "<title>step %d: ", index);
    html_text(page, step->name);
    fputc('\n', page);
    html_text(page, step->kernel);
    fprintf(page, "\n%s live", size_text(step->live_bytes).text);
    if (step->runs > 1) {
        fprintf(page, "; runs %lld times", (long long)step->runs);
    }
    fputs("</title></rect>\n", page);
}

static void draw_buffer(FILE *page, const ArenaMap *map, const thimble_buffer_info *buffer) {
    double x = step_x(map, buffer->first_step);
    double width = step_x(map, buffer->last_step + 1) - x;
    double bottom = address_y(map, buffer->offset);
    // However small, it can be seen and pointed at.
    double height = fmax(bottom - address_y(map, buffer->offset + buffer->bytes), 1.5);
    char place[128];
    snprintf(place, sizeof place, "x=\"%.2f\" y=\"%.2f\" width=\"%.2f\" height=\"%.2f\"", x,
             bottom - height, width, height);

    fprintf(page, "<rect class=\"box %s%s\" %s><title>", buffer_kind(buffer),
            buffer_is_live(buffer, map->peak_step) ? " at-peak" : "", place);
    html_text(page, buffer->name);
    fprintf(page, "\n%s, %s at %s\nsteps %d to %d</title></rect>\n", buffer_kind(buffer),
            size_text(buffer->bytes).text, size_text(buffer->offset).text, buffer->first_step,
            buffer->last_step);
    if (width >= LABEL_WIDTH && height >= LABEL_HEIGHT) {
        // An inner picture clips the name to its box.
        fprintf(page, "<svg class=\"label\" %s><text x=\"4\" y=\"12\">", place);
        html_text(page, buffer->name);
        fputs("</text></svg>\n", page);
    }
}

static void draw_live_bytes(FILE *page, const ArenaMap *map) {
    fprintf(page, "<path class=\"live\" d=\"M%d %d", LEFT, BOTTOM);
    for (int i = 0; i < map->step_count; i++) {
        fprintf(page, "V%.1fH%.1f", address_y(map, map->steps[i].live_bytes), step_x(map, i + 1));
    }
    fputs("\"/>\n", page);

    double x = step_x(map, map->peak_step + 0.5);
    bool is_on_left = x < WIDTH / 2.0;
    fprintf(page, "<path class=\"marker\" d=\"M%.1f %dl-5 -9h10z\"/>", x, TOP - 3);
    fprintf(page, "<text x=\"%.1f\" y=\"%d\" text-anchor=\"%s\">peak, at step %d</text>\n",
            x + (is_on_left ? 10 : -10), TOP - 6, is_on_left ? "start" : "end", map->peak_step);
}

void draw_arena(FILE *page, const ArenaMap *map) {
    fprintf(page, "<svg id=\"arena\" viewBox=\"0 0 %d %d\" aria-label=\"The arena\">\n", WIDTH,
            HEIGHT);
    for (int i = 0; i < map->step_count; i++) {
        draw_step(page, map, i);
    }
    draw_axes(page, map);
    for (int i = 0; i < map->buffer_count; i++) {
        draw_buffer(page, map, &map->buffers[i]);
    }
    draw_live_bytes(page, map);
    fputs("</svg>\n", page);
}
