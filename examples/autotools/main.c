#include <stdio.h>

long sum_of_squares(long count);

int main(void) { printf("the sum is %ld\n", sum_of_squares(1000)); }
