; The mailboxes through which a caller offers work to helper threads. See team.py.
;
; A mailbox has its own cache line, and holds a status, a function and the function's argument. The
; status is 0 if no helper is polling, 1 if the helper is free, 2 if work is on offer, and 3 once
; the helper has taken it.

%Mailbox = type [16 x i64]

declare i32 @sched_yield()
declare i32 @usleep(i32)

define internal i1 @compare_and_swap(ptr %mailbox, i64 %old, i64 %new) {
  %outcome = cmpxchg ptr %mailbox, i64 %old, i64 %new seq_cst seq_cst
  %changed = extractvalue {i64, i1} %outcome, 1
  ret i1 %changed
}

; One step of a spin-wait. Returns the nanoseconds since the wait began. On a busy machine a yield
; loses the core for milliseconds, so it yields only after half a millisecond.
define internal i64 @pause(i64 %since) {
  %time = call i64 @now()
  %waited = sub i64 %time, %since
  %brief = icmp slt i64 %waited, 500000
  br i1 %brief, label %done, label %yield
yield:
  call i32 @sched_yield()
  br label %done
done:
  ret i64 %waited
}

; A helper's loop. It runs the work that is offered, and returns once none has come for a
; millisecond.
define void @run(ptr %mailbox) {
entry:
  %function.slot = getelementptr i64, ptr %mailbox, i64 1
  %frame.slot = getelementptr i64, ptr %mailbox, i64 2
  br label %reset_timer
reset_timer:
  %since = call i64 @now()
  br label %poll
poll:
  %status = load atomic i64, ptr %mailbox acquire, align 8
  %offered = icmp eq i64 %status, 2
  br i1 %offered, label %take, label %idle
take:
  %taken = call i1 @compare_and_swap(ptr %mailbox, i64 2, i64 3)
  br i1 %taken, label %work, label %poll
work:
  %function = load ptr, ptr %function.slot
  %frame = load ptr, ptr %frame.slot
  call void %function(ptr %frame)
  store atomic i64 1, ptr %mailbox release, align 8
  br label %reset_timer
idle:
  %waited = call i64 @pause(i64 %since)
  %keep_polling = icmp slt i64 %waited, 1000000
  br i1 %keep_polling, label %poll, label %leave
leave:
  %left = call i1 @compare_and_swap(ptr %mailbox, i64 1, i64 0)
  br i1 %left, label %done, label %poll
done:
  ret void
}

; Offers the function in each mailbox with a frame of its own, and runs it on the first frame. Then
; it withdraws the offers that were not taken, waits for the rest, and returns 1. If a mailbox has
; no helper, it returns 0 and runs nothing.
define i64 @spread(ptr %mailboxes, i64 %count, ptr %function, ptr %frames, i64 %stride,
                   ptr %watch) {
entry:
  br label %check
check:
  %a = phi i64 [0, %entry], [%a.next, %present]
  %a.mailbox = getelementptr %Mailbox, ptr %mailboxes, i64 %a
  %a.status = load atomic i64, ptr %a.mailbox acquire, align 8
  %absent = icmp eq i64 %a.status, 0
  br i1 %absent, label %no_helper, label %present
no_helper:
  ret i64 0
present:
  %a.next = add i64 %a, 1
  %a.more = icmp slt i64 %a.next, %count
  br i1 %a.more, label %check, label %offer
offer:
  %b = phi i64 [0, %present], [%b.next, %offer]
  %b.next = add i64 %b, 1
  %offset = mul i64 %b.next, %stride
  %frame = getelementptr i8, ptr %frames, i64 %offset
  %b.mailbox = getelementptr %Mailbox, ptr %mailboxes, i64 %b
  %function.slot = getelementptr i64, ptr %b.mailbox, i64 1
  %frame.slot = getelementptr i64, ptr %b.mailbox, i64 2
  store ptr %function, ptr %function.slot
  store ptr %frame, ptr %frame.slot
  call i1 @compare_and_swap(ptr %b.mailbox, i64 1, i64 2)
  %b.more = icmp slt i64 %b.next, %count
  br i1 %b.more, label %offer, label %work
work:
  call void %function(ptr %frames)
  br label %join
join:
  %c = phi i64 [0, %work], [%c.next, %join]
  %c.mailbox = getelementptr %Mailbox, ptr %mailboxes, i64 %c
  call i1 @compare_and_swap(ptr %c.mailbox, i64 2, i64 1)
  call void @await(ptr %c.mailbox, ptr %watch)
  %c.next = add i64 %c, 1
  %c.more = icmp slt i64 %c.next, %count
  br i1 %c.more, label %join, label %done
done:
  ret i64 1
}

; Waits for a helper to finish. After 2 ms it sleeps between polls, and checks for signals.
define internal void @await(ptr %mailbox, ptr %watch) {
entry:
  %since = call i64 @now()
  br label %poll
poll:
  %status = load atomic i64, ptr %mailbox acquire, align 8
  %busy = icmp eq i64 %status, 3
  br i1 %busy, label %wait, label %done
wait:
  %waited = call i64 @pause(i64 %since)
  %keep_polling = icmp slt i64 %waited, 2000000
  br i1 %keep_polling, label %poll, label %sleep
sleep:
  call i32 @usleep(i32 100)
  call i1 @must_stop(ptr %watch)
  br label %poll
done:
  ret void
}
