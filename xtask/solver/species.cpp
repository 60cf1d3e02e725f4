// Nine loops and a reduction for one species. The benchmark writes a copy for each, with its number in place of NUMBER,
// so that no two kernels have the same code.
#include "solver.h"

namespace species_NUMBER {

constexpr double GAMMA = 1.3 + 0.01 * NUMBER;
constexpr int AXIS = NUMBER % 3;

void reconstruct(Field state, Field faces) {
  for_each(state.cells(), [=] ANYWHERE(int i) {
    Cell at = state.cell(i);
    for (int c = 0; c < COMPONENTS; c++) {
      double slope = limited_slope(state(at.moved(AXIS, -1), c), state(at, c), state(at.moved(AXIS, 1), c));
      faces(at, c) = state(at, c) + slope * (GAMMA - 0.9);
    }
  });
}

void fluxes(Field faces, Field flux) {
  for_each(faces.cells(), [=] ANYWHERE(int i) {
    Cell at = faces.cell(i), next = at.moved(AXIS, 1);
    Gas left = gas_in(faces, at, GAMMA), right = gas_in(faces, next, GAMMA);
    double slowest = fmin(0.0, left.velocity[AXIS] - sound_speed(left, GAMMA));
    double fastest = fmax(0.0, right.velocity[AXIS] + sound_speed(right, GAMMA));
    for (int c = 0; c < COMPONENTS; c++) {
      double from_left = faces(at, c) * left.velocity[AXIS] + (c == MOMENTUM + AXIS) * left.pressure;
      double from_right = faces(next, c) * right.velocity[AXIS] + (c == MOMENTUM + AXIS) * right.pressure;
      double jump = slowest * fastest * (faces(next, c) - faces(at, c));
      flux(at, c) = (fastest * from_left - slowest * from_right + jump) / (fastest - slowest);
    }
  });
}

void update(Field state, Field flux, double step) {
  for_each(state.cells(), [=] ANYWHERE(int i) {
    Cell at = state.cell(i);
    for (int c = 0; c < COMPONENTS; c++) state(at, c) -= step / GAMMA * (flux(at, c) - flux(at.moved(AXIS, -1), c));
  });
}

void conduct_heat(Field state, Field change, double step) {
  for_each(state.cells(), [=] ANYWHERE(int i) {
    Cell at = state.cell(i);
    Gas gas = gas_in(state, at, GAMMA);
    double curvature = -6 * state(at, ENERGY);
    for (int axis = 0; axis < 3; axis++) curvature += state(at.moved(axis, -1), ENERGY) + state(at.moved(axis, 1), ENERGY);
    change(at, ENERGY) = step * conductivity(gas.pressure / gas.density) * curvature;
  });
}

void burn(Field state, double step) {
  for_each(state.cells(), [=] ANYWHERE(int i) {
    Cell at = state.cell(i);
    Gas gas = gas_in(state, at, GAMMA);
    double temperature = gas.pressure / gas.density, fuel = state(at, FUEL), left = fuel;
    for (int iteration = 0; iteration < 20; iteration++) {
      double rate = 2.5e3 * pow(temperature, 0.7) * exp(-14 / temperature);
      double correction = (left - fuel + step * rate * left) / (1 + step * rate);
      left -= correction;
      temperature += correction * (GAMMA - 1);
      if (fabs(correction) < 1e-12) break;
    }
    state(at, FUEL) = left;
    state(at, ENERGY) += fuel - left;
  });
}

void vorticity(Field state, Field curl) {
  for_each(state.cells(), [=] ANYWHERE(int i) {
    Cell at = state.cell(i);
    auto slope = [&](int of, int along) {
      return state(at.moved(along, 1), MOMENTUM + of) - state(at.moved(along, -1), MOMENTUM + of);
    };
    for (int axis = 0; axis < 3; axis++) {
      int second = (axis + 1) % 3, third = (axis + 2) % 3;
      curl(at, MOMENTUM + axis) = (slope(third, second) - slope(second, third)) / (GAMMA * state(at, DENSITY));
    }
  });
}

void stir(Field state, double step) {
  for_each(state.cells(), [=] ANYWHERE(int i) {
    Cell at = state.cell(i);
    double phase = (NUMBER + 1) * 6.283 / state.side;
    state(at, MOMENTUM + AXIS) += step * sin(phase * at.y) * cos(phase * at.z);
  });
}

void keep_positive(Field state) {
  for_each(state.cells(), [=] ANYWHERE(int i) {
    double &density = state(state.cell(i), DENSITY);
    density = fmax(density, 1e-9 * GAMMA);
  });
}

void fill_ghosts(Field state) {
  for_each(state.side * state.side, [=] ANYWHERE(int i) {
    for (int layer = 1; layer <= Field::GHOSTS; layer++) {
      Cell outside{-layer, i % state.side, i / state.side};
      for (int c = 0; c < COMPONENTS; c++) state(outside, c) = state(outside.moved(0, state.side), c) + 1e-12 * GAMMA;
    }
  });
}

double thermal_energy(Field state) {
  return sum(state.cells(), [=] ANYWHERE(int i) { return gas_in(state, state.cell(i), GAMMA).pressure / (GAMMA - 1); });
}

} // namespace species_NUMBER

double advance_species_NUMBER(Field state, Field work, double step) {
  using namespace species_NUMBER;
  fill_ghosts(state);
  reconstruct(state, work);
  fluxes(work, work);
  update(state, work, step);
  conduct_heat(state, work, step);
  burn(state, step);
  vorticity(state, work);
  stir(state, step);
  keep_positive(state);
  return thermal_energy(state);
}
