// The first file of the link. The benchmark writes the list of species in place of EACH_SPECIES.
#include <cstdio>
#include <vector>

#include "solver.h"

using Advance = double(Field state, Field work, double step);
#define SPECIES(n) Advance advance_species_##n;
EACH_SPECIES
#undef SPECIES

static void initialise(Field state) {
  for_each(state.cells(), [=] ANYWHERE(int i) {
    Cell at = state.cell(i);
    state(at, DENSITY) = 1 + 0.1 * sin(6.283 * at.x / state.side);
    state(at, ENERGY) = 2.5;
    state(at, FUEL) = 1;
  });
}

static void slow_down(Field state, double step) {
  for_each(state.cells(), [=] ANYWHERE(int i) {
    double &momentum = state(state.cell(i), MOMENTUM);
    momentum -= step * drag(momentum);
  });
}

int main() {
#define SPECIES(n) advance_species_##n,
  std::vector<Advance *> species = {EACH_SPECIES};
  Field state(64), work(64);
  initialise(state);
  for (int cycle = 0; cycle < 100; cycle++) {
    double energy = 0;
    for (Advance *advance : species) energy += advance(state, work, 1e-3);
    slow_down(state, 1e-3);
    move_particles(state, 10000, 1e-3);
    std::printf("cycle %d: energy %g\n", cycle, energy);
  }
}
