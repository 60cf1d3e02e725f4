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

#[test]
#[ignore = "builds offlink twice more"]
fn each_package_works_without_the_checkout() {
    let sandbox = Sandbox::new();
    let checkout = sandbox.path("checkout");
    sandbox.ok(&format!("git clone --quiet {:?} checkout", repository()));
    let cargo = |arguments: &str| {
        let mut command = Command::new(env!("CARGO"));
        command
            .args(shlex::split(arguments).unwrap())
            .current_dir(&checkout)
            .env_remove("CARGO_TARGET_DIR");
        assert!(command.status().unwrap().success(), "cargo {arguments}");
    };
    cargo(&format!(
        "install --quiet --locked --git file://{} offlink --root {:?}",
        checkout.display(),
        sandbox.path("cargo")
    ));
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
         PATH=$PATH:/usr/sbin:/sbin dpkg --root=deb --log=log --force-depends,not-root -i dist/*.deb",
    );
    sandbox.ok("./unpack");
    for prefix in ["cargo", "tar", "deb/usr"] {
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
}
