#include <stdio.h>

const char *LeasedGpus();

int main() { return !LeasedGpus() || printf("C++ has GPUs %s\n", LeasedGpus()) < 0; }
