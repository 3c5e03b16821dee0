// Writing text into a page.
#ifndef THIMBLE_CLI_PAGE_HTML_H
#define THIMBLE_CLI_PAGE_HTML_H

#include <stdio.h>

// Whatever `text` holds, it stays text. Control characters and what is not UTF-8 become U+FFFD.
void html_text(FILE *page, const char *text);

#endif
