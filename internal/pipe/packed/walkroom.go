package packed

import "unsafe"

// WalkSpare is the capacity, at least, that [WalkRoom.Begin] leaves for a payload.
const WalkSpare = 112

const walkFrames = 32

// WalkRoom is room for a record whose stack is walked straight into place.
type WalkRoom struct {
	_     byte // puts pcs right after the stack's length
	front [HeaderSize + 2]byte
	pcs   [walkFrames]uintptr
	_     [WalkSpare]byte
}

// PCs returns where the stack goes.
func (w *WalkRoom) PCs() []uintptr { return w.pcs[:] }

// Begin is [Begin] for the first n of PCs.
func (w *WalkRoom) Begin(n int) []byte {
	w.front[4] = hasStack | isWalked
	PutWideLength(w.front[HeaderSize:], n*pcSize)
	return unsafe.Slice(&w.front[0], unsafe.Sizeof(*w)-1)[:len(w.front)+n*pcSize]
}
