//! `cargo xtask dist`: a tarball and a Debian package of the same files, the same at each run.

use std::os::unix::fs::symlink;
use std::path::Path;

use anyhow::{Context, Result};
use offlink_tests::{repository, target_folder};
use xshell::{Shell, cmd};

const VERSION: &str = env!("CARGO_PKG_VERSION");
const COMPLETIONS: [(&str, &str); 3] = [
    ("bash", "bash-completion/completions/offlink"),
    ("zsh", "zsh/vendor-completions/_offlink"),
    ("fish", "fish/vendor_completions.d/offlink.fish"),
];

pub fn run(shell: &Shell) -> Result<()> {
    let dist = target_folder().join("dist");
    shell.change_dir(repository());
    shell.set_var("SOURCE_DATE_EPOCH", cmd!(shell, "git log -1 --format=%ct").read()?);
    let build = target_folder().join("dist-build");
    // Messages of panics would name the folders of this machine.
    let home = std::env::home_dir().context("there is no home folder")?;
    let cargo_home = shell.var_os("CARGO_HOME").map_or(home.join(".cargo"), Into::into);
    let flags = format!("--remap-path-prefix={}=cargo\x1f-Cstrip=symbols", cargo_home.display());
    cmd!(shell, "cargo build --release --locked --target-dir {build}")
        .env("CARGO_ENCODED_RUSTFLAGS", flags)
        .run()?;

    shell.remove_path(&dist)?;
    let host = cmd!(shell, "rustc --print host-tuple").read()?;
    let name = format!("offlink-{VERSION}-{host}");
    shell.change_dir(shell.create_dir(&dist)?);
    stage(shell, &build.join("release/offlink"), &dist.join(&name))?;
    let fixed = format!(
        "--sort=name --owner=0 --group=0 --numeric-owner --mtime=@{}",
        shell.var("SOURCE_DATE_EPOCH")?
    );
    let fixed = fixed.split(' ');
    cmd!(shell, "tar {fixed...} -czf {name}.tar.gz {name}").run()?;

    let architecture = cmd!(shell, "dpkg --print-architecture").read()?;
    let package = format!("offlink_{VERSION}_{architecture}.deb");
    shell.write_file("deb/DEBIAN/control", control(shell, &architecture)?)?;
    std::fs::rename(dist.join(&name), dist.join("deb/usr"))?;
    cmd!(shell, "dpkg-deb --root-owner-group --build deb {package}").run()?;
    shell.remove_path("deb")?;
    shell.write_file(
        "SHA256SUMS",
        cmd!(shell, "sha256sum {name}.tar.gz {package}").read()? + "\n",
    )?;
    println!("The packages are in {}", dist.display());
    Ok(())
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
    Ok(cmd!(shell, "chmod -R u=rwX,go=rX {prefix}").run()?)
}

fn control(shell: &Shell, architecture: &str) -> Result<String> {
    let libc = cmd!(shell, "getconf GNU_LIBC_VERSION").read()?.replace("glibc ", "");
    Ok(format!(
        "Package: offlink\nVersion: {VERSION}\nArchitecture: {architecture}\nMaintainer: The offlink project\n\
         Section: devel\nPriority: optional\nDepends: libc6 (>= {libc}), libgcc-s1\n\
         Suggests: clang, lld, clang-tools, nvidia-cuda-toolkit\n\
         Description: fast, exact linker of the GPU code in object files\n \
         It replaces clang-linker-wrapper, clang-offload-bundler and clang-offload-packager\n \
         for builds that pass -B/usr/lib/offlink. It changes none of LLVM's files.\n"
    ))
}
