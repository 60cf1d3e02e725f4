//! Installing offlink in each way, and the README's first commands, as a new user meets them.

use std::process::Command;

use offlink_tests::{Sandbox, repository, toolchains};

/// Runs the README's first link, with `bin` first on the path.
#[track_caller]
fn follow_readme(sandbox: &Sandbox, bin: &str) {
    let readme = include_str!("../../README.md");
    let mut blocks = readme.split("```sh\n").skip(1).filter_map(|rest| rest.split("```").next());
    let block = blocks.find(|block| block.starts_with("offlink shims")).unwrap();
    sandbox.ok(&format!("cp -r {:?} .", repository().join("examples")));
    sandbox.script("follow", &format!("set -e; PATH={bin}:$PATH\n{block}"));
    let lib = toolchains::llvm(22).join("lib");
    let said = sandbox.ok(&format!(
        "HOME={:?} LIBRARY_PATH={lib:?} LD_LIBRARY_PATH={lib:?} ./follow",
        sandbox.path("home")
    ));
    assert!(said.contains("computed on the device") && said.contains("app: ok"), "{said}");
    assert!(sandbox.ok("llvm-nm app").contains("offlink_register"));
    sandbox.ok("rm -r home app");
}

#[test]
fn the_readme_s_commands_work() {
    let folder = offlink_tests::build_offlink("dev").parent().unwrap();
    follow_readme(&Sandbox::new(), &folder.display().to_string());
}

#[test]
fn the_docs_name_every_option_and_link_only_to_what_exists() {
    let (sandbox, docs) = (Sandbox::new(), repository().join("docs"));
    let pages = docs
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .chain([repository().join("README.md")]);
    let mut all = String::new();
    for page in pages.filter(|page| page.extension().is_some_and(|extension| extension == "md")) {
        let text = std::fs::read_to_string(&page).unwrap();
        for target in text.split("](").skip(1).filter_map(|rest| rest.split([')', '#']).next()) {
            assert!(page.parent().unwrap().join(target).exists(), "{}: {target}", page.display());
        }
        // That page quotes messages, which may start like a command.
        if !page.ends_with("errors.md") {
            all += &text;
        }
    }
    let help = sandbox.ok("offlink --help");
    for variable in help.split_whitespace().filter(|word| word.starts_with("OFFLINK_")) {
        assert!(all.contains(&format!("`{variable}`")), "{variable}");
    }
    let commands = all.split("`offlink ").skip(1).filter_map(|rest| rest.split([' ', '`']).next());
    // Asked one by one, as the list in --help leaves out those that only offlink runs.
    for command in commands.filter(|command| !command.starts_with('-')) {
        sandbox.ok(&format!("offlink help {command}"));
    }
}

/// Clones the repository to `checkout`, and returns what runs Cargo there.
fn cargo_in_clone(sandbox: &Sandbox) -> impl Fn(&str) {
    sandbox.ok(&format!("git clone --quiet {:?} checkout", repository()));
    move |arguments| {
        let mut command = Command::new(env!("CARGO"));
        command
            .args(shlex::split(arguments).unwrap())
            .current_dir(sandbox.path("checkout"))
            .env_remove("CARGO_TARGET_DIR");
        assert!(command.status().unwrap().success(), "cargo {arguments}");
    }
}

#[test]
#[ignore = "builds offlink once more"]
fn cargo_install_works_without_the_checkout() {
    let sandbox = Sandbox::new();
    cargo_in_clone(&sandbox)(&format!(
        "install --quiet --locked --git file://{} offlink --root {:?}",
        sandbox.path("checkout").display(),
        sandbox.path("cargo")
    ));
    sandbox.ok("rm -rf checkout");
    follow_readme(&sandbox, &sandbox.path("cargo/bin").display().to_string());
}

#[test]
#[ignore = "builds offlink once more"]
fn each_package_works_without_the_checkout() {
    let sandbox = Sandbox::new();
    let cargo = cargo_in_clone(&sandbox);
    cargo("xtask dist");
    let sums = sandbox.read("checkout/target/dist/SHA256SUMS");
    cargo("xtask dist");
    assert_eq!(sandbox.read("checkout/target/dist/SHA256SUMS"), sums);
    sandbox.ok("mv checkout/target/dist .");
    sandbox.ok("rm -rf checkout");

    sandbox.script(
        "unpack",
        "set -e; (cd dist; sha256sum -c SHA256SUMS); mkdir -p tar deb/var/lib/dpkg
         tar -xzf dist/*.tar.gz --strip-components=1 -C tar
         PATH=$PATH:/usr/sbin:/sbin dpkg --root=deb --log=log --force-not-root -i dist/*.deb
         python3 -m pip install --quiet --no-index --only-binary :all: --find-links dist \
           --platform manylinux2014_$(uname -m) --target wheel offlink",
    );
    sandbox.ok("./unpack");
    for prefix in ["wheel", "tar", "deb/usr"] {
        follow_readme(&sandbox, &sandbox.path(prefix).join("bin").display().to_string());
    }
    for prefix in ["tar", "deb/usr"] {
        assert_eq!(sandbox.list(&format!("{prefix}/bin")), ["offlink"]);
        sandbox.ok(&format!(
            "gcc -B{prefix}/lib/offlink main.o square.o {} -o app",
            sandbox.openmp_runtime()
        ));
        assert!(sandbox.ok("./app").contains("on the device"));
        assert!(
            sandbox
                .ok(&format!("man -l {prefix}/share/man/man1/offlink.1.gz"))
                .contains("OFFLINK_CACHE_DIR")
        );
        sandbox.ok(&format!("bash -n {prefix}/share/bash-completion/completions/offlink"));
    }
    works_without_a_c_library(&sandbox, "tar/bin/offlink");
}

/// Runs `offlink` in a root that has nothing else but its inputs and a cluster's way to look up users.
fn works_without_a_c_library(sandbox: &Sandbox, offlink: &str) {
    sandbox.write("root/etc/nsswitch.conf", "passwd: sss files\n");
    sandbox.write("root/etc/passwd", "root:x:0:0::/home:/bin/sh\n");
    sandbox.ok(&format!(
        "cp {offlink} {:?} main.o square.o root",
        repository().join("tests/released/0.1/library.so")
    ));
    sandbox.ok("mkdir root/tmp");
    sandbox.ok("offlink inspect --extract images app");
    sandbox.ok(&format!("cp images/{} root/image", sandbox.list("images")[0]));
    let in_root = |arguments: &str| {
        let output = sandbox
            .ok(&format!("strace -fo calls env -i /usr/sbin/chroot root /offlink {arguments}"));
        assert!(!String::from_utf8_lossy(&sandbox.read("calls")).contains("libnss"));
        output
    };
    assert!(in_root("check library.so").contains("ok: 5 of 5"));
    assert!(in_root("cache stats").contains("/home/.cache/offlink"));
    // The root has no device linker, so the image is given.
    in_root("device-link --override-image=openmp=image main.o square.o -o device.o");
    sandbox.ok(&format!("gcc main.o square.o root/device.o {} -o app", sandbox.openmp_runtime()));
    assert!(sandbox.ok("./app").contains("on the device"));
}
