//! Seeded random programs, linked whole and in pieces, and run on the host CPU device.
//!
//! A program is a choice of files from a seeded pool, in a random order and partly in archives, so
//! most of the time goes into links. `OFFLINK_TEST_PROGRAMS` sets their number.

use fastrand::Rng;
use offlink_tests::Sandbox;

use crate::split::link_logged;

/// Each program has one variant of each of these files.
const FILES: usize = 5;
const VARIANTS: usize = 3;
const PROGRAMS_PER_POOL: u64 = 40;

const HEADER: &str = "
    inline long inline_variable = 7;
    inline long ticket() { static long next; return next++; }
    static long header_state;
    __attribute__((noinline)) inline long uses_header_state() { return ++header_state; }
    template <int N> struct Pool { static long used; static long take() { static long left = 50 + N; return left-- + used++; } };
    template <int N> long Pool<N>::used = N;
    struct Shape { virtual long area(long) const = 0; };
    extern const Shape *shape; extern long (*pointer)(long); extern long order;
    extern const long weak_limit; long weak_hook(); __attribute__((weak)) long optional();
    inline long same_everywhere(long x) { return x * 3; }
    inline constexpr long squares[4] = {0, 1, 4, 9}; extern const long *seen_address;";

/// File `n` defines `helperN`, `variableN` and the kernel `workN`, and uses other files' at random.
fn source(random: &mut Rng, n: usize) -> String {
    let hidden = |random: &mut Rng| {
        if random.bool() { "__attribute__((visibility(\"hidden\")))" } else { "" }
    };
    let mut code = HEADER.to_owned();
    for other in 0..FILES {
        code += &format!(
            "long helper{other}(long), read{other}(); extern long variable{other}; extern const long table{other}[3];"
        );
    }
    code += &format!(
        "\nstatic long own = {n}; long variable{n} = {}; const long table{n}[3] = {{{n}, 8, 9}};",
        random.u8(..)
    );
    if n == 0 {
        code += "const Shape *shape; long (*pointer)(long); long order; const long *seen_address;";
    }
    if n == 0 || random.bool() {
        code += &format!(
            "__attribute__((weak)) long weak_hook() {{ return own += {n}; }} __attribute__((weak)) const long weak_limit = {};",
            random.u8(..)
        );
    }
    match random.u8(0..8) {
        0 => {
            code += &format!(
                "long started{n} = order = order * 10 + {n} + helper{}(1);",
                random.usize(n..FILES)
            )
        }
        1 if n == 3 => code += "long optional() { return ++own; }",
        _ => {}
    }
    let uses_pointers = random.u8(0..3) == 0;
    let mut term = |from: usize| {
        let (any, later) = (random.usize(0..FILES), random.usize(from.min(FILES - 1)..FILES));
        match random.u8(0..if uses_pointers { 20 } else { 14 }) {
            0 | 1 if from < FILES => format!("helper{later}(x % 7)"),
            2 => format!("variable{any}++"),
            3 => format!("table{any}[(unsigned long)x % 3] + table{any}[1]"),
            4 => format!("read{any}()"),
            5 => "ticket()".into(),
            6 => "uses_header_state()".into(),
            7 => format!("Pool<{}>::take()", any % 2),
            8 => "inline_variable++".into(),
            9 => "weak_hook() + weak_limit".into(),
            10 => "order".into(),
            11 => "({ static long local; local += 2; })".into(),
            12 => "({ long same = seen_address == squares; seen_address = squares; same; })".into(),
            14 => format!("(pointer = {}, 1)", ["same_everywhere", "[](long y) { return y + own++; }"][any % 2]),
            15 => "(pointer ? pointer(x % 5) : 0)".into(),
            16 => "(pointer == same_everywhere)".into(),
            17 => "({ struct Own : Shape { long area(long y) const { return y + own++; } }; static const Own it; shape = &it; 1; })".into(),
            18 => "(shape ? shape->area(x % 5) : 0)".into(),
            19 => "(optional ? optional() : 0)".into(),
            _ => "own++".into(),
        }
    };
    let mut statements = |from: usize, count: usize| {
        (0..count).map(|_| format!("x = (x * 31 + {}) % 1000003;", term(from))).collect::<String>()
    };
    let (helper, work) = (statements(n + 1, 2), statements(0, 5));
    code += &format!(
        "\n{} long helper{n}(long x) {{ {helper} return x; }} {} long read{n}() {{ return own; }}",
        hidden(random),
        hidden(random)
    );
    format!(
        "#pragma omp begin declare target\n{code}\n#pragma omp end declare target
         extern \"C\" long work{n}(long x) {{\n#pragma omp target map(tofrom : x)\n{{ {work} }}\nreturn x; }}"
    )
}

#[test]
fn programs_in_pieces_compute_what_whole_ones_do() {
    let programs =
        std::env::var("OFFLINK_TEST_PROGRAMS").map_or(80, |count| count.parse::<u64>().unwrap());
    let pools = programs.div_ceil(PROGRAMS_PER_POOL);
    let cut: u64 = std::thread::scope(|scope| {
        let threads = [0, 1]
            .map(|first| scope.spawn(move || (first..pools).step_by(2).map(run_pool).sum::<u64>()));
        threads.into_iter().map(|thread| thread.join().unwrap()).sum()
    });
    println!("{cut} of {programs} programs were cut");
    assert!(cut * 10 > programs * 7, "only {cut} of {programs} were cut");
}

/// Returns how many of the programs were really cut.
fn run_pool(seed: u64) -> u64 {
    let mut random = Rng::with_seed(seed);
    let sandbox = Sandbox::with_llvm([22, 19][seed as usize % 2]);
    for (n, variant) in (0..FILES).flat_map(|n| (0..VARIANTS).map(move |variant| (n, variant))) {
        let flags = format!(
            "-foffload-lto -std=c++17 -w -fno-rtti -fno-threadsafe-statics {}",
            random.choice(["-O0", "-O1", "-O2", "-O2 -g"]).unwrap()
        );
        sandbox.compile(&format!("f{n}_{variant}.omp"), &source(&mut random, n), &flags);
    }
    let calls: String =
        (0..FILES).map(|n| format!("long work{n}(long); printf(\"%ld \", work{n}(i));")).collect();
    sandbox.compile("main.c", &format!("int printf(const char *, ...); int main(void) {{ for (int i = 0; i < 3; i++) {{ {calls} }} }}"), "");

    let mut cut = 0;
    for _ in 0..PROGRAMS_PER_POOL {
        let mut objects: Vec<_> =
            (0..FILES).map(|n| format!("f{n}_{}.o", random.usize(0..VARIANTS))).collect();
        random.shuffle(&mut objects);
        let (loose, members) = objects.split_at(random.usize(1..=FILES));
        std::fs::remove_file(sandbox.path("libf.a")).ok();
        sandbox.ok(&format!("ar rc libf.a {}", members.join(" ")));
        let line = format!(
            "-fuse-ld=lld main.o {} libf.a {} -lstdc++ -o app",
            loose.join(" "),
            sandbox.openmp_runtime()
        );
        let [whole, pieces] = ["off", "max"].map(|mode| {
            cut += u64::from(link_logged(&sandbox, mode, &line).contains("cut into"));
            sandbox.ok("./app")
        });
        assert_eq!(whole, pieces, "seed {seed}: {line}");
    }
    cut
}
