package rt

import (
	"strconv"

	"github.com/diagpipe/diagpipe/internal/event"
)

// OwnerLabel is the pprof label that shows an activity's id, in decimal.
const OwnerLabel = "diag.activity"

// Labels is what a [LabelScope] adds to the labels of the host.
type Labels struct {
	// Owner is the id of an activity; see [LabelOwner].
	Owner uint64
	// ShowOwner makes the owner a label like any other, which profiles show and
	// pprof.WithLabels copies.
	ShowOwner bool
	// Route, unless "", is the value of the route label.
	Route string
}

// LabelOwner returns the activity that a goroutine's labels come from, or 0. They
// must be the very slice that this package gave. An owner that is not shown is known
// only in the fast build, and not once the host has added labels of its own.
func LabelOwner(labels []event.Label) uint64 {
	if id := hiddenOwner(labels); id != 0 {
		return id
	}
	for _, l := range labels {
		if l.Key == OwnerLabel {
			id, _ := strconv.ParseUint(l.Value, 10, 64)
			return id
		}
	}
	return 0
}
