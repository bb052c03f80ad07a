//go:build linux && !go1.28 && !diag_portable

#include "textflag.h"

// func frameWord(depth int, offset uintptr) uintptr
TEXT ·frameWord(SB), NOSPLIT|NOFRAME, $0-24
	MOVQ depth+0(FP), CX
	MOVQ (TLS), R8
	MOVQ 0(R8), DX // g.stack.lo
	MOVQ 8(R8), R9 // g.stack.hi
	SUBQ $8, R9
	MOVQ BP, AX

step:
	TESTQ CX, CX
	JNE   read
	ADDQ  offset+8(FP), AX

read:
	CMPQ  AX, DX
	JLS   outside
	CMPQ  AX, R9
	JHI   outside
	TESTB $7, AX
	JNE   outside
	MOVQ  (AX), AX
	DECQ  CX
	JGE   step
	MOVQ  AX, ret+16(FP)
	RET

outside:
	MOVQ $0, ret+16(FP)
	RET
