#include "pause.h"

#include <math.h>
#include <windows.h>

void pause_for(double milliseconds) {
    Sleep((DWORD)ceil(milliseconds));
}
