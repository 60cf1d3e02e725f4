//! Compressed fat binaries, and images past 2 GB.

use offlink_tests::Sandbox;

use crate::support::{images, launcher, linked_kernels, main_calling};

#[test]
fn compressed_fat_binaries_hold_the_same_images_and_come_from_the_cache() {
    for (file, archs, cuda) in
        [("k.hip", "gfx90a,gfx908", 12), ("k.cu", "sm_80,sm_90", 12), ("k.cu", "sm_90,sm_120", 13)]
    {
        let mut sandbox = Sandbox::new();
        sandbox.cuda = cuda;
        let ptx = if cuda == 13 { "--cuda-feature=+ptx87" } else { "" };
        launcher(&sandbox, file, &format!("--offload-arch={archs} {ptx}"));
        main_calling(&sandbox, &["k"]);
        let [plain, packed] = ["", "-Wl,--compress"].map(|option| {
            assert_eq!(linked_kernels(&sandbox, &format!("main.o k.o {option}")), "k_kernel");
            sandbox.link(&format!("k.o {option} -Wl,--emit-fatbin-only -o fat")).ok();
            (
                Vec::from_iter(images(&sandbox, "app").iter().map(|image| image.bytes())),
                sandbox.read("fat"),
            )
        });
        assert!(
            plain.0 == packed.0 && plain.0.len() == 2 && packed.1.len() < plain.1.len() * 2 / 3,
            "{archs}"
        );
        let log = sandbox
            .link("k.o -Wl,--compress,--emit-fatbin-only,--offlink-log=debug -o fat")
            .ok()
            .messages;
        assert!(log.contains(": hit") && !log.contains("miss"), "{log}");

        if file == "k.cu" {
            let mut line = "fatbinary -64 --compress-all --create theirs".to_owned();
            for (number, image) in images(&sandbox, "app").iter().enumerate() {
                sandbox.write(format!("{number}.cubin"), image.bytes());
                line += &format!(
                    " --image3=kind=elf,sm={},file={number}.cubin",
                    &image.target.to_string()[3..]
                );
            }
            sandbox.ok(&line);
            assert!(sandbox.read("theirs") == packed.1, "{archs}");
        }
    }
}
