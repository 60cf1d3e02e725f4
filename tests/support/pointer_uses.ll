; Each global's name says whether @f only reads it, or lets its address be seen.
@read_directly = constant i32 1
@read_by_index = constant [4 x i32] zeroinitializer
@read_after_cast = addrspace(4) constant [4 x i32] zeroinitializer
@seen_stored = constant [4 x i32] zeroinitializer
@seen_compared = constant [4 x i32] zeroinitializer
@seen_as_integer = constant [4 x i32] zeroinitializer
@seen_as_index = constant [4 x i32] zeroinitializer
@seen_passed = constant [4 x i32] zeroinitializer
@seen_by_phi = constant [4 x i32] zeroinitializer
@seen_returned = constant [4 x i32] zeroinitializer
declare void @keep(ptr)

define ptr @f(i64 %i, ptr %out) {
entry:
  load i32, ptr @read_directly
  %element = getelementptr i32, ptr @read_by_index, i64 %i
  %further = getelementptr i32, ptr %element, i64 1
  load i32, ptr %further
  %inner = getelementptr i32, ptr addrspace(4) getelementptr (i8, ptr addrspace(4) @read_after_cast, i64 4), i64 %i
  %flat = addrspacecast ptr addrspace(4) %inner to ptr
  load i32, ptr %flat
  %stored = getelementptr i32, ptr @seen_stored, i64 %i
  store ptr %stored, ptr %out
  %compared = getelementptr i32, ptr @seen_compared, i64 %i
  %same = icmp eq ptr %compared, %out
  %number = getelementptr i32, ptr @seen_as_integer, i64 %i
  ptrtoint ptr %number to i64
  load i32, ptr getelementptr (i8, ptr @read_directly, i64 ptrtoint (ptr @seen_as_index to i64))
  %passed = getelementptr i32, ptr @seen_passed, i64 %i
  call void @keep(ptr %passed)
  br label %loop
loop:
  %cursor = phi ptr [ %out, %entry ], [ %later, %loop ]
  %later = getelementptr i32, ptr @seen_by_phi, i64 %i
  br i1 %same, label %loop, label %exit
exit:
  ret ptr getelementptr (i8, ptr @seen_returned, i64 4)
}
