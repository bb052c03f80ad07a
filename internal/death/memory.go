package death

import "time"

// Reading is the process's memory at one time.
type Reading struct {
	At int64
	// Used counts towards Limit, past which the kernel kills. Limit is 0 if it is not known.
	Used, Limit int64
	// Runtime is what Go has taken from the system, including pages that it has not touched yet.
	Runtime int64
}

const (
	// nearLimit allows for what the kernel counts and a reading does not.
	nearLimit = 0.95
	// blindTime is how much longer than its last reading a process may have lived. One that
	// is short of memory is slow to take readings.
	blindTime = 600 * time.Millisecond
	// A slope is taken over slopeTime, and an allocation may take touchTime to become resident.
	slopeTime = time.Second
	touchTime = 5 * time.Second
)

// reachedLimit returns nil unless the last reading and its trend come to the limit.
func reachedLimit(readings []Reading) *AtLimit {
	if len(readings) == 0 || readings[len(readings)-1].Limit <= 0 {
		return nil
	}
	last := readings[len(readings)-1]
	before := func(d time.Duration) Reading {
		i := len(readings) - 1
		for i > 0 && last.At-readings[i].At < int64(d) {
			i--
		}
		return readings[i]
	}
	recent, earlier := before(slopeTime), before(touchTime)
	perSecond := float64(last.Used-recent.Used) / max(time.Duration(last.At-recent.At), blindTime/2).Seconds()
	taken := last.Runtime - earlier.Runtime

	switch limit := nearLimit * float64(last.Limit); {
	case float64(last.Used) >= limit:
		return &AtLimit{Reading: last}
	case float64(last.Used)+perSecond*blindTime.Seconds() >= limit:
		return &AtLimit{Reading: last, PerSecond: int64(perSecond)}
	case float64(earlier.Used+taken) >= limit && taken > 0:
		return &AtLimit{Reading: last, JustTaken: taken}
	}
	return nil
}
