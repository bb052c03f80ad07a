//go:build linux && (amd64 || arm64) && !go1.28 && !diag_portable

package heapwalk

import (
	"strconv"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/rt"
)

const (
	maxWaitLabels     = 16
	maxWaitLabelBytes = 256
	waitLabelSize     = 4 * wordSize // two strings
)

// labelList returns where a goroutine's labels are, and the owner that is hidden past them.
// Like all else, they count only if the goroutine turns out not to have moved.
func (r *WaitReader) labelList(g uintptr) (list extent, owner uint64) {
	set := load(g + r.gLabels)
	if set == 0 {
		return extent{}, 0
	}
	start, length, capacity := r.loadIfMapped(set), r.loadIfMapped(set+wordSize), r.loadIfMapped(set+2*wordSize)
	if length > capacity || capacity > 1<<16 || !r.find(start).extent().holds(start, capacity*waitLabelSize) {
		return extent{}, 0
	}
	if past := start + length*waitLabelSize; length < capacity {
		owner = rt.OwnerInWords(load(past), load(past+3*wordSize))
	}
	return extent{start, start + min(length, maxWaitLabels)*waitLabelSize}, owner
}

// textAt returns the string whose header is at an address, until the next call.
func (r *WaitReader) textAt(header uintptr) []byte {
	start, length, text := load(header), min(load(header+wordSize), maxWaitLabelBytes), r.scratch.text[:0]
	if (extent{r.text.start, r.bss.end}).holds(start, length) || r.find(start).extent().holds(start, length) {
		for i := range length {
			text = append(text, load8(start+i))
		}
	}
	r.scratch.text = text
	return text
}

// activityOf returns the open activity that a goroutine serves, or 0. ended says that it has
// the labels of one that is over, as a worker has that a request started.
func (r *WaitReader) activityOf(list extent, owner uint64) (id uint64, ended bool) {
	for at := list.start; at < list.end && owner == 0; at += waitLabelSize {
		if string(r.textAt(at)) == rt.OwnerLabel {
			owner, _ = strconv.ParseUint(string(r.textAt(at+2*wordSize)), 10, 64)
		}
	}
	if owner == 0 || r.activity == nil {
		return owner, false
	}
	id = r.activity(owner)
	return id, id == 0
}

// routeOf returns the route of the request that a goroutine serves, or "".
func (r *WaitReader) routeOf(g uintptr) string {
	list, owner := r.labelList(g)
	for at := list.start; at < list.end; at += waitLabelSize {
		if string(r.textAt(at)) == event.RouteLabel {
			if _, ended := r.activityOf(list, owner); !ended {
				return string(r.textAt(at + 2*wordSize))
			}
		}
	}
	return ""
}

// labelsOf returns a goroutine's labels, and the open activity that it serves.
func (r *WaitReader) labelsOf(g uintptr) (labels []event.Label, activity uint64) {
	list, owner := r.labelList(g)
	activity, ended := r.activityOf(list, owner)
	for at := list.start; at < list.end; at += waitLabelSize {
		if key := string(r.textAt(at)); key != rt.OwnerLabel && (key != event.RouteLabel || !ended) {
			labels = append(labels, event.Label{Key: key, Value: string(r.textAt(at + 2*wordSize))})
		}
	}
	return labels, activity
}
