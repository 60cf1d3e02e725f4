//! Flang's device code, which has a list of used globals for each kernel, is cut and still computes.

use offlink_tests::simulator::{Gpu, Language, Simulator, Way, pieces};
use offlink_tests::{Sandbox, toolchains};

const LOOPS: &str = "
subroutine NAME(x, n, total) bind(c)
  integer, value :: n
  integer :: x(n), total, i
  !$omp target teams distribute parallel do num_teams(2) map(tofrom: x)
  do i = 1, n
    x(i) = x(i) + FACTOR * i
  end do
  !$omp target teams distribute parallel do num_teams(2) reduction(+: total) map(to: x)
  do i = 1, n
    total = total + x(i)
  end do
end";
const MAIN: &str = r#"
    int printf(const char *, ...);
    void once(int *, int, int *), twice(int *, int, int *);
    int main(void) {
      int x[100] = {0}, first = 0, second = 0;
      once(x, 100, &first);
      twice(x, 100, &second);
      printf("%d %d\n", first, second);
    }"#;

#[test]
fn files_with_several_regions_are_cut() {
    let (sandbox, gpu) = (Sandbox::new(), Gpu::Gfx90a);
    let flang = toolchains::llvm(22).join("bin/flang");
    for (name, factor) in [("once", "1"), ("twice", "2")] {
        sandbox.write(format!("{name}.f90"), LOOPS.replace("NAME", name).replace("FACTOR", factor));
        sandbox.ok(&format!(
            "{flang:?} -O2 -fPIC -fopenmp --offload-arch={gpu} -nogpulib -c {name}.f90"
        ));
    }
    sandbox.compile("main.c", MAIN, "");
    let simulator = Simulator::new(&sandbox, Language::OpenMp, &[gpu]);
    for way in [Way::Whole, Way::Split] {
        let link = simulator.link(way, "-O2 main.o once.o twice.o -o app").ok();
        assert_eq!(pieces(&link).is_empty(), way == Way::Whole, "{}", link.messages);
        assert_eq!(simulator.run(gpu, "./app").ok().output, "5050 15150\n");
    }
}
