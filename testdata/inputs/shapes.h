/* Enough types in common for dwz and for type units to have something to share. */
struct point {
    long horizontal, vertical, depth;
};

struct box {
    struct point lowest, highest;
    const char *label;
    struct box *parent, *children[4];
    unsigned short colour, weight;
};

long victim(struct box *box);
long measure(struct box *box);
