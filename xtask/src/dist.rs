//! `cargo xtask dist`: a tarball, a Debian package and a Python wheel of one static executable, the same at each run.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use offlink_tests::{repository, target_folder};
use xshell::{Shell, cmd};

const VERSION: &str = env!("CARGO_PKG_VERSION");
const LICENSE: &str = env!("CARGO_PKG_LICENSE");
const SUMMARY: &str = "fast, exact linker of the GPU code in object files";
/// The terms of the C library that is linked in, where Debian has them.
const GLIBC_TERMS: [(&str, &str); 2] = [
    ("/usr/share/doc/libc6/copyright", "glibc/copyright"),
    ("/usr/share/common-licenses/LGPL-2.1", "glibc/LGPL-2.1"),
];
const COMPLETIONS: [(&str, &str); 3] = [
    ("bash", "bash-completion/completions/offlink"),
    ("zsh", "zsh/vendor-completions/_offlink"),
    ("fish", "fish/vendor_completions.d/offlink.fish"),
];

pub fn run(shell: &Shell) -> Result<()> {
    let dist = target_folder().join("dist");
    shell.change_dir(repository());
    shell.set_var("SOURCE_DATE_EPOCH", cmd!(shell, "git log -1 --format=%ct").read()?);
    let host = cmd!(shell, "rustc --print host-tuple").read()?;
    let offlink = build_static(shell, &host)?;

    shell.remove_path(&dist)?;
    let name = format!("offlink-{VERSION}-{host}");
    shell.change_dir(shell.create_dir(&dist)?);
    stage(shell, &offlink, &dist.join(&name))?;
    let fixed = format!(
        "--sort=name --owner=0 --group=0 --numeric-owner --mtime=@{}",
        shell.var("SOURCE_DATE_EPOCH")?
    );
    let fixed = fixed.split(' ');
    cmd!(shell, "tar {fixed...} -czf {name}.tar.gz {name}").run()?;

    let wheel = cmd!(shell, "python3 - {name} {VERSION} {LICENSE} {SUMMARY}")
        .stdin(include_str!("write_wheel.py"))
        .read()?;

    let architecture = cmd!(shell, "dpkg --print-architecture").read()?;
    let package = format!("offlink_{VERSION}_{architecture}.deb");
    shell.write_file("deb/DEBIAN/control", control(&architecture))?;
    std::fs::rename(dist.join(&name), dist.join("deb/usr"))?;
    cmd!(shell, "dpkg-deb --root-owner-group --build deb {package}").run()?;
    shell.remove_path("deb")?;
    shell.write_file(
        "SHA256SUMS",
        cmd!(shell, "sha256sum {name}.tar.gz {package} {wheel}").read()? + "\n",
    )?;
    println!("The packages are in {}", dist.display());
    Ok(())
}

/// The C library is glibc, whose allocator, unlike musl's, lets threads work side by side.
fn build_static(shell: &Shell, host: &str) -> Result<PathBuf> {
    let build = target_folder().join("dist-build");
    let home = std::env::home_dir().context("there is no home folder")?;
    let cargo_home = shell.var_os("CARGO_HOME").map_or(home.join(".cargo"), Into::into);
    let flags = [
        // Messages of panics would name the folders of this machine.
        &format!("--remap-path-prefix={}=cargo", cargo_home.display()),
        "-Cstrip=symbols",
        "-Ctarget-feature=+crt-static",
        // Rust refers to it only weakly, and without it starts each tool by a slow `fork`.
        "-Clink-arg=-Wl,--undefined=posix_spawn_file_actions_addchdir_np",
    ];
    // With a target named, the flags do not reach procedural macros, which cannot be static.
    cmd!(
        shell,
        "cargo build --release --locked --package offlink --target {host} --target-dir {build}"
    )
    .env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"))
    .run()?;
    Ok(build.join(host).join("release/offlink"))
}

/// Fills `prefix`. The names of other programs stay in a folder of offlink's own.
fn stage(shell: &Shell, offlink: &Path, prefix: &Path) -> Result<()> {
    shell.copy_file(offlink, shell.create_dir(prefix.join("bin"))?)?;
    let (shims, share) = (prefix.join("lib/offlink"), prefix.join("share"));
    cmd!(shell, "{offlink} shims --linker {shims}").run()?;
    for shim in shell.read_dir(&shims)?.into_iter().filter(|path| path.is_symlink()) {
        std::fs::remove_file(&shim)?;
        symlink("../../bin/offlink", shim)?;
    }
    let page = share.join("man/man1/offlink.1");
    shell.write_file(&page, cmd!(shell, "{offlink} man").output()?.stdout)?;
    cmd!(shell, "gzip -9n {page}").run()?;
    for (name, path) in COMPLETIONS {
        shell.write_file(
            share.join(path),
            cmd!(shell, "{offlink} completions {name}").output()?.stdout,
        )?;
    }
    let docs = ["README.md", "CHANGELOG.md", "CONTRIBUTING.md", "LICENSE", "docs"]
        .map(|name| repository().join(name));
    let folder = shell.create_dir(share.join("doc/offlink"))?;
    cmd!(shell, "cp -r {docs...} {folder}").run()?;
    for (source, name) in GLIBC_TERMS {
        shell.write_file(folder.join(name), shell.read_binary_file(source)?)?;
    }
    Ok(cmd!(shell, "chmod -R u=rwX,go=rX {prefix}").run()?)
}

fn control(architecture: &str) -> String {
    format!(
        "Package: offlink\nVersion: {VERSION}\nArchitecture: {architecture}\nMaintainer: The offlink project\n\
         Section: devel\nPriority: optional\n\
         Suggests: clang, lld, clang-tools, nvidia-cuda-toolkit\n\
         Description: {SUMMARY}\n \
         It replaces clang-linker-wrapper, clang-offload-bundler and clang-offload-packager\n \
         for builds that pass -B/usr/lib/offlink. It changes none of LLVM's files.\n"
    )
}
