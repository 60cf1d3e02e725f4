//! End-to-end tests that are files: each of `cases/` holds its sources, its commands and what must
//! hold. `cases/README.md` has the directives.

use std::path::Path;

use offlink_tests::{Ran, Sandbox, TestFiles, repository, toolchains};

const DIRECTIVE: &str = "//#";
const START_OF_FILE: &str = "\n//--- ";

fn main() {
    let files = TestFiles {
        directory: "tests/cases",
        extension: "cpp",
        llvm_directive: "//#llvm ",
        default_llvm: "22",
        run: run_case,
    };
    files.main()
}

fn directives(text: &str) -> impl Iterator<Item = (&str, &str)> {
    let lines = text.lines().filter_map(|line| line.strip_prefix(DIRECTIVE));
    lines.map(|line| line.split_once(' ').unwrap_or((line, "")))
}

fn run_case(sandbox: &Sandbox, path: &Path) {
    let text = std::fs::read_to_string(path).unwrap();
    for file in text.split(START_OF_FILE).skip(1) {
        let (heading, contents) = file.split_once('\n').unwrap();
        let (name, flags) = heading.split_once(' ').unwrap_or((heading, ""));
        if [".c", ".cpp", ".omp", ".hip", ".cu"].iter().any(|extension| name.ends_with(extension)) {
            sandbox.compile(name, contents, &expand(sandbox, flags));
        } else {
            sandbox.write(name, contents);
        }
    }
    let (mut last, mut checks) = (None::<Ran>, 0);
    for (name, argument) in directives(&text) {
        match name {
            "llvm" => {}
            "run" => last = Some(sandbox.run(&expand(sandbox, argument)).ok()),
            "fails" => last = Some(sandbox.run(&expand(sandbox, argument)).fails_with(&[])),
            _ => {
                check(name, argument, last.as_ref().expect("a command comes before a check"));
                checks += 1;
            }
        }
    }
    assert!(checks > 0, "the case checks nothing");
}

fn check(name: &str, text: &str, ran: &Ran) {
    let holds = match name {
        "prints" => ran.output.split_whitespace().eq(text.split_whitespace()),
        "shows" => ran.output.contains(text),
        "says" => ran.messages.contains(text),
        "never-says" => !ran.messages.contains(text),
        "silent" => ran.output.is_empty() && ran.messages.is_empty(),
        // A link that gave up its pieces would hide whatever is wrong with them.
        "cut" => ran.messages.contains("cut into") && !ran.messages.contains("linking again"),
        _ => panic!("no such directive: {name}"),
    };
    assert!(holds, "{DIRECTIVE}{name} {text}\n{ran:#?}");
}

fn expand(sandbox: &Sandbox, text: &str) -> String {
    let mut expanded = String::new();
    for word in text.split(' ') {
        expanded += &match word {
            "$LINK" => sandbox.link_line(""),
            "$CUT" => format!("OFFLINK_SPLIT=max OFFLINK_LOG=info {}", sandbox.link_line("")),
            "$OPENMP" => sandbox.openmp_runtime(),
            "$RECORDER" => sandbox.recorder(),
            "$RELEASED" => format!("{:?}", repository().join("tests/released")),
            "$ROCM" => toolchains::rocm_flags(),
            _ => word.into(),
        };
        expanded.push(' ');
    }
    expanded
}
