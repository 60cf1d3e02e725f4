// A literal is one object. One kernel keeps a pointer into it, and kernels of other files compare
// that with its start, or subtract the start.

//// feature plain-literal 1/4
//// header
DEVICE const char *text_start();
extern DEVICE const char *text_cursor;
//// in owner
DEVICE $(|NOINLINE) const char *text_start() { return "all is well in number $N"; }
//// in owner
DEVICE const char *text_cursor;
//// use
text_cursor = text_start() + (x & 7);
//// use
if (text_cursor) MIX($(text_cursor - text_start()|text_cursor == text_start() + (x & 1)));

//// feature literal-with-nuls 1/3
//// header
DEVICE void rewind_names(), next_name();
DEVICE long name_position();
//// in owner
static constexpr const char *NAMES = "red\0green\0blue\0black\0$N\0";
static DEVICE const char *name_cursor $(|= NAMES);
DEVICE $(|NOINLINE) void rewind_names() { name_cursor = NAMES; }
DEVICE $(|NOINLINE) void next_name() {
  if (!name_cursor || !*name_cursor)
    rewind_names();
  while (*name_cursor++) {}
}
DEVICE $(|NOINLINE) long name_position() { return name_cursor ? name_cursor - NAMES : -1; }
//// use
$(next_name();|next_name();|rewind_names();)
//// use
MIX(name_position());

//// feature wide-literal 1/4
//// header
#define WIDE_TEXT $(u"sixteen\0bits"|U"thirty\0two bits"|L"as wide\0as it gets"|U"with no NUL inside")
typedef decltype(+WIDE_TEXT) Wide;
inline NOINLINE DEVICE Wide wide_start() { return WIDE_TEXT; }
inline DEVICE Wide wide_cursor;
//// use
wide_cursor = wide_start() + (x & 7);
//// use
if (wide_cursor) { MIX(*wide_cursor); MIX(wide_cursor - wide_start()); }

// The table's own address means nothing, but those in it do.
//// feature table-of-literals 1/3
//// header
struct Keyword { const char *text; u32 code; };
DEVICE const char *keyword(u32 index);
extern DEVICE const char *last_keyword;
//// in owner
DEVICE $(|NOINLINE) const char *keyword(u32 index) {
  $(static const|const|static constexpr) Keyword keywords[4] = {{"if\0a", $N}, {"else\0b", 2}, {"for", 3}, {"do\0c", 4}};
  return keywords[index & 3].text;
}
//// in owner
DEVICE const char *last_keyword;
//// use
last_keyword = keyword(x);
//// use
for (u32 i = 0; i < 4; i++) MIX(last_keyword == keyword(i));

// The two ends of one literal reach a kernel by different ways.
//// feature literal-in-initializer 1/4
//// header
struct Span { const char *start, *end; };
extern DEVICE Span span;
DEVICE const char *span_middle();
//// in owner
static constexpr const char *SPAN_TEXT = "one\0two\0three\0$N";
DEVICE Span span = {SPAN_TEXT, SPAN_TEXT + 13};
DEVICE $(|NOINLINE) const char *span_middle() { return SPAN_TEXT + 4; }
//// use
MIX(span.end - span_middle()); MIX(span_middle() > span.start);

// Only read, so each piece may have a copy.
//// feature literal-only-read 1/4
//// header
DEVICE u32 digit(u32 x);
//// in owner
DEVICE $(|NOINLINE) u32 digit(u32 x) { return "0123456789abcdef$N"[x & 15]; }
//// use
MIX(digit(x));
//// use
MIX("in\0the kernel $N"[x & 15]);
