//go:build linux && !go1.28 && !diag_portable

#include "funcdata.h"
#include "textflag.h"

// The frame is where the two callees may spill their arguments.
TEXT ·framelessWrite(SB), NOSPLIT|WRAPPER, $32-0
	NO_LOCAL_POINTERS
	MOVQ ·beforeWrite(SB), DX
	MOVQ (DX), SI
	CALL SI
	CALL SI
	RET

// func framelessWriteAddress() uintptr
TEXT ·framelessWriteAddress(SB), NOSPLIT|NOFRAME, $0-8
	LEAQ ·framelessWrite(SB), AX
	MOVQ AX, ret+0(FP)
	RET
