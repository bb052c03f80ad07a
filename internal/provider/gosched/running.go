package gosched

// IsRunning reports whether the runtime's one flight recorder, if it runs, is diagpipe's.
func IsRunning() bool {
	keeper.mu.Lock()
	defer keeper.mu.Unlock()
	return keeper.next != nil && keeper.err == nil
}
