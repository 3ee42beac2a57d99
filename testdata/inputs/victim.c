#include "shapes.h"

long victim(struct box *box)
{
    return measure(box) + box->weight;
}
