//go:build linux && !go1.28 && !diag_portable

#include "funcdata.h"
#include "textflag.h"

// The frame is where the two callees may spill their arguments.
TEXT ·framelessWrite(SB), NOSPLIT|WRAPPER, $32-0
	NO_LOCAL_POINTERS
	MOVD ·beforeWrite(SB), R26
	MOVD (R26), R4
	CALL (R4)
	CALL (R4)
	RET

// func framelessWriteAddress() uintptr
TEXT ·framelessWriteAddress(SB), NOSPLIT|NOFRAME, $0-8
	MOVD $·framelessWrite(SB), R0
	MOVD R0, ret+0(FP)
	RET
