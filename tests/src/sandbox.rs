//! A folder with a toolchain, in which commands are given as one line of text.
//!
//! A missing tool or a failed command panics: tests never skip.

use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::sync::OnceLock;

use tempfile::TempDir;

use crate::{repository, target_folder, toolchains};

/// Where commands run, and with what.
pub struct Sandbox {
    root: PathBuf,
    _temporary: Option<TempDir>,
    /// The version of clang and its tools.
    pub llvm: u32,
    /// The major version of CUDA.
    pub cuda: u32,
}

/// What a command left.
#[derive(Debug)]
pub struct Ran {
    line: String,
    /// How it ended.
    pub status: ExitStatus,
    /// Its standard output.
    pub output: String,
    /// Its standard error.
    pub messages: String,
}

impl Ran {
    /// Panics unless it succeeded.
    #[track_caller]
    pub fn ok(self) -> Self {
        assert!(
            self.status.success(),
            "{}\n{}\n{:.1000}{:.3000}",
            self.line,
            self.status,
            self.output,
            self.messages
        );
        self
    }

    /// Panics unless it ended with an error, and not a crash, whose messages hold each of `parts`.
    #[track_caller]
    pub fn fails_with(self, parts: &[&str]) -> Self {
        assert_eq!(self.status.code(), Some(1), "{}\n{}", self.line, self.messages);
        assert!(!self.messages.contains("panicked"), "{}\n{}", self.line, self.messages);
        for part in parts {
            assert!(
                self.messages.contains(part),
                "{}\nlacks: {part}\n{}",
                self.line,
                self.messages
            );
        }
        self
    }
}

impl Default for Sandbox {
    fn default() -> Self {
        Self::new()
    }
}

impl Sandbox {
    /// A temporary one, with LLVM 22 and CUDA 12.
    pub fn new() -> Self {
        Self::with_llvm(22)
    }

    /// A temporary one.
    pub fn with_llvm(llvm: u32) -> Self {
        let mut temporary = tempfile::tempdir().expect("there is a temporary folder");
        if std::env::var_os("OFFLINK_TEST_KEEP").is_some() {
            temporary.disable_cleanup(true);
            eprintln!("keeping {}", temporary.path().display());
        }
        let sandbox = Self::at(temporary.path());
        Self { llvm, _temporary: Some(temporary), ..sandbox }
    }

    /// One that stays.
    pub fn at(root: &Path) -> Self {
        let sandbox = Self { root: root.into(), _temporary: None, llvm: 22, cuda: 12 };
        fs::create_dir_all(root.join("tmp")).expect("the folder can be made");
        sandbox.write("gpu.h", include_str!("../support/gpu.h"));
        sandbox
    }

