//go:build linux && !go1.28 && !diag_portable

#include "textflag.h"

// func Callers(pcs []uintptr) (n int, whole bool)
TEXT ·Callers(SB), NOSPLIT|NOFRAME, $0-33
	MOVD pcs_base+0(FP), R0
	MOVD pcs_len+8(FP), R1
	MOVD 0(g), R2 // g.stack.lo; then the last frame, which the next must lie above
	MOVD 8(g), R3 // g.stack.hi
	SUB  $16, R3  // a frame record is two words
	MOVD R29, R4
	MOVD $0, R5

step:
	CMP  R2, R4
	BLS  done
	CMP  R3, R4
	BHI  done
	TST  $7, R4
	BNE  done
	CMP  R1, R5
	BGE  done
	MOVD 8(R4), R6
	MOVD R6, (R0)(R5<<3)
	ADD  $1, R5
	MOVD R4, R2
	MOVD (R4), R4
	B    step

done:
	MOVD R5, n+24(FP)
	CMP  $0, R4 // a goroutine's first frame saved a zero
	CSET EQ, R6
	MOVB R6, whole+32(FP)
	RET
