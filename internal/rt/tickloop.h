// The body of tickLoop, written once for every architecture. See Ticker in
// ticker.go for what it does, and for the fields.
//
// The file that includes this one names the registers and spells the instructions:
//
//	T, TH, INDEX     the Ticker, a Thread and its index; system calls keep them
//	ENTRY            a Signal in the ring; kept too
//	A0 to A5, RESULT arguments and result of SYS; they may share a register
//	X, Y, Z          scratch, lost at SYS
//	MOV, ADD, ...    source first, as everywhere in Go's assembly
//	IF_LT(a, b, to)  jump if a < b, signed; a is a register
//	FENCE            orders all earlier loads and stores before all later ones

#define CLOCK_MONOTONIC 1
#define SIGPROF 27
#define EINTR 4
#define EAGAIN 11
#define ETIMEDOUT 110
#define OPEN_FLAGS 0x80000 // O_RDONLY | O_CLOEXEC
#define FUTEX_WAIT_UNTIL 137 // FUTEX_WAIT_BITSET | FUTEX_PRIVATE_FLAG
#define SECOND 1000000000
#define LONGEST_REST 1000000

#define COUNT(field) MOV field, Z; ADD $1, Z; MOV Z, field
#define SET(value, field) MOV value, Z; MOV Z, field
#define ADDRESS(offset, base, to) MOV base, to; ADD $offset, to

// READ_CLOCK leaves the clock's nanoseconds in X, if RESULT is 0.
#define READ_CLOCK(id) \
	MOV id, A0; \
	ADDRESS(Ticker_clock, T, A1); \
	SYS(SYS_clock_gettime); \
	MOV Ticker_clock(T), X; \
	MOV $SECOND, Y; \
	MUL Y, X; \
	MOV (Ticker_clock+8)(T), Y; \
	ADD Y, X

#define SET_POLICY(attr) MOV $0, A0; ADDRESS(attr, T, A1); MOV $0, A2; SYS(SYS_sched_setattr)

	// The real-time policy is held only here. With a P, the thread could spin on a
	// runtime lock whose holder it never lets run.
	MOV Ticker_KeepPolicy(T), X
	IF_NE(X, $0, raised)
	SET_POLICY(Ticker_Raise)
	MOV RESULT, Ticker_RaiseError(T)

raised:
	FENCE
	SET($1, Ticker_Entered(T))

readCommand:
	SET(Ticker_Command(T), Ticker_command(T))
	FENCE
	MOV Ticker_Quit(T), X
	IF_NE(X, $0, leave)
	READ_CLOCK($CLOCK_MONOTONIC)
	MOV X, Ticker_slot(T)
	MOV Ticker_Period(T), Y
	MOV Y, Ticker_step(T)
	IF_NE(Y, $0, plan)
	MOV Ticker_Linger(T), Y
	ADD Y, X
	JMP sleepUntil

plan:
	// X is the earliest time for the next tick. It falls at a random point of its
	// slot, so that it keeps step with no periodic work, and the rate stays exact.
	MOV Ticker_random(T), Y
	MOV $6364136223846793005, Z
	MUL Z, Y
	ADD $1, Y
	MOV Y, Ticker_random(T)
	SHR $48, Y
	MOV Ticker_step(T), Z
	MUL Z, Y
	SHR $16, Y
	MOV Ticker_slot(T), Z
	ADD Z, Y
	IF_LT(Y, X, sleepUntil)
	MOV Y, X

sleepUntil:
	SPLIT_SECONDS // of X, into Y and the nanoseconds in X
	MOV Y, Ticker_deadline(T)
	MOV X, (Ticker_deadline+8)(T)

sleep:
	ADDRESS(Ticker_Command, T, A0)
	MOV $FUTEX_WAIT_UNTIL, A1
	MOV Ticker_command(T), A2
	ADDRESS(Ticker_deadline, T, A3)
	MOV $0, A4
	MOV $-1, A5
	SYS(SYS_futex)
	IF_EQ(RESULT, $-ETIMEDOUT, tick)
	IF_EQ(RESULT, $-EINTR, sleep)
	IF_EQ(RESULT, $-EAGAIN, readCommand)
	IF_EQ(RESULT, $0, readCommand)
	MOV RESULT, Ticker_WaitError(T)
	JMP leave

tick:
	MOV Ticker_step(T), X
	IF_EQ(X, $0, leave) // parked for all of Linger
	READ_CLOCK($CLOCK_MONOTONIC)
	MOV X, Ticker_began(T)
	SET($1, Ticker_InTick(T))
	FENCE
	MOV Ticker_Paused(T), X
	FENCE
	IF_EQ(X, $0, scan)
	COUNT(Ticker_Missed(T))
	JMP tickDone

scan:
	COUNT(Ticker_Ticks(T))
	MOV Ticker_Threads(T), TH
	MOV $0, INDEX

thread:
	MOV (Ticker_Threads+8)(T), X
	IF_GE(INDEX, X, tickDone)
	MOV Thread_Quiet(TH), X
	IF_LT(X, $const_ColdAfter, look)
	MOV Ticker_Ticks(T), X // cold threads take turns
	ADD INDEX, X
	MOV Ticker_ColdMask(T), Y
	AND Y, X
	IF_NE(X, $0, nextThread)