    /// The absolute path of `name`.
    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.root.join(name)
    }

    /// Writes a file, and any folders that it is in.
    pub fn write(&self, name: impl AsRef<Path>, contents: impl AsRef<[u8]>) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap_or(&self.root))
            .and_then(|()| fs::write(path, contents))
            .expect("the file can be written");
    }

    /// Writes a shell script.
    pub fn script(&self, name: &str, body: &str) {
        // Written by another process: a child that some thread forks here could hold it open.
        self.write(format!("{name}.text"), format!("#!/bin/sh\n{body}\n"));
        self.ok(&format!("cp '{name}.text' '{name}'"));
        fs::set_permissions(self.path(name), fs::Permissions::from_mode(0o755))
            .expect("it is ours");
    }

    /// Reads a file.
    #[track_caller]
    pub fn read(&self, name: impl AsRef<Path>) -> Vec<u8> {
        let path = self.path(name);
        fs::read(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
    }

    /// The names in a folder, sorted.
    pub fn list(&self, folder: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(folder)).into_iter().flatten().flatten();
        let mut names: Vec<_> =
            entries.map(|entry| entry.file_name().to_string_lossy().into_owned()).collect();
        names.sort();
        names
    }

    /// The command for `line`, split as a shell would. It may start with `NAME=VALUE` words.
    pub fn command(&self, line: &str) -> Command {
        let words = shlex::split(line).unwrap_or_else(|| panic!("bad quoting: {line}"));
        let (variables, words) =
            words.split_at(words.iter().take_while(|word| word.contains('=')).count());
        let program = match words[0].as_str() {
            "offlink" => offlink().into(),
            local if local.starts_with("./") => self.path(local),
            other => other.into(),
        };
        let mut command = Command::new(program);
        // Clang 23 comes without the other tools.
        let folders = [
            toolchains::llvm(self.llvm),
            toolchains::llvm(22),
            toolchains::cuda(self.cuda),
            "/usr".into(),
        ];
        let path: OsString =
            std::env::join_paths(folders.map(|root| root.join("bin"))).expect("no colons");
        command.args(&words[1..]).current_dir(&self.root).env_clear().env("PATH", path);
        command.env("TMPDIR", self.path("tmp")).env("XDG_CACHE_HOME", self.path("cache"));
        command
            .env("OMP_TARGET_OFFLOAD", "mandatory")
            .envs(variables.iter().filter_map(|word| word.split_once('=')));
        command
    }

    /// Runs `line`.
    pub fn run(&self, line: &str) -> Ran {
        let ran = self.command(line).output().unwrap_or_else(|error| panic!("{line}: {error}"));
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Ran {
            line: line.into(),
            status: ran.status,
            output: text(&ran.stdout),
            messages: text(&ran.stderr),
        }
    }

    /// Runs `line`, which must succeed, and returns its output.
    #[track_caller]
    pub fn ok(&self, line: &str) -> String {
        self.run(line).ok().output
    }

    /// `clang`, made to behave alike whoever packaged it.
    pub fn clang(&self) -> &'static str {
        "clang --no-default-config --target=x86_64-pc-linux-gnu --sysroot=/ --gcc-toolchain=/usr"
    }

    /// Compiles `source` to `NAME.o`. `name` is `NAME.EXTENSION`, and that selects the language:
    /// `hip` (for gfx90a), `cu` (for sm_80), `omp` (C++, for the host CPU), `c` or `cpp`.
    #[track_caller]
    pub fn compile(&self, name: &str, source: &str, flags: &str) {
        let (stem, extension) = name.rsplit_once('.').expect("it has an extension");
        let libraries = if flags.contains("--rocm-device-lib-path") { "" } else { "-nogpulib" };
        let gpu = format!("--offload-new-driver -fgpu-rdc -nogpuinc {libraries} -include gpu.h");
        let arch = |default: &str| {
            if flags.contains("--offload-arch") {
                String::new()
            } else {
                format!("--offload-arch={default}")
            }
        };
        let language = match extension {
            "hip" => format!("-x hip {gpu} {}", arch("gfx90a")),
            "cu" => format!(
                "-x cuda {gpu} {} --cuda-path={:?} -Wno-unknown-cuda-version --cuda-feature=+ptx80 -Xclang -target-sdk-version=12.0",
                arch("sm_80"),
                toolchains::cuda(self.cuda),
            ),
            "omp" if flags.contains("--offload-arch") => "-x c++ -fopenmp -fno-exceptions".into(),
            "omp" => "-x c++ -fopenmp -fopenmp-targets=x86_64-pc-linux-gnu -fno-exceptions".into(),
            _ => String::new(),
        };
        self.write(name, source);
        self.ok(&format!(
            "{} {language} -O1 -fPIC {flags} -c '{name}' -o '{stem}.o'",
            self.clang()
        ));
    }

    /// The driver's line that links through offlink.
    pub fn link_line(&self, arguments: &str) -> String {
        self.upstream_link_line(&format!("-B {} {arguments}", self.shims()))
    }

    /// The folder that has offlink under the names of LLVM's tools.
    pub fn shims(&self) -> &'static str {
        if !self.path("shims").exists() {
            self.ok("offlink shims shims");
        }
        "shims"
    }

    /// Compiles `source` with `nvcc -dc` to `NAME.o`.
    #[track_caller]
    pub fn nvcc(&self, name: &str, source: &str, flags: &str) {
        self.write(format!("{name}.cu"), source);
        self.ok(&format!("{} -Xcompiler -fPIC {flags} -dc {name}.cu", self.nvcc_driver()));
    }

    /// nvcc, with the toolkit's headers and libraries.
    pub fn nvcc_driver(&self) -> String {
        let root = toolchains::cuda(self.cuda);
        format!("nvcc -I{:?} -L{:?}", root.join("include"), root.join("lib64"))
    }

    /// The driver's line that links through LLVM's own wrapper.
    pub fn upstream_link_line(&self, arguments: &str) -> String {
        format!("{} --offload-link {arguments}", self.clang())
    }

    /// Links through offlink.
    pub fn link(&self, arguments: &str) -> Ran {
        self.run(&self.link_line(arguments))
    }

    /// The arguments that link the runtime in `support/recorder.c`.
    pub fn recorder(&self) -> String {
        if !self.path("librecorder.so").exists() {
            self.write("recorder.c", include_str!("../support/recorder.c"));
            self.ok("cc -shared -fPIC -Wl,-soname,librecorder.so recorder.c -o librecorder.so");
        }
        format!("-rdynamic {:?} -Wl,-rpath,{:?}", self.path("librecorder.so"), self.root)
    }

    /// The arguments that link OpenMP's real runtime.
    pub fn openmp_runtime(&self) -> String {
        let lib = toolchains::llvm(if self.llvm == 19 { 19 } else { 22 }).join("lib");
        format!("-L{lib:?} -Wl,-rpath,{lib:?} -lomp -lomptarget")
    }
}

static OFFLINK: OnceLock<PathBuf> = OnceLock::new();

/// Builds offlink with Cargo's `profile`, and has all sandboxes use that build.
/// If `OFFLINK_TEST_BINARY` names an executable, that is used instead.
pub fn build_offlink(profile: &str) -> &'static Path {
    OFFLINK.get_or_init(|| {
        if let Some(path) = std::env::var_os("OFFLINK_TEST_BINARY") {
            return path.into();
        }
        let mut cargo = Command::new(env!("CARGO"));
        cargo
            .args(["build", "--quiet", "--package=offlink", "--profile", profile])
            .current_dir(repository());
        assert!(cargo.status().is_ok_and(|status| status.success()), "offlink does not build");
        target_folder().join(profile.replace("dev", "debug")).join("offlink")
    })
}

/// Tests use a debug build, which also catches overflows.
pub(crate) fn offlink() -> &'static Path {
    build_offlink("dev")
}
