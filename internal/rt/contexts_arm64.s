//go:build linux && !go1.28 && !diag_portable

#include "textflag.h"

// func frameWord(depth int, offset uintptr) uintptr
TEXT ·frameWord(SB), NOSPLIT|NOFRAME, $0-24
	MOVD depth+0(FP), R0
	MOVD offset+8(FP), R1
	MOVD 0(g), R2 // g.stack.lo
	MOVD 8(g), R3 // g.stack.hi
	SUB  $8, R3
	MOVD R29, R4

step:
	CBNZ R0, read
	ADD  R1, R4

read:
	CMP  R2, R4
	BLS  outside
	CMP  R3, R4
	BHI  outside
	TST  $7, R4
	BNE  outside
	MOVD (R4), R4
	SUBS $1, R0
	BGE  step
	MOVD R4, ret+16(FP)
	RET

outside:
	MOVD ZR, ret+16(FP)
	RET
