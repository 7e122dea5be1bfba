; Runs @work on every worker's frame. Workers start each other as a binary tree, and all have ended
; when the first returns, so there is no pool to outlive a fork or to share between callers.
; A frame begins with the addresses of its two children's frames, or null.

declare i32 @pthread_create(ptr, ptr, ptr, ptr)
declare i32 @pthread_join(i64, ptr)

define internal i1 @start(ptr %thread, ptr %frame) {
  %absent = icmp eq ptr %frame, null
  br i1 %absent, label %none, label %create
create:
  %status = call i32 @pthread_create(ptr %thread, ptr null, ptr @run, ptr %frame)
  %started = icmp eq i32 %status, 0
  br i1 %started, label %running, label %instead
instead:
  call ptr @run(ptr %frame)
  br label %none
running:
  ret i1 true
none:
  ret i1 false
}

define internal void @finish(ptr %thread, i1 %started) {
  br i1 %started, label %join, label %done
join:
  %handle = load i64, ptr %thread
  call i32 @pthread_join(i64 %handle, ptr null)
  br label %done
done:
  ret void
}

define ptr @run(ptr %frame) {
  %left.thread = alloca i64
  %right.thread = alloca i64
  %left = load ptr, ptr %frame
  %right.slot = getelementptr ptr, ptr %frame, i64 1
  %right = load ptr, ptr %right.slot
  %left.started = call i1 @start(ptr %left.thread, ptr %left)
  %right.started = call i1 @start(ptr %right.thread, ptr %right)
  call void @work(ptr %frame)
  call void @finish(ptr %left.thread, i1 %left.started)
  call void @finish(ptr %right.thread, i1 %right.started)
  ret ptr null
}
