#include "common.cuh"

int main(int count, char** arguments) {
  const int repeats = count > 1 ? std::atoi(arguments[1]) : 51;
  return run_copies(repeats) + run_multiplies(repeats);
}
