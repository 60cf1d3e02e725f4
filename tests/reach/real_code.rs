//! C++ from real compilers, with the real C and C++ libraries.

use offlink_tests::Sandbox;

use crate::{LINKERS, Marked, linker_line, symbols_of_output};

const SHAPES: &str = r#"
    #include <stdexcept>
    struct Shape { virtual ~Shape() {} virtual int sides() const = 0; };
    template <int N> struct Polygon : Shape {
      int sides() const override { if (N < 3) throw std::range_error("flat"); return N; }
    };
    template <class T> __attribute__((noinline)) T twice(T x) { static T calls; return 2 * x + calls++; }
    struct Registrar { Registrar(int (*)()); ~Registrar(); };
"#;

const MAIN: &str = r#"
    int from_archive(), from_library();
    int called_by_library() { return twice(3L); }
    int unused() { return Polygon<7>().sides() + twice(1.0); }
    thread_local Registrar per_thread([] { return twice('a') + 0; });
    int main(int count, char **) {
      Shape *shape = count > 1 ? (Shape *)new Polygon<2> : new Polygon<4>;
      try { return shape->sides() + from_archive() + from_library(); }
      catch (const std::range_error &) { return twice(count); }
    }
"#;

const MEMBER: &str = r#"
    static int (*last)();
    Registrar::Registrar(int (*f)()) { last = f; }
    Registrar::~Registrar() { last(); }
    static Registrar registrar([] { return (new Polygon<5>)->sides(); });
    int from_archive() { return twice(2); }
    Shape *unused_in_member() { return new Polygon<9>; }
"#;

const LIBRARY: &str = "int called_by_library(); int from_library() { return called_by_library(); }";

#[test]
fn real_code_is_marked_as_the_linkers_keep_it() {
    let sandbox = Sandbox::new();
    for compiler in [sandbox.clang(), "g++"] {
        for (name, source) in [("main", MAIN), ("member", MEMBER), ("library", LIBRARY)] {
            let header = if name == "library" { "" } else { SHAPES };
            sandbox.write(format!("{name}.cpp"), [header, source].concat());
        }
        let flags = "-O1 -g -fPIC -ffunction-sections -fdata-sections";
        sandbox.ok(&format!("{compiler} {flags} -c main.cpp member.cpp library.cpp"));
        sandbox.ok("ar rc member.a member.o");
        sandbox.ok("ld.bfd -shared library.o -o library.so");
        let mut kinds = vec!["./library.so", "./library.so -rdynamic", "./library.o -shared"];
        if compiler == "g++" {
            kinds.push("./library.o -static");
        }
        for kind in kinds {
            compare(&sandbox, &linker_line(&sandbox, &format!("./main.o ./member.a {kind}")));
        }
    }
}

fn compare(sandbox: &Sandbox, line: &str) {
    let (live, dead) = Marked::new(sandbox, line).unwrap().live_and_dead_symbols();
    for linker in LINKERS {
        sandbox.ok(&format!("{linker} {line}"));
        let mut kept = symbols_of_output(sandbox);
        // GNU ld keeps one for a note that is not loaded, and gold one for a discarded function's table.
        kept.remove("_.stapsdt.base");
        kept.remove("DW.ref._ZTIN10__cxxabiv115__forced_unwindE");
        let lost = Vec::from_iter(kept.intersection(&dead));
        assert!(lost.is_empty(), "{linker} {line} keeps {lost:?}");
        let extra = Vec::from_iter(live.difference(&kept));
        eprintln!("{linker}: {} symbols marked, of which it discards {}", live.len(), extra.len());
        assert!(extra.len() * 10 <= live.len(), "{linker} {line} discards {extra:?}");
    }
}
