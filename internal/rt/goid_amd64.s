//go:build linux && !go1.28 && !diag_portable

#include "textflag.h"

// func goroutineWord(offset uintptr) uint64
TEXT ·goroutineWord(SB), NOSPLIT|NOFRAME, $0-16
	MOVQ offset+0(FP), AX
	MOVQ (TLS), R8
	MOVQ (R8)(AX*1), AX
	MOVQ AX, ret+8(FP)
	RET
