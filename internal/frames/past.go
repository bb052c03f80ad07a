package frames

import "github.com/diagpipe/diagpipe/internal/event"

// IsPast reports whether a goroutine at the stack now may have gone on from the stack start: in the
// innermost call that they share, it is at a later line. A worker that is back at the top
// of its loop is not, nor is one that has returned to the standard library.
func (p Program) IsPast(start, now []event.Frame) bool {
	for i, from := range start {
		for j, to := range now {
			if from.Func == to.Func && from.Func != event.TruncatedFunc && sameCallers(start[i+1:], now[j+1:]) {
				return to.Line > from.Line && (p.Owner(to) == User || p.Owner(to) == ThirdParty)
			}
		}
	}
	return false
}

// sameCallers compares two stacks as far as both are known.
func sameCallers(a, b []event.Frame) bool {
	for i := range min(len(a), len(b)) {
		if a[i].Func == event.TruncatedFunc || b[i].Func == event.TruncatedFunc {
			return true
		}
		if a[i].Func != b[i].Func || a[i].Line != b[i].Line {
			return false
		}
	}
	return len(a) == len(b)
}
