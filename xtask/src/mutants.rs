//! Shows that the tests have teeth. Each mutant of `tests/mutants` puts a fault back or switches a
//! safety rule off, in a copy of the repository, and the test that it names must then fail.

use std::collections::HashSet;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use offlink_tests::{repository, target_folder};
use xshell::{Shell, cmd};

#[derive(Default)]
struct Mutant {
    title: String,
    file: String,
    /// Arguments of `cargo test`.
    test: String,
    old: Vec<String>,
    new: Vec<String>,
}

pub fn run(shell: &Shell, filters: &[String]) -> Result<()> {
    let mut mutants = read_all(shell)?;
    if !filters.is_empty() {
        mutants.retain(|mutant| filters.iter().any(|filter| mutant.title.contains(filter)));
    }
    ensure!(!mutants.is_empty(), "no mutant matches");
    let work = target_folder().join("mutants");
    copy_repository(shell, &work.join("tree"))?;
    shell.change_dir(work.join("tree"));
    shell.set_var("CARGO_TARGET_DIR", work.join("target"));

    let mut tried = HashSet::new();
    for Mutant { test, .. } in &mutants {
        if tried.insert(test) {
            ensure!(passes(shell, test)?, "`cargo test {test}` fails without any mutant");
        }
    }
    let mut missed = 0;
    for mutant in &mutants {
        let original = shell.read_file(&mutant.file)?;
        shell.write_file(&mutant.file, mutant.apply(&original)?)?;
        let has_passed = passes(shell, &mutant.test).with_context(|| mutant.title.clone());
        shell.write_file(&mutant.file, original)?;
        if has_passed? {
            missed += 1;
            println!("MISSED  {}", mutant.title);
        } else {
            println!("caught  {}", mutant.title);
        }
    }
    println!("{} caught, {missed} missed", mutants.len() - missed);
    ensure!(missed == 0, "some mutants pass their tests");
    Ok(())
}

/// Code that does not compile is an error, and not a test that fails.
fn passes(shell: &Shell, test: &str) -> Result<bool> {
    let arguments = || test.split(' ');
    let cargo = || cmd!(shell, "cargo test --quiet --workspace").quiet().ignore_status();
    let mut builds = vec![cargo().arg("--no-run").args(arguments())];
    let runs_offlink =
        !["--test=graphs", "--test=reach", "--lib"].iter().any(|it| test.contains(it));
    if runs_offlink {
        builds.push(cmd!(shell, "cargo build --quiet --package=offlink").quiet().ignore_status());
    }
    for build in builds {
        let built = build.output()?;
        ensure!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
    }
    Ok(cargo().args(arguments()).output()?.status.success())
}

/// Leaves alone the files that are the same, so that Cargo does not build them again.
fn copy_repository(shell: &Shell, copy: &Path) -> Result<()> {
    let root = repository();
    let names =
        cmd!(shell, "git -C {root} ls-files -z --cached --others --exclude-standard").read()?;
    for name in names.split_terminator('\0') {
        let contents = shell.read_binary_file(root.join(name))?;
        if shell.read_binary_file(copy.join(name)).ok().as_ref() != Some(&contents) {
            shell.write_file(copy.join(name), contents)?;
        }
    }
    Ok(())
}

fn read_all(shell: &Shell) -> Result<Vec<Mutant>> {
    let mut mutants = Vec::new();
    for path in shell.read_dir(repository().join("tests/mutants"))? {
        if path.extension().is_some_and(|extension| extension == "txt") {
            let group = path.file_stem().unwrap_or_default().to_string_lossy();
            mutants.extend(parse(&group, &shell.read_file(&path)?)?);
        }
    }
    Ok(mutants)
}

fn parse(group: &str, text: &str) -> Result<Vec<Mutant>> {
    let (mut file, mut test, mut mutants) = ("", "", Vec::<Mutant>::new());
    for line in text.lines().filter(|line| !line.is_empty()) {
        match (line.split_once(' ').unwrap_or((line, "")), mutants.last_mut()) {
            (("file", path), _) => file = path,
            (("test", arguments), _) => test = arguments,
            (("#", title), _) => mutants.push(Mutant {
                title: format!("{group}: {title}"),
                file: file.into(),
                test: test.into(),
                ..Mutant::default()
            }),
            (("-", code), Some(mutant)) => mutant.old.push(code.into()),
            (("+", code), Some(mutant)) => mutant.new.push(code.into()),
            _ => bail!("{group}: cannot read the line: {line}"),
        }
    }
    Ok(mutants)
}

impl Mutant {
    fn apply(&self, source: &str) -> Result<String> {
        let old = self.old.join("\n");
        let count = source.matches(&old).count();
        ensure!(count == 1, "{}: its code occurs {count} times in {}", self.title, self.file);
        Ok(source.replace(&old, &self.new.join("\n")))
    }
}

#[test]
fn every_mutant_still_fits_its_code() -> Result<()> {
    let shell = Shell::new()?;
    let mutants = read_all(&shell)?;
    assert!(!mutants.is_empty());
    for mutant in mutants {
        mutant.apply(&shell.read_file(repository().join(&mutant.file))?)?;
    }
    Ok(())
}
