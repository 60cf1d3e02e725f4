program sum_of_squares
  implicit none
  integer :: i, total
  total = 0
  !$omp target map(tofrom: total)
  do i = 1, 1000
    total = total + i * i
  end do
  !$omp end target
  print '(a, i0)', 'the sum is ', total
end program
