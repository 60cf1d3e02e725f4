//! The harness of a directory in which each file is a test.

use std::path::Path;

use libtest_mimic::{Arguments, Trial};

use crate::{Sandbox, repository};

/// A directory of tests, and how to run one.
pub struct TestFiles {
    /// Its path in the repository.
    pub directory: &'static str,
    /// The extension of every test in it.
    pub extension: &'static str,
    /// What starts the line with which a test names its versions of LLVM.
    pub llvm_directive: &'static str,
    /// The versions for a test without that line.
    pub default_llvm: &'static str,
    /// Runs one file, and panics if it fails.
    pub run: fn(&Sandbox, &Path),
}

impl TestFiles {
    /// Runs the tests that the command line selects, and exits.
    pub fn main(&self) -> ! {
        let mut trials = Vec::new();
        for entry in repository().join(self.directory).read_dir().expect("it exists") {
            let path = entry.expect("it can be listed").path();
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let is_editor_s = name.starts_with(['.', '#']) || name.ends_with('~');
            if path.is_dir() || name == "README.md" || is_editor_s {
                continue;
            }
            assert!(
                path.extension().is_some_and(|extension| extension == self.extension),
                "{} would never run: a test's name ends in .{}",
                path.display(),
                self.extension
            );
            trials.extend(self.trials(&path));
        }
        trials.sort_by(|a, b| a.name().cmp(b.name()));
        libtest_mimic::run(&Arguments::from_args(), trials).exit()
    }

    /// One for each version of LLVM.
    fn trials(&self, path: &Path) -> Vec<Trial> {
        let text = std::fs::read_to_string(path).expect("a test is text");
        let stated = text.lines().find_map(|line| line.strip_prefix(self.llvm_directive));
        let stem = path.file_stem().unwrap_or_default().display();
        let mut trials = Vec::new();
        for version in stated.unwrap_or(self.default_llvm).split(' ') {
            let (run, path, version) = (self.run, path.to_owned(), version.to_owned());
            trials.push(Trial::test(format!("{stem}::llvm_{version}"), move || {
                run(&Sandbox::with_llvm(version.parse()?), &path);
                Ok(())
            }));
        }
        trials
    }
}