look:
	READ_CLOCK(Thread_Clock(TH))
	IF_NE(RESULT, $0, quiet) // it has exited
	MOV Thread_Last(TH), Y
	MOV X, Thread_Last(TH)
	SUB Y, X
	IF_GE(X, $1, ran)

quiet:
	// A thread takes a signal as soon as it runs, so one whose clock stands still
	// has not acknowledged the last, or has done nothing that a sample could show.
	MOV Thread_Quiet(TH), X
	COUNT(Thread_Quiet(TH))
	IF_NE(X, $0, nextThread)
	MOV Thread_Unsampled(TH), X
	MOV Ticker_step(T), Y
	IF_GE(X, Y, skip)
	JMP nextThread

ran:
	SET($0, Thread_Quiet(TH))
	MOV Ticker_Seen(T), Y
	ADD X, Y
	MOV Y, Ticker_Seen(T)
	MOV Thread_Unsampled(TH), Y
	ADD Y, X
	MOV X, Thread_Unsampled(TH)
	MOV Thread_Extra(TH), Y
	SUB Y, X
	MOV Ticker_step(T), Y
	IF_LT(X, Y, nextThread)
	MOV Ticker_Sent(T), X
	MOV Ticker_Taken(T), Y
	SUB Y, X
	IF_GE(X, $const_SignalRingSize, skip)

	// A sample is due, but a signal would wake a sleeper and charge its time to
	// the sleep. If the clock has moved again already, the thread is on a CPU.
	SET($1, Ticker_onCPU(T))
	READ_CLOCK(Thread_Clock(TH))
	IF_NE(RESULT, $0, nextThread)
	MOV Thread_Last(TH), Y
	IF_NE(X, Y, send)

	// Otherwise it sleeps, or was pushed off its CPU, most likely by this thread.
	// Only its stat file tells which. A process that is out of descriptors is
	// worth a profile too, so a file that cannot be opened counts as running.
	SET($0, Ticker_onCPU(T))
	MOV Ticker_TaskDir(T), A0
	ADDRESS(Thread_StatPath, TH, A1)
	MOV $OPEN_FLAGS, A2
	SYS(SYS_openat)
	IF_LT(RESULT, $0, send)
	MOV RESULT, Ticker_statFile(T)
	MOV RESULT, A0
	ADDRESS(Ticker_stat, T, A1)
	MOV $const_statPrefix, A2
	SYS(SYS_read)
	MOV RESULT, Ticker_clock(T)
	MOV Ticker_statFile(T), A0
	SYS(SYS_close)
	MOV Ticker_clock(T), X
	IF_NE(X, $const_statPrefix, skip)
	ADDRESS(Ticker_stat, T, Y)
	ADDRESS((const_statPrefix-2), Y, X)

findName:
	IF_EQ(X, Y, skip)
	SUB $1, X
	LOAD_BYTE (X), Z
	IF_NE(Z, $41, findName) // ')'
	LOAD_BYTE 2(X), Z
	IF_NE(Z, $82, skip) // 'R'

send:
	// A sample stands for one period. Up to two more periods of unsampled time are
	// left for later samples; any beyond that makes this sample heavier.
	MOV Thread_Unsampled(TH), X
	MOV Ticker_step(T), Y
	SUB Y, X
	SUB Y, X
	IF_GE(X, Y, charge)
	MOV Y, X

charge:
	MOV Thread_Unsampled(TH), Y
	SUB X, Y
	MOV Y, Thread_Unsampled(TH)
	MOV Ticker_Sent(T), ENTRY
	AND $(const_SignalRingSize-1), ENTRY
	MOV $Signal__size, Y
	MUL Y, ENTRY
	ADD T, ENTRY
	ADD $Ticker_signals, ENTRY
	MOV X, Signal_Weight(ENTRY)
	SET(Thread_ID(TH), Signal_Thread(ENTRY))
	SET(Ticker_onCPU(T), Signal_OnCPU(ENTRY))
	READ_CLOCK($CLOCK_MONOTONIC)
	MOV X, Signal_At(ENTRY)
	FENCE
	COUNT(Ticker_Sent(T))
	MOV Ticker_PID(T), A0
	MOV Thread_ID(TH), A1
	MOV $SIGPROF, A2
	SYS(SYS_tgkill)
	JMP nextThread

skip:
	COUNT(Ticker_Skipped(T))

nextThread:
	ADD $Thread__size, TH
	ADD $1, INDEX
	JMP thread

tickDone:
	FENCE
	SET($0, Ticker_InTick(T))
	READ_CLOCK($CLOCK_MONOTONIC)

nextSlot:
	// Slots that have passed whole are counted, and never made up for.
	MOV Ticker_step(T), Z
	MOV Ticker_slot(T), Y
	ADD Z, Y
	MOV Y, Ticker_slot(T)
	ADD Z, Y
	IF_LT(X, Y, rest)
	COUNT(Ticker_Missed(T))
	JMP nextSlot

rest:
	// Rest for twice what the tick took, so that no rate or number of threads
	// lets a real-time thread keep a CPU to itself.
	MOV X, Y
	MOV Ticker_began(T), Z
	SUB Z, Y
	ADD Y, Y
	MOV $LONGEST_REST, Z
	IF_LT(Y, Z, rested)
	MOV Z, Y

rested:
	ADD Y, X
	JMP plan

leave:
	MOV Ticker_KeepPolicy(T), X
	IF_NE(X, $0, left)
	SET_POLICY(Ticker_Lower)

left:
