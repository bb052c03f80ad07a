//go:build !linux

package packed

import "github.com/diagpipe/diagpipe/internal/event"

func mappingOf(uintptr) *event.Mapping { return nil }
