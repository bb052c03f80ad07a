//go:build linux && !go1.28 && !diag_portable

#include "go_asm.h"
#include "textflag.h"

#define SYS_read 0
#define SYS_close 3
#define SYS_futex 202
#define SYS_clock_gettime 228
#define SYS_tgkill 234
#define SYS_openat 257
#define SYS_sched_setattr 314

#define T R12
#define TH R13
#define INDEX BX
#define ENTRY R9 // A5 too, which no call needs while it is in use
#define A0 DI
#define A1 SI
#define A2 DX
#define A3 R10
#define A4 R8
#define A5 R9
#define RESULT AX
#define X CX
#define Y R11
#define Z R8

#define MOV MOVQ
#define LOAD_BYTE MOVBQZX
#define ADD ADDQ
#define SUB SUBQ
#define MUL IMULQ
#define AND ANDQ
#define SHR SHRQ
#define IF_EQ(a, b, to) CMPQ a, b; JEQ to
#define IF_NE(a, b, to) CMPQ a, b; JNE to
#define IF_LT(a, b, to) CMPQ a, b; JLT to
#define IF_GE(a, b, to) CMPQ a, b; JGE to
#define FENCE MFENCE
#define SYS(number) MOVQ $number, AX; SYSCALL
#define SPLIT_SECONDS MOVQ X, AX; XORQ DX, DX; MOVQ $SECOND, Z; DIVQ Z; MOVQ AX, Y; MOVQ DX, X

// func tickLoop(t *Ticker)
TEXT ·tickLoop(SB), NOSPLIT, $0-8
	MOVQ t+0(FP), T
#include "tickloop.h"
	RET
