// Pointers to functions. The pieces that use them are merged, so files 3 and 4 have none, and the
// job is still cut.

//// feature function-pointer 1/4
//// header
DEVICE u32 twice(u32 x);
inline $(|NOINLINE) DEVICE u32 thrice(u32 x) { return x * 3; }
extern DEVICE Function slot;
//// in 0
DEVICE $(|NOINLINE) u32 twice(u32 x) { OCCUPY($(50|62)); $USE return x * 2; }
DEVICE Function slot $(|= twice);
//// use 1 2
slot = x & 1 ? twice : thrice;
//// use 1 2
MIX(slot == twice); MIX(slot == thrice);
//// use 1 2
if (slot) MIX(slot(x));

// The file that calls takes no address, and the one that does has it only in an initializer.
//// feature table-of-functions 1/4
//// header
extern DEVICE Function operations[2];
DEVICE u32 operate(u32 x);
//// in 0
static DEVICE u32 operation_count;
static DEVICE u32 counting(u32 x) { OCCUPY($(48|60)); return x + operation_count++; }
static DEVICE u32 stacking(u32 x) { volatile u32 values[20]; u32 index = x & 15; values[index] = x; $USE return x + values[index]; }
DEVICE Function operations[2] = {counting, stacking};
//// use 1
MIX(operations[x & 1](x));

// The kernels' own files neither take an address nor call through one: a function of another does.
//// feature pointer-in-helper 1/5
//// header
DEVICE void choose(u32 x);
DEVICE u32 call_chosen(u32 x), is_chosen(u32 x);
//// in 0
static DEVICE u32 left(u32 x) { OCCUPY(58); return x << 1; }
static DEVICE u32 right(u32 x) { return x >> 1; }
static DEVICE Function chosen;
DEVICE $(|NOINLINE) void choose(u32 x) { chosen = x & 1 ? left : right; }
DEVICE $(|NOINLINE) u32 call_chosen(u32 x) { return chosen ? chosen(x) : x; }
DEVICE $(|NOINLINE) u32 is_chosen(u32 x) { return chosen == left; }
//// use 1
choose(x);
//// use 2
MIX($(call_chosen|is_chosen)(x));

// The address is only ever an argument of a direct call.
//// feature pointer-as-argument 1/5
//// header
DEVICE u32 callback(u32 x), is_remembered(Function function);
DEVICE void remember(Function function);
//// in 0
DEVICE u32 callback(u32 x) { return x + $N; }
//// in owner
static DEVICE Function remembered;
DEVICE NOINLINE void remember(Function function) { remembered = function; }
DEVICE NOINLINE u32 is_remembered(Function function) { return remembered == function; }
//// use 1
remember(callback);
//// use 2
MIX(is_remembered(callback));

//// feature virtual-call 1/4
//// header
struct Shape {
  u32 size;
  DEVICE virtual u32 area() const { return size; }
};
struct Square : Shape { DEVICE u32 area() const override; };
struct Line : Shape { DEVICE u32 area() const override { return size + 1; } };
inline DEVICE void *operator new(usize, Shape *place) { return place; }
extern DEVICE usize shape_space[2];
#define SHAPE ((Shape *)shape_space)
//// in 0
DEVICE u32 Square::area() const { u32 x = size; OCCUPY(55); $USE return x * size; }
DEVICE usize shape_space[2];
//// use 1
{ Shape *shape = x & 1 ? (Shape *)new (SHAPE) Square : new (SHAPE) Line; shape->size = x; }
//// use 2
{ usize table; __builtin_memcpy(&table, shape_space, sizeof table); if (table) MIX(__builtin_launder(SHAPE)->area()); }
