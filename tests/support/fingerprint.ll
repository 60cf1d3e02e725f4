; The fingerprint of @f stays the same when the lines of its neighbour are added, which shift the
; numbers of all types, constants, attributes, scopes and metadata. Each change gives another.
;neighbour @other = global { i8, [3 x half] } { i8 77, [3 x half] zeroinitializer }
;neighbour define void @neighbour(ptr byval(i128) %p) cold {
;neighbour   fence syncscope("other") acquire, !custom !9
;neighbour   store i16 5, ptr @table, !more !9
;neighbour   ret void
;neighbour }
;neighbour !9 = !{!"text", i64 9}
%pair = type { i32, float }
@table = external global [8 x i32]
@second = external global [8 x i32]
declare void @callee(ptr, i32)

define linkonce_odr float @f(ptr byval(%pair) %p, i32 range(i32 0, 9) %n, i32 %m) noinline "target-cpu"="one" {
entry:
  %slot = alloca [4 x i32], align 4
  %field = getelementptr %pair, ptr %p, i32 0, i32 1
  %x = load float, ptr %field, align 4, !tag !0
  %sum = fadd float %x, 1.0
  %wide = zext i32 %n to i64
  %old = atomicrmw add ptr getelementptr (i8, ptr @table, i64 4), i32 1 syncscope("agent") monotonic
  call void @callee(ptr %slot, i32 signext %n) nounwind
  call void asm sideeffect "nop", ""()
  switch i32 %n, label %loop [ i32 3, label %exit ]
loop:
  %i = phi i32 [ 0, %entry ], [ %next, %loop ]
  %next = add nsw i32 %i, %n
  %again = icmp slt i32 %next, 100
  br i1 %again, label %loop, label %exit, !llvm.loop !1
exit:
  ret float %sum
}

!0 = !{!"float", i64 0}
!1 = distinct !{!1, !2}
!2 = !{!"llvm.loop.mustprogress"}

;change i32, float } => i64, float }
;change byval(%pair) => byval(i32)
;change range(i32 0, 9) => range(i32 0, 8)
;change noinline => alwaysinline
;change ="one" => ="two"
;change ="one" => ="one" section "hot"
;change ="one" => ="one" align 64
;change linkonce_odr float => linkonce_odr fastcc float
;change [4 x i32] => [5 x i32]
;change load float => load volatile float
;change align 4, !tag => align 2, !tag
;change !tag => !label
;change !"float" => !"double"
;change i64 0} => i64 8}
;change fadd => fadd fast
;change fadd => fsub
;change 1.0 => 2.0
;change to i64 => to i128
;change ptr @table => ptr @second
;change i64 4) => i64 8)
;change "agent" => "system"
;change signext => zeroext
;change nounwind => cold
;change "nop" => "pause"
;change i32 3, label => i32 4, label
;change [ 0, %entry ] => [ %m, %entry ]
;change [ %next, %loop ] => [ %i, %loop ]
;change nsw i32 %i, %n => nsw i32 %i, %m
;change add nsw => add nuw
;change slt => sle
;change label %loop, label %exit, => label %exit, label %loop,
;change mustprogress => unroll.disable
;change ret float %sum => ret float %x
