// The mesh and the physics, which every file includes.
#pragma once
#include "parallel.h"

struct Cell {
  int x, y, z;
  ANYWHERE Cell moved(int axis, int by) const {
    return {x + (axis == 0) * by, y + (axis == 1) * by, z + (axis == 2) * by};
  }
};

enum Component { DENSITY, MOMENTUM, ENERGY = MOMENTUM + 3, FUEL, COMPONENTS };

// A periodic cube of cells.
struct Field {
  static constexpr int GHOSTS = 3;
  double *values;
  int side;

  explicit Field(int side) : side(side) { values = allocate<double>(COMPONENTS * width() * width() * width()); }
  ANYWHERE int width() const { return side + 2 * GHOSTS; }
  ANYWHERE int cells() const { return side * side * side; }
  ANYWHERE Cell cell(int index) const { return {index % side, index / side % side, index / (side * side)}; }
  ANYWHERE double &operator()(Cell at, int component) const {
    assert(at.x >= -GHOSTS && at.x < side + GHOSTS);
    return values[((component * width() + at.z + GHOSTS) * width() + at.y + GHOSTS) * width() + at.x + GHOSTS];
  }
};

struct Gas {
  double density, velocity[3], pressure;
};

ANYWHERE inline Gas gas_in(const Field &state, Cell at, double gamma) {
  Gas gas{state(at, DENSITY), {}, state(at, ENERGY)};
  assert(gas.density > 0);
  for (int axis = 0; axis < 3; axis++) {
    gas.velocity[axis] = state(at, MOMENTUM + axis) / gas.density;
    gas.pressure -= 0.5 * gas.density * gas.velocity[axis] * gas.velocity[axis];
  }
  gas.pressure *= gamma - 1;
  return gas;
}

ANYWHERE inline double sound_speed(const Gas &gas, double gamma) { return sqrt(gamma * gas.pressure / gas.density); }

ANYWHERE inline double limited_slope(double left, double middle, double right) {
  double below = middle - left, above = right - middle;
  if (below * above <= 0) return 0;
  return copysign(fmin(0.5 * fabs(right - left), 2 * fmin(fabs(below), fabs(above))), above);
}

// Two kernels use this: one in main.cpp and one in particles.cpp.
ANYWHERE inline double drag(double speed) { return 0.44 * speed * fabs(speed); }

// Defined in material.cpp, so that kernels call into another file.
ANYWHERE double conductivity(double temperature);

void move_particles(Field state, int count, double step);
