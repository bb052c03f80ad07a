package rt

import "io"

// WriteTap shows each write to a function, and then passes it on.
type WriteTap struct {
	See  func(data []byte)
	Next io.Writer
}

// Write implements io.Writer. It adds a frame to Next's stack, which [WriteTap.Frameless] does not.
func (t *WriteTap) Write(data []byte) (int, error) {
	t.See(data)
	return t.Next.Write(data)
}
