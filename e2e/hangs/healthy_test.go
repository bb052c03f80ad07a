//go:build linux

package hangs

import (
	"flag"
	"regexp"
	"sync/atomic"
	"testing"
	"time"
)

var healthyRuns = flag.Int("runs", 1, "how many times to start and diagnose each healthy service")

var alarm = regexp.MustCompile(`\] (deadlock|stuck|goroutine-leak):|Cannot tell goroutine-leak`)

func TestNoFalseAlarm(t *testing.T) {
	for range *healthyRuns {
		each(t, map[string]bool{"idle": true, "streams": true, "long-polls": false, "busy-mutex": true, "nats": true, "bbolt": true}, func(t *testing.T, scene string, answers bool) {
			s := start(t, fastBuild(), scene)
			var answered atomic.Int64
			for range 8 {
				go func() {
					for ; s.work(); time.Sleep(20 * time.Millisecond) {
						answered.Add(1)
					}
				}()
			}
			s.mountAfter(8)
			before := answered.Load()
			answer := s.diagnose()
			if t.Log(answered.Load()-before, "requests were answered\n", answer); alarm.MatchString(answer) || answers != (answered.Load() > before) {
				t.Error("want no word of a hang, and a service that worked meanwhile")
			}
		})
	}
}
