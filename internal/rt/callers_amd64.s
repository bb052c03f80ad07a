//go:build linux && !go1.28 && !diag_portable

#include "textflag.h"

// func Callers(pcs []uintptr) (n int, whole bool)
TEXT ·Callers(SB), NOSPLIT|NOFRAME, $0-33
	MOVQ pcs_base+0(FP), DI
	MOVQ pcs_len+8(FP), SI
	MOVQ (TLS), R8
	MOVQ 0(R8), DX // g.stack.lo; then the last frame, which the next must lie above
	MOVQ 8(R8), R9 // g.stack.hi
	SUBQ $16, R9   // a frame record is two words
	MOVQ BP, AX
	XORL CX, CX

step:
	CMPQ  AX, DX
	JLS   done
	CMPQ  AX, R9
	JHI   done
	TESTB $7, AX
	JNE   done
	CMPQ  CX, SI
	JGE   done
	MOVQ  8(AX), R10
	MOVQ  R10, (DI)(CX*8)
	INCQ  CX
	MOVQ  AX, DX
	MOVQ  (AX), AX
	JMP   step

done:
	MOVQ  CX, n+24(FP)
	TESTQ AX, AX // a goroutine's first frame saved a zero
	SETEQ whole+32(FP)
	RET
