// The style sheet of the memory page.
#ifndef THIMBLE_CLI_PAGE_STYLE_H
#define THIMBLE_CLI_PAGE_STYLE_H

#define PAGE_STYLE                                                                                 \
    ":root { color-scheme: light dark; --ink: #1c2430; --paper: #fff; --faint: #e3e7ec; }\n"       \
    "@media (prefers-color-scheme: dark) {\n"                                                      \
    "  :root { --ink: #dde3ea; --paper: #14181d; --faint: #2c333c; }\n"                            \
    "}\n"                                                                                          \
    "body { font: 15px/1.5 system-ui, sans-serif; color: var(--ink); background: var(--paper);\n"  \
    "  max-width: 1200px; margin: 2em auto; padding: 0 1.5em; overflow-wrap: anywhere; }\n"        \
    "h1 { font-size: 1.5em; margin: 0; }\n"                                                        \
    "h2 { font-size: 1.15em; margin: 1.8em 0 0.4em; }\n"                                           \
    "table { border-collapse: collapse; margin: 0.6em 0; }\n"                                      \
    "th, td { text-align: left; vertical-align: top; padding: 0.2em 1.4em 0.2em 0;\n"              \
    "  border-bottom: 1px solid var(--faint); }\n"                                                 \
    "th, .number, .word { white-space: nowrap; }\n"                                                \
    ".number { text-align: right; font-variant-numeric: tabular-nums; }\n"                         \
    "summary { cursor: pointer; margin-top: 1.8em; font-weight: bold; }\n"                         \
    ".bar { width: 200px; } .bar div { height: 1em; margin-top: 0.25em; }\n"                       \
    ".key { display: inline-block; width: 0.9em; height: 0.9em; margin-right: 0.4em; }\n"          \
    ".legend > span { display: inline-block; margin-right: 1.4em; }\n"                             \
    ".tensor { fill: #7fb2dd; background: #7fb2dd; }\n"                                            \
    ".at-peak { fill: #f0975a; background: #f0975a; }\n"                                           \
    ".scratch { fill: #b9bfc7; background: #b9bfc7; }\n"                                           \
    ".streamed { fill: #6cc7a4; background: #6cc7a4; }\n"                                          \
    ".step { fill: transparent; }\n"                                                               \
    ".repeated { fill: #9467bd30; background: #9467bd30; shape-rendering: crispEdges; }\n"         \
    ".step:hover { fill: var(--faint); }\n"                                                        \
    ".box { stroke: #0007; stroke-width: 0.4; } .box:hover { fill: #ffd84d; }\n"                   \
    "#arena { width: 100%; font-size: 12px; fill: var(--ink); }\n"                                 \
    ".label { fill: #1c2430; font-size: 11px; }\n"                                                 \
    ".grid { stroke: var(--faint); } .live { fill: none; stroke: var(--ink); }\n"                  \
    ".label, .grid, .live { pointer-events: none; }\n"

#endif
