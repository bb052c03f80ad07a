//go:build linux && !go1.28 && !diag_portable

#include "go_asm.h"
#include "textflag.h"

#define SYS_openat 56
#define SYS_close 57
#define SYS_read 63
#define SYS_futex 98
#define SYS_clock_gettime 113
#define SYS_tgkill 131
#define SYS_sched_setattr 274

#define T R19
#define TH R20
#define INDEX R21
#define ENTRY R22
#define A0 R0
#define A1 R1
#define A2 R2
#define A3 R3
#define A4 R4
#define A5 R5
#define RESULT R0
#define X R9
#define Y R10
#define Z R11

// ADD, SUB, MUL and AND go by those names here.
#define MOV MOVD
#define LOAD_BYTE MOVBU
#define SHR LSR
#define IF_EQ(a, b, to) CMP b, a; BEQ to
#define IF_NE(a, b, to) CMP b, a; BNE to
#define IF_LT(a, b, to) CMP b, a; BLT to
#define IF_GE(a, b, to) CMP b, a; BGE to
#define FENCE DMB $0xb // ISH
#define SYS(number) MOVD $number, R8; SVC
#define SPLIT_SECONDS MOVD $SECOND, Z; UDIV Z, X, Y; MUL Y, Z; SUB Z, X

// func tickLoop(t *Ticker)
TEXT ·tickLoop(SB), NOSPLIT, $0-8
	MOVD t+0(FP), T
#include "tickloop.h"
	RET
